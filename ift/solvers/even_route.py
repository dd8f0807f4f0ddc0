"""The latent route for a sphere or torus that is seen about evenly, at the scales that count.

With the same weight in every cell, the latent system would be diagonal. That diagonal serves as a
preconditioner without a transform of its own, where other preconditioners need several filters.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Self

from ift.runtime import Array
from ift.solvers.cg import Solution, SolveError
from ift.solvers.latent_route import LatentRoute
from ift.solvers.model import Model
from ift.solvers.routes import Route
from ift.spaces.arrays import flat, flattened
from ift.spaces.devices import Constant
from ift.spaces.reductions import average, count_of, effective_count, largest, least, total

# With more measured waves for each datum, some of them fall between the data.
_MOST_WAVES_PER_DATUM = 0.8
# Coverage is judged on the waves whose signal is this far above the noise, and may vary so much.
_STRONG, _MOST_UNEVENNESS = 30.0, 8.0
# Past this gain, the rounding of the latent residual would hide the noise.
_MOST_GAIN = 1e9
_PATIENCE = 60


class EvenRoute(LatentRoute):
    """`gain` is each wave's signal over its noise. A solve that drags goes to `otherwise`."""

    def __init__(self, model: Model, gain: Array, otherwise: Callable[[], Route]) -> None:
        super().__init__(model)
        scale, self._otherwise = Constant(flat(1 / (1 + gain))), otherwise
        self._precondition = lambda residual: scale.like(residual) * residual
        self._most_steps = _PATIENCE

    @classmethod
    def of(cls, model: Model, otherwise: Callable[[], Route]) -> Self | None:
        """None if the coverage is not even enough."""
        waves, stencils = model.waves, model.response.stencils
        if not (waves and waves.modes.is_closed and stencils and stencils.is_exact):
            return None
        if model.noise or stencils.rows.width != 1:
            return None
        modes, weights = waves.modes, stencils.rows.cell_weights(model.home)
        if not largest(weights) > 0 or _has_hole(weights):
            return None
        weight = average(weights)
        gain = weight * modes.cells_per_volume * stencils.blurred(waves).power
        weights = weights / weight
        data = effective_count(weights)
        if largest(gain) > _MOST_GAIN or total(gain / (1 + gain)) > _MOST_WAVES_PER_DATUM * data:
            return None
        share = gain / (_STRONG + gain) / modes.cells_per_volume
        coverage = flattened(modes.filter(share), modes.cells)(weights[None, :] - 1) + 1
        is_even = largest(coverage) <= _MOST_UNEVENNESS * least(coverage)
        return cls(model, gain, otherwise) if is_even else None

    def _solve(self, data: Array, tolerance: float, offset: Array | float) -> Solution:
        with suppress(SolveError):
            return super()._solve(data, tolerance, offset)
        return self._otherwise().solve(data, tolerance, offset)

    def propagate(self, source: Array, tolerance: float) -> Array:
        with suppress(SolveError):
            return super().propagate(source, tolerance)
        return self._otherwise().propagate(source, tolerance)


def _has_hole(weights: Array) -> bool:
    """A quick test that spares the usual mask all the others: its empty cells come in long runs."""
    is_empty = weights == 0
    empty, runs = count_of(is_empty), count_of(is_empty[1:] & ~is_empty[:-1])
    # Gaps at random would start a run in the seen share of the empty cells.
    return runs < empty * (1 - empty / weights.shape[0]) / 2 - 1
