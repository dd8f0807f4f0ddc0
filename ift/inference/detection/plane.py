"""A robust linear trend in a background, which a local mean would bend at the edges."""

from typing import NamedTuple, Self

import numpy as np

from ift.runtime import Array
from ift.spaces import Space
from ift.spaces.arrays import chunks

_POINTS = 20_000


def plane_sample(space: Space, values: Array, seen: Array, share: float = 1) -> tuple[Array, Array]:
    """Some points and their heights, for this `share` of a fit."""
    step = 1 + int(np.count_nonzero(seen) / (_POINTS * share))
    cells = np.flatnonzero(seen)[::step].copy()
    return space.embed(space.cell_positions(cells)), values.flat[cells]


class Plane(NamedTuple):
    level: float
    middle: Array
    slopes: Array

    @classmethod
    def through(cls, points: Array, heights: Array) -> Self:
        middle, size, level = points.mean(axis=0), np.ptp(points) or 1.0, np.median(heights)
        design = np.column_stack([np.ones(len(points)), (points - middle) / size])
        fit = np.zeros(design.shape[1])
        for _ in range(5):
            misses = np.abs(heights - level - design @ fit)
            near = misses <= 4 * np.median(misses)
            fit = np.linalg.lstsq(design[near], heights[near] - level)[0]
        return cls(level + fit[0], middle, fit[1:] / size)

    def on(self, space: Space) -> Array:
        plane = np.empty(space.size)
        for some in chunks(space.size, 8):
            points = space.embed(space.cell_positions(np.arange(some.start, some.stop)))
            plane[some] = self.level + (points - self.middle) @ self.slopes
        return plane.reshape(space.shape)
