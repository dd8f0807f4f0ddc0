"""Formulas that are written with NumPy's ufuncs, on arrays that lie on a device."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ift.spaces.devices import as_dtype, dtype_of, namespace, on_device, on_host, placed

# The array API also writes asin for arcsin, and has no arithmetic on booleans.
_RENAMED = {"absolute": "abs", "conjugate": "conj", "invert": "bitwise_invert", "power": "pow"}
_ON_BOOLEANS = {"add": "logical_or", "multiply": "logical_and"}


def run_formula(formula: Callable[..., Any], *arrays: Any) -> Any:
    """`formula(*arrays)` on the arrays' device, or through the host if it needs more of NumPy."""
    if not any(map(on_device, arrays)):
        return formula(*arrays)
    try:
        return _unwrapped(formula(*(_Operand(x) if on_device(x) else x for x in arrays)))
    except TypeError, AttributeError:
        return on_host(formula)(*arrays)


class _Operand(NDArrayOperatorsMixin):
    """Answers a ufunc with the array API's function of that name, and refuses all else."""

    def __init__(self, array: Any) -> None:
        self.array = array

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc.nout > 1:
            return NotImplemented
        arrays = [x.array if isinstance(x, _Operand) else x for x in inputs]
        arrays = [placed(x if on_device(x) else np.asarray(x), self.array) for x in arrays]
        *dtypes, _ = ufunc.resolve_dtypes((*map(dtype_of, arrays), None))
        renamed = _RENAMED | _ON_BOOLEANS if dtypes[0].kind == "b" else _RENAMED
        name = renamed.get(ufunc.__name__, ufunc.__name__.replace("arc", "a"))
        function = getattr(namespace(self.array), name)
        return _Operand(function(*map(as_dtype, arrays, dtypes, strict=True)))

    def __array__(self, *args: Any, **options: Any) -> NoReturn:
        raise TypeError("only ufuncs can run on the device")

    __bool__ = __array__


def _unwrapped(result: Any) -> Any:
    return result.array if isinstance(result, _Operand) else result
