"""What the detector returns: a catalogue, and the field of sources that it implies."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ift.field import Field
from ift.inference.detection.objects import Measured
from ift.inference.detection.population import Population
from ift.inference.posterior import Posterior
from ift.runtime import Array

if TYPE_CHECKING:
    from astropy.table import Table

_MOMENT_DRAWS = 32
_LEVEL = 1e-7


class Detections(Posterior):
    """The `catalog`, and the posterior of the summed sources, in which each is independent.

    `model` is the sum of the listed sources, and `residual` the data less that. `mean`, `std` and
    the samples weigh each source by its probability.
    """

    extra_parts = ("catalog", "model", "residual", "expected_count")

    def __init__(
        self,
        catalog: Table,
        population: Population,
        components: Measured,
        probabilities: Array,
        data: Array,
        log_evidence: Callable[[], float],
        rng: np.random.Generator,
    ) -> None:
        self.catalog, self.expected_count = catalog, catalog.meta["expected_count"]
        self._population, self._components = population, components
        self._probabilities, self._data = probabilities, data
        self._log_evidence, self._sample_rng = log_evidence, rng

    @cached_property
    def model(self) -> Field:
        rows = self._with_flux(self._components.mean)
        return Field(self._population.space, self._population.render(rows, _LEVEL))

    @cached_property
    def residual(self) -> Field:
        return Field(self.model.space, self._data - self.model.values)

    @cached_property
    def mean(self) -> Field:  # type: ignore[override]
        return self._moments[0]

    @cached_property
    def std(self) -> Field:  # type: ignore[override]
        return self._moments[1]

    @cached_property
    def log_evidence(self) -> float:
        # Letting go of the function frees the noise map that it holds.
        return vars(self).pop("_log_evidence")()

    @cached_property
    def _moments(self) -> tuple[Field, Field]:
        population, space = self._population, self._population.space
        normal = np.random.default_rng(0).standard_normal(
            (_MOMENT_DRAWS // 2, self._components.mean.shape[1])
        )
        normal = normal @ np.linalg.inv(np.linalg.cholesky(normal.T @ normal / len(normal))).T
        draws = self._drawn(np.concatenate([normal, -normal])[None])
        centres = population.positions(self._components.rows)
        mean, variance = np.zeros(space.shape), np.zeros(space.shape)
        reaches = 1.2 * population.reaches(self._components.rows, 1e-5)
        for some, reach in population.batches(reaches, _MOMENT_DRAWS):
            patches, rows = space.patches(centres[some], reach), draws[some]
            shifts = space.offsets(centres[some, None], population.positions(rows))
            values = population.templates(patches, shifts, population.shapes(rows))
            values *= population.amplitudes(rows)[..., None]
            chance, light = self._probabilities[some, None], values.mean(axis=1)
            patches.add(chance * light, mean)
            patches.add(chance * (values.var(axis=1) + (1 - chance) * light**2), variance)
        return Field(space, mean), Field(space, np.sqrt(variance, out=variance))

    def _draw(self, n: int, generator: Any) -> Field:
        count, size = self._components.mean.shape
        draws = self._drawn(generator.standard_normal((count, n, size)))
        exists = generator.random((count, n)) < self._probabilities[:, None]
        fields = [self._population.render(draws[exists[:, i], i], _LEVEL) for i in range(n)]
        return Field(self._population.space, np.array(fields))

    def _drawn(self, normal: Array) -> Array:
        """Rows of shape (sources, draws, parameters), from normal approximations."""
        population, parts = self._population, self._components
        scales = np.sqrt(np.einsum("nii->ni", parts.covariance))[:, None] + 1e-300
        values, vectors = np.linalg.eigh(parts.covariance / scales / scales.swapaxes(1, 2))
        root = (vectors * np.sqrt(np.abs(values))[:, None]) @ vectors.swapaxes(1, 2)
        changes = normal @ root * scales
        draws = parts.mean[:, None] + changes
        centres = population.positions(parts.mean)[:, None]
        population.positions(draws)[:] = population.space.moved(
            centres, population.positions(changes)
        )
        for part, prior in zip(
            population.shapes(draws[..., :-1]), population.shape_priors, strict=True
        ):
            np.clip(part, prior.low, prior.high, out=part)
        return self._with_flux(draws)

    def _with_flux(self, values: Array) -> Array:
        """Rows whose amplitudes give the fluxes, which the data fix better than the amplitudes."""
        population, rows = self._population, values[..., :-1].copy()
        unit_flux = population.profile.flux(population.shapes(rows), population.space.ndim)
        population.amplitudes(rows)[:] = values[..., -1] / unit_flux
        return rows

    def __repr__(self) -> str:
        state = "" if self.converged else ", not converged"
        return f"Detections({len(self.catalog)} sources on {self._population.space}{state})"
