"""The posterior of the spectrum and the noise level, with the field integrated out.

With x = K⁻¹ d, the gradient of ln p(d) by the power in a wave is ½ (found − expected): the power of
Bᵀ x in that wave, less what data drawn from the model would give.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from ift.inference.measurement import Measurement
from ift.inference.spectrum_model import SpectrumModel
from ift.runtime import Array
from ift.solvers.cg import Solution
from ift.solvers.dense import DenseRoute
from ift.solvers.gaussian import GaussianSolver
from ift.solvers.model import Model
from ift.solvers.probing import random_signs
from ift.solvers.routes import Route
from ift.spaces.arrays import chunks

_GRADIENT_TOLERANCE, _TRACE_TOLERANCE, _CURVATURE_TOLERANCE = 3e-3, 0.02, 0.1


class UnknownNoise(NamedTuple):
    """Whitened data have the variance `floor` + e^θ `share`, with θ normal round 0."""

    floor: float
    share: Array | float
    spread: float


@dataclass(frozen=True)
class Marginal:
    """The marginal posterior at one point. The θ of any `unknown` noise ends the `parameters`."""

    measurement: Measurement
    data: Array
    spectrum: SpectrumModel
    unknown: UnknownNoise | None
    parameters: Array
    seed: int
    tolerance: float | None
    method: str
    home: Array | None = None
    """Any array on the device where the solves are to run."""
    simulated_data: int = 50_000
    """About how many data are simulated for the gradient, where it cannot be had exactly."""
    gain_per_datum: float = 2e-5
    """A gain of this much for each of many data moves the spectrum by under a per cent."""

    def moved(self, step: Array) -> Marginal:
        return replace(self, parameters=self.parameters + step)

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
        unknown, ones = self.unknown, np.ones(self.data.size)
        return ones * np.sqrt(unknown.floor + self._extra_variance) if unknown else ones

    @cached_property
    def solver(self) -> GaussianSolver:
        response = self.measurement.response
        if self.unknown:
            response = response.scaled(1 / self.noise_scale)
        prior = self.spectrum.prior(self.parameters)
        model = Model(prior, response, self.measurement.noise, self.home)
        return GaussianSolver(model, self.tolerance, self.method)

    @property
    def whitened(self) -> Array:
        return self.data / self.noise_scale

    @property
    def log_scale(self) -> float:
        return self.measurement.log_scale + np.log(self.noise_scale).sum()

    @property
    def mean(self) -> Array:
        """The field's posterior mean at these parameters, as a flat array."""
        return self._solution.answer[0]

    @property
    def misfit(self) -> float:
        """The rms of the data's residuals, in units of their noise."""
        return float(np.sqrt(np.mean(self.residual**2)))

    @property
    def residual(self) -> Array:
        """One row: the data less the fit, in units of their noise."""
        return self.whitened - self.solver.model.response.apply(self.mean[None])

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
        return self.log_prior - (np.vdot(self.whitened, self._x) + log_det) / 2 - self.log_scale

    @cached_property
    def gradient(self) -> Array:
        excess = list(map(np.subtract, self.found, self.expected))
        gradient = self.spectrum.pull_back(self.parameters, excess) / 2
        if self.unknown:
            noise_excess = self._x[0] ** 2 - self._traces[1]
            gradient = np.append(gradient, self._noise_slope @ noise_excess / 2)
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
        if not self.parameters.size:
            return self.prior_precision
        changes = np.concatenate([change for change, _ in self._changes()])
        return self._curvature(changes, self._route.rough_inverse(changes))

    def sensitivity(self) -> tuple[Array, Array]:
        """The curvature, and the change of the field's posterior mean with each parameter."""
        if not self.parameters.size:
            return self.prior_precision, np.zeros((0, self.spectrum.space.size))
        parts = []
        for change, signal in self._changes():
            solution = self._route.solve(change, _CURVATURE_TOLERANCE, -signal)
            parts.append((change, solution.x, -solution.answer))
        changes, solved, mean_changes = map(np.concatenate, zip(*parts, strict=True))
        return self._curvature(changes, solved), mean_changes

    def information(self, power_change: Array) -> float:
        """The average information on the size of one change of the power."""
        change, _ = self._change_by(power_change[None])
        return float(np.vdot(change, self._route.solve(change, _GRADIENT_TOLERANCE).x)) / 2

    def _curvature(self, changes: Array, solved: Array) -> Array:
        """The prior's precision plus the average information matrix, ½ (∂K x)ᵀ K⁻¹ (∂K x)."""
        information = (changes @ solved.T + solved @ changes.T) / 4
        # Loose solves can leave small negative eigenvalues.
        sizes = np.sqrt(np.abs(information.diagonal())) + 1e-30
        values, vectors = np.linalg.eigh(information / np.outer(sizes, sizes))
        vectors *= sizes[:, None]
        return (vectors * np.abs(values)) @ vectors.T + self.prior_precision

    @property
    def _route(self) -> Route:
        return self.solver.route("fit")

    @property
    def _extra_variance(self) -> Array | float:
        return self.unknown.share * np.exp(self.parameters[-1]) if self.unknown else 0.0

    @property
    def _noise_slope(self) -> Array:
        return self._extra_variance / self.noise_scale**2

    @cached_property
    def _solution(self) -> Solution:
        return self._route.solve(self.whitened, _GRADIENT_TOLERANCE)

    @property
    def _x(self) -> Array:
        return self._solution.x

    @cached_property
    def _amplitudes(self) -> Array:
        return self._project(self._x)[0]

    def _project(self, rows: Array) -> Array:
        signal = self.solver.model.response.transpose(rows)
        return self.spectrum.modes.project(signal.reshape(-1, *self.spectrum.modes.cells))

    @cached_property
    def _traces(self) -> tuple[Array, Array]:
        """The diagonals of Yᵀ Bᵀ K⁻¹ B Y and of K⁻¹."""
        route, model = self._route, self.solver.model
        if isinstance(route, DenseRoute):
            if model.response.rows is not None and model.prior.has_kernel_table:
                inverse = route.inverse()
                per_wave = self.spectrum.modes.gram_gradient(model.response.rows, inverse)
                if per_wave is not None:
                    return per_wave, inverse.diagonal()
            batches = route.whitening_rows()
        else:
            batches = self._filtered_simulations()
        per_wave, per_datum = np.zeros(self.spectrum.modes.shape), np.zeros(self.data.size)
        for rows in batches:
            per_wave += np.sum(self._project(rows) ** 2, axis=0)
            per_datum += np.sum(rows**2, axis=0)
        return per_wave, per_datum

    def _filtered_simulations(self) -> Iterator[Array]:
        """Batches of rows z with Σ z zᵀ near K⁻¹. One seed serves all points, so fits converge."""
        model, rng = self.solver.model, np.random.default_rng(self.seed)
        count = int(np.clip(self.simulated_data / model.response.size, 2, 12))
        for rows in chunks(count, model.prior.latent_size):
            size = rows.stop - rows.start
            signal = model.prior.color(random_signs(rng, (size, model.prior.latent_size)))
            data = model.simulated(signal, rng)
            yield self._route.solve(data, _TRACE_TOLERANCE).x / np.sqrt(count)

    def _changes(self) -> Iterator[tuple[Array, Array]]:
        """Batches of ∂K x and ∂C Bᵀ x, with one row for each parameter."""
        derivatives = self.spectrum.power_derivatives(self.parameters)
        for rows in chunks(len(self.spectrum.prior_mean), self.spectrum.modes.size):
            yield self._change_by(np.stack(list(islice(derivatives, rows.stop - rows.start))))
        if self.unknown:
            yield self._noise_slope * self._x, np.zeros((1, self.spectrum.space.size))

    def _change_by(self, power_changes: Array) -> tuple[Array, Array]:
        signal = self.spectrum.modes.synthesize(power_changes * self._amplitudes)
        signal = signal.reshape(len(power_changes), -1)
        return self.solver.model.response.apply(signal), signal
