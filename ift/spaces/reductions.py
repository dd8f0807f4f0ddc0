"""From an array, wherever it lies, to a few numbers on the host."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ift.runtime import Array
from ift.spaces.arrays import flat
from ift.spaces.devices import namespace, on_device, to_host

_SAMPLE_SIZE = 4099
_FEW_ROWS = 4


def size_of(array: Array) -> int:
    return math.prod(array.shape)


def total(array: Any) -> float:
    return float(namespace(array).sum(array) if on_device(array) else np.add.reduce(array, None))


def average(array: Array, weights: Array | None = None) -> float:
    if weights is None:
        return total(array) / size_of(array)
    return total(array * weights) / total(weights)


def effective_count(weights: Array) -> float:
    """How many equal weights these are worth: a few large ones among many small count as few."""
    return total(weights) ** 2 / total(weights**2)


def largest(array: Any) -> float:
    """The greatest value, or −∞ if there is none."""
    if on_device(array):
        return float(namespace(array).max(array)) if size_of(array) else -math.inf
    return float(np.maximum.reduce(array, None, initial=-math.inf))


def least(array: Any) -> float:
    """The lowest value, or ∞ if there is none."""
    if on_device(array):
        return float(namespace(array).min(array)) if size_of(array) else math.inf
    return float(np.minimum.reduce(array, None, initial=math.inf))


def count_of(array: Array) -> int:
    """The number of entries that are true, or not 0."""
    return int(namespace(array).count_nonzero(array))


def first_of(array: Array) -> float:
    return float(array[(0,) * array.ndim])


def quantiles(array: Array, *shares: float) -> list[float]:
    """Of a few thousand evenly spaced entries."""
    some = np.sort(to_host(flat(array)[:: 1 + size_of(array) // _SAMPLE_SIZE]))
    return [float(some[min(int(share * len(some)), len(some) - 1)]) for share in shares]


def row_products(a: Array, b: Array) -> list[float]:
    """The scalar product of each pair of rows."""
    if on_device(a):
        return _by_row(namespace(a).sum, a * b)
    return np.vecdot(a, b).tolist()


def row_dot(a: Array, b: Array) -> Array:
    """The same, as a column."""
    return np.array(row_products(a, b))[:, None]


def row_norm(a: Array) -> Array:
    return np.sqrt(row_dot(a, a))


def row_largest(a: Array) -> Array:
    return np.array(_by_row(namespace(a).max, abs(a)))[:, None]


def _by_row(reduce: Callable[..., Array], rows: Array) -> list[float]:
    # A GPU gives each row to one of its many processors, unless the row is the whole array.
    if rows.shape[0] <= _FEW_ROWS:
        return [float(reduce(rows[index, :])) for index in range(rows.shape[0])]
    return to_host(reduce(rows, axis=1)).tolist()
