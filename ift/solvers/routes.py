"""Ways to solve the linear Gaussian model that never form a matrix."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ift.runtime import Array
from ift.solvers.cg import Solution, SolveError, conjugate_gradient, row_dot, row_norm
from ift.solvers.lanczos import log_quadratic_form
from ift.solvers.model import Model, Waves
from ift.solvers.preconditioner import preconditioner
from ift.solvers.probing import probe_batches
from ift.solvers.variance import sampled_variance
from ift.spaces.arrays import ArrayMap, flattened

_EXACT_TRACE_SIZE = 256
_TRACE_PROBES = 16
# An error of this size in each sample adds well under 1% to the variance.
_VARIANCE_TOLERANCE = 0.05


class Estimate(NamedTuple):
    value: float
    error: float


class Route(ABC):
    """A solver for one model. All that it takes and gives are batches of rows."""

    def __init__(self, model: Model) -> None:
        self.model = model

    @abstractmethod
    def solve(self, data: Array, tolerance: float, offset: Array | float = 0.0) -> Solution:
        """x = K⁻¹ d, and the answer `offset` + C Bᵀ x to a relative error of `tolerance`."""

    def propagate(self, source: Array, tolerance: float) -> Array:
        """D j, with D = (C⁻¹ + BᵀB)⁻¹."""
        prior, response = self.model.prior, self.model.response
        # What can be written as Bᵀ d goes in as data, so that no huge terms have to cancel.
        data = response.data_behind(source)
        spread = prior.apply(source - response.transpose(data))
        answer = self.solve(data - response.apply(spread), tolerance, spread).answer
        if (1e-15 * row_norm(spread) > max(tolerance, 1e-6) * row_norm(answer)).any():
            raise SolveError(
                "the data are so precise that (S.inverse + M).inverse loses its digits to "
                "rounding; give the data to ift.WienerFilter instead"
            )
        return answer

    def deviations(self, count: int, rng: np.random.Generator, tolerance: float) -> Array:
        """Samples of covariance D: what the filter gets wrong about simulated signals."""
        signal = self.model.prior.sample(count, rng)
        data = self.model.response.apply(signal) + self.model.sample_noise(count, rng)
        return self.solve(data, tolerance, -signal).answer

    def variance(self, rng: np.random.Generator) -> Array:
        """The diagonal of D."""
        return sampled_variance(self.model, lambda n: self.deviations(n, rng, _VARIANCE_TOLERANCE))

    def log_det(self, rng: np.random.Generator) -> Estimate:
        """ln det K."""
        size = self.model.response.size
        count = size if size <= _EXACT_TRACE_SIZE else _TRACE_PROBES
        accuracy = 1e-7 if count == size else 0.02 * np.sqrt(size) / count
        control, trace = self._log_control if count < size else (np.zeros_like, 0.0)
        terms = np.concatenate(
            [
                log_quadratic_form(lambda x: self.model.data_covariance(x)[0], probes, accuracy)
                - row_dot(probes, control(probes))[:, 0]
                for probes in probe_batches(size, count, rng)
            ]
        )
        error = 0.0 if count == size else np.sqrt(count) * terms.std(ddof=1)
        return Estimate(float(terms.sum() + trace), float(error))

    @cached_property
    def _log_control(self) -> tuple[ArrayMap, float]:
        """A map near ln K whose trace is known, so that probes need find only the difference."""
        waves, response = self.model.prior.waves, self.model.response
        rows = response.rows
        if waves is None or rows is None or rows.nnz > rows.shape[0] or self.model.noise:
            return np.zeros_like, 0.0
        if waves.modes.mean_square is None:
            return np.zeros_like, 0.0
        per_cell = waves.modes.cells_per_volume
        weight = np.exp(np.mean(np.log(rows.data**2)))
        log_k = Waves(waves.modes, np.log1p(weight * per_cell * waves.power) / per_cell)
        smooth, reads = (
            flattened(log_k.filter, waves.modes.cells),
            type(response).of_rows(rows.sign()),
        )
        trace = rows.nnz * float(log_k.variance())
        return lambda data: reads.apply(smooth(reads.transpose(data))), trace


class HarmonicRoute(Route):
    """Even coverage of a periodic grid, where every wave is a problem of its own."""

    @staticmethod
    def fits(model: Model) -> bool:
        waves = model.prior.waves
        return bool(
            waves and waves.modes.is_exact and not model.noise and model.response.uniform_weight
        )

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        waves, stencils = model.prior.waves, model.response.stencils
        assert waves and stencils and model.response.uniform_weight
        weight = model.response.uniform_weight * waves.modes.cells_per_volume
        self._signal_to_noise = weight * stencils.blurred(waves.power)
        self._posterior = Waves(waves.modes, waves.power / (1 + self._signal_to_noise))

    def solve(self, data: Array, tolerance: float, offset: Array | float = 0.0) -> Solution:
        response = self.model.response
        mean = self.propagate(response.transpose(data), tolerance)
        return Solution(data - response.apply(mean), offset + mean, 0)

    def propagate(self, source: Array, tolerance: float) -> Array:
        return flattened(self._posterior.filter, self._posterior.modes.cells)(source)

    def variance(self, rng: np.random.Generator) -> Array:
        return np.full(self.model.prior.size, self._posterior.variance())

    def log_det(self, rng: np.random.Generator) -> Estimate:
        return Estimate(float(np.log1p(self._signal_to_noise).sum()), 0.0)


class DataRoute(Route):
    """Preconditioned conjugate gradients on K, in the space of the data."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._precondition = preconditioner(model)

    def solve(self, data: Array, tolerance: float, offset: Array | float = 0.0) -> Solution:
        def is_settled(x: Array, residual: Array) -> Array:
            # The residual is in units of the noise, and bounds the error in units of the error bars.
            misfit = np.maximum(row_norm(x), np.sqrt(data.shape[1]))
            return row_norm(residual) <= _share_of_error_bars(tolerance) * misfit

        return conjugate_gradient(
            self.model.data_covariance,
            data,
            tolerance,
            precondition=self._precondition,
            offset=offset,
            is_settled=is_settled,
        )


class LatentRoute(Route):
    """Conjugate gradients on 1 + AᵀBᵀBA, which need to know nothing about the response."""

    def solve(self, data: Array, tolerance: float, offset: Array | float = 0.0) -> Solution:
        response = self.model.response
        latent = self._solve(response.transpose(data), tolerance, offset)
        misfit = data - response.apply(latent.answer - offset)
        return Solution(misfit, latent.answer, latent.iterations)

    def propagate(self, source: Array, tolerance: float) -> Array:
        return self._solve(source, tolerance, 0.0).answer

    def _solve(self, source: Array, tolerance: float, offset: Array | float) -> Solution:
        prior, response = self.model.prior, self.model.response

        def apply(latent: Array) -> tuple[Array, Array]:
            signal = prior.color(latent)
            return latent + prior.color_transpose(
                response.transpose(response.apply(signal))
            ), signal

        def is_settled(x: Array, residual: Array) -> Array:
            scale = np.maximum(row_norm(x), np.sqrt(min(response.size, prior.size)))
            return row_norm(residual) <= _share_of_error_bars(tolerance) * scale

        rhs = prior.color_transpose(source)
        return conjugate_gradient(apply, rhs, tolerance, offset=offset, is_settled=is_settled)


def _share_of_error_bars(tolerance: float) -> float:
    """The most that a solve may leave, in units of the posterior's standard deviation."""
    return min(10 * tolerance, 0.1)
