"""Several observations of one sky, as one response and one list of data."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ift.field import Field
from ift.operators import Identity, LinearOperator
from ift.operators.algebra import joined, links_of
from ift.operators.joint import Stacked
from ift.runtime import Array
from ift.spaces import require_same


class Observations:
    """One response or a list of them. Data come, and go back, in the same form."""

    def __init__(self, R: LinearOperator | Sequence[LinearOperator]) -> None:
        self._is_list = isinstance(R, list | tuple)
        self._each: list[Any] = list(R) if isinstance(R, list | tuple) else [R]
        if not self._each or not all(isinstance(op, LinearOperator) for op in self._each):
            raise TypeError("R must be a linear operator, or a list with one for each observation")
        for op in self._each:
            require_same(op.domain, self._each[0].domain, "all observations must see one space")
        self.response = _stacked(self._each) if self._is_list else self._each[0]

    def joined(self, data: Any, what: str) -> Field:
        """A field on the response's target, from a list of maps or from anything that it takes."""
        if not (self._is_list and isinstance(data, list | tuple)):
            return Field(self.response.target, data)
        if len(data) != len(self._each):
            raise ValueError(f"there are {len(self._each)} observations, but {len(data)} {what}")
        parts = [Field(op.target, part) for op, part in zip(self._each, data, strict=True)]
        if any(part.batch_shape for part in parts):
            raise ValueError(f"each observation takes one of the {what}, not a batch")
        return Field(self.response.target, np.concatenate([part.values.ravel() for part in parts]))

    def split(self, values: Array) -> Field | tuple[Field, ...]:
        ends = np.cumsum([op.target.size for op in self._each])[:-1]
        parts = zip(self._each, np.split(values.ravel(), ends), strict=True)
        fields = tuple(Field(op.target, part.reshape(op.target.shape)) for op, part in parts)
        return fields if self._is_list else fields[0]


def _stacked(responses: list[LinearOperator]) -> LinearOperator:
    """A PSF that all share is applied once, and stays in sight of the solvers."""
    first = links_of(responses[0])[-1]
    if any(links_of(op)[-1] is not first for op in responses):
        return Stacked(responses)
    return (
        Stacked([joined(links_of(op)[:-1] or [Identity(first.target)]) for op in responses]) @ first
    )
