"""The response matrix B, and what the solvers know of its structure."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ift.runtime import Array
from ift.solvers.prior import Waves
from ift.solvers.sparse import scaled_rows, sparse_maps
from ift.spaces.arrays import ArrayMap, flattened
from ift.spaces.devices import Constant, namespace
from ift.spaces.modes import Blur, Modes

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True)
class Stencils:
    """A response that blurs the signal, and then reads a few cells for each datum."""

    rows: csr_array
    gains: Callable[[Modes], Array] | None = None
    """The blur's squared gain on each wave, if there is a blur."""
    is_exact: bool = True
    """Whether that is the whole truth, and not only close to it."""

    def __mul__(self, factors: Array | float) -> Stencils:
        return replace(self, rows=scaled_rows(self.rows, factors))

    def blurred(self, waves: Waves) -> Waves:
        return Waves(waves.modes, waves.power * self.gains(waves.modes)) if self.gains else waves

    def cell_weights(self) -> Array:
        """The weight of the data, shared out among the cells that they read."""
        sizes = abs(self.rows)
        return sizes.T @ sizes.sum(axis=1)


class Blurring(NamedTuple):
    """Multiplies a signal of this `shape` by `factors`, one for each cell, and blurs it."""

    blur: Blur
    shape: tuple[int, ...]
    factors: Array

    def maps(self) -> tuple[ArrayMap, ArrayMap]:
        apply, transpose = (flattened(function, self.shape) for function in self.blur[:2])
        factors = Constant(self.factors)
        return (
            lambda signal: apply(factors.like(signal) * signal),
            lambda blurred: factors.like(blurred) * transpose(blurred),
        )


@dataclass(frozen=True)
class Response:
    """The matrix B, which gives `size` data."""

    size: int
    apply: ArrayMap
    transpose: ArrayMap
    stencils: Stencils | None = None
    readout: csr_array | None = None
    """A sparse matrix that is all of B but for any `blurring`, if B is of that kind."""
    blurring: Blurring | None = None

    @classmethod
    def of_rows(cls, rows: csr_array) -> Response:
        return cls.of_parts(rows, None, Stencils(rows))

    @classmethod
    def of_parts(
        cls, readout: csr_array, blurring: Blurring | None, stencils: Stencils | None
    ) -> Response:
        maps = after(sparse_maps(readout), blurring)
        return cls(readout.shape[0], *maps, stencils, readout, blurring)

    @property
    def rows(self) -> csr_array | None:
        """B itself, if it is sparse."""
        return None if self.blurring else self.readout

    @cached_property
    def flat(self) -> Array:
        """The data of a signal that is 1 everywhere, for a response with stencils."""
        assert self.stencils is not None
        return self.apply(np.ones((1, self.stencils.rows.shape[1])))[0]

    @cached_property
    def uniform_weight(self) -> float | None:
        """The weight of every cell, if each datum reads one cell and all cells are seen alike."""
        if self.stencils is None or not self.stencils.is_exact:
            return None
        rows = self.stencils.rows
        if rows.nnz < rows.shape[1] or np.diff(rows.indptr).max() > 1:
            return None
        weight = np.bincount(rows.indices, rows.data**2, rows.shape[1])
        return float(weight[0]) if np.ptp(weight) <= 1e-12 * weight[0] else None

    def data_behind(self, source: Array) -> Array:
        """Data d with Bᵀ d = `source` if no two data share a cell, and otherwise a rough guess."""
        if self.rows is None:
            return namespace(source).zeros((source.shape[0], self.size), device=source.device)
        return self.apply(source) / self._overlaps.like(source)

    def scaled(self, factors: Array) -> Response:
        """With each datum multiplied by its factor."""
        stencils = self.stencils and self.stencils * factors
        if self.readout is not None:
            return Response.of_parts(scaled_rows(self.readout, factors), self.blurring, stencils)
        scale = Constant(factors)
        return Response(
            self.size,
            lambda signal: scale.like(signal) * self.apply(signal),
            lambda data: self.transpose(scale.like(data) * data),
            stencils,
        )

    @cached_property
    def _overlaps(self) -> Constant:
        sizes = abs(self.rows)  # type: ignore[arg-type]
        overlap = sizes @ sizes.sum(axis=0)
        return Constant(np.where(overlap > 0, overlap, 1))


def keeps_constants(gains: Array) -> bool:
    """Whether a blur with these squared gains is some kind of mean, and not of difference."""
    return bool(gains.flat[0] >= 0.4 * gains.max())


def after(
    readout: tuple[ArrayMap, ArrayMap], blurring: Blurring | None
) -> tuple[ArrayMap, ArrayMap]:
    """The map and the transpose of a `readout` that follows any `blurring`."""
    if blurring is None:
        return readout
    (read, spread), (blur, back) = readout, blurring.maps()
    return lambda signal: read(blur(signal)), lambda data: back(spread(data))
