"""D = (S⁻¹ + M)⁻¹, which never needs S⁻¹ and so exists where S is singular."""

from functools import cached_property

import numpy as np

from ift.field import Field
from ift.operators.algebra import SideBySide, Sum
from ift.operators.diagonal import Identity
from ift.operators.inverse import Inverse
from ift.operators.linear import LinearOperator, NoSquareRoot, SelfAdjoint
from ift.operators.structure import prior_from, response_from
from ift.runtime import Array, Seed
from ift.solvers.gaussian import GaussianSolver
from ift.solvers.model import Model
from ift.spaces.arrays import on_both_parts, reshaped


def propagator(precision: Sum, tolerance: float | None, method: str) -> LinearOperator | None:
    """The inverse of a sum that has the inverse of a covariance among its terms, or else None."""
    for index, term in enumerate(precision.terms):
        if term.inverts is None:
            continue
        try:
            A = term.inverts.sqrt
        except NoSquareRoot:
            continue
        M = Sum(*precision.terms[:index], *precision.terms[index + 1 :])
        try:
            B = (M if len(M.terms) > 1 else M.terms[0]).sqrt.adjoint
        except NoSquareRoot:
            return A @ Inverse(Identity(A.domain) + A.adjoint @ M @ A, tolerance) @ A.adjoint
        model = Model(prior_from(term.inverts), response_from(B))
        return Propagator(precision, A, B, GaussianSolver(model, tolerance, method))
    return None


class Propagator(SelfAdjoint):
    """The posterior covariance of a linear Gaussian model, on the solver of `WienerFilter`."""

    def __init__(
        self, precision: Sum, A: LinearOperator, B: LinearOperator, solver: GaussianSolver
    ) -> None:
        super().__init__(precision.domain)
        self.inverse, self.solver = precision, solver
        self._prior_root, self._response = A, B

    def apply(self, x: Array) -> Array:
        values = Field(self.domain, x).finite_values("values to solve for")
        source = reshaped(self.domain.weighted(values), (-1, self.domain.size))
        return reshaped(on_both_parts(self.solver.propagate, source), x.shape)

    def invert(self, *, tolerance: float | None = None, method: str = "auto") -> LinearOperator:
        return self.inverse

    @cached_property
    def sqrt(self) -> LinearOperator:
        """[(1 − D M) A, D B†]: what the filter misses of the prior's latents, and of the noise."""
        A, B = self._prior_root, self._response
        return SideBySide(A - self @ B.adjoint @ B @ A, self @ B.adjoint)

    def sample(self, rng: Seed = None, n: int | None = None) -> Field:
        rows = self.solver.deviations(1 if n is None else n, np.random.default_rng(rng))
        return Field(self.domain, rows.reshape((() if n is None else (n,)) + self.domain.shape))

    def diagonal(self, probes: int | None = None, rng: Seed = None) -> Field:
        variance = self.solver.variance(np.random.default_rng(rng))
        return Field(self.domain, variance.reshape(self.domain.shape))

    def __repr__(self) -> str:
        return f"{self.inverse!r}.inverse"
