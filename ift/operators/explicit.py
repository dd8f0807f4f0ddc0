"""Linear operators from a pair of functions, a matrix, or a SciPy operator."""

from __future__ import annotations

import math
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ift.operators.linear import LinearOperator
from ift.runtime import Array
from ift.solvers.sparse import SparseProduct
from ift.spaces import DataSpace, Space
from ift.spaces.arrays import ArrayMap, batch_of, conjugate, reshaped
from ift.spaces.devices import Constant, on_host, to_host

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class FunctionOperator(LinearOperator):
    """A linear map and its plain conjugate transpose, as functions of one array each.

    Say `batched=True` if they also take arrays with batch axes in front. The functions are given
    NumPy arrays, so values on a device pass through the host.
    """

    def __init__(
        self,
        domain: Space,
        target: Space,
        forward: ArrayMap,
        transpose: ArrayMap,
        *,
        batched: bool = False,
    ) -> None:
        super().__init__(domain, target)
        self._forward, self._transpose, self._batched = forward, transpose, batched

    def apply(self, x: Array) -> Array:
        return self._call(self._forward, x, self.domain, self.target)

    def apply_transpose(self, y: Array) -> Array:
        return self._call(self._transpose, y, self.target, self.domain)

    @on_host
    def _call(self, function: ArrayMap, x: Array, start: Space, end: Space) -> Array:
        batch = batch_of(x, start.shape)
        if batch and not self._batched:
            members = [self._call(function, member, start, end) for member in x]
            return np.reshape(members, batch + end.shape)
        result = np.asarray(function(x))
        if result.shape != batch + end.shape:
            raise ValueError(
                f"the function returned shape {result.shape}, which does not fit {end}"
            )
        return result


class MatrixOperator(LinearOperator):
    """A dense or sparse matrix that acts on flattened values. The spaces default to point sets."""

    def __init__(
        self, matrix: Any, domain: Space | None = None, target: Space | None = None
    ) -> None:
        from scipy.sparse import csr_array, issparse
        from scipy.sparse.linalg import LinearOperator as SciPyOperator

        if issparse(matrix):
            matrix = csr_array(matrix) * 1.0
        elif not isinstance(matrix, SciPyOperator):
            matrix = np.asarray(to_host(matrix)) * 1.0
        if len(matrix.shape) != 2:
            raise ValueError(f"a matrix has two axes, but this has shape {matrix.shape}")
        rows, columns = matrix.shape
        super().__init__(
            domain or DataSpace(columns), target or DataSpace(rows, matrix.dtype.kind == "c")
        )
        if matrix.shape != (self.target.size, self.domain.size):
            raise ValueError(
                f"a matrix of shape {matrix.shape} does not map the {self.domain.size} cells of "
                f"{self.domain} to the {self.target.size} of {self.target}"
            )
        self._matrix = matrix

    def apply(self, x: Array) -> Array:
        return _between(self._forward, x, self.domain, self.target)

    def apply_transpose(self, y: Array) -> Array:
        return conjugate(_between(self._back, conjugate(y), self.target, self.domain))

    @cached_property
    def _forward(self) -> ArrayMap:
        return _row_map(self._matrix)

    @cached_property
    def _back(self) -> ArrayMap:
        return _row_map(self._matrix.T)

    @cached_property
    def sqrt(self) -> LinearOperator:
        """A Cholesky factor, if the matrix is that of a covariance."""
        if isinstance(self._matrix, np.ndarray) and self.domain == self.target:
            kernel = self._matrix / np.ravel(self.domain.weights)
            if kernel.dtype.kind == "f" and np.allclose(kernel, kernel.T, 0, 1e-12 * kernel.max()):
                with suppress(np.linalg.LinAlgError):
                    return MatrixOperator(np.linalg.cholesky(kernel), target=self.target)
        return super().sqrt

    @cached_property
    def sparse(self) -> csr_array | None:
        from scipy.sparse import issparse

        return self._matrix if issparse(self._matrix) else None


def from_scipy(
    operator: Any, domain: Space | None = None, target: Space | None = None
) -> LinearOperator:
    """A SciPy LinearOperator, or anything that SciPy takes for one, on flattened values."""
    from scipy.sparse.linalg import aslinearoperator

    return MatrixOperator(aslinearoperator(operator), domain, target)


def _between(row_map: ArrayMap, x: Array, start: Space, end: Space) -> Array:
    batch = batch_of(x, start.shape)
    return reshaped(row_map(reshaped(x, (math.prod(batch), start.size))), batch + end.shape)


def _row_map(matrix: Any) -> ArrayMap:
    from scipy.sparse import issparse

    if isinstance(matrix, np.ndarray):
        return partial(_dense_product, Constant(matrix))
    return SparseProduct(matrix) if issparse(matrix) else partial(_scipy_product, matrix)


def _dense_product(matrix: Constant, rows: Array) -> Array:
    return (matrix.like(rows) @ rows.T).T


@on_host
def _scipy_product(operator: Any, rows: Array) -> Array:
    return (operator @ rows.T).T
