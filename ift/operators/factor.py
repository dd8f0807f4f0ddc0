"""Operators on one factor of a product space."""

from __future__ import annotations

import math
from functools import cached_property
from typing import TYPE_CHECKING

from ift.operators.linear import LinearOperator
from ift.runtime import Array
from ift.spaces import Space, require_same
from ift.spaces.arrays import along
from ift.spaces.product import axes_after, factor_index, with_factor

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class OnFactor(LinearOperator):
    """Applies `operator` along one factor of `space`, which need be numbered only if it repeats."""

    def __init__(self, space: Space, operator: LinearOperator, factor: int | None = None) -> None:
        self.index = factor_index(space, operator.domain if factor is None else factor)
        require_same(operator.domain, space.factors[self.index], "the operator's domain")
        super().__init__(space, with_factor(space, self.index, operator.target))
        self.operator = operator
        self._axes_after = axes_after(space, self.index)

    def apply(self, x: Array) -> Array:
        return along(self.operator.apply, x, len(self.operator.domain.shape), self._axes_after)

    def apply_transpose(self, y: Array) -> Array:
        op = self.operator
        # With another complex factor the values are complex, even if this factor's are not.
        back = op.apply_transpose if self.domain.is_complex else op.pull_back
        return along(back, y, len(op.target.shape), self._axes_after)

    @cached_property
    def sparse(self) -> csr_array | None:
        from scipy.sparse import csr_array, eye_array, kron

        if self.operator.sparse is None:
            return None
        sizes = [factor.size for factor in self.domain.factors]
        before, after = math.prod(sizes[: self.index]), math.prod(sizes[self.index + 1 :])
        inner = kron(self.operator.sparse, eye_array(after), format="csr")
        return csr_array(kron(eye_array(before), inner, format="csr"))
