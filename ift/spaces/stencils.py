"""Sparse interpolation matrices, built one axis at a time."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ift.runtime import Array

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Stencil(NamedTuple):
    """For each position, a row of cells and a row of their weights, out of `size` cells."""

    cells: Array
    weights: Array
    size: int

    def matrix(self) -> csr_array:
        from scipy.sparse import csr_array

        count, width = self.cells.shape
        starts = width * np.arange(count + 1)
        matrix = csr_array((self.weights.ravel(), self.cells.ravel(), starts), (count, self.size))
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return matrix


def linear_stencil(index: Array, size: int, periodic: bool) -> Stencil:
    """Between the two nearest cells; in the outer half cells of an open axis, along their line."""
    # Positions that are cell centres but for rounding touch one cell alone.
    index = np.where(np.abs(index - np.round(index)) < 1e-9, np.round(index), index)
    left = np.floor(index) if periodic else np.clip(np.floor(index), 0, max(size - 2, 0))
    cells = (left[:, None] + [0, 1]).astype(np.int64) % size
    return Stencil(cells, np.stack([1 - (index - left), index - left], axis=1), size)


def product_stencil(stencils: Iterable[Stencil]) -> Stencil:
    """The stencil on the product of the axes, in C order."""
    (cells, weights, size), *others = stencils
    for other in others:
        shape = (len(cells), cells.shape[1] * other.cells.shape[1])
        cells = (cells[:, :, None] * other.size + other.cells[:, None, :]).reshape(shape)
        weights = (weights[:, :, None] * other.weights[:, None, :]).reshape(shape)
        size *= other.size
    return Stencil(cells, weights, size)
