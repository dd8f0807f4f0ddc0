"""Several measurements of the same things, as one."""

import operator
from collections.abc import Iterable
from functools import reduce

import numpy as np
from scipy.sparse import eye_array

from ift.operators.base import Operator
from ift.operators.explicit import MatrixOperator
from ift.spaces import DataSpace


def concatenate(operators: Iterable[Operator]) -> Operator:
    """The operator whose data are those of `operators`, flattened, one after the other.

    They are responses to one field, which give a linear operator, or models of any unknowns.
    """
    parts = list(operators) if isinstance(operators, Iterable) else []
    if not parts or not all(isinstance(part, Operator) for part in parts):
        raise TypeError("concatenate takes a list of operators; for data, use np.concatenate")
    if len({part.target.is_complex for part in parts}) > 1:
        raise ValueError("cannot concatenate real data with complex data")
    sizes = [part.target.size for part in parts]
    data = DataSpace(sum(sizes), parts[0].target.is_complex)
    placed = (
        MatrixOperator(eye_array(data.size, size, k=size - end), part.target, data) @ part
        for part, size, end in zip(parts, sizes, np.cumsum(sizes), strict=True)
    )
    return reduce(operator.add, placed)
