"""Fields: values on the cells of a space."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike

from ift.display import Displayed, Facts, value_range
from ift.runtime import Array
from ift.spaces import NamedSpace, Space, Spectrum, require_same
from ift.spaces.arrays import along, batch_of, describe_bad, last_axes, on_both_parts
from ift.spaces.product import axes_after, factor_index, with_factor
from ift.spaces.spectrum import lowest_wavenumber


class Field(Displayed, NDArrayOperatorsMixin):
    """An array of shape `batch + space.shape`, or one number for every cell, on a space.

    Arithmetic and NumPy's ufuncs act cell by cell. Reductions use the cell volumes, and give one
    result for each member of a batch. Indexing and iteration run over the batch.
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
        elif np.ma.is_masked(values):
            raise ValueError(
                "a field has no masked cells: fill them, and describe them by ift.Mask"
            )
        array = np.asarray(values)
        if array.dtype != bool:
            array = array.astype(complex if np.iscomplexobj(array) else float, copy=False)
        if array.ndim == 0:
            array = np.full(space.shape, array)
        if batch_of(array, space.shape) + space.shape != array.shape:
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
        return Field(self.space, self.values.real)

    @property
    def imag(self) -> Field:
        return Field(self.space, self.values.imag)

    def conj(self) -> Field:
        return Field(self.space, self.values.conj())

    def vdot(self, other: Field) -> Any:
        """The scalar product Σ w a* b."""
        return (self.conj() * Field(self.space, other)).integrate()

    def norm(self) -> Any:
        """The root of the scalar product with itself."""
        return np.sqrt((abs(self) ** 2).integrate())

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
        return np.sum(self.values * self.space.cell_volume, last_axes(len(self.space.shape)))

    def power_spectrum(
        self, edges: ArrayLike | None = None, factor: int | Space | None = None
    ) -> Any:
        """The mean squared harmonic coefficient in bands of |k| or ℓ, as a `Spectrum`.

        On a product there is one for each factor, averaged over the others, unless `factor` picks
        one. An open grid is treated as periodic, so a jump between its edges adds power.
        """
        if factor is None and len(self.space.factors) > 1:
            return tuple(self.power_spectrum(edges, i) for i in range(len(self.space.factors)))
        from scipy.sparse import csr_array

        index = factor_index(self.space, factor or 0)
        part: Any = self.space.factors[index]
        after = axes_after(self.space, index)
        coefficients = along(part.analyse, self.finite_values(), len(part.shape), after)
        squares = Field(with_factor(self.space, index, part.harmonic), np.abs(coefficients) ** 2)
        for other in reversed(range(len(self.space.factors))):
            if other != index:
                squares = squares.integrate(other) / self.space.factors[other].volume

        k = part.harmonic.wavenumbers.ravel()
        if edges is None:
            inside, labels = np.arange(k.size), np.round(k / lowest_wavenumber(k) + 1e-6)
        else:
            labels = np.digitize(k, np.asarray(edges, float))
            inside = np.flatnonzero((labels > 0) & (labels < np.size(edges)))
        _, band, counts = np.unique(labels[inside], return_inverse=True, return_counts=True)
        average = csr_array((1 / counts[band], (inside, band)), (k.size, counts.size))
        power = (squares.values * part.harmonic.cell_volume).reshape(-1, k.size) @ average
        return Spectrum(k @ average, power.reshape(*self.batch_shape, -1))

    def smooth(self, sigma: float, factor: int | Space | None = None) -> Field:
        """The local mean under a Gaussian of standard deviation `sigma`, in the space's units."""
        if not sigma > 0:
            raise ValueError(f"the smoothing width must be positive, not {sigma}")
        everywhere = range(len(self.space.factors))
        values = self.finite_values().astype(np.result_type(self.values, float))
        for index in everywhere if factor is None else [factor_index(self.space, factor)]:
            part = self.space.factors[index]
            blur = part.blur_by_kernel(lambda r: np.exp(-0.5 * (r / sigma) ** 2)).apply
            # Near an open edge part of the kernel falls outside, and must not darken the field.
            inside = blur(np.ones(part.shape))

            def local_mean(x: Array, blur: Any = blur, inside: Array = inside) -> Array:
                return on_both_parts(blur, x) / inside

            values = along(local_mean, values, len(part.shape), axes_after(self.space, index))
        return Field(self.space, values)

    def resample(self, space: Space) -> Field:
        """The same field at another resolution, with the same integral."""
        if space == self.space:
            return self
        return Field(space, self.space.resample(self.finite_values() * 1.0, space))

    def finite_values(self, name: str = "values") -> Array:
        """The values, or an error that counts those which are NaN or infinite."""
        self.require_members()
        finite = np.isfinite(self.values)
        if not finite.all():
            raise ValueError(describe_bad(~finite, self.values, f"{name} are not finite"))
        return self.values

    def require_members(self) -> None:
        """Refuse a batch that holds no field."""
        if 0 in self.batch_shape:
            raise ValueError(f"the batch is empty: its shape is {self.batch_shape}")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.values, dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        # Operators, which are known by `linearize`, make a model of the expression.
        if any(getattr(x, "__array_ufunc__", 0) is None or hasattr(x, "linearize") for x in inputs):
            return NotImplemented
        arrays = [Field(self.space, x).values if isinstance(x, Field) else x for x in inputs]
        if "out" in options:
            options["out"] = tuple(x.values if isinstance(x, Field) else x for x in options["out"])
        result = getattr(ufunc, method)(*arrays, **options)
        if method != "__call__" or ufunc.signature is not None:
            return result
        if isinstance(result, tuple):
            return tuple(Field(self.space, part) for part in result)
        return Field(self.space, result)

    # `a += b` makes a new field, so that an array which `a` shares is never overwritten.
    __iadd__, __isub__ = NDArrayOperatorsMixin.__add__, NDArrayOperatorsMixin.__sub__
    __imul__, __itruediv__ = NDArrayOperatorsMixin.__mul__, NDArrayOperatorsMixin.__truediv__
    __ipow__ = NDArrayOperatorsMixin.__pow__

    def __bool__(self) -> bool:
        return bool(self.values)

    def __len__(self) -> int:
        if not self.batch_shape:
            raise TypeError("only a batch of fields has members; for the cells, use .values")
        return self.batch_shape[0]

    def __getitem__(self, index: Any) -> Field:
        if isinstance(index, str) and isinstance(self.space, NamedSpace):
            values = self.space.part(self.values, index)
            return Field(self.space.parts[index], values)
        members = np.arange(len(self) * int(np.prod(self.batch_shape[1:]))).reshape(
            self.batch_shape
        )
        return Field(self.space, self.values.reshape(-1, *self.space.shape)[members[index]])

    def __iter__(self) -> Iterator[Field]:
        return (Field(self.space, self.values[index]) for index in range(len(self)))

    def __repr__(self) -> str:
        batch = f", batch {self.batch_shape}" if self.batch_shape else ""
        return f"Field({self.space}, {self.values.dtype}{batch})"

    def _facts(self) -> Facts:
        batch = {"batch": self.batch_shape} if self.batch_shape else {}
        with np.errstate(all="ignore"):
            integral = value_range(self.integrate())
        values = value_range(self.values)
        return {"space": self.space, **batch, "values": values, "integral": integral}
