"""The iterative solution in the space of the data."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from ift.runtime import Array
from ift.solvers.cg import MAX_ITERATIONS, Solution, SolveError, conjugate_gradient, row_norm
from ift.solvers.local_mean import local_mean_preconditioner
from ift.solvers.model import SINGLE_PRECISION_RANGE, Model
from ift.solvers.routes import Route, beside_error_bars
from ift.spaces.arrays import ArrayMap

_SINGLE_ROUNDING, _SINGLE_TOLERANCE = 1e-5, 1e-4
_LOCAL_MEAN_STEPS, _STEPS_BEFORE_RESCUE = 70, 300


class DataRoute(Route):
    """Preconditioned conjugate gradients on K, in the space of the data.

    A `single` solve repays less set-up: it first tries local means, for about as long as the
    neighbour factor would have taken to build. `rescue` gives a route that takes over
    from a solve that drags on.
    """

    def __init__(
        self, model: Model, single: bool = False, rescue: Callable[[], Route] | None = None
    ) -> None:
        super().__init__(model)
        self._rescue = rescue
        self._local_means = local_mean_preconditioner(model) if single else None

    def solve(self, data: Array, tolerance: float, offset: Array | float = 0.0) -> Solution:
        if self._local_means is not None:
            with suppress(SolveError):
                return self._iterate(data, tolerance, offset, self._local_means, _LOCAL_MEAN_STEPS)
            self._local_means = None
        precondition = self._neighbours.squared if self._neighbours else None
        if self._rescue is None:
            return self._iterate(data, tolerance, offset, precondition, MAX_ITERATIONS)
        with suppress(SolveError):
            return self._iterate(data, tolerance, offset, precondition, _STEPS_BEFORE_RESCUE)
        return self._rescue().solve(data, tolerance, offset)

    def _iterate(
        self,
        data: Array,
        tolerance: float,
        offset: Array | float,
        precondition: ArrayMap | None,
        max_iterations: int,
    ) -> Solution:
        run = partial(
            conjugate_gradient,
            tolerance=tolerance,
            precondition=precondition,
            is_settled=beside_error_bars(tolerance, data.shape[1]),
            max_iterations=max_iterations,
        )
        # Rounding acts like a little more noise on the data, so single precision is mostly enough.
        sizes = np.abs(data).max(axis=1)
        is_in_range = sizes.min() > 1e-6 and sizes.max() < 5 * SINGLE_PRECISION_RANGE
        if tolerance >= _SINGLE_TOLERANCE and is_in_range and self.model.single:
            model, unit = self.model.single
            x, answer, steps = run(
                model.data_covariance, data.astype(np.float32), offset=offset / unit
            )
            answer = np.multiply(answer, unit, dtype=float)
            lost = _SINGLE_ROUNDING * row_norm(np.broadcast_to(offset, answer.shape))
            if np.all(lost <= tolerance * row_norm(answer)):
                return Solution(x.astype(float), answer, steps)
        return run(self.model.data_covariance, data, offset=offset)

    def rough_inverse(self, data: Array) -> Array:
        return self._neighbours.squared(data) if self._neighbours else super().rough_inverse(data)
