"""Sparse matrices as maps of the rows of a batch, on the host or on a device."""

from __future__ import annotations

from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ift.runtime import Array
from ift.spaces.arrays import ArrayMap
from ift.spaces.devices import Constant, namespace, on_device

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def sparse_maps(matrix: csr_array) -> tuple[ArrayMap, ArrayMap]:
    """The matrix, and its transpose."""
    if is_selection(matrix):
        return selection_maps(matrix.indices, matrix.data, matrix.shape[1])
    return sparse_map(matrix), sparse_map(matrix.T)


def sparse_map(matrix: csr_array) -> ArrayMap:
    """A sparse matrix as a map of rows."""
    return _Product(matrix)


def scaled_rows(matrix: csr_array, factors: Array | float) -> csr_array:
    """The matrix with each row multiplied by its factor."""
    # SciPy's own copy checks the matrix anew, which takes longer than all the rest.
    scaled = copy(matrix)
    scaled.indices, scaled.indptr = matrix.indices.copy(), matrix.indptr.copy()
    lengths = np.diff(matrix.indptr)
    scaled.data = matrix.data * (np.repeat(factors, lengths) if np.ndim(factors) else factors)
    return scaled


def is_selection(matrix: csr_array) -> bool:
    """Whether it picks cells in their order, each with a weight."""
    return 0 < matrix.nnz == matrix.shape[0] and _rises(matrix.indptr) and _rises(matrix.indices)


def _rises(values: Array) -> bool:
    return bool(np.all(values[1:] > values[:-1]))


def diagonal_maps(weights: Array) -> tuple[ArrayMap, ArrayMap]:
    factors = Constant(weights)
    return (lambda rows: factors.like(rows) * rows,) * 2


def selection_maps(cells: Array, weights: Array, size: int) -> tuple[ArrayMap, ArrayMap]:
    """A mask with weights, which plain indexing applies several times faster."""
    if len(cells) == size:
        return diagonal_maps(weights)
    datum, weight = np.zeros(size, np.intp), np.zeros(size, weights.dtype)
    datum[cells], weight[cells] = np.arange(len(cells)), weights
    return _Picks(cells, weights), _Picks(datum, weight)


class _Picks:
    """From each row, the entries at `places` times `factors`."""

    def __init__(self, places: Array, factors: Array) -> None:
        self._places, self._factors = Constant(np.asarray(places, np.intp)), Constant(factors)

    def __call__(self, rows: Array) -> Array:
        if not on_device(rows):
            return self._factors.host * rows.take(self._places.host, axis=1, mode="clip")
        return self._factors.like(rows) * namespace(rows).take(
            rows, self._places.like(rows), axis=1
        )


class _Product:
    """SciPy's product on the host. The array API has no sparse matrices, so a device gathers."""

    def __init__(self, matrix: csr_array) -> None:
        self._matrix = matrix

    def __call__(self, rows: Array) -> Array:
        if on_device(rows):
            return self._gathered(rows)
        matrix, (count, size) = self._matrix, rows.shape
        # One pass over a full matrix serves a whole batch; a thin one is not worth the transposes.
        if size > 2048 and count > 1 and (count < 3 or matrix.nnz < 4 * max(matrix.shape)):
            return np.stack([matrix @ row for row in rows])
        return np.ascontiguousarray((matrix @ rows.T).T)

    def _gathered(self, rows: Array) -> Array:
        xp, (blocks, order) = namespace(rows), self._blocks
        terms = (xp.reshape(pick(rows), (rows.shape[0], *shape)) for pick, shape in blocks)
        sums = xp.concat([xp.sum(block, axis=2) for block in terms], axis=1)
        return xp.take(sums, order.like(rows), axis=1)

    @cached_property
    def _blocks(self) -> tuple[list[tuple[_Picks, tuple[int, ...]]], Constant]:
        """The matrix's rows in blocks of one length, and the order that sorts them back.

        Each is padded to a power of 2, so a few long rows do not make all the others long.
        """
        matrix = self._matrix.tocsr()
        lengths = np.diff(matrix.indptr)
        widths = np.where(lengths, 2 ** np.ceil(np.log2(np.maximum(lengths, 1))), 0).astype(int)
        blocks = []
        for width in np.union1d(widths, [0]):
            members, steps = np.flatnonzero(widths == width)[:, None], np.arange(width)
            entries = matrix.indptr[members] + np.minimum(steps, lengths[members] - 1)
            factors = matrix.data[entries] * (steps < lengths[members])
            blocks.append((_Picks(matrix.indices[entries.ravel()], factors.ravel()), entries.shape))
        return blocks, Constant(np.argsort(np.argsort(widths, kind="stable")))
