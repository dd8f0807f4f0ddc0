"""Responses that read or add up a field at chosen places."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ift.field import Field
from ift.operators.diagonal import Cellwise
from ift.operators.explicit import MatrixOperator
from ift.operators.linear import LinearOperator
from ift.runtime import Array
from ift.solvers.cells import Cells
from ift.solvers.readout import Readout, Selection
from ift.spaces import DataSpace, Space
from ift.spaces.arrays import batch_of, describe_bad, refuse, reshaped
from ift.spaces.devices import to_host


class Mask(LinearOperator):
    """Keeps the cells where `seen` is true, in C order."""

    def __init__(self, space: Space, seen: ArrayLike | Field) -> None:
        flags = to_host(Field(space, seen).values)
        if flags.shape != space.shape:
            raise ValueError(f"`seen` has shape {flags.shape}, but the space has {space.shape}")
        if flags.dtype != bool:
            refuse(
                (flags != 0) & (flags != 1),
                flags,
                space.shape,
                "values of `seen` are not true or false",
            )
        self.seen = flags.astype(bool)
        self._cells = Cells(space.size, self.seen.flatten())
        self._one = 1 + 0j if space.is_complex else 1.0
        super().__init__(space, DataSpace(self._cells.count, space.is_complex))

    def apply(self, x: Array) -> Array:
        rows = reshaped(x, (*batch_of(x, self.domain.shape), self.domain.size))
        return self._one * self._cells.pick(rows)

    def apply_transpose(self, y: Array) -> Array:
        return reshaped(self._cells.fill(self._one * y), y.shape[:-1] + self.domain.shape)

    @cached_property
    def sparse(self) -> Any:
        return Selection(self._cells, np.asarray(self._one)).matrix

    @cached_property
    def readout(self) -> Readout | None:
        return None if self.domain.is_complex else Selection(self._cells, np.ones(()))


class Interpolation(MatrixOperator):
    """The field at `positions`, of shape (n, ndim), linear between the nearest cell centres."""

    def __init__(self, space: Space, positions: ArrayLike) -> None:
        self.positions = checked_positions(space, positions)
        super().__init__(space.stencil(self.positions).matrix(), space)


def checked_positions(space: Space, positions: ArrayLike, name: str = "positions") -> Array:
    """A copy of shape (n, ndim), or an error that says what is wrong."""
    points = np.array(to_host(positions), float, order="C")
    if points.ndim == 1 and space.ndim == 1:
        points = points[:, None]
    if points.ndim != 2 or points.shape[1] != space.ndim:
        raise ValueError(f"{name} must have shape (n, {space.ndim}), not {points.shape}")
    unknown = ~np.isfinite(points).all(axis=1)
    if unknown.any():
        raise ValueError(describe_bad(unknown, points, f"{name} are not finite"))
    return points


class Exposure(Cellwise):
    """From a density to the counts that each cell expects: exposure × cell volume × density."""

    def __init__(self, space: Space, exposure: ArrayLike | Field) -> None:
        self.exposure = Field(space, exposure).to_host() * 1.0
        values = self.exposure.values
        bad = ~(np.isfinite(values) & (values >= 0))
        if bad.any():
            raise ValueError(describe_bad(bad, values, "exposures are negative or not finite"))
        if self.exposure.batch_shape:
            raise ValueError(f"the exposure has shape {values.shape}, but the space {space.shape}")
        super().__init__(space, DataSpace(space.shape), space.weighted(values))


class Integration(MatrixOperator):
    """The integral of a field over each of `regions`, which stay put when the grid changes.

    `regions` is one of:
    - boxes, of shape (n, 2, ndim): the low and the high corner of each plot;
    - a space, whose cells are the pixels of a detector; the data then have its shape;
    - n maps of the space's shape, each true in one region, or giving the share of each cell in it.
    """

    def __init__(self, space: Space, regions: ArrayLike | Space) -> None:
        from scipy.sparse import diags_array

        shares = space.shares_in(regions) if isinstance(regions, Space) else _shares(space, regions)
        target = DataSpace(regions.shape if isinstance(regions, Space) else shares.shape[0])
        super().__init__(shares @ diags_array(np.ravel(space.weights)), space, target)


def _shares(space: Space, regions: ArrayLike) -> Any:
    from scipy.sparse import csr_array

    array = np.asarray(to_host(regions))
    if array.dtype != bool and space.ndim == 1 and array.shape[1:] == (2,):
        array = array[..., None]
    if array.dtype != bool and array.shape[1:] == (2, space.ndim):
        empty = ~(np.isfinite(array).all(axis=1) & (array[:, 0] < array[:, 1])).all(axis=1)
        if empty.any():
            what = "boxes do not run from a low corner to a high one"
            raise ValueError(describe_bad(empty, array, what))
        return space.overlaps(array)
    if array.shape[1:] != space.shape:
        raise ValueError(
            f"regions must be boxes of shape (n, 2, {space.ndim}), n maps of shape {space.shape}, "
            f"or a space, not an array of shape {array.shape}"
        )
    bad = ~(np.isfinite(array) & (array >= 0))
    if bad.any():
        raise ValueError(describe_bad(bad, array, "shares are negative or not finite"))
    return csr_array(array.reshape(len(array), space.size))
