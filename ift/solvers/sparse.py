"""The product of a sparse matrix with the rows of a batch, on the host or on a device."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ift.runtime import Array
from ift.solvers.cells import taken
from ift.spaces.devices import Constant, namespace, on_device

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class SparseProduct:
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
        terms = (
            xp.reshape(taken(rows, cells), (rows.shape[0], *factors.source.shape))
            * factors.like(rows)
            for cells, factors in blocks
        )
        sums = xp.concat([xp.sum(block, axis=2) for block in terms], axis=1)
        return taken(sums, order)

    @cached_property
    def _blocks(self) -> tuple[list[tuple[Constant, Constant]], Constant]:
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
            cells = matrix.indices[entries.ravel()].astype(np.intp)
            blocks.append((Constant(cells), Constant(factors)))
        return blocks, Constant(np.argsort(np.argsort(widths, kind="stable")))
