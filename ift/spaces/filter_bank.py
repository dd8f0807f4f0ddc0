"""Sums of a field under a few kernels, centred on every cell in turn and done tile by tile."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ift.runtime import Array
from ift.spaces import fft
from ift.spaces.arrays import chunks

if TYPE_CHECKING:
    from ift.spaces.base import Space
    from ift.spaces.grid import RGSpace

type Kernel = Callable[[Sequence[Array]], Array]
"""A function of the offsets from its centre, with one array for each coordinate."""

_TILE_CELLS = 1 << 16


class FilterBank:
    """Σ_y kernel(y − x) values(y) at every cell x, for kernels that end at `reach`.

    Meant for searching: on some spaces the sums are good to single precision only.
    """

    def __init__(self, space: Space, kernels: Sequence[Kernel], reach: float) -> None:
        self.space, self._kernels, self._reach = space, kernels, reach
        self.tiles: list[Any] = [tuple(slice(0, size) for size in space.shape)]
        """Slices that cover the space."""

    def coarsened(self, side: float) -> FilterBank:
        """These kernels on cells of at most this side, if the space can join its cells."""
        return self

    def binned(self, values: Array) -> Array:
        """A field of the space from which this bank was `coarsened`, summed in each larger cell."""
        return values

    def around(self, values: Array, tile: Any) -> Array:
        """The values on which the sums in a tile depend."""
        return values

    def sums(self, around: Array) -> Array:
        """The sums in one tile, of shape (kernels, *tile), or larger where the space ends."""
        space, parts = self.space, []
        for cells in chunks(space.size, int((2 * self._reach / space.resolution) ** space.ndim)):
            centres = space.cell_positions(np.arange(cells.start, cells.stop))
            patches = space.patches(centres, self._reach)
            rows = patches.take(around)
            parts.append([np.sum(kernel(patches.offsets) * rows, 1) for kernel in self._kernels])
        return np.concatenate(parts, axis=1).reshape(-1, *space.shape)

    def positions(self, cells: Sequence[Array], shifts: Array) -> Array:
        """Where these cells lie; on a lattice, moved by `shifts` in cells along its axes."""
        return self.space.cell_positions(np.ravel_multi_index(tuple(cells), self.space.shape))

    def tiles_near(self, positions: Array, reach: Array) -> list[Any]:
        """At least the tiles that have a cell within its `reach` of any of the positions."""
        return self.tiles

    def __call__(self, values: Array) -> Array:
        """The sums on the whole space."""
        result = np.empty((len(self._kernels), *self.space.shape), np.float32)
        for tile in self.tiles:
            result[:, *tile] = cropped(self.sums(self.around(values, tile)), tile)
        return result


class HarmonicFilterBank(FilterBank):
    """Round kernels, through the space's own convolution."""

    def __init__(self, space: Space, kernels: Sequence[Kernel], reach: float) -> None:
        super().__init__(space, kernels, reach)
        patch = space.patches(space.cell_positions(np.array([space.size // 2])), reach)
        volumes = patch.take(space.weights)
        self._integrals = [np.sum(kernel(patch.offsets) * volumes) for kernel in kernels]

        def radial(kernel: Kernel) -> Callable[[Array], Array]:
            return lambda r: kernel([r] + [0 * r] * (space.ndim - 1)) * (r <= reach)

        self._blurs = [space.blur_by_kernel(radial(kernel)).apply for kernel in kernels]

    def sums(self, around: Array) -> Array:
        density = around / self.space.weights
        pairs = zip(self._blurs, self._integrals, strict=True)
        return np.stack([blur(density) * integral for blur, integral in pairs])


class GridFilterBank(FilterBank):
    """Overlapping tiles that fit in the cache, with one forward transform for all kernels."""

    def __init__(
        self, grid: RGSpace, kernels: Sequence[Kernel], reach: float, bins: Sequence[int] = ()
    ) -> None:
        super().__init__(grid, kernels, reach)
        self._grid, self._bins = grid, bins
        self._margins = [
            min(int(np.ceil(reach / step)), (size - 1) // 2 if wraps else size - 1)
            for step, size, wraps in zip(grid.distances, grid.shape, grid.periodic, strict=True)
        ]
        side = round(_TILE_CELLS ** (1 / grid.ndim))
        self._box = [
            fft.fast_size(min(max(side, 6 * margin), size + 2 * margin))
            for margin, size in zip(self._margins, grid.shape, strict=True)
        ]
        cuts = [
            [slice(at, min(at + box - 2 * m, size)) for at in range(0, size, box - 2 * m)]
            for size, box, m in zip(grid.shape, self._box, self._margins, strict=True)
        ]
        self.tiles = list(itertools.product(*cuts))

    @cached_property
    def _correlate(self) -> fft.Correlator:
        steps = zip(self._margins, self._grid.distances, strict=True)
        lags = np.ix_(*(np.arange(-margin, margin + 1) * step for margin, step in steps))
        return fft.Correlator(np.stack([kernel(lags) for kernel in self._kernels]), self._box)

    def coarsened(self, side: float) -> FilterBank:
        grid = self._grid
        bins = np.maximum(side / np.array(grid.distances) + 1e-9, 1).astype(int)
        bins = np.where(grid.periodic, np.gcd(bins, grid.shape), np.minimum(bins, grid.shape))
        shape = (-(-np.array(grid.shape) // bins)).tolist()
        coarse = type(grid)(
            shape, bins * grid.distances, origin=grid.origin, periodic=grid.periodic
        )
        return GridFilterBank(coarse, self._kernels, self._reach, bins.tolist())

    def binned(self, values: Array) -> Array:
        for axis, count in enumerate(self._bins):
            if count > 1:
                lines = np.moveaxis(values, axis, 0)
                total = lines[::count].astype(np.float32)
                for part in (lines[start::count] for start in range(1, count)):
                    total[: len(part)] += part
                values = np.moveaxis(total, 0, axis)
        return values

    def around(self, values: Array, tile: Any) -> Array:
        block = np.zeros(self._box, np.float32)
        source: list[Any] = []
        target = []
        for cut, margin, size in zip(tile, self._margins, values.shape, strict=True):
            source.append(slice(max(cut.start - margin, 0), min(cut.stop + margin, size)))
            first = source[-1].start - cut.start + margin
            target.append(slice(first, first + source[-1].stop - source[-1].start))
        for axis in np.flatnonzero(self._grid.periodic):
            cut, margin = tile[axis], self._margins[axis]
            lines = np.arange(cut.start - margin, cut.stop + margin)
            values = np.take(values, lines, axis, mode="wrap")
            source[axis] = target[axis] = slice(len(lines))
        block[tuple(target)] = values[tuple(source)]
        return block

    def sums(self, around: Array) -> Array:
        return self._correlate(around)

    def positions(self, cells: Sequence[Array], shifts: Array) -> Array:
        return super().positions(cells, shifts) + shifts * self._grid.distances

    def tiles_near(self, positions: Array, reach: Array) -> list[Any]:
        grid = self._grid
        ends = np.array([[(cut.start, cut.stop) for cut in tile] for tile in self.tiles])
        centres = grid.origin + ends.mean(axis=2) * grid.distances
        halves = np.diff(ends, axis=2)[..., 0] / 2 * grid.distances
        return [
            tile
            for tile, centre, half in zip(self.tiles, centres, halves, strict=True)
            if (np.abs(grid.offsets(centre, positions)) <= half + reach[:, None]).all(axis=1).any()
        ]


def cropped(sums: Array, tile: Any) -> Array:
    """The part of a tile's sums that lies in the space."""
    return sums[:, *(slice(cut.stop - cut.start) for cut in tile)]
