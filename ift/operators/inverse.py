"""The inverse of any linear operator, by conjugate gradients."""

from functools import cached_property

import numpy as np

from ift.field import Field
from ift.operators.linear import LinearOperator
from ift.runtime import Array
from ift.solvers.cg import SolveError, checked_tolerance, conjugate_gradient
from ift.spaces import Space
from ift.spaces.arrays import ArrayMap, batch_of, imaginary_part, real_part, reshaped
from ift.spaces.devices import Constant, is_complex, namespace
from ift.spaces.reductions import row_norm

# With no error bars to compare with, an inverse by itself has to be nearly exact.
_TOLERANCE = 1e-7


class Inverse(LinearOperator):
    """Solves A x = y for the x of least norm, and raises if there is none.

    `rough` is a self-adjoint approximation to the inverse of a positive A.
    """

    def __init__(
        self, operator: LinearOperator, tolerance: float | None, rough: ArrayMap | None = None
    ) -> None:
        super().__init__(operator.target, operator.domain)
        self.inverse = self.inverts = operator
        self._tolerance, self._rough = checked_tolerance(tolerance, _TOLERANCE), rough

    def apply(self, x: Array) -> Array:
        return self._solve(self.inverse, x)

    def apply_transpose(self, y: Array) -> Array:
        solution = self._solve(self.inverse.adjoint, self.target.per_volume(y))
        return self.domain.weighted(solution)

    def invert(self, *, tolerance: float | None = None, method: str = "auto") -> LinearOperator:
        return self.inverse

    @cached_property
    def sqrt(self) -> LinearOperator:
        return self @ self.inverse.sqrt

    def __repr__(self) -> str:
        return f"({self.inverse!r}).inverse"

    def _solve(self, op: LinearOperator, y: Array) -> Array:
        Field(op.target, y).finite_values("values to solve for")
        pulled = op.adjoint.apply(y)
        data = _Coordinates(op.target, is_complex(y) or is_complex(pulled))
        unknown = _Coordinates(op.domain, is_complex(pulled))
        forward = data.wrap(op.apply, unknown)
        back = unknown.wrap(op.adjoint.apply, data)
        rhs = data.pack(y)

        def direct(p: Array) -> tuple[Array, Array]:
            return forward(p), p

        def normal(p: Array) -> tuple[Array, Array]:
            return back(forward(p)), p

        if self._is_positive:
            rough = self._rough and data.wrap(self._rough, data)
            x = conjugate_gradient(direct, rhs, self._tolerance, precondition=rough).answer
        else:
            x = conjugate_gradient(normal, unknown.pack(pulled), self._tolerance).answer
        miss = row_norm(forward(x) - rhs)
        if (miss > 100 * self._tolerance * row_norm(rhs)).any():
            raise SolveError(
                f"the field is outside the range of {op!r}, so the inverse does not exist there. "
                "For a singular prior, write (S.inverse + M).inverse in one piece, or use S.sqrt"
            )
        return reshaped(unknown.unpack(x), batch_of(y, op.target.shape) + op.domain.shape)

    @cached_property
    def _is_positive(self) -> bool:
        """Whether A is self-adjoint and positive along the first steps of a power iteration."""
        op = self.inverse
        if self._rough is not None or op.domain != op.target:
            return self._rough is not None
        x = Field(op.domain, np.random.default_rng(0).standard_normal(op.domain.shape))
        y = op(x)
        if (y - op.adjoint(x)).norm() > 1e-6 * y.norm():
            return False
        krylov = [x / x.norm()]
        for _ in range(4):
            following = op(krylov[-1])
            krylov.append(following / (following.norm() or 1))
        images = [op(v) for v in krylov]
        ritz = np.linalg.eigvalsh([[np.real(a.vdot(b)) for a in krylov] for b in images])
        return bool(ritz[0] >= -1e-8 * ritz[-1])


class _Coordinates:
    """Real flat rows whose plain scalar product is the real part of the space's."""

    def __init__(self, space: Space, has_two_parts: bool) -> None:
        self._space, self._is_complex = space, has_two_parts or space.is_complex
        self._scale = Constant(np.sqrt(space.cell_volume))

    def pack(self, values: Array) -> Array:
        rows = reshaped(values * self._scale.like(values), (-1, self._space.size))
        if not self._is_complex:
            return rows
        return namespace(rows).concat([real_part(rows), imaginary_part(rows)], axis=1)

    def unpack(self, rows: Array) -> Array:
        size = self._space.size
        rows = rows[:, :size] + 1j * rows[:, size:] if self._is_complex else rows
        return reshaped(rows, (-1, *self._space.shape)) / self._scale.like(rows)

    def wrap(self, function: ArrayMap, source: _Coordinates) -> ArrayMap:
        return lambda rows: self.pack(function(source.unpack(rows)))
