"""The posterior of the spectrum and the noise level, with the field integrated out.

With x = K⁻¹ d, the gradient of ln p(d) by the power in a wave is ½ (found − expected): the power of
Bᵀ x in that wave, less what data drawn from the model would give.
"""

import math
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from ift.inference.information import Information
from ift.inference.measurement import Measurement
from ift.inference.spectrum_model import SpectrumModel
from ift.runtime import Array
from ift.solvers.cg import Solution
from ift.solvers.dense import DenseRoute
from ift.solvers.draws import random_signs
from ift.solvers.gaussian import GaussianSolver
from ift.solvers.model import Lessons, Model
from ift.solvers.routes import Route
from ift.solvers.variance import MOST_SAMPLES
from ift.spaces.arrays import chunks, reshaped, sum_of_squares
from ift.spaces.devices import full_at, namespace, placed
from ift.spaces.reductions import average, total

_TRACE_TOLERANCE = 0.02


class UnknownNoise(NamedTuple):
    """Whitened data have the variance `floor` + e^θ `share`, with θ normal round 0."""

    floor: float
    share: Array | float
    spread: float


@dataclass(frozen=True)
class Marginal:
    """The marginal posterior at one point. The θ of any `unknown` noise ends the `parameters`.

    The data, and all else of their size or the field's, lie at the home of the `spectrum`.
    """

    measurement: Measurement
    data: Array
    spectrum: SpectrumModel
    unknown: UnknownNoise | None
    parameters: Array
    seed: int
    tolerance: float | None
    method: str
    lessons: Lessons = field(default_factory=Lessons)
    simulated_data: int = 50_000
    """About how many data are simulated for the gradient, where it cannot be had exactly."""
    gain_per_datum: float = 2e-5
    """A gain of this much for each of many data moves the spectrum by under a per cent."""
    mean_tolerance: float = 0.01
    """The relative error of `mean`. The default is enough for the gradient."""
    most_samples: int = MOST_SAMPLES
    """For the posterior's standard deviation."""

    @property
    def size(self) -> int:
        """The number of data."""
        return self.data.shape[1]

    def moved(self, step: Array) -> Marginal:
        return replace(self, parameters=self.parameters + step)

    def with_simulated_data(self, count: int) -> Marginal:
        """The same point, with all that it has computed but for what the simulations gave."""
        other = copy(self)
        vars(other)["simulated_data"] = count
        if other._simulations != self._simulations and not isinstance(self._route, DenseRoute):
            for name in "_traces", "expected", "gradient":
                vars(other).pop(name, None)
        return other

    def log_evidence_gain(self, spectrum: SpectrumModel) -> float:
        """What a model with another prior precision would gain, by the quadratic approximation."""

        def log_evidence(point: Marginal) -> float:
            change = point.prior_precision - self.prior_precision
            slope, curvature = (
                self.gradient - change @ self.displacement,
                self.rough_curvature + change,
            )
            volume = np.linalg.slogdet(point.prior_precision)[1] - np.linalg.slogdet(curvature)[1]
            return point.log_prior + (slope @ np.linalg.solve(curvature, slope) + volume) / 2

        return log_evidence(replace(self, spectrum=spectrum)) - log_evidence(self)

    @cached_property
    def noise_scale(self) -> Array:
        """The standard deviation of each whitened datum."""
        unknown, ones = self.unknown, full_at(self.data, (self.size,), 1)
        return (ones * (unknown.floor + self._extra_variance)) ** 0.5 if unknown else ones

    @cached_property
    def solver(self) -> GaussianSolver:
        response = self.measurement.response
        if self.unknown:
            response = response.scaled(1 / self.noise_scale)
        prior = self.spectrum.prior(self.parameters)
        model = Model(prior, response, self.measurement.noise, self.spectrum.home, self.lessons)
        return GaussianSolver(model, self.tolerance, self.method)

    @property
    def whitened(self) -> Array:
        return self.data / self.noise_scale

    @property
    def log_scale(self) -> float:
        return self.measurement.log_scale + total(namespace(self.data).log(self.noise_scale))

    @property
    def mean(self) -> Array:
        """The field's posterior mean at these parameters, as a flat array."""
        return self._solution.answer[0, :]

    @property
    def misfit(self) -> float:
        """The rms of the data's residuals, in units of their noise."""
        return math.sqrt(average(self.residual**2))

    @property
    def residual(self) -> Array:
        """One row: the data less the fit, in units of their noise."""
        return self.whitened - self.solver.model.response.apply(self._solution.answer)

    @cached_property
    def prior_precision(self) -> Array:
        noise = [self.unknown.spread**-2] if self.unknown else []
        return block_diag(self.spectrum.prior_precision, *noise)

    @property
    def displacement(self) -> Array:
        """The parameters, less their prior mean."""
        mean = self.spectrum.prior_mean
        return self.parameters - np.pad(mean, (0, len(self.parameters) - len(mean)))

    @property
    def log_prior(self) -> float:
        """Relative to the prior's peak."""
        return float(-self.displacement @ self.prior_precision @ self.displacement / 2)

    @cached_property
    def log_posterior(self) -> float | None:
        """The value up to a constant, if it can be had exactly."""
        if not isinstance(self._route, DenseRoute):
            return None
        log_det = self._route.log_det(np.random.default_rng(self.seed)).value
        return self.log_prior - (total(self.whitened * self._x) + log_det) / 2 - self.log_scale

    @cached_property
    def gradient(self) -> Array:
        excess = list(map(np.subtract, self.found, self.expected, strict=True))
        gradient = self.spectrum.pull_back(self.parameters, excess) / 2
        if self.unknown:
            noise_excess = self._x[0, :] ** 2 - self._traces[1]
            gradient = np.append(gradient, total(self._noise_slope * noise_excess) / 2)
        return gradient - self.prior_precision @ self.displacement

    @cached_property
    def found(self) -> list[Array]:
        """The power of Bᵀ x in each band of each factor."""
        return self.spectrum.band_sums(self.parameters, self._amplitudes**2)

    @cached_property
    def expected(self) -> list[Array]:
        """The mean of `found` over data that follow the model."""
        return self.spectrum.band_sums(self.parameters, self._traces[0])

    @cached_property
    def rough_curvature(self) -> Array:
        """A curvature that is good enough to choose a step."""
        return self.prior_precision + self.information.rough()

    @cached_property
    def information(self) -> Information:
        by_noise = self._noise_slope * self._x if self.unknown else None
        return Information(self._route, self.spectrum, self.parameters, self._amplitudes, by_noise)

    @property
    def _route(self) -> Route:
        return self.solver.route("fit")

    @property
    def _extra_variance(self) -> Array | float:
        return self.unknown.share * math.exp(self.parameters[-1]) if self.unknown else 0.0

    @property
    def _noise_slope(self) -> Array:
        return self._extra_variance / self.noise_scale**2

    @cached_property
    def _solution(self) -> Solution:
        return self._route.solve(self.whitened, self.mean_tolerance)

    @property
    def _x(self) -> Array:
        return self._solution.x

    @cached_property
    def _amplitudes(self) -> Array:
        return self._project(self._x)[0, ...]

    def _project(self, rows: Array) -> Array:
        signal = self.solver.model.response.transpose(rows)
        return self.spectrum.modes.project(reshaped(signal, (-1, *self.spectrum.modes.cells)))

    @cached_property
    def _traces(self) -> tuple[Array, Array]:
        """The diagonals of Yᵀ Bᵀ K⁻¹ B Y and of K⁻¹."""
        route, model = self._route, self.solver.model
        batches: Iterator[Array]
        if isinstance(route, DenseRoute):
            if model.can_look_up and (rows := model.response.rows):
                inverse = route.inverse()
                per_wave = self.spectrum.modes.gram_gradient(rows.matrix, inverse)
                if per_wave is not None:
                    return placed(per_wave, self.data), placed(inverse.diagonal(), self.data)
            batches = (placed(batch, self.data) for batch in route.whitening_rows())
        else:
            batches = self._filtered_simulations()
        sums: Any = 0.0, 0.0
        for batch in batches:
            sums = sums[0] + sum_of_squares(self._project(batch)), sums[1] + sum_of_squares(batch)
        return sums

    @property
    def _simulations(self) -> int:
        return int(np.clip(self.simulated_data / self.size, 2, 12))

    def _filtered_simulations(self) -> Iterator[Array]:
        """Batches of rows z with Σ z zᵀ near K⁻¹. One seed serves all points, so fits converge."""
        model, rng = self.solver.model, np.random.default_rng(self.seed)
        count = self._simulations
        for rows in chunks(count, model.prior.latent_size):
            size = rows.stop - rows.start
            white = random_signs(rng, (size, model.prior.latent_size), self.data)
            data = model.simulated(model.prior.color(white), rng)
            yield self._route.solve(data, _TRACE_TOLERANCE).x / count**0.5
