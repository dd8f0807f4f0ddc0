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
from ift.inference.spectrum_curve import PEAK_SPREADS
from ift.inference.spectrum_model import SpectrumModel
from ift.inference.wiener import GaussianPosterior
from ift.operators import LinearOperator, Noise
from ift.runtime import Array, ConvergenceWarning, Seed, progress_bar
from ift.solvers import SolveError

_MOST_PEAKS = 12
_LONGEST_STEP = 2.0
# The first guess of the noise variance, as a share of the data's.
_NOISE_SHARE = 0.05


class CriticalFilter(Estimator):
    """Infers s from d = R s + n, along with its power spectrum and its mean.

    Without `N`, the noise is taken as white and its level is inferred. `mean` fixes the prior mean.
    `roughness` is how much the spectrum's log-log slope may change over one e-fold of k, and
    `peaks=False` keeps the spectrum smooth. `tolerance` and `method` are those of `WienerFilter`.
    """

    def __init__(
        self,
        R: LinearOperator,
        N: LinearOperator | None = None,
        *,
        mean: Field | ArrayLike | None = None,
        roughness: float = 3.0,
        peaks: bool = True,
        max_iterations: int = 100,
        tolerance: float | None = None,
        method: str = "auto",
    ) -> None:
        if not 0 < roughness < np.inf:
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
            point, converged = _climb(point, self._max_iterations, bar)
            for _ in range(_MOST_PEAKS * self._finds_peaks):
                found = missing_peak(point)
                if found is None:
                    break
                spectrum, parameters = point.spectrum.with_peak(*found, point.parameters)
                point = replace(point, spectrum=spectrum, parameters=parameters)
                point, converged = _climb(point, self._max_iterations, bar)
        if not converged:
            message = f"the spectrum did not converge in {self._max_iterations} iterations"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return CriticalPosterior(point, offset, converged, rng)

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

        gain = np.vdot(flat, flat)
        if measurement.response.rows is None:
            # Such a response may be blind to a constant, so ask what it sees of a typical field.
            unit = replace(SpectrumModel.around(self.target, 1, self._roughness), offset_variance=0)
            fields = unit.prior(unit.prior_mean).sample(4, np.random.default_rng(0))
            gain = max(gain, np.sum(measurement.response.apply(fields) ** 2) / 4)
        variance = max(scatter, not self._infers_noise) / (gain or measurement.response.size)
        spectrum = SpectrumModel.around(self.target, variance, self._roughness)
        if self.prior_mean is not None:
            spectrum = replace(spectrum, offset_variance=0.0)
        noise_guess = _NOISE_SHARE * scatter / residual.size if self._infers_noise else None
        parameters = np.append(spectrum.prior_mean, [0.0] * self._infers_noise)
        options = seed, self._tolerance, self._method
        return Marginal(measurement, residual, spectrum, noise_guess, parameters, *options), offset


def _climb(point: Marginal, max_iterations: int, bar: Any) -> tuple[Marginal, bool]:
    """Fisher scoring with a trust region, up to the peak of the marginal posterior."""
    # Beyond many data, a gain of this size moves the spectrum by well under a per cent.
    enough = max(0.02, 2e-6 * point.data.size)
    reach, curvature = _LONGEST_STEP, point.curvature
    for _ in range(max_iterations):
        if point.gradient @ np.linalg.solve(curvature, point.gradient) / 2 < enough:
            return point, True
        step = _step_within(reach, curvature, point.gradient)
        trial = point.moved(step)
        try:
            gain = _gain(point, trial, step)
        except SolveError:
            gain = -np.inf
        promised = step @ point.gradient - step @ curvature @ step / 2
        length = np.abs(step).max()
        if gain < 0.25 * promised:
            reach = length / 2.5
        elif gain > 0.6 * promised:
            reach = min(max(reach, 2 * length), _LONGEST_STEP)
        if gain > 0:
            point, curvature = trial, trial.curvature
        if reach < 0.01 and promised < enough:
            return point, True
        bar.update()
    return point, False


def _step_within(reach: float, curvature: Array, gradient: Array) -> Array:
    """The Newton step, damped until no parameter moves by more than `reach`."""
    damping = 0.0
    while True:
        step = np.linalg.solve(curvature + damping * np.eye(len(gradient)), gradient)
        if np.abs(step).max() <= reach:
            return step
        damping = 1.5 * damping + 0.02


def _gain(point: Marginal, trial: Marginal, step: Array) -> float:
    """The rise of the log posterior: exact if possible, or else from the gradients at both ends."""
    if point.log_posterior is not None and trial.log_posterior is not None:
        return trial.log_posterior - point.log_posterior
    return float(step @ (point.gradient + trial.gradient) / 2)


class CriticalPosterior(GaussianPosterior):
    """The Wiener posterior at the best spectrum, widened by what is not known about the spectrum."""

    def __init__(self, point: Marginal, offset: Field, converged: bool, rng: Seed) -> None:
        super().__init__(point.solver, point.whitened, offset, point.log_scale, rng)
        root = np.linalg.cholesky(point.curvature)
        self._mean_shifts = solve_triangular(root, point.mean_derivatives, lower=True)
        self.spectrum = point.spectrum.spectra(point.parameters, np.linalg.inv(point.curvature))
        self.noise = None if point.noise_guess is None else point.noise_scale
        self.converged = converged

        # Laplace's approximation. A peak's prior was centred on it, and pays for the whole range.
        narrowing = np.linalg.slogdet(point.prior_precision)[1] / 2 - np.log(root.diagonal()).sum()
        placing = sum(
            np.log(min(1, np.sqrt(2 * np.pi) * PEAK_SPREADS[1] * peak.width / curve.highest))
            for curve in point.spectrum.curves
            for peak in curve.peaks
        )
        self._log_occam = point.log_prior + narrowing + placing

    @property
    def log_evidence(self) -> Any:
        return super().log_evidence + self._log_occam

    def _variance(self) -> Array:
        return super()._variance() + np.sum(self._mean_shifts**2, axis=0)

    def _deviations(self, count: int, rng: np.random.Generator) -> Array:
        shifts = rng.standard_normal((count, len(self._mean_shifts))) @ self._mean_shifts
        return super()._deviations(count, rng) + shifts
