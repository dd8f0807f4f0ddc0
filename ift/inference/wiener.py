"""The Wiener filter: the exact posterior of a Gaussian field with a known covariance."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ift.field import Field
from ift.inference.known_spectrum import spectra_of
from ift.inference.measurement import Measurement
from ift.inference.posterior import Estimator, Posterior, Spectra
from ift.operators import FunctionOperator, LinearOperator
from ift.operators.structure import prior_from
from ift.parallel import Executor, checked_executor
from ift.runtime import Array, Seed
from ift.solvers.gaussian import GaussianSolver
from ift.solvers.model import Model
from ift.spaces import require_same
from ift.spaces.arrays import reshaped
from ift.spaces.devices import Constant, namespace, placed


class WienerFilter(Estimator):
    """Infers s from d = R s + n, where s has covariance S and mean `mean`, and n has covariance N.

    `tolerance` is the relative error allowed in the posterior mean, less the prior mean (1e-3).
    `method` forces a solver: "harmonic", "dense", "data" or "latent".
    `executor` computes the posterior's samples, and the samples and probes behind its `std` and
    evidence. These are computed on first use, so it must still be open then.
    """

    def __init__(
        self,
        R: LinearOperator,
        N: LinearOperator,
        S: LinearOperator,
        *,
        mean: Field | ArrayLike = 0.0,
        tolerance: float | None = None,
        method: str = "auto",
        executor: Executor = None,
    ) -> None:
        self.executor = checked_executor(executor)
        self.measurement = Measurement(R, N)
        super().__init__(R.target, R.domain)
        if not isinstance(S, LinearOperator):
            raise TypeError("S must be an operator, such as ift.Covariance(space, spectrum)")
        require_same(S.domain, R.domain, "the prior must lie on the response's domain")
        self.S, self.prior_mean = S, self.measurement.prior_mean(mean)
        self._prior_mean = Constant(self.prior_mean.values)
        model = Model(prior_from(S), self.measurement.response, self.measurement.noise)
        self.solver = GaussianSolver(model, tolerance, method)

    def posterior(self, d: Field | ArrayLike, rng: Seed = None) -> Posterior:
        data = self.accept(d)
        offset = Field(self.target, self._prior_mean.like(data.values))
        shape = data.batch_shape + self.target.shape
        return _KnownSpectrumPosterior(
            self.S,
            self.solver.beside(data.values),
            self.measurement.whitened(data, offset),
            Field(self.target, namespace(data.values).broadcast_to(offset.values, shape)),
            self.measurement.log_scale,
            rng,
            self.executor,
        )

    def apply(self, x: Array) -> Array:
        return self.posterior(x).mean.values

    def jacobian(self, x: Field) -> LinearOperator:
        """The filter itself, S R† (R S R† + N)⁻¹."""
        model, whiten = self.solver.model, self.measurement.whiten

        def forward(data: Array) -> Array:
            rows = self.solver.solve(data.reshape(1, -1)).answer
            return rows.reshape(self.target.shape)

        def transpose(signal: Array) -> Array:
            seen = model.response.apply(model.prior.apply(signal.reshape(1, -1)))
            return self.solver.solve(seen).x.reshape(whiten.target.shape)

        return FunctionOperator(whiten.target, self.target, forward, transpose) @ whiten


class _Streams(NamedTuple):
    std: np.random.Generator
    evidence: np.random.Generator
    samples: np.random.Generator
    spare: np.random.Generator


class GaussianPosterior(Posterior):
    """The posterior of a solver's model, for whitened `data` from which `offset` was taken."""

    def __init__(
        self,
        solver: GaussianSolver,
        data: Array,
        offset: Field,
        log_scale: float,
        rng: Seed,
        executor: Executor = None,
    ) -> None:
        self._executor, self._home = executor, solver.model.home
        self._solver, self._data, self._offset, self._log_scale = solver, data, offset, log_scale
        self._seed = np.random.default_rng(rng).integers(2**63, size=2)

    @cached_property
    def _streams(self) -> _Streams:
        """Each part has its own, so that no answer depends on the order of asking."""
        return _Streams(*map(np.random.default_rng, np.random.SeedSequence(self._seed).spawn(4)))

    @property
    def _sample_rng(self) -> np.random.Generator:  # type: ignore[override]
        return self._streams.samples

    @property
    def spare_rng(self) -> np.random.Generator:
        return self._streams.spare

    @cached_property
    def mean(self) -> Field:  # type: ignore[override]
        answer = self._solver.solve(placed(self._data, self._home)).answer
        return self._offset + reshaped(answer, self._offset.values.shape)

    @cached_property
    def std(self) -> Field:  # type: ignore[override]
        space = self._offset.space
        return Field(space, reshaped(self._variance() ** 0.5, space.shape))

    @property
    def log_evidence(self) -> Any:
        return (self._evidence[0] - self._log_scale).reshape(self._offset.batch_shape)[()]

    @property
    def log_evidence_error(self) -> Any:
        return self._evidence[1]

    @cached_property
    def _evidence(self) -> tuple[Array, float]:
        return self._solver.log_evidence(self._data, self._streams.evidence, self._executor)

    def _variance(self) -> Array:
        return self._solver.variance(self._streams.std, self._executor)

    def _deviations(self, count: int, rng: np.random.Generator) -> Array:
        return self._solver.deviations(count, rng, self._executor)

    def _draw(self, n: int, generator: Any) -> Field:
        deviations = self._deviations(n * self._data.shape[0], generator)
        return self.mean + reshaped(deviations, (n, *self.mean.values.shape))


class _KnownSpectrumPosterior(GaussianPosterior):
    def __init__(self, S: LinearOperator, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._S = S

    @cached_property
    def spectrum(self) -> Spectra:  # type: ignore[override]
        return spectra_of(self._S)
