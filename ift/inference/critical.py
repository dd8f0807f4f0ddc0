"""The critical filter: a Gaussian field whose spectrum, mean and noise level are unknown too."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import solve_triangular

from ift.field import Field
from ift.inference.marginal import Marginal
from ift.inference.measurement import Measurement
from ift.inference.peaks import missing_peak
from ift.inference.posterior import Estimator, Posterior
from ift.inference.scoring import climb
from ift.inference.spectrum_curve import PEAK_SPREADS, ROUGHNESSES
from ift.inference.spectrum_model import SpectrumModel
from ift.inference.wiener import GaussianPosterior
from ift.operators import LinearOperator, Noise
from ift.runtime import Array, ConvergenceWarning, Seed, progress_bar

_MOST_REVISIONS = 14
_FIRST_ROUGHNESS = 6.0
# A climb ends when the log posterior has less than this left to gain.
_ROUGH_GAIN, _FINAL_GAIN = 1.0, 0.05
_WORTHWHILE_GAIN = 0.5
# The first guess of the noise variance, as a share of the data's.
_NOISE_SHARE = 0.05


class CriticalFilter(Estimator):
    """Infers s from d = R s + n, along with its power spectrum and its mean.

    Without `N`, the noise is taken as white and its level is inferred. `mean` fixes the prior mean.
    `roughness` is how much the spectrum's log-log slope may change over one e-fold of k; by default
    the evidence chooses. `peaks=False` keeps the spectrum smooth. `tolerance` and `method` are
    those of `WienerFilter`.
    """

    def __init__(
        self,
        R: LinearOperator,
        N: LinearOperator | None = None,
        *,
        mean: Field | ArrayLike | None = None,
        roughness: float | None = None,
        peaks: bool = True,
        max_iterations: int = 100,
        tolerance: float | None = None,
        method: str = "auto",
    ) -> None:
        if roughness is not None and not 0 < roughness < np.inf:
            raise ValueError(f"roughness must be positive and finite, not {roughness}")
        self.measurement = Measurement(R, Noise(R.target, 1.0) if N is None else N)
        super().__init__(R.target, R.domain)
        if not R.target.size:
            raise ValueError("there are no data: the response sees no cell")
        self.prior_mean = None if mean is None else self.measurement.prior_mean(mean)
        self._infers_noise, self._roughness, self._finds_peaks = N is None, roughness, peaks
        self._max_iterations, self._tolerance, self._method = max_iterations, tolerance, method

    def apply(self, x: Array) -> Array:
        # Each member of a batch has a spectrum of its own. A fixed seed makes this a function.
        members = x.reshape(-1, *self.domain.shape)
        means = [self.posterior(member, rng=0).mean.values for member in members]
        return np.reshape(means, Field(self.domain, x).batch_shape + self.target.shape)

    def posterior(self, d: Field | ArrayLike, rng: Seed = None) -> Posterior:
        data, rng = self.accept(d), np.random.default_rng(rng)
        if data.batch_shape:
            raise ValueError("the critical filter's posterior takes one data set, not a batch")
        point, offset = self._start(data, int(rng.integers(2**63)))
        with progress_bar("spectrum") as bar:
            for _ in range(_MOST_REVISIONS):
                point, _ = climb(point, self._max_iterations, _ROUGH_GAIN, bar)
                revised = self._revised(point)
                if revised is None:
                    break
                point = revised
            point, converged = climb(point, self._max_iterations, _FINAL_GAIN, bar)
        if not converged:
            message = f"the spectrum did not converge in {self._max_iterations} iterations"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        choices = ROUGHNESSES if self._roughness is None else (self._roughness,)
        return CriticalPosterior(point, offset, converged, choices, rng)

    def _revised(self, point: Marginal) -> Marginal | None:
        """The model with one more peak or another roughness, if the evidence asks for either."""
        if self._finds_peaks and (found := missing_peak(point)):
            spectrum, parameters = point.spectrum.with_peak(*found, point.parameters)
            return replace(point, spectrum=spectrum, parameters=parameters)
        if self._roughness is None:
            best = max(map(point.spectrum.with_roughness, ROUGHNESSES), key=point.log_evidence_gain)
            if point.log_evidence_gain(best) > _WORTHWHILE_GAIN:
                return replace(point, spectrum=best)
        return None

    def _start(self, data: Field, seed: int) -> tuple[Marginal, Field]:
        """The prior's centre, which takes its level and its scale from the data."""
        measurement, offset = self.measurement, self.prior_mean
        flat = measurement.response.apply(np.ones((1, self.target.size)))
        if offset is None:
            level = np.vdot(flat, measurement.whitened(data)) / (np.vdot(flat, flat) or np.inf)
            offset = Field(self.target, level)
        residual = measurement.whitened(data, offset)
        scatter = np.sum(residual**2)
        if self._infers_noise and not scatter > 1e-28 * np.sum(measurement.whitened(data) ** 2):
            raise ValueError("the data do not vary, so no noise level can be inferred: give N")

        gain, roughness = np.vdot(flat, flat), self._roughness or _FIRST_ROUGHNESS
        if measurement.response.rows is None:
            # Such a response may be blind to a constant, so ask what it sees of a typical field.
            unit = replace(SpectrumModel.around(self.target, 1, roughness), offset_variance=0)
            fields = unit.prior(unit.prior_mean).sample(4, np.random.default_rng(0))
            gain = max(gain, np.sum(measurement.response.apply(fields) ** 2) / 4)
        variance = max(scatter, not self._infers_noise) / (gain or measurement.response.size)
        spectrum = SpectrumModel.around(self.target, variance, roughness)
        if self.prior_mean is not None:
            spectrum = replace(spectrum, offset_variance=0.0)
        noise_guess = _NOISE_SHARE * scatter / residual.size if self._infers_noise else None
        parameters = np.append(spectrum.prior_mean, [0.0] * self._infers_noise)
        options = seed, self._tolerance, self._method
        return Marginal(measurement, residual, spectrum, noise_guess, parameters, *options), offset


class CriticalPosterior(GaussianPosterior):
    """The Wiener posterior at the best spectrum, widened by the spectrum's uncertainty."""

    def __init__(
        self, point: Marginal, offset: Field, converged: bool, choices: tuple[float, ...], rng: Seed
    ) -> None:
        super().__init__(point.solver, point.whitened, offset, point.log_scale, rng)
        curvature, mean_changes = point.sensitivity()
        root = np.linalg.cholesky(curvature)
        self._mean_shifts = solve_triangular(root, mean_changes, lower=True)
        self.spectrum = point.spectrum.spectra(point.parameters, np.linalg.inv(curvature))
        self.noise = None if point.noise_guess is None else point.noise_scale
        self.converged = converged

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
        return super()._variance() + np.sum(self._mean_shifts**2, axis=0)

    def _deviations(self, count: int, rng: np.random.Generator) -> Array:
        shifts = rng.standard_normal((count, len(self._mean_shifts))) @ self._mean_shifts
        return super()._deviations(count, rng) + shifts
