"""The exact solution where the waves diagonalise the whole model."""

import numpy as np

from ift.runtime import Array
from ift.solvers.cg import Solution
from ift.solvers.model import Model
from ift.solvers.prior import Waves
from ift.solvers.routes import Estimate, Route
from ift.solvers.variance import MOST_SAMPLES
from ift.spaces.arrays import flattened
from ift.spaces.devices import full_at, namespace
from ift.spaces.reductions import total


class HarmonicRoute(Route):
    """Even coverage of a periodic grid, where every wave is a problem of its own."""

    @staticmethod
    def fits(model: Model) -> bool:
        waves = model.prior.waves
        return bool(waves and waves.modes.is_exact and not model.noise and model.uniform_weight)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        waves, stencils = model.waves, model.response.stencils
        assert waves and stencils and model.uniform_weight
        weight = model.uniform_weight * waves.modes.cells_per_volume
        self._signal_to_noise = weight * stencils.blurred(waves).power
        self._posterior = Waves(waves.modes, waves.power / (1 + self._signal_to_noise))

    def _solve(self, data: Array, tolerance: float, offset: Array | float) -> Solution:
        response = self.model.response
        mean = self.propagate(response.transpose(data), tolerance)
        return Solution(data - response.apply(mean), offset + mean, 0)

    def propagate(self, source: Array, tolerance: float) -> Array:
        return flattened(self._posterior.filter, self._posterior.modes.cells)(source)

    def variance(self, rng: np.random.Generator, most: int = MOST_SAMPLES) -> Array:
        return full_at(self.model.home, (self.model.prior.size,), float(self._posterior.variance))

    def log_det(self, rng: np.random.Generator) -> Estimate:
        return Estimate(total(namespace(self.model.home).log1p(self._signal_to_noise)), 0.0)
