"""Integrals along lines, which tomography measures."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from ift.operators.explicit import MatrixOperator
from ift.operators.responses import checked_positions
from ift.spaces import Space
from ift.spaces.devices import to_host


class LineOfSight(MatrixOperator):
    """The integral of a field along each line from `starts` to `ends`, of shape (n, ndim).

    Either may be one position for all lines. The field is linear between cell centres, and 0
    beyond an open edge. On the sphere a line is the shorter arc of a great circle.
    """

    def __init__(self, space: Space, starts: ArrayLike, ends: ArrayLike) -> None:
        first, last = (
            checked_positions(
                space, np.atleast_1d(x) if space.ndim == 1 else np.atleast_2d(x), name
            )
            for x, name in ((to_host(starts), "starts"), (to_host(ends), "ends"))
        )
        if not (len(first) and len(last)):
            raise ValueError("there are no lines: starts or ends is empty")
        if len(first) != len(last) and 1 not in (len(first), len(last)):
            raise ValueError(f"there are {len(first)} starts, but {len(last)} ends")
        self.starts, self.ends = np.broadcast_arrays(first, last)
        matrix = space.line_integrals(self.starts, self.ends)
        if not matrix.nnz and (self.starts != self.ends).any():
            warnings.warn(
                f"no line passes through {space}; check the units and the order of the axes",
                stacklevel=2,
            )
        super().__init__(matrix, space)
