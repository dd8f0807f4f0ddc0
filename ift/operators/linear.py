"""Linear operators, whose adjoints get their volume weights here and nowhere else."""

from __future__ import annotations

from abc import abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ift.field import Field
from ift.operators.base import Operator
from ift.runtime import Array, Seed
from ift.solvers.readout import Readout
from ift.spaces import require_same
from ift.spaces.arrays import chunks, flattened, real_part, unit_vectors

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_EXACT_DIAGONAL_SIZE = 4096
_DEFAULT_PROBES = 256


class NoSquareRoot(TypeError):
    """The operator is not known to be a covariance."""


class LinearOperator(Operator):
    """A linear map. A subclass writes `apply` and `apply_transpose` on arrays, without weights."""

    is_linear = True

    inverts: LinearOperator | None = None
    """The operator whose inverse this is, if applying this one takes a solve."""

    @abstractmethod
    def apply_transpose(self, y: Array) -> Array:
        """The plain conjugate transpose, on an array of shape `batch + target.shape`."""

    def pull_back(self, y: Array) -> Array:
        """`apply_transpose`, made real if the operator takes real fields to complex data."""
        x = self.apply_transpose(y)
        return real_part(x) if self.target.is_complex and not self.domain.is_complex else x

    @property
    def adjoint(self) -> LinearOperator:
        """A†, for which y.vdot(A(x)) = A†(y).vdot(x)."""
        # Not cached: the two would hold each other, and their arrays would be freed late.
        return Adjoint(self)

    @cached_property
    def inverse(self) -> LinearOperator:
        """The operator that solves A x = y, and raises `SolveError` if it cannot."""
        return self.invert()

    def invert(self, *, tolerance: float | None = None, method: str = "auto") -> LinearOperator:
        """`inverse`, with a choice of the relative error and, for S⁻¹ + M, of the solver."""
        from ift.operators.inverse import Inverse

        return Inverse(self, tolerance)

    @cached_property
    def sqrt(self) -> LinearOperator:
        """A map A from a real white `DataSpace`, such that A @ A.adjoint is this covariance."""
        raise NoSquareRoot(
            f"{self!r} is not known to be a covariance; build it from Covariance and Noise, or as "
            "A @ A.adjoint"
        )

    @cached_property
    def sparse(self) -> csr_array | None:
        """The matrix of `apply` on flattened arrays, if that is sparse."""
        return None

    @cached_property
    def readout(self) -> Readout | None:
        """`sparse` in the form that solvers take, if it is real."""
        is_real = self.sparse is not None and self.sparse.dtype.kind == "f"
        return Readout.of(self.sparse) if is_real else None

    def sample(self, rng: Seed = None, n: int | None = None) -> Field:
        """A random field with this covariance, or a batch of `n` of them."""
        return Operator.sample(self.sqrt, rng, n)

    def diagonal(self, probes: int | None = None, rng: Seed = None) -> Field:
        """The kernel D(x, x), which for a covariance is the variance.

        Without a closed form it comes from `probes` random vectors: by default it is exact up to
        4096 cells, and uses 256 probes beyond.
        """
        from ift.solvers.probing import probe_diagonal

        require_same(self.target, self.domain, "the target of an operator that has a diagonal")
        size = self.domain.size
        if self.sparse is not None:
            entries = self.sparse.diagonal()
        else:
            count = probes or (size if size <= _EXACT_DIAGONAL_SIZE else _DEFAULT_PROBES)
            apply = flattened(self.apply, self.domain.shape)
            entries = probe_diagonal(apply, size, count, np.random.default_rng(rng))
        return Field(self.domain, self.domain.per_volume(entries.reshape(self.domain.shape)))

    def trace(self, probes: int | None = None, rng: Seed = None) -> Any:
        """The integral of `diagonal`."""
        return self.diagonal(probes, rng).integrate()

    def matrix(self) -> Array:
        """The dense matrix of `apply`, of shape (target.size, domain.size)."""
        size, apply = self.domain.size, flattened(self.apply, self.domain.shape)
        batches = chunks(size, max(size, self.target.size))
        return np.concatenate([apply(unit_vectors(rows, size)) for rows in batches]).T

    def to_scipy(self) -> Any:
        """A SciPy LinearOperator on flattened arrays. Its `.H` is the plain conjugate transpose."""
        from scipy.sparse.linalg import LinearOperator as SciPyOperator

        forward, back = (
            flattened(self.apply, self.domain.shape),
            flattened(self.pull_back, self.target.shape),
        )
        return SciPyOperator(
            (self.target.size, self.domain.size),
            matvec=lambda x: forward(x.reshape(1, -1) * 1.0)[0],
            rmatvec=lambda y: back(y.reshape(1, -1) * 1.0)[0],
            matmat=lambda x: forward(x.T * 1.0).T,
            rmatmat=lambda y: back(y.T * 1.0).T,
            dtype=forward(np.zeros((1, self.domain.size))).dtype,
        )

    def jacobian(self, x: Field) -> LinearOperator:
        return self

    def _after(self, inner: Operator) -> Operator:
        from ift.operators.algebra import chain

        return chain(self, inner) if isinstance(inner, LinearOperator) else super()._after(inner)

    def _plus(self, other: Operator) -> Operator:
        from ift.operators.algebra import Sum

        return Sum(self, other) if isinstance(other, LinearOperator) else super()._plus(other)

    def _times(self, factor: Any) -> LinearOperator:
        from ift.operators.algebra import Scaled

        return Scaled(self, factor)


class SelfAdjoint(LinearOperator):
    """An operator that is its own adjoint, so that a subclass writes `apply` alone."""

    def apply_transpose(self, y: Array) -> Array:
        return self.domain.weighted(self.apply(self.domain.per_volume(y)))

    @property
    def adjoint(self) -> LinearOperator:
        return self


class Adjoint(LinearOperator):
    """A† = W_domain⁻¹ Aᴴ W_target."""

    def __init__(self, operator: LinearOperator) -> None:
        super().__init__(operator.target, operator.domain)
        self._operator = operator

    @property
    def adjoint(self) -> LinearOperator:
        return self._operator

    def apply(self, x: Array) -> Array:
        return self.target.per_volume(self.adjoint.pull_back(self.domain.weighted(x)))

    def apply_transpose(self, y: Array) -> Array:
        return self.domain.weighted(self.adjoint.apply(self.target.per_volume(y)))

    def invert(self, *, tolerance: float | None = None, method: str = "auto") -> LinearOperator:
        return self.adjoint.invert(tolerance=tolerance, method=method).adjoint

    @cached_property
    def sparse(self) -> csr_array | None:
        if self.adjoint.sparse is None or self.domain.is_complex:
            return None
        matrix = self.adjoint.sparse.conj().T.tocsr()
        rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
        ratio = np.ravel(self.domain.weights)[matrix.indices] / np.ravel(self.target.weights)[rows]
        matrix.data = matrix.data * ratio
        return matrix

    def __repr__(self) -> str:
        return f"{self.adjoint!r}.adjoint"
