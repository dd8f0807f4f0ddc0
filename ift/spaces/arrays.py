"""Helpers for arrays of shape `batch + space.shape`. Those for kernels work on any device."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np

from ift.runtime import Array
from ift.spaces.devices import as_dtype, is_complex, namespace, on_device, placed, to_host

type ArrayMap = Callable[[Array], Array]

# Batches are cut to about this many numbers, which bounds memory whatever their length.
_CHUNK_SIZE = 1 << 21


def as_shape(shape: int | Iterable[int], least: int = 1) -> tuple[int, ...]:
    """A shape as a tuple of whole numbers, each at least `least`."""
    sizes = tuple(shape) if isinstance(shape, Iterable) else (shape,)
    try:
        sizes = tuple(operator.index(size) for size in sizes)
    except TypeError:
        raise TypeError(f"a shape holds whole numbers, not {shape!r}") from None
    if any(size < least for size in sizes):
        raise ValueError(f"every size must be at least {least}, but the shape is {sizes}")
    return sizes


def batch_of(array: Array, shape: tuple[int, ...]) -> tuple[int, ...]:
    """The axes of `array` that come before `shape`."""
    return array.shape[: array.ndim - len(shape)]


def last_axes(count: int) -> tuple[int, ...]:
    return tuple(range(-count, 0))


def compact(array: Array) -> Array:
    """A view with length 1 along every axis on which `array` was only broadcast."""
    return array[tuple(slice(0, 1) if step == 0 else slice(None) for step in array.strides)]


def outer(arrays: Iterable[Array]) -> Array:
    """The outer product, with the axes of all the arrays in order."""
    return reduce(lambda a, b: reshaped(a, a.shape + (1,) * b.ndim) * b, arrays)


def length_of(components: Iterable[Array]) -> Array:
    """The Euclidean length on the grid that is spanned by one component per axis."""
    return np.sqrt(reduce(np.add.outer, (component**2 for component in components)))


def reshaped(array: Array, shape: tuple[int, ...]) -> Array:
    return namespace(array).reshape(array, shape) if on_device(array) else array.reshape(shape)


def flat(array: Array) -> Array:
    return reshaped(array, (-1,))


def gathered(table: Array, index: Array) -> Array:
    """`table[index]` for a flat table, where the index lies."""
    if not on_device(index):
        return to_host(table).take(index)
    return reshaped(namespace(index).take(placed(table, index), flat(index)), index.shape)


def interpolated(table: Array, place: Array) -> Array:
    """Linearly between the rows of a host's table, for places from 0 to before its last."""
    row = as_dtype(place, np.intp)
    slopes = gathered(np.diff(table), row)
    return gathered(table, row) + slopes * (place - namespace(place).trunc(place))


def clipped(array: Array, low: Any, high: Any) -> Array:
    # The compatibility layer's own `clip` goes through masks, which is slow on a GPU.
    xp = namespace(array)
    return xp.minimum(xp.maximum(array, low), high)


def real_part(array: Array) -> Array:
    return namespace(array).real(array) if is_complex(array) else array


def imaginary_part(array: Array) -> Array:
    xp = namespace(array)
    return xp.imag(array) if is_complex(array) else xp.zeros_like(array)


def conjugate(array: Array) -> Array:
    return namespace(array).conj(array) if is_complex(array) else array


def sum_of_squares(batch: Array) -> Array:
    """Over the first axis."""
    return namespace(batch).sum(batch * batch, axis=0)


def cut(array: Array, axis: int, part: slice) -> Array:
    """A view of `part` of one axis."""
    return array[(slice(None),) * (axis % array.ndim) + (part, ...)]


def zero_padded(array: Array, axis: int, size: int) -> Array:
    """The array with zeros after it along one axis, up to `size`."""
    if array.shape[axis] == size:
        return array
    shape = list(array.shape)
    shape[axis] = size
    padded = namespace(array).zeros(tuple(shape), dtype=array.dtype, device=array.device)
    padded[tuple(map(slice, array.shape))] = array
    return padded


def end_to_end(arrays: Iterable[Array], shapes: Sequence[tuple[int, ...]]) -> Array:
    """Batches of arrays of these `shapes`, flattened and put one after the other."""
    rows = [
        reshaped(array, (*batch_of(array, shape), math.prod(shape)))
        for array, shape in zip(arrays, shapes, strict=True)
    ]
    return namespace(rows[0]).concat(rows, axis=-1)


def taken_apart(rows: Array, shapes: Sequence[tuple[int, ...]]) -> Iterator[Array]:
    """The inverse of `end_to_end`."""
    start = 0
    for shape in shapes:
        size = math.prod(shape)
        part = rows[..., start : start + size] if size else rows[..., :0]
        yield reshaped(part, rows.shape[:-1] + shape)
        start += size


def along(function: ArrayMap, array: Array, ndim: int, after: int) -> Array:
    """Apply a batched `function` to the `ndim` axes that have `after` axes behind them."""
    if not after:
        return function(array)
    xp, first = namespace(array), array.ndim - after - ndim
    parked = tuple(range(first, first + after))
    result = function(xp.moveaxis(array, last_axes(after), parked))
    return xp.moveaxis(result, parked, last_axes(after))


def flattened(function: ArrayMap, shape: tuple[int, ...]) -> ArrayMap:
    """A map of arrays of some `shape`, as a map of the flat rows of a batch."""

    def on_rows(rows: Array) -> Array:
        count = rows.shape[0]
        return reshaped(function(reshaped(rows, (count, *shape))), (count, -1))

    return on_rows


def on_both_parts(function: ArrayMap, array: Array) -> Array:
    """Extend a real linear map to complex input."""
    if is_complex(array):
        return function(real_part(array)) + 1j * function(imaginary_part(array))
    return function(array)


def chunks(count: int, size: int) -> Iterator[slice]:
    """Split `count` items of `size` numbers each into batches of bounded memory."""
    return slices(count, max(1, _CHUNK_SIZE // max(size, 1)))


def slices(count: int, step: int) -> Iterator[slice]:
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def unit_vectors(rows: slice, size: int) -> Array:
    """Some rows of the identity matrix."""
    return np.eye(rows.stop - rows.start, size, rows.start)


def require_positive(number: Any, name: str) -> None:
    if not 0 < number < math.inf:
        raise ValueError(f"{name} must be positive and finite, not {number}")


def describe_bad(bad: Array, values: Array, what: str) -> str:
    """Count the entries that are `bad` and name the first, for an error message."""
    bad, values = to_host(bad), to_host(values)
    first = tuple(int(i) for i in np.unravel_index(np.argmax(bad), bad.shape))
    index = first[0] if len(first) == 1 else first
    return (
        f"{np.count_nonzero(bad)} of {bad.size} {what}; "
        f"the first is {values[first]} at index {index}"
    )


def refuse(
    bad: Array, values: Array, shape: tuple[int, ...], what: str, error: type = ValueError
) -> None:
    """Raises an error that describes any `bad` values. Both arrays broadcast to `shape`."""
    if namespace(bad).any(bad) if on_device(bad) else bad.any():
        bad, values = (np.broadcast_to(to_host(array), shape) for array in (bad, values))
        raise error(describe_bad(bad, values, what))


def sphere_area(ndim: int) -> float:
    """The surface of the unit ball."""
    return 2 * math.pi ** (ndim / 2) / math.gamma(ndim / 2)


def wrapped(weights: Array, axis: int, period: int) -> Array:
    """Weights that are centred along one axis, on a periodic line with the centre in cell 0."""
    weights = np.moveaxis(weights, axis, 0)
    line = np.zeros((period, *weights.shape[1:]), weights.dtype)
    np.add.at(line, (np.arange(len(weights)) - len(weights) // 2) % period, weights)
    return np.moveaxis(line, 0, axis)
