"""Sparse matrices as maps of the rows of a batch."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ift.runtime import Array
from ift.spaces.arrays import ArrayMap

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def sparse_maps(matrix: csr_array) -> tuple[ArrayMap, ArrayMap]:
    """The matrix, and its transpose."""
    count, size = matrix.shape
    if count and matrix.nnz == count and _rises(matrix.indptr) and _rises(matrix.indices):
        return _selection(matrix.indices, matrix.data, size)
    return sparse_map(matrix), sparse_map(matrix.T)


def _rises(values: Array) -> bool:
    return bool(np.all(values[1:] > values[:-1]))


def _selection(cells: Array, weights: Array, size: int) -> tuple[ArrayMap, ArrayMap]:
    """A mask with weights, which plain indexing applies several times faster."""
    if len(cells) == size:
        return (lambda rows: weights * rows,) * 2

    datum, weight = np.zeros(size, np.intp), np.zeros(size, weights.dtype)
    datum[cells], weight[cells] = np.arange(len(cells)), weights

    def picked(rows: Array, places: Array, factors: Array) -> Array:
        return factors * rows.take(places, axis=1, mode="clip")

    places = cells.astype(np.intp)
    return lambda rows: picked(rows, places, weights), lambda rows: picked(rows, datum, weight)


def sparse_map(matrix: csr_array) -> ArrayMap:
    """A sparse matrix as a map of rows."""

    def apply(rows: Array) -> Array:
        # One pass over a full matrix serves a whole batch; a thin one is not worth the transposes.
        if rows.shape[1] > 2048 and (len(rows) < 3 or matrix.nnz < 4 * max(matrix.shape)):
            return np.stack([matrix @ row for row in rows])
        return np.ascontiguousarray((matrix @ rows.T).T)

    return apply
