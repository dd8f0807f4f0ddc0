"""The grid on which a field is sought, given the points at which it was measured."""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from ift.io.limits import check_cells
from ift.runtime import Array
from ift.spaces import RGSpace

# On each side, as a share of the longest side.
_MARGIN = 0.03
# Samples this close to a lattice, in steps, count as evenly spaced: months differ in length.
_JITTER = 0.15
_MOST_LATTICE_CELLS_PER_POINT = 10
_CELLS_PER_SPACING = 2
_ROOM_FOR_CLUSTERS, _MOST_CELLS = 1 << 17, 1 << 20
_MOST_ASPECT = 100


def grid_for(positions: Array, shape: Sequence[int] | None = None) -> RGSpace:
    """A grid that holds `positions`, of shape (n, ndim), whatever their units and offsets.

    Evenly spaced points, with or without gaps, become cell centres. Others get square cells of
    half their spacing. `shape` gives the cells along each axis, or along the longest one.
    """
    points = np.unique(positions, axis=0)
    if shape is None and (grid := lattice(points)):
        return grid
    low, high = points.min(axis=0), points.max(axis=0)
    if np.max(high - low) > _MOST_ASPECT * np.min(high - low):
        warnings.warn(
            f"one coordinate spans over {_MOST_ASPECT} times the range of another. The field is "
            "taken to vary alike in every direction, so rescale them if their units differ",
            stacklevel=2,
        )
    sides = high - low + 2 * _MARGIN * np.max(high - low)
    if shape is None:
        counts, distances = _square_cells(sides, _cells_along_longest(points, sides))
    elif len(shape) == 1:
        counts, distances = _square_cells(sides, shape[0])
    else:
        counts, distances = list(shape), sides / np.array(shape, dtype=float)
    check_cells(counts, "the grid")
    origin = (low + high - counts * distances) / 2
    return RGSpace(tuple(counts), tuple(distances), origin=tuple(origin))


def resampled(grid: RGSpace, shape: Sequence[int]) -> RGSpace:
    """The same box with `shape` cells along each axis, or along the longest one."""
    sides = np.multiply(grid.shape, grid.distances)
    counts = list(shape) if len(shape) > 1 else _square_cells(sides, shape[0])[0]
    check_cells(counts, "the grid")
    return RGSpace(tuple(counts), tuple(sides / counts), origin=grid.origin)


def _square_cells(sides: Array, along_longest: int) -> tuple[list[int], Array]:
    distance = sides.max() / along_longest
    # Rounding errors, which depend on the units, must not add a cell.
    counts = [max(1, int(np.ceil(side / distance - 1e-6))) for side in sides]
    return counts, np.full(len(sides), distance)


def _cells_along_longest(points: Array, sides: Array) -> int:
    count, ndim = points.shape
    spacing = np.median(KDTree(points).query(points, k=2)[0][:, 1])
    needed = _CELLS_PER_SPACING * sides.max() / spacing

    def fitting(cells: int) -> float:
        return (cells / np.prod(sides / sides.max())) ** (1 / ndim)

    # Few points still get a smooth picture, and tight clusters do not get a huge grid.
    fewest = fitting(256 if ndim == 1 else 1024)
    most = fitting(int(np.clip(4**ndim * 2 * count, _ROOM_FOR_CLUSTERS, _MOST_CELLS)))
    return round(float(np.clip(needed, fewest, most)))


def lattice(points: Array) -> RGSpace | None:
    """The grid whose cell centres are the points, if there is one that they fairly fill."""
    most = _MOST_LATTICE_CELLS_PER_POINT * len(points)
    shape, distances, origin = [], [], []
    for coordinates in points.T:
        ticks = np.unique(coordinates)
        gaps = np.diff(ticks)
        single = gaps[gaps < 1.45 * gaps.min()]
        index = np.concatenate([[0], np.cumsum(np.round(gaps / single.mean()))])
        step = (ticks[-1] - ticks[0]) / index[-1]
        offsets = np.abs(ticks - ticks[0] - index * step)
        # With a fine enough step anything is a lattice, so most gaps must be single steps.
        if 2 * len(single) <= len(gaps) or offsets.max() > _JITTER * step or index[-1] > most:
            return None
        shape.append(int(index[-1]) + 1)
        distances.append(step)
        origin.append(ticks[0] - step / 2)
    if np.prod(shape, dtype=float) > most:
        return None
    return RGSpace(tuple(shape), tuple(distances), origin=tuple(origin))
