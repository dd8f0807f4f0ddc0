"""A model in the form in which it is quickest to iterate on."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from ift.solvers.cells import Cells
from ift.solvers.model import SINGLE_PRECISION_RANGE, Model
from ift.solvers.prior import Prior, Waves
from ift.solvers.readout import Readout, Selection
from ift.solvers.response import Blurring, Response
from ift.spaces.arrays import ArrayMap
from ift.spaces.devices import Constant, as_dtype, namespace
from ift.spaces.reductions import largest, total

_LEAST_FILLED_SHARE = 0.15


class WorkingModel:
    """The same K, in the precision `dtype`, and with its signal in a `unit` that suits that.

    Where most cells have one datum each, the others are given one of no weight. B is then diagonal,
    and no step has to gather or scatter. `fill` and `pick` lead to those data and back.
    """

    def __init__(self, model: Model, dtype: type) -> None:
        self.original, self.dtype, self.unit = model, dtype, 1.0
        self._cells = _cells_to_fill(model)
        cells = self._cells or Cells(model.response.size)
        self.pick, self.fill, self.is_map = cells.pick, cells.fill, self._cells is not None
        self.model = model
        if dtype == np.float32:
            self.model = self._in_single_precision()
        elif self._cells is not None:
            self.model = replace(model, response=self._response(1.0, model.response.blurring))

    @staticmethod
    def fits_single_precision(model: Model) -> bool:
        waves, response = model.waves, model.response
        if waves is None or waves.modes.mean_square is None or model.noise:
            return False
        if response.readout is None or response.stencils is None:
            return False
        sizes = [largest(abs(response.stencils.rows.entries))]
        if response.blurring:
            if response.blurring.blur.in_single_precision is None:
                return False
            sizes.append(largest(abs(model.flat)))
        unit = math.sqrt(waves.variance)
        return all(1e-12 < unit * size < SINGLE_PRECISION_RANGE for size in sizes)

    @cached_property
    def level_error(self) -> Constant | None:
        """The row whose product with a residual is the norm of the error in the signal's level.

        A free level is far less certain than any other wave, so a small residual can hide it.
        """
        model = self.original
        if model.noise or not model.prior.terms:
            return None
        variance = sum(largest(waves.variance) for waves in model.prior.terms)
        gain = variance / (1 + variance * total(model.flat**2))
        row = model.flat * (gain * math.sqrt(model.prior.size) / self.unit)
        return Constant(self.fill(as_dtype(row, self.dtype)))

    def in_precision(self, readout: Readout) -> Readout:
        return readout.with_entries(as_dtype(readout.entries, self.dtype))

    def around(self, function: ArrayMap) -> ArrayMap:
        """A map of the original data as one of the working data."""
        return lambda data: self.fill(function(self.pick(data)))

    def _in_single_precision(self) -> Model:
        waves, blurring = self.original.waves, self.original.response.blurring
        assert waves is not None
        self.unit = scale = math.sqrt(waves.variance)
        # Numbers near the bottom of the range are slow to compute with.
        counts = waves.power > 1e-20 * largest(waves.power)
        power = namespace(counts).where(counts, waves.power / self.unit**2, 0.0)
        prior = Prior.of_waves(Waves(waves.modes, power, np.float32), None)
        if blurring is not None:
            assert blurring.blur.in_single_precision is not None
            most = largest(abs(blurring.factors))
            factors, scale = as_dtype(blurring.factors / most, np.float32), scale * most
            blurring = blurring._replace(blur=blurring.blur.in_single_precision(), factors=factors)
        return replace(self.original, prior=prior, response=self._response(scale, blurring))

    def _response(self, scale: float, blurring: Blurring | None) -> Response:
        assert self.original.response.readout is not None
        readout = self.original.response.readout.scaled(scale)
        if self._cells is not None:
            readout = Selection(Cells(self._cells.size), readout.column_sums(self.original.home))
        return Response.of_parts(self.in_precision(readout), blurring, None)


def _cells_to_fill(model: Model) -> Cells | None:
    readout = model.response.readout
    if not isinstance(readout, Selection) or model.noise:
        return None
    return readout.cells if readout.shape[0] >= _LEAST_FILLED_SHARE * readout.shape[1] else None
