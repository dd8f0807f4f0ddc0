"""The cells round each of many positions, in flat coordinates about that position."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ift.runtime import Array
from ift.spaces import fft
from ift.spaces.arrays import last_axes

if TYPE_CHECKING:
    from ift.spaces.base import Space
    from ift.spaces.grid import RGSpace


class Patches:
    """Equally many cells round each centre, among them all that lie within `reach` of it."""

    shape: tuple[int, ...]
    """The shape of one patch."""
    offsets: tuple[Array, ...]
    """For each coordinate, the cells' offsets from the centre; broadcasts to (n, *shape)."""
    is_lattice = False
    """Whether each offset varies along its own axis only, in even steps."""

    def __init__(self, space: Space, centres: Array, reach: float) -> None:
        points, tree = space.embed(centres), space.cell_tree
        count = max(1, int(np.max(tree.query_ball_point(points, reach, return_length=True))))
        self._cells = tree.query(points, count)[1].reshape(len(centres), count)
        self._index = np.unravel_index(self._cells, space.shape)
        offsets = space.offsets(centres[:, None], space.cell_positions(self._cells))
        self.shape, self.offsets = (count,), tuple(np.moveaxis(offsets, -1, 0))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def lattice(self) -> Space | None:
        """One patch as a space with open edges, if all are alike and smaller than the whole."""
        return None

    def take(self, values: Array) -> Array:
        """The values of a field on each patch, of shape (n, size)."""
        return values[self._index].reshape(-1, self.size)

    def add(self, rows: Array, values: Array) -> None:
        """Add one row for each patch to the values of a field."""
        np.add.at(values, self._index, rows.reshape(-1, *self.shape))


class GridPatches(Patches):
    """Boxes of cells. A box slides inwards at an open edge, and wraps round a periodic one."""

    is_lattice = True

    def __init__(self, grid: RGSpace, centres: Array, reach: float) -> None:
        steps, cells = np.array(grid.distances), np.array(grid.shape)
        sizes = np.minimum(2 * np.ceil(reach / steps).astype(int) + 1, cells)
        places = (centres - grid.origin) / steps - 0.5
        # The nudge keeps rounding from deciding for a centre that lies between two cells.
        starts = np.floor(places + 0.5 + 1e-6).astype(int) - sizes // 2
        self._starts = np.where(grid.periodic, starts, np.clip(starts, 0, cells - sizes))
        self._grid = grid
        self._wraps, self.shape = any(grid.periodic), tuple(sizes.tolist())
        lines = [
            self._starts[:, axis].reshape(-1, *[1] * grid.ndim) + line
            for axis, line in enumerate(np.indices(self.shape, sparse=True))
        ]
        self._index = tuple(line % count for line, count in zip(lines, cells, strict=True))
        self.offsets = tuple(
            (line - places[:, axis].reshape(-1, *[1] * grid.ndim)) * steps[axis]
            for axis, line in enumerate(lines)
        )

    def lattice(self) -> Space | None:
        grid = self._grid
        is_smaller = all(np.less(self.shape, grid.shape))
        return type(grid)(self.shape, grid.distances) if is_smaller else None

    def take(self, values: Array) -> Array:
        if self._wraps:
            return super().take(values)
        windows = sliding_window_view(values, self.shape)
        return windows[tuple(self._starts.T)].reshape(-1, self.size)

    def add(self, rows: Array, values: Array) -> None:
        if self._wraps:
            return super().add(rows, values)
        ends = (self._starts + self.shape).tolist()
        for start, end, row in zip(self._starts.tolist(), ends, rows, strict=True):
            values[tuple(map(slice, start, end, strict=True))] += row.reshape(self.shape)


class MirroredFilter:
    """A matrix on the cells of a lattice patch that has these `gains` on its cosine waves."""

    def __init__(self, gains: Array) -> None:
        self._gains, self._axes = gains, last_axes(gains.ndim)

    def __call__(self, rows: Array) -> Array:
        waves = fft.cosine(rows.reshape(-1, *self._gains.shape), self._axes, True)
        waves *= self._gains
        return fft.cosine(waves, self._axes, False).reshape(rows.shape)

    def separable_norms(self, factors: Sequence[Array]) -> Array:
        """t† M t for products of factors, each of shape (n, m, length of its axis)."""
        powers = [fft.cosine(f.reshape(1, -1, f.shape[2]), [-1], True) ** 2 for f in factors]
        gains = self._gains.reshape(1, 1, -1).astype(factors[0].dtype)
        return separable_sums(gains, powers).reshape(factors[0].shape[:2])


def separable_sums(fields: Array, factors: Sequence[Array]) -> Array:
    """Σ field × product of factors over lattice patches, without forming the products.

    `fields` has shape (n, r, size), each factor (n, m, length of its axis), the result (n, m, r).
    """
    count, members, last = factors[-1].shape
    sums = factors[-1] @ fields.reshape(count, -1, last).swapaxes(1, 2)
    for factor in factors[-2::-1]:
        sums = np.einsum("nmrk,nmk->nmr", sums.reshape(count, members, -1, factor.shape[2]), factor)
    return sums
