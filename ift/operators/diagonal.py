"""Operators that act on each cell by itself."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ift.field import Field
from ift.operators.linear import Adjoint, LinearOperator, NoSquareRoot
from ift.runtime import Array, Seed
from ift.solvers import SolveError
from ift.solvers.sparse import scaled_rows
from ift.spaces import DataSpace, Space
from ift.spaces.arrays import conjugate, describe_bad, imaginary_part, real_part
from ift.spaces.devices import Constant, namespace, to_host

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Cellwise(LinearOperator):
    """Multiplies by `entries` on the way between two spaces of one shape."""

    def __init__(self, domain: Space, target: Space, entries: Array) -> None:
        super().__init__(domain, target)
        self._entries = Constant(entries)

    @property
    def entries(self) -> Array:
        """On the host, where solvers are set up."""
        return self._entries.host

    def apply(self, x: Array) -> Array:
        return self._entries.like(x) * x

    def apply_transpose(self, y: Array) -> Array:
        return conjugate(self._entries.like(y)) * y

    @cached_property
    def sparse(self) -> csr_array:
        from scipy.sparse import csr_array

        size = self.domain.size
        entries = np.broadcast_to(self.entries, self.domain.shape).flatten()
        cells = np.arange(size + 1)
        return csr_array((entries, cells[:-1], cells), (size, size))

    @property
    def adjoint(self) -> LinearOperator:
        return _CellwiseAdjoint(self)

    def times_sparse(self, matrix: csr_array) -> csr_array:
        return scaled_rows(matrix, np.broadcast_to(self.entries, self.domain.shape).ravel())


class _CellwiseAdjoint(Adjoint):
    def times_sparse(self, matrix: csr_array) -> csr_array | None:
        if self.domain.is_complex:
            return None
        return scaled_rows(matrix, self.apply(np.ones(self.domain.shape)).ravel())


class Diagonal(Cellwise):
    """Multiplies by a field."""

    def __init__(self, field: Field) -> None:
        if not isinstance(field, Field) or field.batch_shape:
            raise TypeError(
                "Diagonal takes one field, as in ift.Diagonal(ift.Field(space, values))"
            )
        super().__init__(field.space, field.space, (field * 1.0).finite_values("entries"))

    @property
    def adjoint(self) -> LinearOperator:
        return super().adjoint if np.iscomplexobj(self.entries) else self

    def invert(self, *, tolerance: float | None = None, method: str = "auto") -> LinearOperator:
        if not self.entries.all():
            raise SolveError(
                describe_bad(self.entries == 0, self.entries, "entries have no inverse")
            )
        return Diagonal(Field(self.domain, 1 / self.entries))

    @cached_property
    def sqrt(self) -> LinearOperator:
        if np.iscomplexobj(self.entries) or (self.entries < 0).any():
            raise NoSquareRoot("a Diagonal with negative or complex entries is not a covariance")
        latent = DataSpace(self.domain.shape, self.domain.is_complex)
        color = Cellwise(latent, self.domain, np.sqrt(self.domain.per_volume(self.entries)))
        return color @ ComplexPairs(latent) if latent.is_complex else color

    def diagonal(self, probes: int | None = None, rng: Seed = None) -> Field:
        return Field(self.domain, self.domain.per_volume(self.entries))

    def _times(self, factor: Any) -> LinearOperator:
        return Diagonal(Field(self.domain, self.entries * factor))


class Identity(Diagonal):
    """Leaves a field as it is."""

    def __init__(self, space: Space) -> None:
        super().__init__(Field(space, 1.0))


class Noise(Diagonal):
    """The covariance of independent errors with standard deviation `sigma` in each datum.

    `sigma` is a number, an array or a field. For complex data it is that of each part.
    """

    def __init__(self, space: Space, sigma: ArrayLike | Field) -> None:
        sigma = to_host(sigma)
        if not isinstance(sigma, Field) and np.ndim(sigma) == len(space.shape):
            axes = zip(np.shape(sigma), space.shape, strict=True)
            if all(size in (1, full) for size, full in axes):
                sigma = np.asanyarray(sigma) * np.ones(space.shape)
        self.sigma = Field(space, sigma).to_host() * 1.0
        values = self.sigma.values
        if np.iscomplexobj(values):
            raise ValueError("σ must be real: for complex data it is that of each part")
        bad = ~(np.isfinite(values) & (values > 0))
        if bad.any():
            raise ValueError(describe_bad(bad, values, "values of σ are not positive and finite"))
        super().__init__(self.sigma**2 * space.cell_volume)


class ComplexPairs(LinearOperator):
    """Makes complex numbers of the real pairs in the last axis."""

    def __init__(self, target: DataSpace) -> None:
        super().__init__(DataSpace((*target.shape, 2)), target)

    def apply(self, x: Array) -> Array:
        return x[..., 0] + 1j * x[..., 1]

    def apply_transpose(self, y: Array) -> Array:
        return namespace(y).stack([real_part(y), imaginary_part(y)], axis=-1)
