"""The steps from one field to its measured objects.

Each step is local but for one number of the whole image, the expected count. The screen's count
steers the search, and the search's count steers the measurements. A tile is told these numbers.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.special import logit

from ift.inference.detection import integrals
from ift.inference.detection.listing import Listing, listing
from ift.inference.detection.measure import Integrate
from ift.inference.detection.noise import WhiteNoise
from ift.inference.detection.objects import Measured
from ift.inference.detection.population import Population
from ift.inference.detection.scenes import Residual
from ift.inference.detection.search import Search
from ift.runtime import Array

# Rough log odds seldom fall short of the true ones by more than this.
_ROUGHNESS = 1.5


class Run:
    """A field that has been screened. Each `count` is the number expected in its space."""

    def __init__(
        self,
        data: Array,
        noise: WhiteNoise,
        population: Population,
        min_probability: float,
        by_peaks: bool,
    ) -> None:
        self.data, self.noise, self._population, self._by_peaks = data, noise, population, by_peaks
        self._wanted = float(logit(np.clip(min_probability, 1e-3, 0.5)))
        self._residual = Residual(population, noise, data)
        self.search = Search(self._residual, min(self._wanted, -1.0) - _ROUGHNESS, by_peaks)

    def fit(self, count: float) -> None:
        self.search.run(self._log_density(count))

    def measured(self, count: float, seed: int | None) -> Listing:
        """The objects in the units of the data, down to those just short of being listed.

        With a `seed` they are integrated by nested sampling.
        """
        objects, components, owners = listing(
            self._residual,
            self.search,
            self._log_density(count),
            self._wanted - _ROUGHNESS,
            self._by_peaks,
            self._integrator(seed),
        )
        return Listing(self._in_data_units(objects), self._in_data_units(components), owners)

    def _log_density(self, count: float) -> float:
        return math.log(count / self._population.space.volume)

    def _integrator(self, seed: int | None) -> Integrate:
        if seed is None:
            return lambda integrands, centres: integrals.by_importance(integrands)
        space = self._population.space

        def seeds(centres: Array) -> list[list[int]]:
            """A source draws its numbers by its place, whatever else the field holds."""
            cells = np.floor(space.embed(centres) / space.resolution + 1 / 3).astype("<i8")
            return [[seed, *cell] for cell in cells.view("<u8").tolist()]

        return lambda integrands, centres: integrals.by_nested_sampling(integrands, seeds(centres))

    def _in_data_units(self, measured: Measured) -> Measured:
        scales = np.ones(measured.mean.shape[1])
        scales[[self._population.space.ndim, -1]] = self.noise.unit
        return replace(
            measured,
            mean=measured.mean * scales,
            covariance=measured.covariance * np.outer(scales, scales),
        )
