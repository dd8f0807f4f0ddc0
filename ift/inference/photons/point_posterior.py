"""The posterior of the points, as a field. Points count as independent."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtri

from ift.field import Field
from ift.inference.photons.placing import moved_inside
from ift.inference.photons.points import PointFit
from ift.inference.posterior import Posterior
from ift.runtime import Array

type Draw = tuple[Array, Array]
"""The positions and fluxes of all candidates, with a flux of 0 for those that are no points."""

_POSITION_NODES, _LATTICE_STEP = 128, 29


class PointPosterior(Posterior):
    """The flux of the points in each cell, over the cell's volume."""

    extra_parts = ("total", "total_error")
    log_evidence = None

    def __init__(self, fit: PointFit, rng: np.random.Generator) -> None:
        self.optics, self.found, self.population = fit.optics, fit.found, fit.population
        self.belief, self._sample_rng = fit.population.belief(fit.found), rng
        self.roots = np.linalg.cholesky(fit.found.covariances)
        self.total = float(self.belief.mean.sum())
        self.total_error = float(np.sqrt(self.belief.variance.sum()))

    @cached_property
    def mean(self) -> Field:  # type: ignore[override]
        owners, cells, chances = self._chances
        return self._density(cells, chances * self.belief.flux[owners])

    @cached_property
    def std(self) -> Field:  # type: ignore[override]
        owners, cells, chances = self._chances
        in_cell = self.belief._replace(
            probability=chances, flux=self.belief.flux[owners], error=self.belief.error[owners]
        )
        return self._density(cells, in_cell.variance / self.optics.volumes[cells]) ** 0.5

    @property
    def log_occam(self) -> float:
        """ln of the evidence with the points free, over that with them fixed at their means."""
        at_mean = self.found.log_likelihood(self.belief.mean[:, None])[:, 0]
        gains = np.logaddexp(0, self.belief.log_odds) - at_mean
        return float(gains.sum() - self.population.visible_count)

    def draw(self, rng: np.random.Generator) -> Draw:
        belief, count = self.belief, len(self.found)
        # A gamma distribution has the right mean and variance, and is never negative.
        fluxes = rng.gamma((belief.flux / belief.error) ** 2, belief.error**2 / belief.flux)
        positions = self._scattered(rng.standard_normal((count, 1, self.optics.space.ndim)))
        return positions[:, 0], fluxes * (rng.random(count) < belief.probability)

    def painted(self, draws: Sequence[Draw]) -> Field:
        space = self.optics.space
        maps = [self._density(space.nearest_cells(at), fluxes).values for at, fluxes in draws]
        return Field(space, np.array(maps))

    @cached_property
    def _chances(self) -> tuple[Array, Array, Array]:
        """Pairs of a candidate and a cell, and the chance that it is a point in that cell."""
        space = self.optics.space
        # Korobov's lattice, which fills the unit cube evenly.
        steps = _LATTICE_STEP ** np.arange(space.ndim)
        nodes = (np.outer(np.arange(_POSITION_NODES), steps) + 0.5) / _POSITION_NODES % 1
        cells = space.nearest_cells(self._scattered(ndtri(nodes)[None]))
        pairs = np.arange(len(cells))[:, None] * space.size + cells
        pairs, hits = np.unique(pairs, return_counts=True)
        owners, cells = np.divmod(pairs, space.size)
        return owners, cells, self.belief.probability[owners] * hits / _POSITION_NODES

    def _scattered(self, normal: Array) -> Array:
        """Positions of shape (candidates, draws, ndim), from standard normal numbers."""
        offsets = normal @ self.roots.swapaxes(1, 2) * self.optics.is_resolved
        return moved_inside(self.optics.space, self.found.positions[:, None], offsets)

    def _density(self, cells: Array, fluxes: Array) -> Field:
        space = self.optics.space
        values = np.bincount(cells, fluxes, space.size) / self.optics.volumes
        return Field(space, values.reshape(space.shape))

    def _draw(self, n: int, generator: Any) -> Field:
        return self.painted([self.draw(generator) for _ in range(n)])
