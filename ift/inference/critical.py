"""The critical filter: a Gaussian field whose spectrum, mean and noise level are unknown too."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ift.field import Field
from ift.inference.marginal import Marginal, UnknownNoise
from ift.inference.measurement import Measurement
from ift.inference.posterior import Estimator, Posterior
from ift.inference.spectrum_fit import SpectrumFit
from ift.operators import LinearOperator, Noise
from ift.runtime import Array, Seed, blas_threads, progress_bar
from ift.spaces.reductions import average, total

# The first guess of the noise variance, as a share of the data's.
_NOISE_SHARE = 0.05


class CriticalFilter(Estimator):
    """Infers s from d = R s + n, along with its power spectrum and its mean.

    Without `N`, the noise is taken as white and its level is inferred. `mean` fixes the prior mean.
    Other `options` are those of `SpectrumFit`.
    """

    def __init__(
        self,
        R: LinearOperator,
        N: LinearOperator | None = None,
        *,
        mean: Field | ArrayLike | None = None,
        **options: Any,
    ) -> None:
        self.measurement = Measurement(R, Noise(R.target, 1.0) if N is None else N)
        super().__init__(R.target, R.domain)
        self.prior_mean = None if mean is None else self.measurement.prior_mean(mean)
        self._infers_noise, self._fit = N is None, SpectrumFit(**options)

    @blas_threads()
    def posterior(self, d: Field | ArrayLike, rng: Seed = None) -> Posterior:
        rng = np.random.default_rng(rng)
        point, offset = self._start(self.one_data_set(d), rng, self.home_of(d))
        with progress_bar("spectrum") as bar:
            point = self._fit.approach(point, self._fit.max_iterations, bar)
            point, converged = self._fit.run(point, bar)
        posterior = self._fit.posterior(point, offset, converged, rng)
        posterior.noise = float(point.noise_scale[0]) if self._infers_noise else None
        return posterior

    def _start(
        self, data: Field, rng: np.random.Generator, home: Array | None = None
    ) -> tuple[Marginal, Field]:
        """The prior's centre, which takes its level and its scale from the data."""
        measurement, offset = self.measurement, self.prior_mean
        if measurement.distinct_views() < min(self.target.size, 3):
            raise ValueError("the data come from under three places, too few to infer a spectrum")
        # A response may be blind to a constant, so ask what it sees of a typical field as well.
        unit = self._fit.model(self.target, 1.0, False, home)
        fields = unit.prior(unit.prior_mean).sample(2, np.random.default_rng(0), home)
        typical, flat = (
            total(measurement.response.apply(fields) ** 2) / 2,
            np.sum(measurement.flat**2),
        )
        gain = flat if flat > 0.01 * typical else typical
        if offset is None:
            offset = Field(
                self.target, measurement.best_level(data) if flat > 1e-4 * typical else 0
            )

        residual = measurement.whitened(data, offset)
        unknown = (
            unknown_level(measurement.whitened(data), residual) if self._infers_noise else None
        )
        variance = max(np.sum(residual**2), not self._infers_noise) / (gain or residual.size)
        spectrum = self._fit.model(self.target, variance, self.prior_mean is None, home)
        point = self._fit.start(measurement, residual, spectrum, unknown, rng)
        if unknown:
            # Flat small-scale power mimics noise, and a fit that starts with it tends to keep it.
            steep = np.concatenate([curve.steep_start for curve in spectrum.curves])
            point = replace(point, parameters=np.append(steep, 0))
        return point, offset


def unknown_level(data: Array, residual: Array) -> UnknownNoise:
    """A wide prior on the noise level, from the `residual` that a constant field leaves."""
    if not total(residual**2) > 1e-28 * total(data**2):
        raise ValueError("the data do not vary, so no noise level can be inferred: give N")
    guess = _NOISE_SHARE * average(residual**2)
    return UnknownNoise(floor=1e-9 * guess, share=guess, spread=4.0)
