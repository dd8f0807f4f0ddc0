"""A choice among the cells of a flattened space, and the ways between those and all of them."""

import numpy as np

from ift.runtime import Array
from ift.spaces.arrays import zero_padded
from ift.spaces.devices import Constant, as_dtype, namespace, on_device
from ift.spaces.reductions import count_of


class Cells:
    """`count` of `size` cells, in their order: those with a true flag, or else all."""

    def __init__(self, size: int, flags: Array | None = None) -> None:
        self.size, self.count = size, size if flags is None else count_of(flags)
        self.is_all = self.count == size
        self._flags = Constant(flags)
        self._chosen, self._ranks = Constant(flags, _true_places), Constant(flags, _ranks)

    @property
    def indices(self) -> Array:
        return np.arange(self.size) if self.is_all else self._chosen.host

    def pick(self, rows: Array) -> Array:
        """The chosen entries along the last axis."""
        return rows if self.is_all else taken(rows, self._chosen)

    def fill(self, rows: Array) -> Array:
        """The transpose of `pick`: 0 in all other cells."""
        return rows if self.is_all else taken(zero_padded(rows, -1, self.count + 1), self._ranks)

    def among(self, others: Cells) -> Cells:
        """This choice, made from what `others` has chosen."""
        if self.is_all or others.is_all:
            return others if self.is_all else self
        return Cells(others.size, others.fill(self._flags.source))


def taken(rows: Array, places: Constant) -> Array:
    """The entries at these places along the last axis."""
    if not on_device(rows):
        return rows.take(places.host, axis=-1, mode="clip")
    return namespace(rows).take(rows, places.like(rows), axis=rows.ndim - 1)


def _true_places(flags: Array) -> Array:
    return namespace(flags).nonzero(flags)[0]


def _ranks(flags: Array) -> Array:
    """For each cell its place among the chosen, and for the others the place after the last."""
    xp = namespace(flags)
    counts = xp.cumulative_sum(as_dtype(flags, np.intp))
    return xp.where(flags, counts - 1, counts[-1]) if flags.shape[0] else counts
