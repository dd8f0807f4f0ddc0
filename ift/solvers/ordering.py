"""Puts points in small compact groups, from coarse to fine, and finds their neighbours."""

import math
from typing import Any, NamedTuple

import numpy as np

from ift.runtime import Array, threads_for

# Of each run of this many points, one goes up to the next coarser level.
_THINNING = 4
_LARGEST_GROUP = 20
# A group that reaches further than this, beside its neighbours, lies across a gap and is dissolved.
_LOOSEST = 0.9


class Groups(NamedTuple):
    """Each row of `members` has neighbours from earlier groups, and last the group's `own` points.

    Every point is the own point of one group. A place that is empty holds the number of points.
    """

    members: Array
    own: int


def grouped(points: Array, precision: Array, neighbours: int) -> Groups:
    """Groups with up to so many `neighbours`. The most precise points go to the coarse levels."""
    size = len(points)
    halvings = max(math.ceil(math.log2(size / _LARGEST_GROUP)), 0)
    width = _THINNING * math.ceil(size / 2**halvings / _THINNING)
    own = width - width // _THINNING
    # Stand-ins make up the number, so that halving at the median ends in whole groups.
    stand_ins = np.linspace(0, size - 1, width * 2**halvings - size).astype(int)
    points = np.concatenate([points, points[stand_ins]])
    rng = np.random.default_rng(0)
    points += 1e-9 * (np.abs(points).max() or 1) * rng.random(points.shape)
    # Among equals the same corner of each run goes up, which keeps a coarse level evenly spread.
    corner = points[:size].sum(axis=1)
    merit = np.round(np.log1p(precision)) + (corner - corner.min()) / (2 * np.ptp(corner) or 1)
    merit = np.append(merit, np.full(len(stand_ins), -1))

    level, rows = _tree(points, _THINNING, balanced=True).indices, []
    while len(level) > own:
        runs = np.append(level, [-1] * (-len(level) % width)).astype(int).reshape(-1, _THINNING)
        best = np.where(runs < 0, -2, merit[runs]).argmax(axis=1)
        goes_up = np.arange(_THINNING) == best[:, None]
        staying, level = runs[~goes_up].reshape(-1, own), runs[goes_up]
        rows.append(_with_neighbours(points, size, staying, level, neighbours))
        level = level[level >= 0]
    rows.append(np.append([-1] * (neighbours + own - len(level)), level)[None])
    members = np.concatenate(rows[::-1])
    return Groups(np.where(members < 0, size, np.minimum(members, size)).astype(np.int32), own)


def _with_neighbours(points: Array, size: int, groups: Array, coarser: Array, count: int) -> Array:
    """Each group after its nearest points among the `coarser` ones and those of earlier groups."""
    known = np.append(coarser, groups)
    known = known[(known >= 0) & (known < size)]
    tree, own = _tree(points[known], 16, balanced=False), groups.shape[1]
    reach = own + 3 * count // 2

    def search(groups: Array) -> tuple[Array, Array]:
        """The points nearest to the centre of each group, and whether the group is loose."""
        places = points[np.where(groups < 0, groups[:, :1], groups)]
        centres = places.mean(axis=1)
        distances, found = tree.query(centres, reach, workers=threads_for(reach * len(centres)))
        spreads = np.sum((places - centres[:, None]) ** 2, axis=-1).max(axis=1)
        return np.append(known, -1)[found], spreads > (_LOOSEST * distances[:, -1]) ** 2

    found, is_loose = search(groups)
    if is_loose.any():
        alone = np.intersect1d(groups[is_loose], known)[:, None]
        found = np.vstack([found[~is_loose], search(alone)[0]])
        alone = np.pad(alone, [(0, 0), (0, own - 1)], constant_values=-1)
        groups = np.vstack([groups[~is_loose], alone])
    turns = np.arange(len(groups))[:, None]
    turn = np.full(len(points) + 1, -1)
    turn[groups], turn[-1] = turns, len(groups)
    is_earlier = turn[found] < turns
    first = np.argsort(~is_earlier, axis=1, kind="stable")[:, :count]
    return np.hstack([np.take_along_axis(np.where(is_earlier, found, -1), first, axis=1), groups])


def _tree(points: Array, leaf_size: int, balanced: bool) -> Any:
    from scipy.spatial import KDTree

    return KDTree(points, leaf_size, compact_nodes=balanced, balanced_tree=balanced)
