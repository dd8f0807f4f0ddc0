"""Arrays that lie on a device, such as CuPy's, and the ways between there and the host.

A kernel takes its functions from the `namespace` of its input and keeps its own arrays as
`Constant`s, so it runs wherever the input lies. A `home` is any array that marks a device, or None
for the host.
"""

from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ift.runtime import Array

_DTYPES = ["float64", "float32", "complex128", "complex64", "bool"] + [
    f"{kind}{bits}" for kind in ("int", "uint") for bits in (64, 32, 16, 8)
]


_NAMESPACES: dict[type, Any] = {np.ndarray: np}


def namespace(array: Any) -> Any:
    """The module with the array API's functions for `array`: NumPy, unless it is on a device."""
    kind = type(array)
    if kind not in _NAMESPACES:
        _NAMESPACES[kind] = _find_namespace(array)
    return _NAMESPACES[kind]


def on_device(array: Any) -> bool:
    """Whether this is an array of another library, which kernels work on where it lies."""
    return type(array) is not np.ndarray and namespace(array) is not np


def _find_namespace(array: Any) -> Any:
    if isinstance(array, np.ndarray | np.generic) or not hasattr(array, "__dlpack__"):
        return np
    import array_api_compat as compat

    # Kernels write into their scratch arrays, so NumPy reads the immutable ones, such as JAX's.
    is_standard = hasattr(array, "__array_namespace__") and compat.is_writeable_array(array)
    return compat.array_namespace(array) if is_standard or compat.is_cupy_array(array) else np


def to_host(array: Any) -> Any:
    """A NumPy copy of an array on a device. Anything else is returned as it is."""
    if not on_device(array):
        return array
    import array_api_compat as compat

    if compat.is_cupy_array(array):
        return array.get()
    return np.array(np.from_dlpack(array))


def placed(values: Any, like: Any) -> Any:
    """`values` where the array `like` lies. A Python number is at home everywhere."""
    if not on_device(like):
        return to_host(values)
    if type(values) in (bool, int, float, complex) or same_place(values, like):
        return values
    return namespace(like).asarray(np.asarray(to_host(values)), device=like.device)


def full_at(home: Any, shape: tuple[int, ...], value: float) -> Array:
    """Doubles that all have this value."""
    xp = namespace(home)
    return xp.full(shape, value, dtype=xp.float64, device=home.device if on_device(home) else None)


def dtype_of(array: Any) -> np.dtype:
    """NumPy's name for the type of the array's numbers."""
    if isinstance(array.dtype, np.dtype):
        return array.dtype
    xp = namespace(array)
    return np.dtype(next(name for name in _DTYPES if getattr(xp, name) == array.dtype))


def home_of(array: Any) -> Array | None:
    """An empty array that marks the device on which `array` lies, or None for the host."""
    return namespace(array).empty(0, device=array.device) if on_device(array) else None


def same_place(one: Any, other: Any) -> bool:
    return _place(one) == _place(other)


def is_complex(array: Any) -> bool:
    return dtype_of(array).kind == "c" if hasattr(array, "dtype") else np.iscomplexobj(array)


def as_dtype(array: Any, dtype: DTypeLike) -> Array:
    """The array with NumPy's `dtype`, or its device's equivalent. It is copied only if need be."""
    if not on_device(array):
        return np.asarray(array, dtype)
    xp = namespace(array)
    return xp.astype(array, getattr(xp, np.dtype(dtype).name), copy=False)


def on_host(function: Callable[..., Any]) -> Callable[..., Any]:
    """Lets a function of NumPy arrays take arrays on a device, and sends its result back there."""

    @wraps(function)
    def through_host(*arrays: Any) -> Any:
        like = next(filter(on_device, arrays), None)
        if like is None:
            return function(*arrays)
        result = function(*map(to_host, arrays))
        if isinstance(result, tuple):
            return tuple(placed(part, like) for part in result)
        return placed(result, like)

    return through_host


class Constant:
    """An array that is copied once to each place that needs it, be it the host or a device.

    With `derive`, it is that function of the array, which is computed in each place.
    """

    def __init__(self, values: Any, derive: Callable[[Array], Array] | None = None) -> None:
        self.source, self._derive = values, derive
        # Not a dict, since the standard lets devices be compared but not hashed.
        self._copies: list[tuple[Any, Array]] = []

    @cached_property
    def host(self) -> Array:
        return self._made_at(None)

    def like(self, array: Any) -> Array:
        """The constant where `array` lies."""
        if type(array) is np.ndarray or not on_device(array):
            return self.host
        wanted = _place(array)
        for place, copy in self._copies:
            if place == wanted:
                return copy
        self._copies.append((wanted, self._made_at(array)))
        return self._copies[-1][1]

    def times(self, factors: Array | float) -> Array:
        """The product, which is on a device if either part is."""
        home = factors if on_device(factors) else self.source
        return self.like(home) * placed(factors, home)

    def _made_at(self, home: Any) -> Array:
        values = placed(self.source, home)
        return self._derive(values) if self._derive else values

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Constant, (to_host(self.source), self._derive)


def _place(array: Any) -> Any:
    return (type(array), array.device) if on_device(array) else None
