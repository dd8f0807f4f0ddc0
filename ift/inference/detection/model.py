"""The sum of some sources, as an operator on their parameters."""

from typing import Any

import numpy as np

from ift.field import Field
from ift.inference.detection.sources import sources_on
from ift.operators import FunctionOperator, LinearOperator, Operator
from ift.runtime import Array
from ift.spaces import DataSpace, Space


class SourceModel(Operator):
    """From rows of (position..., amplitude, radius, extras...) to the sum of these sources.

    The domain has shape (parameters,), or (`count`, parameters). Positions are in array order.
    """

    def __init__(
        self, space: Space, profile: Any = "gaussian", *, psf: Any = None, count: int | None = None
    ) -> None:
        self.sources = sources_on(space, profile, psf)
        self.names = self.sources.names
        shape = (len(self.names),) if count is None else (count, len(self.names))
        super().__init__(DataSpace(shape), space)

    def apply(self, x: Array) -> Array:
        batch = x.shape[: x.ndim - len(self.domain.shape)]
        scenes = x.reshape(-1, self.domain.size // len(self.names), len(self.names))
        if not np.isfinite(scenes).all() or (self.sources.shapes(scenes)[0] <= 0).any():
            raise ValueError("a source needs finite parameters and a positive radius")
        return np.reshape([self.sources.render(rows) for rows in scenes], batch + self.target.shape)

    def jacobian(self, x: Field) -> LinearOperator:
        sources, ndim = self.sources, self.target.ndim
        rows = x.values.reshape(-1, len(self.names))
        slopes = np.empty((*rows.shape, self.target.size))
        for source, column in np.ndindex(rows.shape):
            row = rows[source]
            scales = [*[sources.widths(row)] * ndim, abs(row[ndim]) or 1.0, row[ndim + 1]]
            step = 1e-5 * (scales[column] if column < len(scales) else 1.0)
            change = step * (np.arange(len(row)) == column)
            above, below = (sources.render(row[None] + sign * change) for sign in (1, -1))
            slopes[source, column] = (above - below).ravel() / (2 * step)
        matrix = slopes.reshape(self.domain.size, -1)
        return FunctionOperator(
            self.domain,
            self.target,
            lambda change: (change.ravel() @ matrix).reshape(self.target.shape),
            lambda values: (matrix @ values.ravel()).reshape(self.domain.shape),
        )
