"""Positive fields ρ = e^s with Gaussian s: the log-normal filter, whose loop also serves counts.

The posterior of s is taken as Gaussian, with mean m and variance v, so that ρ has the mean
e^(m + v/2). Round that mean the measurement is linear in s, and a critical filter gives a new
spectrum, m and v. This repeats until they settle. Linearising round the mean rather than the mode
keeps totals unbiased where counts are few.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ift.field import Field
from ift.inference.critical import unknown_level
from ift.inference.known_spectrum import KnownSpectrum
from ift.inference.lognormal_posterior import LogNormalPosterior
from ift.inference.marginal import Marginal, UnknownNoise
from ift.inference.measurement import Measurement
from ift.inference.posterior import Estimator
from ift.inference.spectrum_fit import SpectrumFit
from ift.inference.spectrum_model import OFFSET_VARIANCE, SpectrumModel
from ift.operators import Diagonal, LinearOperator, Noise
from ift.runtime import Array, Seed, blas_threads, progress_bar
from ift.spaces import require_same
from ift.spaces.arrays import clipped, flat, reshaped
from ift.spaces.devices import full_at, namespace, placed
from ift.spaces.reductions import average

# The rms change of ln ρ where there are data: below which the spectrum is worth fitting, and, in
# units of the error bars, below which the fit has settled.
_NEAR, _SETTLED = 0.3, 0.1
_EARLY_STEPS = 3
# How far the linear solution is believed beyond the step that is taken.
_TRUSTED = 0.3


class Errors(NamedTuple):
    """The errors of the data, for one prediction."""

    N: LinearOperator
    unknown: UnknownNoise | None


class Rest(ABC):
    """What the data hold besides R ρ, and is fitted in turn with ρ."""

    expected: Array

    @abstractmethod
    def errors(self, errors: Errors) -> Errors:
        """The `errors` of the data, with any that come from this part."""

    @abstractmethod
    def refit(self, point: Marginal, density: Field, is_near: bool) -> bool:
        """Adapts to the linear solution `point`, which gave `density`. Says if it has settled."""


@dataclass
class _Pace:
    """How far the field still moves, on average over the cells by their `relevance` to the data."""

    relevance: Array
    is_near: bool = False
    distance: float = np.inf
    """The last step in units of the error bars, once the field is near."""
    damping: float = 1.0

    def record(self, step: Array, variance: Array) -> None:
        if not self.is_near:
            self.is_near = average(step**2, self.relevance) < _NEAR**2
            return
        previous = self.distance
        self.distance = math.sqrt(average(step**2 / (variance + 1e-8), self.relevance))
        self.damping = min(max(self.damping * (0.5 if self.distance > previous else 1.3), 0.1), 1)


def _limited(step: Array) -> Array:
    """Where the data lie far above the prediction, the linear step is their ratio − 1."""
    xp = namespace(step)
    return xp.where(step > 0, xp.log1p(abs(step)), xp.maximum(step, -2.0))


class LogNormalEstimator(Estimator):
    """The loop that estimators of positive fields share. A subclass says what the errors are."""

    def __init__(
        self, R: LinearOperator, S: LinearOperator | None, mean: Any, options: dict[str, Any]
    ) -> None:
        unweighted = Measurement(R, Noise(R.target, 1.0))
        super().__init__(R.target, R.domain)
        self._unweighted = unweighted.response
        self.R, self._fit = R, SpectrumFit(**options)
        self.prior_mean = None if mean is None else unweighted.prior_mean(mean)
        self._known = None if S is None else KnownSpectrum.of(S, OFFSET_VARIANCE * (mean is None))
        if S is not None:
            require_same(S.domain, R.domain, "the prior must lie on the response's domain")

    @abstractmethod
    def _errors(self, data: Field, expected: Field, level: float) -> Errors:
        """The errors of `data` if they should be `expected`; `level` is a typical density."""

    def _spectrum_model(self, home: Array | None) -> SpectrumModel:
        if self._known:
            return replace(self._known, home=home)
        model = self._fit.model(self.target, 1.0, self.prior_mean is None, home)
        # The linear model would use power that the response hides to mimic the curvature of e^s,
        # and let it grow without end.
        return model.held_where_hidden(self._unweighted)

    def _start(self, **model: Any) -> Marginal:
        return self._fit.start(**model)

    @blas_threads()
    def _settle(
        self,
        R: LinearOperator,
        data: Field,
        level: float,
        rng: np.random.Generator,
        home: Array | None,
        rest: Rest | None = None,
    ) -> tuple[Marginal, LogNormalPosterior]:
        space, xp, spectrum = self.target, namespace(home), self._spectrum_model(home)
        data = Field(data.space, placed(data.values, home))
        mean, variance, ones = (full_at(home, (space.size,), x) for x in (math.log(level), 0, 1))
        offset = mean if self.prior_mean is None else placed(flat(self.prior_mean.values), home)

        def field(values: Array) -> Field:
            return Field(space, reshaped(values, space.shape))

        def linearised(mean: Array, variance: Array) -> dict[str, Any]:
            density = field(xp.exp(mean + variance / 2))
            expected = R(density) + rest.expected if rest else R(density)
            errors = self._errors(data, expected, level)
            N, unknown = rest.errors(errors) if rest else errors
            measurement = Measurement(R @ Diagonal(density), N)
            seen_so_far = measurement.response.apply((mean - offset)[None, :])
            pseudo_data = measurement.whitened(data - expected) + seen_so_far
            return {"measurement": measurement, "data": pseudo_data, "unknown": unknown}

        def reached(step: Array) -> Field:
            trusted = clipped(step, _limited(step) - _TRUSTED, _limited(step) + _TRUSTED)
            return field(xp.exp(mean + variance / 2 + trusted))

        point = self._start(spectrum=spectrum, rng=rng, **linearised(mean, variance))
        if rest is not None:
            # It goes first, since the field is slow to give back what it has once taken.
            rest.refit(point, reached(offset + point.mean - mean), False)
            point = replace(point, **linearised(mean, variance))
        relevance = ones if R.readout is None else R.readout.sizes.column_sums(home)
        pace, converged, rest_has_settled = _Pace(relevance), False, rest is None
        with progress_bar("density") as bar:
            for _ in range(self._fit.max_iterations):
                fitted, new_variance, was_near = False, variance, pace.is_near
                if pace.is_near and pace.distance < 1:
                    point, fitted = self._fit.run(point, bar)
                elif pace.is_near:
                    point = self._fit.approach(point, _EARLY_STEPS, bar)
                if pace.is_near:
                    same_samples = np.random.default_rng(point.seed)
                    new_variance = point.solver.route("fit").rough_variance(same_samples)
                widening = (new_variance - variance) / 2
                step = offset + point.mean - mean + widening
                pace.record(step, new_variance)
                converged = fitted and pace.distance < _SETTLED and rest_has_settled
                if converged:
                    break
                rest_has_settled = rest is None or rest.refit(point, reached(step), was_near)
                mean = mean + pace.damping * (_limited(step) - widening)
                variance = variance + pace.damping * 2 * widening
                point = replace(point, **linearised(mean, variance))
                bar.update()
        return point, LogNormalPosterior(self._fit.posterior(point, field(offset), converged, rng))


class LogNormalFilter(LogNormalEstimator):
    """Infers a positive ρ from d = R ρ + n, where ln ρ has the covariance S and n has N.

    Without `S` the spectrum of ln ρ is inferred, without `N` the level of white noise, and without
    `mean` the mean of ln ρ. Other `options` are those of `CriticalFilter`.
    """

    def __init__(
        self,
        R: LinearOperator,
        N: LinearOperator | None = None,
        S: LinearOperator | None = None,
        *,
        mean: Field | ArrayLike | None = None,
        **options: Any,
    ) -> None:
        super().__init__(R, S, mean, options)
        self._infers_noise, self._N = N is None, Noise(R.target, 1.0) if N is None else N
        self._measurement = Measurement(R, self._N)

    def posterior(self, d: Field | ArrayLike, rng: Seed = None) -> LogNormalPosterior:
        data, measurement = self.one_data_set(d), self._measurement
        gain = np.linalg.norm(measurement.flat)
        rough = np.random.default_rng(0).standard_normal((1, self.target.size))
        if gain <= 1e-6 * np.linalg.norm(measurement.response.apply(rough)):
            raise ValueError("the response is blind to a constant field; use ift.infer")
        # Noise can make the best constant negative; its error is then the level that is allowed.
        size = np.linalg.norm(measurement.whitened(data)) / np.sqrt(data.space.size)
        level = max(measurement.best_level(data), (size if self._infers_noise else 1) / gain)
        generator = np.random.default_rng(rng)
        point, posterior = self._settle(self.R, data, level, generator, self.home_of(d))
        posterior.noise = float(point.noise_scale[0]) if self._infers_noise else None
        return posterior

    def _errors(self, data: Field, expected: Field, level: float) -> Errors:
        if not self._infers_noise:
            return Errors(self._N, None)
        whitened = self._measurement.whitened(data)
        constant = placed(level * self._measurement.flat, whitened)
        return Errors(self._N, unknown_level(whitened, whitened - constant))
