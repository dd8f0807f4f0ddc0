"""Arithmetic and functions of operators' values, cell by cell, with their derivatives."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ift.field import Field
from ift.operators.base import Operator
from ift.operators.diagonal import Cellwise
from ift.operators.linear import LinearOperator
from ift.operators.unknowns import Reshape, on_common_domain
from ift.runtime import Array
from ift.spaces import DataSpace, Space
from ift.spaces.arrays import ArrayMap, batch_of, reshaped
from ift.spaces.devices import Constant, namespace, on_device, to_host
from ift.spaces.product import axes_after, factor_index
from ift.spaces.ufuncs import run_formula

type Partial = Callable[..., Any]
"""A derivative by one argument, as a function of the result and of all the arguments."""

_PARTIALS: dict[np.ufunc, tuple[Partial, ...]] = {
    np.add: (lambda y, a, b: 1, lambda y, a, b: 1),
    np.subtract: (lambda y, a, b: 1, lambda y, a, b: -1),
    np.multiply: (lambda y, a, b: b, lambda y, a, b: a),
    np.divide: (lambda y, a, b: 1 / b, lambda y, a, b: -y / b),
    np.power: (lambda y, a, b: b * a ** (b - 1), lambda y, a, b: special.xlogy(y, a)),
    np.hypot: (lambda y, a, b: a / y, lambda y, a, b: b / y),
    np.logaddexp: (lambda y, a, b: np.exp(a - y), lambda y, a, b: np.exp(b - y)),
    np.maximum: (lambda y, a, b: a >= b, lambda y, a, b: a < b),
    np.minimum: (lambda y, a, b: a <= b, lambda y, a, b: a > b),
    np.negative: (lambda y, x: -1,),
    np.absolute: (lambda y, x: np.sign(x),),
    np.reciprocal: (lambda y, x: -(y**2),),
    np.square: (lambda y, x: 2 * x,),
    np.sqrt: (lambda y, x: 0.5 / y,),
    np.exp: (lambda y, x: y,),
    np.expm1: (lambda y, x: y + 1,),
    np.log: (lambda y, x: 1 / x,),
    np.log10: (lambda y, x: 1 / (np.log(10) * x),),
    np.log1p: (lambda y, x: 1 / (1 + x),),
    np.sin: (lambda y, x: np.cos(x),),
    np.cos: (lambda y, x: -np.sin(x),),
    np.tan: (lambda y, x: 1 + y**2,),
    np.arctan: (lambda y, x: 1 / (1 + x**2),),
    np.sinh: (lambda y, x: np.cosh(x),),
    np.cosh: (lambda y, x: np.sinh(x),),
    np.tanh: (lambda y, x: 1 - y**2,),
    np.arcsinh: (lambda y, x: 1 / np.sqrt(1 + x**2),),
    special.expit: (lambda y, x: y * (1 - y),),
    special.ndtr: (lambda y, x: np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi),),
    special.gammaln: (lambda y, x: special.digamma(x),),
}
_RELATIVE_STEP = 1e-6


def of_ufunc(ufunc: np.ufunc, *operands: Any) -> Operator:
    """The operator that applies `ufunc` to the values of operators and to constants."""
    if ufunc not in _PARTIALS:
        raise TypeError(
            f"the derivative of {ufunc.__name__} is not known; use ift.Pointwise(space, function)"
        )
    result = Elementwise(ufunc, _PARTIALS[ufunc], operands)
    if result.target.is_complex and ufunc in (np.absolute, np.maximum, np.minimum):
        raise TypeError(f"{ufunc.__name__} has no derivative on complex values")
    return result


class Pointwise(Operator):
    """Applies `function` to each cell. Without a `derivative`, central differences stand in."""

    def __init__(
        self, space: Space, function: ArrayMap, derivative: ArrayMap | None = None
    ) -> None:
        super().__init__(space)
        self._function, self._derivative = function, derivative or self._difference

    def apply(self, x: Array) -> Array:
        return run_formula(self._function, x)

    def jacobian(self, x: Field) -> LinearOperator:
        return _times(self.domain, run_formula(self._derivative, x.values))

    def _difference(self, x: Array) -> Array:
        sizes = np.abs(x)
        step = _RELATIVE_STEP * np.maximum(sizes, 1e-3 * np.median(sizes) or 1e-3)
        return (self._function(x + step) - self._function(x - step)) / (2 * step)


class Elementwise(Operator):
    """A function of several operands: operators, whose unknowns are pooled, and constants.

    One number stands for every cell, and a factor of a product space for all of the product. Single
    numbers with plain arrays lie on no space of their own, and fit any of their shape.
    """

    def __init__(
        self, function: Callable[..., Array], partials: Sequence[Partial], operands: Sequence[Any]
    ) -> None:
        operands = [to_host(x) for x in operands]
        places = [index for index, x in enumerate(operands) if isinstance(x, Operator)]
        pooled = on_common_domain(*(operands[index] for index in places))
        super().__init__(pooled[0].domain, _common_space(operands))
        self._function, self._partials = function, partials
        self.has_space = any(map(_space_of, operands))
        self._operators = {
            index: self._spread(op, operands[index])
            for index, op in zip(places, pooled, strict=True)
        }
        self._constants = {
            index: Constant(self._constant(x))
            for index, x in enumerate(operands)
            if index not in places
        }

    def apply(self, x: Array) -> Array:
        values = {index: op.apply(x) for index, op in self._operators.items()}
        return run_formula(self._function, *self._arguments(values, x))

    def jacobian(self, x: Field) -> LinearOperator:
        return self.linearize(x)[1]

    def linearize(self, x: Field | ArrayLike) -> tuple[Field, LinearOperator]:
        x = self.accept(x)
        inner = {index: op.linearize(x) for index, op in self._operators.items()}
        arguments = self._arguments({i: value.values for i, (value, _) in inner.items()}, x.values)
        result = run_formula(self._function, *arguments)
        terms = []
        for index, (_, jacobian) in inner.items():
            slope = run_formula(self._partials[index], result, *arguments)
            if not (isinstance(slope, int) and slope == 1):
                jacobian = _times(self.target, slope) @ jacobian
            terms.append(jacobian)
        return Field(self.target, result), reduce(operator.add, terms)

    def _spread(self, op: Operator, operand: Operator) -> Operator:
        if op.target == self.target:
            return op
        is_alike = op.target == DataSpace(self.target.shape) and not self.target.is_complex
        if is_alike and not _space_of(operand):
            return Reshape(op.target, self.target) @ op
        return Spread(op.target, self.target) @ op

    def _arguments(self, values: dict[int, Array], x: Array) -> list[Array]:
        known = {index: constant.like(x) for index, constant in self._constants.items()} | values
        return [known[index] for index in range(len(known))]

    def _constant(self, value: Field | ArrayLike) -> Array:
        field = value if isinstance(value, Field) else Field(DataSpace(np.shape(value)), value)
        if field.batch_shape:
            raise ValueError("a constant in a model is one field, not a batch")
        values = field.to_host().finite_values("constants") * 1.0
        if isinstance(value, Field) and value.space != self.target:
            return Spread(value.space, self.target).apply(values)
        if np.broadcast_shapes(values.shape, self.target.shape) != self.target.shape:
            raise ValueError(f"a constant of shape {values.shape} does not fit {self.target}")
        return values


class Spread(LinearOperator):
    """Repeats one number, or a field on one factor, over a space; or makes real data complex."""

    def __init__(self, domain: Space, target: Space) -> None:
        super().__init__(domain, target)
        if domain.shape == () or (target.is_complex and domain.shape == target.shape):
            after = 0
        elif domain in target.factors:
            after = axes_after(target, factor_index(target, domain))
        else:
            raise ValueError(f"cannot combine values on {domain} with values on {target}")
        before = len(target.shape) - len(domain.shape) - after
        self._shape = (1,) * before + domain.shape + (1,) * after
        self._repeated = (*range(-len(target.shape), before - len(target.shape)), *range(-after, 0))

    def apply(self, x: Array) -> Array:
        batch = batch_of(x, self.domain.shape)
        return namespace(x).broadcast_to(
            reshaped(x, batch + self._shape), batch + self.target.shape
        )

    def apply_transpose(self, y: Array) -> Array:
        return namespace(y).sum(y, axis=self._repeated)


def _times(space: Space, slope: Any) -> LinearOperator:
    """Multiplies by a copy of `slope`, which may be a number or hold booleans."""
    entries = run_formula(np.multiply, slope, 1.0)
    return Cellwise(space, space, entries if on_device(entries) else np.asarray(entries))


def _common_space(operands: Sequence[Any]) -> Space:
    """The largest space of the operands; bare arrays decide only beside single numbers."""
    targets = [x.target for x in operands if isinstance(x, Operator)]
    spaces = [space for space in map(_space_of, operands) if space] + targets
    constants = [np.asarray(x) for x in operands if not isinstance(x, Operator)]
    space = max(spaces, key=lambda space: (len(space.shape), space.is_complex))
    is_complex = any(s.is_complex for s in spaces) or any(map(np.iscomplexobj, constants))
    if space.shape == ():
        return DataSpace(np.broadcast_shapes(*(x.shape for x in constants)), is_complex)
    return DataSpace(space.shape, True) if is_complex and not space.is_complex else space


def _space_of(operand: Any) -> Space | None:
    """The space that an operand insists on."""
    if isinstance(operand, Field):
        return operand.space
    if not isinstance(operand, Operator) or not getattr(operand, "has_space", True):
        return None
    return operand.target if operand.target.shape else None
