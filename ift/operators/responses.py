"""Responses that read a field at chosen places."""

import numpy as np
from numpy.typing import ArrayLike

from ift.field import Field
from ift.operators.explicit import MatrixOperator
from ift.spaces import Space
from ift.spaces.arrays import describe_bad
from ift.spaces.stencils import Stencil


class Mask(MatrixOperator):
    """Keeps the cells where `seen` is true, in C order."""

    def __init__(self, space: Space, seen: ArrayLike | Field) -> None:
        flags = Field(space, seen).values
        if flags.shape != space.shape:
            raise ValueError(f"`seen` has shape {flags.shape}, but the space has {space.shape}")
        unclear = (flags != 0) & (flags != 1)
        if unclear.any():
            raise ValueError(describe_bad(unclear, flags, "values of `seen` are not true or false"))
        self.seen = flags.astype(bool)
        cells = np.flatnonzero(self.seen)[:, None]
        weights = np.ones(cells.shape, complex if space.is_complex else float)
        super().__init__(Stencil(cells, weights, space.size).matrix(), space)


class Interpolation(MatrixOperator):
    """The field at `positions`, of shape (n, ndim), linear between the nearest cell centres."""

    def __init__(self, space: Space, positions: ArrayLike) -> None:
        points = np.array(positions, float)
        if points.ndim == 1 and space.ndim == 1:
            points = points[:, None]
        if points.ndim != 2 or points.shape[1] != space.ndim:
            raise ValueError(f"positions must have shape (n, {space.ndim}), not {points.shape}")
        unknown = ~np.isfinite(points).all(axis=1)
        if unknown.any():
            raise ValueError(describe_bad(unknown, points, "positions are not finite"))
        self.positions = points
        super().__init__(space.stencil(points).matrix(), space)
