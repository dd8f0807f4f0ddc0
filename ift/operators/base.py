"""Maps from fields to fields, linear or not."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from numbers import Number
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ift.display import Displayed, Facts
from ift.field import Field
from ift.runtime import Array, Seed
from ift.spaces import NamedSpace, Space, require_same
from ift.spaces.devices import dtype_of, on_device, placed, to_host

if TYPE_CHECKING:
    from ift.operators.linear import LinearOperator

# NumPy turns `array * op` into a ufunc call.
_REFLECTED: dict[np.ufunc, str] = {
    np.add: "__radd__",
    np.subtract: "__rsub__",
    np.multiply: "__rmul__",
    np.divide: "__rtruediv__",
}


class Operator(Displayed, ABC):
    """A map from fields on `domain` to fields on `target`.

    A subclass writes `apply` on arrays, with any batch axes in front, and `jacobian` if it has one.
    Arithmetic and NumPy's functions act on the values of non-linear operators, cell by cell.
    """

    domain: Space
    """The space of the input."""
    target: Space
    """The space of the output."""
    is_linear = False

    def __init__(self, domain: Space, target: Space | None = None) -> None:
        self.domain, self.target = domain, domain if target is None else target
        for space in (self.domain, self.target):
            if not isinstance(space, Space):
                raise TypeError(f"{type(self).__name__} needs a space, not {type(space).__name__}")

    @abstractmethod
    def apply(self, x: Array) -> Array:
        """The map on an array of shape `batch + domain.shape`, which it must leave unchanged."""

    def jacobian(self, x: Field) -> LinearOperator:
        """The derivative at `x`."""
        raise NotImplementedError(f"{type(self).__name__} does not define its jacobian")

    def linearize(self, x: Field | ArrayLike) -> tuple[Field, LinearOperator]:
        """The value at `x`, and the Jacobian there."""
        x = self.accept(x)
        return self(x), self.jacobian(x)

    def sample(self, rng: Seed = None, n: int | None = None) -> Field:
        """The value for standard normal unknowns: a draw from the prior, or a batch of `n`."""
        if n is not None and n < 0:
            raise ValueError(f"the number of samples cannot be negative, but it is {n}")
        batch = () if n is None else (n,)
        return self(np.random.default_rng(rng).standard_normal(batch + self.domain.shape))

    def accept(self, x: Field | ArrayLike) -> Field:
        """`x` as a field on the domain, or an error that says how it differs."""
        field = self._on_domain(x)
        field.require_members()
        return field

    def _on_domain(self, x: Field | ArrayLike) -> Field:
        field = x if isinstance(x, Field) and x.space is self.domain else self._as_field(x)
        return field * 1.0 if dtype_of(field.values).kind == "b" else field

    def _as_field(self, x: Field | ArrayLike) -> Field:
        if isinstance(x, Operator):
            raise TypeError("an operator is applied to a field; to chain two operators, use a @ b")
        if isinstance(self.domain, NamedSpace):
            if isinstance(x, Mapping):
                return Field(self.domain, self.domain.pack(x))
            if isinstance(x, Field) and isinstance(x.space, NamedSpace) and x.space != self.domain:
                return Field(self.domain, x.space.select(x.values, self.domain))
        if isinstance(x, Field):
            require_same(x.space, self.domain, f"the input of {type(self).__name__}")
        return Field(self.domain, x)

    def __call__(self, x: Field | ArrayLike) -> Field:
        field = self._on_domain(x)
        if 0 in field.values.shape and 0 in field.batch_shape:
            empty = np.empty(field.batch_shape + self.target.shape)
            return Field(self.target, placed(empty, field.values))
        return Field(self.target, self.apply(field.values))

    def __matmul__(self, other: Any) -> Any:
        if not isinstance(other, Operator):
            return self(other)
        require_same(other.target, self.domain, f"the operator to the right of {self!r}")
        return self._after(other)

    def __add__(self, other: Any) -> Any:
        if not (self.is_linear and getattr(other, "is_linear", True)):
            return _cellwise(np.add, self, other)
        if not isinstance(other, Operator):
            raise TypeError(
                f"cannot add {type(other).__name__} to an operator; for a multiple of 1, use "
                "c * ift.Identity(space), and for a field, ift.Diagonal(field)"
            )
        require_same(other.domain, self.domain, "the domain of a term in a sum")
        require_same(other.target, self.target, "the target of a term in a sum")
        return self._plus(other)

    def __radd__(self, other: Any) -> Any:
        # The built-in sum() starts from 0.
        return self if isinstance(other, int) and other == 0 else self + other

    def __mul__(self, factor: Any) -> Any:
        if not (self.is_linear and getattr(factor, "is_linear", True)):
            return _cellwise(np.multiply, self, factor)
        if on_device(factor) and factor.ndim == 0:
            factor = to_host(factor).item()
        if not isinstance(factor, Number):
            raise TypeError(
                f"cannot multiply an operator by {type(factor).__name__}; to chain, use a @ b, and "
                "for a field, ift.Diagonal(field) @ op"
            )
        return self._times(factor)

    __rmul__ = __mul__

    def __truediv__(self, divisor: Any) -> Any:
        return self * (1 / divisor)

    def __rtruediv__(self, dividend: Any) -> Any:
        if self.is_linear:
            raise TypeError("cannot divide by a linear operator; use op.inverse")
        return _cellwise(np.divide, dividend, self)

    def __pow__(self, exponent: Any) -> Any:
        if self.is_linear:
            raise TypeError("a linear operator has no power; to apply it twice, use op @ op")
        return _cellwise(np.power, self, exponent)

    def __rpow__(self, base: Any) -> Any:
        return _cellwise(np.power, base, self)

    def __neg__(self) -> Any:
        return self * -1

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """np.exp(op) is the operator x -> exp(op(x)), and so on."""
        if method != "__call__" or options or ufunc.signature is not None:
            return NotImplemented
        if ufunc in _REFLECTED and inputs[1] is self:
            return getattr(self, _REFLECTED[ufunc])(inputs[0])
        return _cellwise(ufunc, *inputs)

    def __repr__(self) -> str:
        spaces = self.domain if self.domain == self.target else f"{self.domain} -> {self.target}"
        return f"{type(self).__name__}({spaces})"

    def _facts(self) -> Facts:
        facts: Facts = {"formula": _formula(repr(self))} if self.is_linear else {}
        if isinstance(self.domain, NamedSpace):
            for name, space in self.domain.parts.items():
                facts[f"unknown {name!r}"] = space if space.shape else "one number"
        else:
            facts["from"] = self.domain
        return facts | {"to": self.target}

    def _after(self, inner: Operator) -> Operator:
        return Composition(self, inner)

    def _plus(self, other: Operator) -> Operator:
        return _cellwise(np.add, self, other)

    def _times(self, factor: Any) -> Operator:
        return _cellwise(np.multiply, self, factor)


def _formula(expression: str) -> str:
    """An operator's repr without its spaces: every bracket that follows a name is left out."""
    kept, depth = "", 0
    for token in re.split(r"([()])", expression):
        if depth or (token == "(" and kept[-1:].isalnum()):
            depth += (token == "(") - (token == ")")
        else:
            kept += token
    return kept


def _cellwise(ufunc: np.ufunc, *operands: Any) -> Operator:
    from ift.operators.pointwise import of_ufunc

    return of_ufunc(ufunc, *operands)


class Composition(Operator):
    """One operator after another."""

    def __init__(self, outer: Operator, inner: Operator) -> None:
        super().__init__(inner.domain, outer.target)
        self.outer, self.inner = outer, inner

    def apply(self, x: Array) -> Array:
        return self.outer.apply(self.inner.apply(x))

    def jacobian(self, x: Field) -> LinearOperator:
        return self.linearize(x)[1]

    def linearize(self, x: Field | ArrayLike) -> tuple[Field, LinearOperator]:
        between, inner_jacobian = self.inner.linearize(x)
        value, outer_jacobian = self.outer.linearize(between)
        return value, outer_jacobian @ inner_jacobian
