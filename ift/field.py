"""Fields: values on the cells of a space."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike

from ift.display import Displayed, Facts, value_range
from ift.runtime import Array
from ift.spaces import NamedSpace, Space, Spectrum, require_same
from ift.spaces.arrays import (
    along,
    batch_of,
    conjugate,
    describe_bad,
    imaginary_part,
    last_axes,
    on_both_parts,
    real_part,
    reshaped,
)
from ift.spaces.devices import as_dtype, dtype_of, namespace, on_device, placed, to_host
from ift.spaces.product import axes_after, factor_index, with_factor
from ift.spaces.spectrum import band_averages
from ift.spaces.ufuncs import run_formula


class Field(Displayed, NDArrayOperatorsMixin):
    """An array of shape `batch + space.shape`, or one number for every cell, on a space.

    Arithmetic and NumPy's ufuncs act cell by cell. Reductions use the cell volumes, and give one
    result for each member of a batch. Indexing and iteration run over the batch. An array on a
    device stays there, and so do the results.
    """

    space: Space
    """The cells that the values belong to."""
    values: Array
    """The plain array, of shape `batch + space.shape`."""

    def __init__(self, space: Space, values: ArrayLike | Field) -> None:
        if not isinstance(space, Space):
            raise TypeError(
                f"Field takes a space and then values, not {type(space).__name__} first"
            )
        if isinstance(values, Field):
            require_same(values.space, space, "the field is on another space")
            values = values.values
        array = _in_double_precision(values)
        if array.ndim == 0:
            xp = namespace(array)
            array = xp.asarray(xp.broadcast_to(array, space.shape), copy=True)
        if array.shape != space.shape and batch_of(array, space.shape) + space.shape != array.shape:
            raise ValueError(
                f"values of shape {array.shape} do not fit {space}: the shape must end in "
                f"{space.shape}"
            )
        self.space, self.values = space, array

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The axes of `values` before the space's; () for a single field."""
        return batch_of(self.values, self.space.shape)

    @property
    def real(self) -> Field:
        return Field(self.space, real_part(self.values))

    @property
    def imag(self) -> Field:
        return Field(self.space, imaginary_part(self.values))

    def conj(self) -> Field:
        return Field(self.space, conjugate(self.values))

    def to_host(self) -> Field:
        """The field with its values in a NumPy array."""
        return Field(self.space, to_host(self.values))

    def vdot(self, other: Field) -> Any:
        """The scalar product Σ w a* b."""
        return (self.conj() * Field(self.space, other)).integrate()

    def norm(self) -> Any:
        """The root of the scalar product with itself."""
        return namespace(self.values).sqrt((abs(self) ** 2).integrate())

    def integrate(self, factor: int | Space | None = None) -> Any:
        """The integral over the space, or the field that is left by integrating out one factor."""
        if factor is not None:
            index = factor_index(self.space, factor)
            if len(self.space.factors) > 1:
                part = self.space.factors[index]
                rest = along(
                    lambda values: Field(part, values).integrate(),
                    self.values,
                    len(part.shape),
                    axes_after(self.space, index),
                )
                return Field(with_factor(self.space, index), rest)
        amounts = self.space.weighted(self._numbers())
        return namespace(amounts).sum(amounts, axis=last_axes(len(self.space.shape)))

    def power_spectrum(
        self, edges: ArrayLike | None = None, factor: int | Space | None = None
    ) -> Any:
        """The mean squared harmonic coefficient in bands of |k| or ℓ, as a `Spectrum`.

        On a product there is one for each factor, averaged over the others, unless `factor` picks
        one. An open grid is treated as periodic, so a jump between its edges adds power.
        """
        if factor is None and len(self.space.factors) > 1:
            return tuple(self.power_spectrum(edges, i) for i in range(len(self.space.factors)))
        index = factor_index(self.space, factor or 0)
        part: Any = self.space.factors[index]
        after = axes_after(self.space, index)
        coefficients = along(part.analyse, to_host(self.finite_values()), len(part.shape), after)
        squares = Field(with_factor(self.space, index, part.harmonic), np.abs(coefficients) ** 2)
        for other in reversed(range(len(self.space.factors))):
            if other != index:
                squares = squares.integrate(other) / self.space.factors[other].volume

        k = part.harmonic.wavenumbers.ravel()
        average = band_averages(k, edges)
        power = part.harmonic.weighted(squares.values).reshape(-1, k.size) @ average
        return Spectrum(k @ average, power.reshape(*self.batch_shape, -1))

    def smooth(self, sigma: float, factor: int | Space | None = None) -> Field:
        """The local mean under a Gaussian of standard deviation `sigma`, in the space's units."""
        if not sigma > 0:
            raise ValueError(f"the smoothing width must be positive, not {sigma}")
        everywhere = range(len(self.space.factors))
        self.finite_values()
        values = self._numbers()
        for index in everywhere if factor is None else [factor_index(self.space, factor)]:
            part = self.space.factors[index]
            blur = part.blur_by_kernel(lambda r: np.exp(-0.5 * (r / sigma) ** 2)).apply
            # Near an open edge part of the kernel falls outside, and must not darken the field.
            inside = placed(blur(np.ones(part.shape)), values)

            def local_mean(x: Array, blur: Any = blur, inside: Array = inside) -> Array:
                return on_both_parts(blur, x) / inside

            values = along(local_mean, values, len(part.shape), axes_after(self.space, index))
        return Field(self.space, values)

    def resample(self, space: Space) -> Field:
        """The same field at another resolution, with the same integral."""
        if space == self.space:
            return self
        values = self.space.resample(to_host(self.finite_values()) * 1.0, space)
        return Field(space, placed(values, self.values))

    def finite_values(self, name: str = "values") -> Array:
        """The values, or an error that counts those which are NaN or infinite."""
        self.require_members()
        xp = namespace(self.values)
        if not xp.all(xp.isfinite(self._numbers())):
            values = to_host(self.values)
            raise ValueError(describe_bad(~np.isfinite(values), values, f"{name} are not finite"))
        return self.values

    def require_members(self) -> None:
        """Refuse a batch that holds no field."""
        if 0 in self.batch_shape:
            raise ValueError(f"the batch is empty: its shape is {self.batch_shape}")

    def _numbers(self) -> Array:
        """The values, with 0 and 1 for false and true."""
        is_flags = dtype_of(self.values).kind == "b"
        return as_dtype(self.values, float) if is_flags else self.values

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(to_host(self.values), dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        # Operators, which are known by `linearize`, make a model of the expression.
        if any(getattr(x, "__array_ufunc__", 0) is None or hasattr(x, "linearize") for x in inputs):
            return NotImplemented
        arrays = [self._values_of(x) for x in inputs]
        if "out" in options:
            options["out"] = tuple(x.values if isinstance(x, Field) else x for x in options["out"])
        result = run_formula(partial(getattr(ufunc, method), **options), *arrays)
        if method != "__call__" or ufunc.signature is not None:
            return result
        if isinstance(result, tuple):
            return tuple(Field(self.space, part) for part in result)
        return Field(self.space, result)

    def _values_of(self, operand: Any) -> Any:
        if not isinstance(operand, Field):
            return operand
        require_same(operand.space, self.space, "the field is on another space")
        return operand.values

    # `a += b` makes a new field, so that an array which `a` shares is never overwritten.
    __iadd__, __isub__ = NDArrayOperatorsMixin.__add__, NDArrayOperatorsMixin.__sub__
    __imul__, __itruediv__ = NDArrayOperatorsMixin.__mul__, NDArrayOperatorsMixin.__truediv__
    __ipow__ = NDArrayOperatorsMixin.__pow__

    def __bool__(self) -> bool:
        return bool(to_host(self.values))

    def __len__(self) -> int:
        if not self.batch_shape:
            raise TypeError("only a batch of fields has members; for the cells, use .values")
        return self.batch_shape[0]

    def __getitem__(self, index: Any) -> Field:
        if isinstance(index, str) and isinstance(self.space, NamedSpace):
            values = self.space.part(self.values, index)
            return Field(self.space.parts[index], values)
        count = len(self) * math.prod(self.batch_shape[1:])
        members = np.asarray(np.arange(count).reshape(self.batch_shape)[to_host(index)])
        rows = reshaped(self.values, (count, *self.space.shape))
        if members.ndim == 0:
            return Field(self.space, rows[int(members), ...])
        chosen = namespace(rows).take(rows, placed(members.ravel(), rows), axis=0)
        return Field(self.space, reshaped(chosen, members.shape + self.space.shape))

    def __iter__(self) -> Iterator[Field]:
        return (Field(self.space, self.values[index, ...]) for index in range(len(self)))

    def __repr__(self) -> str:
        batch = f", batch {self.batch_shape}" if self.batch_shape else ""
        device = f", on {self.values.device}" if on_device(self.values) else ""
        return f"Field({self.space}, {dtype_of(self.values)}{batch}{device})"

    def _facts(self) -> Facts:
        batch = {"batch": self.batch_shape} if self.batch_shape else {}
        with np.errstate(all="ignore"):
            integral = value_range(to_host(self.integrate()))
        values = value_range(to_host(self.values))
        return {"space": self.space, **batch, "values": values, "integral": integral}


def _in_double_precision(values: Any) -> Array:
    """An array of booleans, or else of real or complex doubles."""
    if type(values) is np.ndarray and values.dtype == np.float64:
        return values
    if not on_device(values):
        if np.ma.is_masked(values):
            raise ValueError(
                "a field has no masked cells: fill them, and describe them by ift.Mask"
            )
        values = np.asarray(values)
    kind = dtype_of(values).kind
    return values if kind == "b" else as_dtype(values, complex if kind == "c" else float)
