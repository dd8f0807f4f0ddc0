"""The evidence for exactly one source anywhere in the field, by nested sampling."""

from functools import cached_property
from typing import Any

import numpy as np

from ift.inference.detection.likelihood import LocalLikelihood
from ift.inference.detection.noise import WhiteNoise
from ift.inference.detection.population import Population
from ift.inference.detection.sensitivity import Sensitivity
from ift.runtime import Array
from ift.sampling import NestedResult, nested_sample
from ift.spaces.arrays import chunks

_LEVEL = 3e-5
_SMALL_FIELD = 1 << 18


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
        match, norm = self._sums(rows)
        amplitude = population.amplitudes(rows) / self._noise.unit
        gain = self._sensitivity.gain(population.shapes(rows)[0])
        return self.log_z_none + amplitude * (match - 0.5 * amplitude * gain * norm)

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

    def _sums(self, rows: Array) -> Array:
        population, sums = self._population, np.empty((2, len(rows)))
        if self._everything is not None:
            centre, local = self._everything
            for some in chunks(len(rows), 16 * max(population.space.shape)):
                own = rows[None, some]
                shifts = population.positions(own) - centre
                sums[:, None, some] = local.sums(population, shifts, population.shapes(own))
            return sums
        for members, reach in population.batches(population.reaches(rows, _LEVEL)):
            own = rows[members, None]
            local = self._around(population.positions(own[:, 0]), reach)
            sums[:, members, None] = local.sums(
                population, 0 * population.positions(own), population.shapes(own)
            )
        return sums

    @cached_property
    def _everything(self) -> tuple[Array, LocalLikelihood] | None:
        """A small field as one patch, if matrix products with it beat cutting a patch per point."""
        space = self._population.space
        centre = space.cell_positions(np.array([0]))
        extent = space.margins(centre)[1].max()
        if space.size > _SMALL_FIELD or extent == np.inf:
            return None
        local = self._around(centre, extent)
        return (centre, local) if local.is_separable(self._population) else None

    def _around(self, centres: Array, reach: float) -> LocalLikelihood:
        patches = self._population.space.patches(centres, reach)
        return LocalLikelihood.independent(
            patches, patches.take(self._weighted), patches.take(self._noise.weights)
        )
