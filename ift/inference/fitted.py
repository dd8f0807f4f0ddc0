"""The posterior of a field whose spectrum was fitted."""

from typing import Any

import numpy as np

from ift.field import Field
from ift.inference.marginal import Marginal
from ift.inference.spectrum_curve import PEAK_SPREADS
from ift.inference.wiener import GaussianPosterior
from ift.parallel import Executor
from ift.runtime import Array, Seed
from ift.solvers.draws import random_normals
from ift.spaces.arrays import sum_of_squares
from ift.spaces.devices import placed
from ift.spaces.reductions import total


class FittedPosterior(GaussianPosterior):
    """The Wiener posterior at the best spectrum, widened by the spectrum's uncertainty."""

    def __init__(
        self,
        point: Marginal,
        offset: Field,
        converged: bool,
        choices: tuple[float, ...],
        rng: Seed,
        executor: Executor = None,
    ) -> None:
        super().__init__(point.solver, point.whitened, offset, point.log_scale, rng, executor)
        information, mean_changes = point.information.with_mean_changes()
        curvature = point.prior_precision + information
        root = np.linalg.cholesky(curvature)
        self._mean_shifts = placed(np.linalg.inv(root), mean_changes) @ mean_changes
        self.spectrum = point.spectrum.spectra(point.parameters, np.linalg.inv(curvature))
        self.converged, self._most_samples = converged, point.most_samples

        # Laplace's approximation. A peak's prior was centred on it, and pays for the whole range.
        narrowing = np.linalg.slogdet(point.prior_precision)[1] / 2 - np.log(root.diagonal()).sum()
        placing = sum(
            np.log(min(1, np.sqrt(2 * np.pi) * PEAK_SPREADS[1] * peak.width / curve.highest))
            for curve in point.spectrum.curves
            for peak in curve.peaks
        )
        gains = [point.log_evidence_gain(point.spectrum.with_roughness(r)) for r in choices]
        choosing = np.logaddexp.reduce(gains) - np.log(len(gains))
        self._log_occam = point.log_prior + narrowing + placing + choosing

    @property
    def log_evidence(self) -> Any:
        return super().log_evidence + self._log_occam

    def _variance(self) -> Array:
        given_spectrum = self._solver.variance(
            self._streams.std, self._executor, self._most_samples
        )
        return given_spectrum + sum_of_squares(self._mean_shifts)

    def _deviations(self, count: int, rng: np.random.Generator) -> Array:
        white = random_normals(rng, (count, self._mean_shifts.shape[0]), self._home)
        return super()._deviations(count, rng) + white @ self._mean_shifts

    def variance_of_sum(self, weights: Array) -> float:
        """The variance of Σ `weights` · field, for flat weights."""
        given_spectrum = total(self._solver.propagate(weights[None, :]) * weights)
        return given_spectrum + total((self._mean_shifts @ weights) ** 2)
