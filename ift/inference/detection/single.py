"""The evidence for exactly one source anywhere in the field, by nested sampling."""

from typing import Any

import numpy as np

from ift.inference.detection.likelihood import LocalLikelihood
from ift.inference.detection.noise import WhiteNoise
from ift.inference.detection.population import Population
from ift.inference.detection.screen import Sensitivity
from ift.runtime import Array
from ift.sampling import NestedResult, nested_sample

_LEVEL = 3e-5


class OneSource:
    """A prior and a normalised likelihood on batches of (x, y, ..., amplitude, radius, ...)."""

    def __init__(self, population: Population, noise: WhiteNoise, data: Array) -> None:
        self._population, self._noise, self._weighted = population, noise, noise.weighted(data)
        self._sensitivity = Sensitivity(population, noise)
        self.log_z_none = noise.log_likelihood(data)
        """The evidence for no source."""
        names, ndim = population.names, population.space.ndim
        self.ndim = len(names)
        self._order = np.arange(len(names))
        if "x" in names:
            self._order[:ndim] = self._order[:ndim][::-1].copy()
        self.names = [names[column] for column in self._order]

    def prior_transform(self, unit: Array) -> Array:
        population, unit = self._population, unit[:, self._order]
        priors = [population.amplitude.scaled(self._noise.unit), *population.shape_priors]
        others = [prior.value(unit[:, i]) for i, prior in enumerate(priors, population.space.ndim)]
        positions = population.space.uniform_positions(population.positions(unit))
        return np.column_stack([positions, *others])[:, self._order]

    def log_likelihood(self, parameters: Array) -> Array:
        population, rows = self._population, parameters[:, self._order]
        match, norm = np.empty((2, len(rows), 1))
        # Small batches cost more in calls than they save in cells, so few sizes are used.
        reaches = population.reaches(rows, _LEVEL)
        middle = np.median(reaches)
        for some, reach in population.batches(np.where(reaches > middle, reaches.max(), middle)):
            patches, own = (
                population.space.patches(population.positions(rows[some]), reach),
                rows[some, None],
            )
            local = LocalLikelihood.independent(
                patches, patches.take(self._weighted), patches.take(self._noise.weights)
            )
            match[some], norm[some] = local.sums(
                population, 0 * population.positions(own), population.shapes(own)
            )
        amplitude = population.amplitudes(rows) / self._noise.unit
        gain = self._sensitivity.gain(population.shapes(rows)[0])
        return self.log_z_none + amplitude * (match[:, 0] - 0.5 * amplitude * gain * norm[:, 0])

    def sample(self, **options: Any) -> NestedResult:
        """Run the nested sampler; `options` are those of `ift.nested_sample`."""
        return nested_sample(
            self.log_likelihood,
            self.prior_transform,
            self.ndim,
            vectorized=True,
            names=self.names,
            **options,
        )
