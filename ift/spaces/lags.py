"""The lags between the cells that sparse rows read, by which a covariance is looked up."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ift.runtime import Array
from ift.spaces.arrays import ArrayMap, chunks

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class LagBlock(NamedTuple):
    """The flat lags from the cells of a `chunk` of the rows to those of all rows."""

    chunk: slice
    lags: Array
    between_rows: ArrayMap
    """From a value for each pair of cells to one for each pair of rows."""
    between_cells: ArrayMap
    """The transpose of that."""


def lag_blocks(rows: csr_array, shape: tuple[int, ...]) -> Iterator[LagBlock]:
    """Blocks of bounded memory, for rows on a grid of this `shape`."""
    if np.all(np.diff(rows.indptr) == 1):
        # Small blocks stay in the cache.
        for chunk in chunks(rows.nnz, 64 * rows.nnz):
            yield _of_single_cells(rows, chunk, shape)
        return
    touched = np.unique(rows.indices)
    right, cells_per_row = rows[:, touched], math.ceil(rows.nnz / rows.shape[0])
    for chunk in chunks(rows.shape[0], 8 * cells_per_row * len(touched)):
        yield _of_stencils(right, touched, chunk, shape)


def _of_single_cells(rows: csr_array, chunk: slice, shape: tuple[int, ...]) -> LagBlock:
    def weighted(values: Array) -> Array:
        scaled = values * rows.data
        scaled *= rows.data[chunk, None]
        return scaled

    return LagBlock(chunk, _lags(rows.indices[chunk], rows.indices, shape), weighted, weighted)


def _of_stencils(right: csr_array, cells: Array, chunk: slice, shape: tuple[int, ...]) -> LagBlock:
    used = np.unique(right[chunk].indices)
    left = right[chunk][:, used]
    return LagBlock(
        chunk,
        _lags(cells[used], cells, shape),
        lambda values: (right @ (left @ values).T).T,
        lambda values: left.T @ (values @ right),
    )


def _lags(some: Array, others: Array, shape: tuple[int, ...]) -> Array:
    dtype = np.min_scalar_type(-math.prod(shape) - 1)
    axes = (np.array(np.unravel_index(cells, shape), dtype) for cells in (some, others))
    lags, *later = (np.abs(a[:, None] - b) for a, b in zip(*axes, strict=True))
    for size, lag in zip(shape[1:], later, strict=True):
        lags *= size
        lags += lag
    return lags
