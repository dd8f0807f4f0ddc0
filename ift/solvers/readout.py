"""Real sparse matrices as maps of the rows of a batch: the part of a response that reads cells."""

from __future__ import annotations

from abc import ABC, abstractmethod
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ift.runtime import Array
from ift.solvers.cells import Cells
from ift.solvers.sparse import SparseProduct
from ift.spaces.devices import Constant, full_at, to_host

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Readout(ABC):
    """A matrix of this `shape`, in which a row has at most `width` of the `entries`."""

    shape: tuple[int, int]
    entries: Array
    width: int
    matrix: csr_array

    @staticmethod
    def of(matrix: csr_array) -> Readout:
        if 0 < matrix.nnz == matrix.shape[0] and _rises(matrix.indptr) and _rises(matrix.indices):
            flags = np.zeros(matrix.shape[1], bool)
            flags[matrix.indices] = True
            return Selection(Cells(len(flags), flags), matrix.data)
        return SparseRows(matrix)

    @abstractmethod
    def apply(self, rows: Array) -> Array: ...

    @abstractmethod
    def transpose(self, rows: Array) -> Array: ...

    @abstractmethod
    def with_entries(self, entries: Array) -> Readout:
        """Other values in the same places."""

    @abstractmethod
    def scaled(self, factors: Array | float) -> Readout:
        """With each row multiplied by its factor."""

    def __matmul__(self, inner: Readout) -> Readout:
        return Readout.of(self.matrix @ inner.matrix)

    @cached_property
    def sizes(self) -> Readout:
        """The matrix of absolute values."""
        return self.with_entries(abs(self.entries))

    def row_sums(self, home: Array | None = None) -> Array:
        return self.apply(full_at(home, (1, self.shape[1]), 1))[0, :]

    def column_sums(self, home: Array | None = None) -> Array:
        return self.transpose(full_at(home, (1, self.shape[0]), 1))[0, :]

    def cell_weights(self, home: Array | None = None) -> Array:
        """The weight of the data, shared out among the cells that they read."""
        return self.sizes.transpose(self.sizes.row_sums(home)[None, :])[0, :]


class Selection(Readout):
    """Picks `cells`, and multiplies them by `entries`: one each or one for all, on any device."""

    def __init__(self, cells: Cells, entries: Array) -> None:
        self.cells, self._entries = cells, Constant(entries)
        self.shape, self.width = (cells.count, cells.size), min(cells.count, 1)

    @property
    def entries(self) -> Array:  # type: ignore[override]
        return self._entries.source

    @cached_property
    def matrix(self) -> csr_array:
        from scipy.sparse import csr_array

        entries = np.broadcast_to(self._entries.host, self.cells.count).copy()
        return csr_array((entries, self.cells.indices, np.arange(len(entries) + 1)), self.shape)

    def apply(self, rows: Array) -> Array:
        return self._entries.like(rows) * self.cells.pick(rows)

    def transpose(self, rows: Array) -> Array:
        return self.cells.fill(self._entries.like(rows) * rows)

    def with_entries(self, entries: Array) -> Selection:
        return Selection(self.cells, entries)

    def scaled(self, factors: Array | float) -> Selection:
        return self.with_entries(self._entries.times(factors))

    def __matmul__(self, inner: Readout) -> Readout:
        if isinstance(inner, Selection):
            picked = self.cells.pick(inner.entries) if inner.entries.ndim else inner.entries
            return Selection(self.cells.among(inner.cells), self._entries.times(picked))
        return inner.scaled(self.entries) if self.cells.is_all else super().__matmul__(inner)


class SparseRows(Readout):
    """Any other matrix. Its entries are on the host."""

    def __init__(self, matrix: csr_array) -> None:
        self.matrix, self.shape, self.entries = matrix, matrix.shape, matrix.data
        self._lengths = np.diff(matrix.indptr)
        self.width = int(self._lengths.max(initial=0))

    def apply(self, rows: Array) -> Array:
        return self._products[0](rows)

    def transpose(self, rows: Array) -> Array:
        return self._products[1](rows)

    def with_entries(self, entries: Array) -> SparseRows:
        # SciPy's own copy checks the matrix anew, which takes longer than all the rest.
        matrix = copy(self.matrix)
        matrix.indices, matrix.indptr = matrix.indices.copy(), matrix.indptr.copy()
        matrix.data = to_host(entries)
        return SparseRows(matrix)

    def scaled(self, factors: Array | float) -> SparseRows:
        factors = to_host(factors)
        each = np.repeat(factors, self._lengths) if np.ndim(factors) else factors
        return self.with_entries(self.entries * each)

    def __matmul__(self, inner: Readout) -> Readout:
        if not (isinstance(inner, Selection) and inner.cells.is_all):
            return super().__matmul__(inner)
        factors = np.broadcast_to(to_host(inner.entries), inner.cells.size)
        return self.with_entries(self.entries * factors[self.matrix.indices])

    @cached_property
    def _products(self) -> tuple[SparseProduct, SparseProduct]:
        return SparseProduct(self.matrix), SparseProduct(self.matrix.T)


def _rises(values: Array) -> bool:
    return bool(np.all(values[1:] > values[:-1]))
