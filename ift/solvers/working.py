"""A model in the form in which it is quickest to iterate on."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from ift.runtime import Array
from ift.solvers.model import SINGLE_PRECISION_RANGE, Model
from ift.solvers.prior import Prior, Waves
from ift.solvers.response import Blurring, Response, after
from ift.solvers.sparse import diagonal_maps, is_selection, scaled_rows, selection_maps, sparse_maps
from ift.spaces.arrays import ArrayMap

_LEAST_FILLED_SHARE = 0.4


class WorkingModel:
    """The same K, in the precision `dtype`, and with its signal in a `unit` that suits that.

    Where most cells have one datum each, the others are given one of no weight. B is then diagonal,
    and no step has to gather or scatter. `fill` and `pick` lead to those data and back.
    """

    def __init__(self, model: Model, dtype: type) -> None:
        self.original, self.dtype, self.unit = model, dtype, 1.0
        self._cells = _cells_to_fill(model)
        self.pick: ArrayMap = _unchanged
        self.fill: ArrayMap = _unchanged
        if self._cells is not None and len(self._cells) < model.prior.size:
            ones = np.ones(len(self._cells), np.float32)
            self.pick, self.fill = selection_maps(self._cells, ones, model.prior.size)
        self.model = model
        if dtype == np.float32:
            self.model = self._in_single_precision()
        elif self._cells is not None:
            self.model = replace(model, response=self._response(1.0, model.response.blurring))

    @staticmethod
    def fits_single_precision(model: Model) -> bool:
        waves, response = model.prior.waves, model.response
        if waves is None or waves.modes.mean_square is None or model.noise:
            return False
        if response.readout is None or response.stencils is None:
            return False
        sizes = [np.abs(response.stencils.rows.data).max(initial=0)]
        if response.blurring:
            if response.blurring.blur.in_single_precision is None:
                return False
            sizes.append(np.abs(response.flat).max())
        unit = math.sqrt(waves.variance())
        return all(1e-12 < unit * size < SINGLE_PRECISION_RANGE for size in sizes)

    @cached_property
    def means(self) -> tuple[ArrayMap, ArrayMap]:
        """The map to the mean of the cells that each datum reads, without blur; its transpose."""
        if self._cells is not None:
            return _unchanged, _unchanged
        assert self.original.response.stencils is not None
        rows = self.original.response.stencils.rows
        sums = rows.sum(axis=1)
        return sparse_maps(scaled_rows(rows, 1 / np.where(sums, sums, 1)).astype(self.dtype))

    def around(self, function: ArrayMap) -> Callable[[Array], Array]:
        """A map of the original data as one of the working data."""
        return lambda data: self.fill(function(self.pick(data)))

    def _in_single_precision(self) -> Model:
        waves, blurring = self.original.prior.waves, self.original.response.blurring
        assert waves is not None
        self.unit = scale = math.sqrt(waves.variance())
        # Numbers near the bottom of the range are slow to compute with.
        power = (waves.power > 1e-20 * waves.power.max()) * (waves.power / self.unit**2)
        prior = Prior.of_waves(Waves(waves.modes, power, np.float32), None)
        if blurring is not None:
            assert blurring.blur.in_single_precision is not None
            largest = np.abs(blurring.factors).max()
            factors, scale = (blurring.factors / largest).astype(np.float32), scale * largest
            blurring = blurring._replace(blur=blurring.blur.in_single_precision(), factors=factors)
        return replace(self.original, prior=prior, response=self._response(scale, blurring))

    def _response(self, scale: float, blurring: Blurring | None) -> Response:
        readout = self.original.response.readout
        assert readout is not None
        if self._cells is None:
            return Response.of_parts((readout * scale).astype(self.dtype), blurring, None)
        weights = self.fill((scale * readout.data).astype(self.dtype)[None])[0]
        return Response(len(weights), *after(diagonal_maps(weights), blurring))


def _cells_to_fill(model: Model) -> Array | None:
    readout = model.response.readout
    if readout is None or model.noise or readout.shape[0] < _LEAST_FILLED_SHARE * readout.shape[1]:
        return None
    return readout.indices if is_selection(readout) else None


def _unchanged(rows: Array) -> Array:
    return rows
