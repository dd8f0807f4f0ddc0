"""The posterior of ln diffuse flux, widened by the doubt about the points.

Light that the points give up goes to the diffuse field, as far as its filter lets it through.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ift.field import Field
from ift.inference.lognormal_posterior import LogPosterior
from ift.inference.marginal import Marginal
from ift.inference.photons.point_posterior import Draw, PointPosterior
from ift.inference.photons.points import noise_of
from ift.inference.photons.stamps import far_apart
from ift.inference.posterior import Posterior
from ift.runtime import Array

_TOLERANCE, _SUM_TOLERANCE = 0.2, 0.01
# How many solves the error map takes, and how many widths of the PSF count as far apart.
_LAYERS, _APART = 2, 4.0


class TradedLog(Posterior):
    """`fixed` is the posterior with the `points` at their means, and `point` its linear model."""

    def __init__(
        self, fixed: LogPosterior, point: Marginal, points: PointPosterior, rng: np.random.Generator
    ) -> None:
        self._fixed, self._points, self._sigma = fixed, points, noise_of(point)
        self._route, self._response = point.solver.route("fit"), point.measurement.response
        self._sample_rng, self.spare_rng = rng, fixed.spare_rng
        self.mean, self.spectrum, self.converged = fixed.mean, fixed.spectrum, fixed.converged

    @cached_property
    def std(self) -> Field:  # type: ignore[override]
        optics, found = self._points.optics, self._points.found
        variance = np.zeros(self.mean.space.shape)
        if len(found):
            stamps, changes = self._changes
            # Points far apart move different parts of the field, so one solve serves many. Where
            # close ones share a layer, random signs keep the sum right on average.
            changes = changes * np.random.default_rng(0).choice([-1, 1], (*changes.shape[:2], 1))
            places = optics.space.embed(found.positions)
            for layer in far_apart(places, _APART * optics.width, _LAYERS):
                variance += np.sum(self._filtered(stamps.pasted(layer, changes[layer])) ** 2, 0)
        return np.sqrt(self._fixed.std**2 + variance)

    @property
    def log_evidence(self) -> Any:
        return self._fixed.log_evidence

    @property
    def log_evidence_error(self) -> Any:
        return self._fixed.log_evidence_error

    def variance_of_sum(self, weights: Array) -> float:
        variance = self._fixed.variance_of_sum(weights)
        if not len(self._points.found):
            return variance
        stamps, changes = self._changes
        per_count = self._response.apply(self._route.propagate(weights[None], _SUM_TOLERANCE))[0]
        shifts = changes @ (per_count / self._sigma)[stamps.index][..., None]
        return variance + float(np.sum(shifts**2))

    def given(self, draws: Sequence[Draw], rng: np.random.Generator) -> Field:
        """One sample for each draw of the points."""
        optics, found = self._points.optics, self._points.found
        freed = optics.counts(found.positions, found.flux) - [
            optics.counts(*draw) for draw in draws
        ]
        return self._fixed.samples(len(draws), rng) + self._filtered(freed)

    @cached_property
    def _changes(self) -> tuple[Any, Array]:
        """The stamps, and on each the counts that 1σ in flux and in each coordinate would add."""
        points, belief = self._points, self._points.belief
        stamps, images = points.optics.stamps(points.found.positions)
        images[:, 0] *= np.sqrt(belief.variance)[:, None]
        if points.optics.is_resolved:
            sizes = np.sqrt(belief.probability) * belief.flux / points.optics.width
            images[:, 1:] = sizes[:, None, None] * points.roots.swapaxes(1, 2) @ images[:, 1:]
        return stamps, images

    def _filtered(self, counts: Array) -> Array:
        answer = self._route.solve(counts / self._sigma, _TOLERANCE).answer
        return answer.reshape(-1, *self.mean.space.shape)

    def _draw(self, n: int, generator: Any) -> Field:
        return self.given([self._points.draw(generator) for _ in range(n)], generator)
