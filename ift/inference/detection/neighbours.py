"""Which sources overlap, and how to divide them into small groups."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ift.inference.detection.sources import Sources
from ift.runtime import Array
from ift.spaces import Space

# A Gaussian's core reaches this many σ, so a source's "size" is its σ if it is Gaussian.
_REACH_IN_SIZES = 3.5


class Pairs(NamedTuple):
    first: Array
    second: Array
    separation: Array
    """The distance over the two sizes added in quadrature."""
    overlap: Array
    """The correlation of two Gaussians of these sizes."""


def close_pairs(
    space: Space, a: Array, a_sizes: Array, b: Array, b_sizes: Array, within: float
) -> Pairs:
    """Every pair of a position from `a` and one from `b` whose separation is under `within`."""
    first = second = np.empty(0, int)
    if len(a) and len(b):
        # Each pair is found from its larger member, so that one large source slows nothing.
        own, other = inside(space, a, b, np.sqrt(2) * within * a_sizes)
        larger = a_sizes[own] >= b_sizes[other]
        back_own, back_other = inside(space, b, a, np.sqrt(2) * within * b_sizes)
        back = b_sizes[back_own] > a_sizes[back_other]
        first, second = np.r_[own[larger], back_other[back]], np.r_[other[larger], back_own[back]]
    squares = a_sizes[first] ** 2 + b_sizes[second] ** 2
    separation = space.distance(a[first], b[second]) / np.sqrt(squares)
    likeness = (2 * a_sizes[first] * b_sizes[second] / squares) ** (space.ndim / 2)
    close = separation < within
    overlap = likeness * np.exp(-0.5 * separation**2)
    return Pairs(first[close], second[close], separation[close], overlap[close])


def overlapping(sources: Sources, a: Array, b: Array | None, within: float) -> Pairs:
    """Close pairs between two sets of sources, or in both orders within one set."""
    ends = [
        part
        for rows in (a, a if b is None else b)
        for part in (sources.positions(rows), sources.reaches(rows) / _REACH_IN_SIZES)
    ]
    pairs = close_pairs(sources.space, ends[0], ends[1], ends[2], ends[3], within)
    return pairs if b is not None else Pairs(*(x[pairs.first != pairs.second] for x in pairs))


def touched(sources: Sources, rows: Array, others: Array, within: float) -> Array:
    """Which of `rows` are close to any of `others`."""
    return np.isin(np.arange(len(rows)), overlapping(sources, rows, others, within).first)


def strongest_locally(pairs: Pairs, strength: Array) -> Array:
    """Which members have no stronger partner; of equals, the earlier counts as stronger."""
    rank = np.argsort(np.argsort(-strength, kind="stable"))
    return ~np.isin(np.arange(len(rank)), pairs.first[rank[pairs.second] < rank[pairs.first]])


def grouped(pairs: Pairs, count: int, largest: int) -> Array:
    """For each source the first of its group. The closest are joined first, up to `largest`."""
    labels = list(range(count))
    members: dict[int, list[int]] = {}
    order = np.argsort(-pairs.overlap, kind="stable")
    for i, j in zip(pairs.first[order].tolist(), pairs.second[order].tolist(), strict=True):
        a, b = sorted((labels[i], labels[j]))
        joined = members.get(a, [a]) + members.get(b, [b])
        if a != b and len(joined) <= largest:
            members[a] = joined
            for member in joined:
                labels[member] = a
    return np.array(labels, int)


def coloured(first: Array, second: Array, needs: Array) -> Array:
    """For each member as many small numbers as it `needs`, none shared with a partner; then −1."""
    partners: dict[int, list[int]] = {}
    for i, j in zip(first.tolist(), second.tolist(), strict=True):
        if i != j:
            partners.setdefault(max(i, j), []).append(min(i, j))
    slots = np.arange(needs.max(initial=1))
    colours = np.where(slots < needs[:, None], slots, -1)
    for i in sorted(partners):
        free = itertools.filterfalse(set(colours[partners[i]].flat).__contains__, itertools.count())
        colours[i, : needs[i]] = list(itertools.islice(free, needs[i]))
    return colours


def inside(space: Space, centres: Array, points: Array, radii: Array) -> tuple[Array, Array]:
    """The indices of every pair of a centre and a point within its radius."""
    found = KDTree(space.embed(points)).query_ball_point(space.embed(centres), radii)
    counts = np.fromiter(map(len, found), int, len(found))
    return np.repeat(np.arange(len(found)), counts), np.fromiter(itertools.chain(*found), int)
