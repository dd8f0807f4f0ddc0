"""A solver for blurred counts whose weight varies over the map, with no set-up cost.

Where the weight w is even, K⁻¹ is the stationary filter 1 / (1 + w P T²), with T the gain of the
PSF. The preconditioner blends that filter at a few levels of w. It filters, blends and filters
again, so that the blending lets none of the strong large-scale signal through.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ift.inference.marginal import Marginal
from ift.inference.photons.coverage import Coverage
from ift.runtime import Array
from ift.solvers.cg import Solution, SolveError, conjugate_gradient
from ift.solvers.gaussian import GaussianSolver
from ift.solvers.model import Model, Stencils
from ift.solvers.routes import VARIANCE_TOLERANCE, Route, beside_error_bars
from ift.solvers.sparse import sparse_map
from ift.solvers.variance import sampled_variance
from ift.spaces.arrays import flattened

_LEVEL_RATIO, _MOST_LEVELS = 25.0, 6
_STEPS_BEFORE_RESCUE = 40
_VARIANCE_SAMPLES = 48
# Up to here the general solver's dense route is both exact and quick.
_FEW_DATA = 800


class LevelRoute(Route):
    """Conjugate gradients on K. The `general` route takes over if they drag on."""

    def __init__(self, model: Model, coverage: Coverage, general: Callable[[], Route]) -> None:
        super().__init__(model)
        assert model.prior.nearby is not None
        self._coverage, self._general = coverage, general
        self._read, self._spread = sparse_map(coverage.means), sparse_map(coverage.means.T)
        self._flat = model.response.apply(np.ones((1, model.prior.size)))[0]
        self._weight = np.maximum(self._spread(self._flat[None] ** 2)[0], 1e-30)
        self._waves = model.prior.nearby()
        modes = self._waves.modes
        self._gain = self._waves.power * coverage.gains(modes) * modes.cells_per_volume
        # Below the lowest level, even the longest waves are lost in the noise.
        high = self._weight.max()
        low = np.clip(0.1 / self._gain.max(), self._weight.min(), high / 2)
        count = min(2 + int(np.log(high / low) / np.log(_LEVEL_RATIO)), _MOST_LEVELS)
        levels = np.geomspace(low, high, count)
        self._blends = [np.interp(self._weight, levels, row) for row in np.diag(levels)]
        self._blends[0] *= np.minimum(self._weight / low, 1)
        self._shares = [(1 - (1 + w * self._gain) ** -0.5) / modes.cells_per_volume for w in levels]
        self._project = flattened(modes.project, modes.cells)
        self._synthesize = flattened(modes.synthesize, modes.shape)

    def solve(self, data: Array, tolerance: float, offset: Array | float = 0.0) -> Solution:
        # Without stencils the general routes have no preconditioner, and would be slower still.
        patience = _STEPS_BEFORE_RESCUE * (1 if self.model.response.stencils else 50)
        if not self._coverage.drags:
            with suppress(SolveError):
                return conjugate_gradient(
                    self.model.data_covariance,
                    data,
                    tolerance,
                    precondition=self.rough_inverse,
                    offset=offset,
                    is_settled=beside_error_bars(tolerance, 0),
                    max_iterations=patience,
                )
        self._coverage.drags = True
        return self._general().solve(data, tolerance, offset)

    def rough_inverse(self, data: Array) -> Array:
        if self._coverage.drags:
            return self._general().rough_inverse(data)
        signal = self._spread(self._flat * data) / self._weight
        waves, kept, smooth = self._project(signal), np.zeros_like(signal), np.zeros(())
        for share, blend in zip(self._shares, self._blends, strict=True):
            part = blend * (signal - self._synthesize(share.ravel() * waves))
            kept += part
            smooth = smooth + share.ravel() * self._project(part)
        kept -= self._synthesize(smooth)
        return data + self._flat * self._read(kept / self._weight - signal)

    def rough_variance(self, rng: np.random.Generator) -> Array:
        """The variance that each cell would have if its own weight held everywhere."""
        levels = np.geomspace(self._weight.min(), 1.01 * self._weight.max(), 16)
        modes, power = self._waves.modes, self._waves.power
        variances = [np.mean(modes.variance(power / (1 + w * self._gain))) for w in levels]
        return np.interp(np.log(self._weight), np.log(levels), variances)

    def variance(self, rng: np.random.Generator) -> Array:
        stencils = Stencils(self._coverage.means, self._coverage.gains, False) * self._flat
        model = replace(self.model, response=replace(self.model.response, stencils=stencils))
        return sampled_variance(
            model, lambda n: self.deviations(n, rng, VARIANCE_TOLERANCE), _VARIANCE_SAMPLES
        )


class _LevelSolver(GaussianSolver):
    def __init__(self, model: Model, tolerance: float | None, coverage: Coverage) -> None:
        super().__init__(model, tolerance)
        self._coverage = coverage
        self._levels: Route | None = None

    def route(self, task: str) -> Route:
        general = partial(super().route, task)
        if task == "evidence" or self.model.response.size <= _FEW_DATA:
            return general()
        self._levels = self._levels or LevelRoute(self.model, self._coverage, general)
        return self._levels


@dataclass(frozen=True)
class LevelMarginal(Marginal):
    """A marginal posterior whose solves take the `LevelRoute`, if there is a `coverage`."""

    coverage: Coverage | None

    # Faint points trade against small-scale power, so that has to be fitted closely.
    simulated_data, gain_per_datum = 130_000, 2e-6

    @cached_property
    def solver(self) -> GaussianSolver:
        general = super().solver
        return (
            _LevelSolver(general.model, self.tolerance, self.coverage) if self.coverage else general
        )
