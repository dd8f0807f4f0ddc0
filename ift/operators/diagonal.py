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
from ift.solvers.cells import Cells
from ift.solvers.readout import Readout, Selection
from ift.spaces import DataSpace, Space
from ift.spaces.arrays import conjugate, flat, imaginary_part, real_part, refuse
from ift.spaces.devices import Constant, is_complex, namespace, on_device, to_host
from ift.spaces.reductions import least, total

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Cellwise(LinearOperator):
    """Multiplies by `entries` on the way between two spaces of one shape."""

    def __init__(self, domain: Space, target: Space, entries: Array) -> None:
        super().__init__(domain, target)
        self._entries = Constant(_one_or_all(entries, domain))

    @property
    def entries(self) -> Array:
        """One number without axes, or one for each cell, where they were given."""
        return self._entries.source

    def apply(self, x: Array) -> Array:
        return self._entries.like(x) * x

    def apply_transpose(self, y: Array) -> Array:
        return conjugate(self._entries.like(y)) * y

    @cached_property
    def sparse(self) -> csr_array:
        return _selection(self._entries.host, self.domain).matrix

    @cached_property
    def readout(self) -> Readout | None:
        return None if is_complex(self.entries) else _selection(self.entries, self.domain)

    @property
    def adjoint(self) -> LinearOperator:
        return _CellwiseAdjoint(self)


class _CellwiseAdjoint(Adjoint):
    @cached_property
    def readout(self) -> Readout | None:
        entries = self._operator.entries  # type: ignore[attr-defined]
        if self.domain.is_complex or is_complex(entries):
            return None
        weighted = self.target.per_volume(self.domain.weighted(entries))
        return _selection(_one_or_all(weighted, self.domain), self.domain)


class Diagonal(Cellwise):
    """Multiplies by a field."""

    def __init__(self, field: Field) -> None:
        if not isinstance(field, Field) or field.batch_shape:
            raise TypeError(
                "Diagonal takes one field, as in ift.Diagonal(ift.Field(space, values))"
            )
        self._hold(field.space, (field * 1.0).values)

    def _hold(self, space: Space, entries: Array) -> None:
        """The constructor, for entries that need only broadcast to the space."""
        super().__init__(space, space, entries)
        refuse(
            ~namespace(entries).isfinite(entries), entries, space.shape, "entries are not finite"
        )

    def _with_entries(self, entries: Array) -> Diagonal:
        other = Diagonal.__new__(Diagonal)
        other._hold(self.domain, entries)
        return other

    @property
    def adjoint(self) -> LinearOperator:
        return super().adjoint if is_complex(self.entries) else self

    def invert(self, *, tolerance: float | None = None, method: str = "auto") -> LinearOperator:
        refuse(
            self.entries == 0,
            self.entries,
            self.domain.shape,
            "entries have no inverse",
            SolveError,
        )
        return self._with_entries(1 / self.entries)

    @cached_property
    def sqrt(self) -> LinearOperator:
        if is_complex(self.entries) or least(self.entries) < 0:
            raise NoSquareRoot("a Diagonal with negative or complex entries is not a covariance")
        latent = DataSpace(self.domain.shape, self.domain.is_complex)
        roots = namespace(self.entries).sqrt(self.domain.per_volume(self.entries))
        color = Cellwise(latent, self.domain, roots)
        return color @ ComplexPairs(latent) if latent.is_complex else color

    def diagonal(self, probes: int | None = None, rng: Seed = None) -> Field:
        return _spread_out(self.domain.per_volume(self._entries.host), self.domain)

    def _times(self, factor: Any) -> LinearOperator:
        return self._with_entries(self._entries.times(np.asarray(factor) * 1.0))


class Identity(Diagonal):
    """Leaves a field as it is."""

    def __init__(self, space: Space) -> None:
        self._hold(space, np.ones(()))


class Noise(Diagonal):
    """The covariance of independent errors with standard deviation `sigma` in each datum.

    `sigma` is a number, an array or a field. For complex data it is that of each part.
    """

    def __init__(self, space: Space, sigma: ArrayLike | Field) -> None:
        given = _sigma_on(space, sigma)
        if given.batch_shape:
            raise TypeError("σ must be a number or one field, not a batch")
        values = self._sigma = (given * 1.0).values
        if is_complex(values):
            raise ValueError("σ must be real: for complex data it is that of each part")
        is_good = (values > 0) & (values < np.inf)
        refuse(~is_good, values, space.shape, "values of σ are not positive and finite")
        self._hold(space, space.weighted(values**2))

    @cached_property
    def sigma(self) -> Field:
        """On the host."""
        return _spread_out(to_host(self._sigma), self.domain)

    @property
    def log_scale(self) -> float:
        """ln Π σ, over all the real numbers in the data."""
        repeats = (1 + self.domain.is_complex) * (1 if self._sigma.ndim else self.domain.size)
        return repeats * total(namespace(self._sigma).log(self._sigma))


def _sigma_on(space: Space, sigma: Any) -> Field:
    """As a field on the space; but one number is left as it is, on a space without axes."""
    if isinstance(sigma, Field) or not isinstance(space, Space):
        return Field(space, sigma)
    values = sigma if on_device(sigma) else np.asanyarray(sigma)
    if not values.ndim:
        return Field(DataSpace(()), values)
    if values.ndim == len(space.shape) and not np.ma.is_masked(values):
        axes = zip(values.shape, space.shape, strict=True)
        if all(size in (1, full) for size, full in axes):
            values = _one_or_all(values, space)
    return Field(space, values)


def _spread_out(values: Array, space: Space) -> Field:
    return Field(space, values * np.ones(space.shape))


def _one_or_all(entries: Array, space: Space) -> Array:
    if entries.shape in ((), space.shape):
        return entries
    return namespace(entries).broadcast_to(entries, space.shape)


def _selection(entries: Array, space: Space) -> Selection:
    return Selection(Cells(space.size), flat(entries) if entries.ndim else entries)


class ComplexPairs(LinearOperator):
    """Makes complex numbers of the real pairs in the last axis."""

    def __init__(self, target: DataSpace) -> None:
        super().__init__(DataSpace((*target.shape, 2)), target)

    def apply(self, x: Array) -> Array:
        return x[..., 0] + 1j * x[..., 1]

    def apply_transpose(self, y: Array) -> Array:
        return namespace(y).stack([real_part(y), imaginary_part(y)], axis=-1)
