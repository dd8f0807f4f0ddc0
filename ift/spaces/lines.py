"""Sparse matrices that integrate an interpolated field along straight lines and great circles."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ift.runtime import Array
from ift.spaces.arrays import chunks, describe_bad
from ift.spaces.base import Space
from ift.spaces.stencils import Stencil, linear_stencil, product_stencil

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_MOST_CELLS_ON_A_LINE = 10**7
_NODES_PER_CELL = 4
_ROUNDING = 1e-9


def along_lines(
    starts: Array, ends: Array, lengths: Array, shape: tuple[int, ...], periodic: Sequence[bool]
) -> csr_array:
    """The exact integral over each line, whose ends are in cells from the corner of a grid."""
    from scipy.sparse import vstack

    starts, ends, inside = _clipped(starts, ends, shape, periodic)
    lengths = lengths * inside
    crossed = np.abs(ends - starts).sum(axis=1)
    if (endless := crossed > _MOST_CELLS_ON_A_LINE).any():
        what = f"lines cross more than {_MOST_CELLS_ON_A_LINE} cells"
        raise ValueError(describe_bad(endless, crossed, what))

    # Between planes through cell centres the field is a polynomial, so Gauss's rule is exact.
    nodes, node_weights = np.polynomial.legendre.leggauss(len(shape) // 2 + 1)
    highest = np.where(periodic, np.inf, np.subtract(shape, 1))
    lowest = np.where(periodic, -np.inf, 0)
    blocks = []
    for rows in chunks(len(starts), int(crossed.max() + 2) << len(shape)):
        first, step = starts[rows] - 0.5, ends[rows] - starts[rows]
        cuts = _cuts(first, step)
        line, piece = np.nonzero(np.diff(cuts) * lengths[rows, None])
        low, half = cuts[line, piece], np.diff(cuts)[line, piece] / 2
        stencils = []
        for node, weight in zip(nodes, node_weights, strict=True):
            # Holding the field level in the outer half cells keeps every weight positive.
            index = first[line] + (low + half * (1 + node))[:, None] * step[line]
            index = np.clip(index, lowest, highest)
            stencil = product_stencil(map(linear_stencil, index.T, shape, periodic, strict=True))
            stencils.append(_summed(stencil, line, weight * half * lengths[rows][line], len(first)))
        blocks.append(sum(stencils[1:], stencils[0]))
    return vstack(blocks, format="csr")


def along_geodesics(space: Space, starts: Array, ends: Array) -> csr_array:
    """The integral over the shortest path between each pair, by the midpoint rule."""
    from scipy.sparse import vstack

    steps = space.offsets(starts, ends)
    lengths = np.linalg.norm(steps, axis=1)
    counts = 1 + (_NODES_PER_CELL * lengths / space.resolution).astype(int)
    blocks = []
    for rows in chunks(len(starts), 16 * counts.max()):
        own = counts[rows]
        line, node = np.nonzero(np.arange(own.max()) < own[:, None])
        along = steps[rows][line] * ((node + 0.5) / own[line])[:, None]
        stencil = space.stencil(space.moved(starts[rows][line], along))
        blocks.append(_summed(stencil, line, (lengths[rows] / own)[line], len(own)))
    return vstack(blocks, format="csr")


def _clipped(
    starts: Array, ends: Array, shape: tuple[int, ...], periodic: Sequence[bool]
) -> tuple[Array, Array, Array]:
    """The ends of the part of each line that is in the box, and that part's share of the line."""
    steps = ends - starts
    # A line along a face of the box is inside it, however its ends were rounded.
    is_level = (np.abs(steps) < _ROUNDING) | periodic
    is_beside = is_level & (np.abs(2 * starts - shape) > np.add(shape, _ROUNDING))
    faces = np.stack([-starts, shape - starts]) / np.where(is_level, 1, steps)
    entry = np.where(is_level, 0, faces.min(axis=0)).max(axis=1).clip(0, 1)
    leaving = np.where(is_level, 1, faces.max(axis=0)).min(axis=1).clip(entry, 1)
    leaving = np.where(is_beside @ np.logical_not(periodic), entry, leaving)
    return starts + entry[:, None] * steps, starts + leaving[:, None] * steps, leaving - entry


def _cuts(first: Array, step: Array) -> Array:
    """For each line, 0, 1 and the fractions between at which a coordinate is whole, in order."""
    cuts = [np.tile([0.0, 1.0], (len(first), 1))]
    for start, change in zip(first.T[..., None], step.T[..., None], strict=True):
        planes = np.ceil(np.minimum(start, start + change)) + np.arange(np.abs(change).max())
        cuts.append((planes - start) / np.where(change == 0, np.inf, change))
    return np.sort(np.hstack(cuts).clip(0, 1))


def _summed(stencil: Stencil, line: Array, weights: Array, lines: int) -> csr_array:
    """The weighted sum of the rows of `stencil` on each line."""
    from scipy.sparse import csr_array

    sums = csr_array((weights, (line, np.arange(len(line)))), (lines, len(line)))
    return sums @ stencil.matrix()
