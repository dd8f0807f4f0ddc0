"""The posterior of the sky's unknowns near one sky, for one scale of the noise."""

from functools import cached_property

import numpy as np

from ift.inference.radio.misfit import ImageMisfit
from ift.inference.radio.sky import Sky
from ift.runtime import Array, in_threads
from ift.solvers.block_cg import BlockSolution, block_cg
from ift.solvers.steps import line_search

_ROUGH_SHARE, _ROUGH_STEPS = 0.03, 60


class Expansion:
    """The energy χ² / (2 `variance`) + ξ² / 2, its gradient, and its Fisher metric 1 + H.

    The energy also holds ½ ln det(1 + H), as `crowding` · e^s. Its minimum is then where the
    probability is, and not just its density: the plain mode fills an empty sky up to the noise.
    """

    def __init__(self, misfit: ImageMisfit, sky: Sky, variance: float, crowding: Array) -> None:
        self.misfit, self.sky, self.variance, self.crowding = misfit, sky, variance, crowding
        self.chi2, self.dirty = misfit.at(sky.image)
        self.energy = (self.chi2 / variance + float(sky.latent @ sky.latent)) / 2
        self.energy += float(crowding @ sky.diffuse)

    def at(self, sky: Sky) -> Expansion:
        return Expansion(self.misfit, sky, self.variance, self.crowding)

    @cached_property
    def gradient(self) -> Array:
        return self.sky.latent - self.sky.pull(self.dirty / self.variance, -self.crowding)

    def information(self, rows: Array) -> Array:
        """H on each row, with 0 for the unknowns past its end. Single rows stay in the cache."""
        result = np.zeros((len(rows), len(self.sky.latent)))
        result[:, : rows.shape[1]] = rows

        def in_place(row: Array) -> None:
            row[:] = self.sky.pull(self.misfit.curvature(self.sky.push(row))) / self.variance

        in_threads(in_place, result, 4 * result.shape[1])
        return result

    def noise_sources(self, count: int, rng: np.random.Generator) -> Array:
        """Random rows of covariance H."""
        rows = [self.sky.pull(self.misfit.dirty_noise(rng)) for _ in range(count)]
        return np.array(rows) / np.sqrt(self.variance)

    def rough_step(self) -> Array:
        """A cheap Newton step, which also knows that the sky cannot follow the data below 0."""
        sky, excess = self.sky, np.maximum(self.crowding - self.dirty / self.variance, 0)

        def curvature(rows: Array) -> Array:
            dirty = self.misfit.curvature(sky.push(rows[0])) / self.variance
            return rows + sky.pull(dirty, excess * sky.log_change(rows[0]))

        return block_cg(curvature, -self.gradient[None], 0.0, _ROUGH_SHARE, _ROUGH_STEPS).x[0]

    def solve(
        self, rows: Array, enough: float | Array, share: float | Array = 0.0
    ) -> BlockSolution:
        """(1 + H)⁻¹ on each row, with the limits of `block_cg`."""
        return block_cg(lambda x: x + self.information(x), rows, enough, share)

    def along(self, step: Array) -> Expansion:
        """The expansion after as much of `step` as lowers the energy."""

        def trial(length: float) -> tuple[float, Expansion]:
            there = self.at(self.sky.moved(length * step))
            return there.energy, there

        slope = float(self.gradient @ step)
        found = line_search(trial, self.energy, slope) if slope < 0 else None
        return self if found is None else found[1]
