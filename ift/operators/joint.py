"""Several measurements of the same things, as one."""

import operator
from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy.sparse import eye_array, vstack

from ift.operators.base import Operator
from ift.operators.explicit import MatrixOperator
from ift.operators.linear import LinearOperator
from ift.runtime import Array
from ift.spaces import DataSpace
from ift.spaces.arrays import end_to_end, taken_apart


class Stacked(LinearOperator):
    """The block column of some operators: their flattened results, one after the other."""

    def __init__(self, blocks: Sequence[LinearOperator]) -> None:
        data = DataSpace(sum(block.target.size for block in blocks), blocks[0].target.is_complex)
        super().__init__(blocks[0].domain, data)
        self.blocks, self._shapes = blocks, [block.target.shape for block in blocks]

    def apply(self, x: Array) -> Array:
        return end_to_end((block.apply(x) for block in self.blocks), self._shapes)

    def apply_transpose(self, y: Array) -> Array:
        parts = zip(self.blocks, taken_apart(y, self._shapes), strict=True)
        return reduce(operator.add, (block.pull_back(part) for block, part in parts))

    @cached_property
    def sparse(self) -> Any:
        matrices = [block.sparse for block in self.blocks]
        return None if any(m is None for m in matrices) else vstack(matrices, format="csr")


def concatenate(operators: Iterable[Operator]) -> Operator:
    """The operator whose data are those of `operators`, flattened, one after the other.

    They are responses to one field, which give a linear operator, or models of any unknowns.
    """
    parts = list(operators) if isinstance(operators, Iterable) else []
    if not parts or not all(isinstance(part, Operator) for part in parts):
        raise TypeError("concatenate takes a list of operators; for data, use np.concatenate")
    if len({part.target.is_complex for part in parts}) > 1:
        raise ValueError("cannot concatenate real data with complex data")
    linear = [part for part in parts if isinstance(part, LinearOperator)]
    if len(linear) == len(parts) and all(part.domain == parts[0].domain for part in parts):
        return Stacked(linear)
    sizes = [part.target.size for part in parts]
    data = DataSpace(sum(sizes), parts[0].target.is_complex)
    placed = (
        MatrixOperator(eye_array(data.size, size, k=size - end), part.target, data) @ part
        for part, size, end in zip(parts, sizes, np.cumsum(sizes), strict=True)
    )
    return reduce(operator.add, placed)
