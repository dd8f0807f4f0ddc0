"""`SourceDetector`: checks the settings, and runs the search and the measurements in order."""

import math
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from ift.field import Field
from ift.inference.detection import integrals
from ift.inference.detection.catalog import SourceFlag, catalog_table
from ift.inference.detection.listing import listing
from ift.inference.detection.measure import Integrate
from ift.inference.detection.noise import WhiteNoise
from ift.inference.detection.noise_input import noise_on
from ift.inference.detection.objects import Measured
from ift.inference.detection.population import Population
from ift.inference.detection.ranges import as_range
from ift.inference.detection.result import Detections
from ift.inference.detection.scenes import Residual
from ift.inference.detection.screen import signal_to_noise
from ift.inference.detection.search import Search
from ift.inference.detection.single import OneSource
from ift.inference.detection.smoothing import smoother
from ift.inference.detection.sources import sources_on
from ift.inference.posterior import Estimator
from ift.runtime import Array, ConvergenceWarning, Seed, blas_threads
from ift.spaces import Space

METHODS = ("auto", "nested")

# Rough log odds seldom fall short of the true ones by more than this.
_ROUGHNESS = 1.5
_SMALLEST_WIDTH, _LARGEST_PATCH = 0.25, 1 << 22


class SourceDetector(Estimator):
    """Finds sources in a field of noise, and gives each a probability.

    Args:
        noise: σ as a number or a map, or a covariance such as `Noise(...) + Covariance(...)`.
        amplitude, radius: (low, high) for a flat prior, or a `LogUniform`. One radius fixes it.
        expected_count: the mean number of sources in the space; inferred if None.
        min_probability: rows that are less probable are left out.
        method: "auto" integrates each source by importance sampling, "nested" by nested sampling.
        mask: true where data are to be used. NaN and masked values are left out in any case.
        profile: "gaussian", "moffat", "elliptical", a function of distance / radius, or a
            `SourceProfile`.
        psf: a centred array or a function of distance, scaled to sum 1. Amplitudes and radii are
            those before the blur.
        shape_error: the share of a source's light that the profile may get wrong, such as 0.05.
            It adds to the noise, and components that share one peak are then listed as one row.
        wcs: an astropy WCS for the pixel positions, to add sky positions.
    """

    def __init__(
        self,
        space: Space,
        noise: Any,
        *,
        amplitude: Any,
        radius: Any,
        expected_count: float | None = None,
        min_probability: float = 0.5,
        method: str = "auto",
        mask: ArrayLike | Field | None = None,
        profile: Any = "gaussian",
        psf: Any = None,
        shape_error: float = 0.0,
        wcs: Any = None,
    ) -> None:
        super().__init__(space)
        sources = sources_on(space, profile, psf)
        ranges = as_range(amplitude, "amplitude"), as_range(radius, "radius")
        self.population = Population(space, sources.profile, *ranges)
        _check_priors(self.population)
        if expected_count is not None and not 0 < expected_count < math.inf:
            raise ValueError(f"expected_count must be positive and finite, not {expected_count}")
        if not 0 <= min_probability <= 1:
            raise ValueError(f"min_probability must be from 0 to 1, not {min_probability}")
        if not 0 <= shape_error < 1:
            raise ValueError(f"shape_error must be at least 0 and under 1, not {shape_error}")
        if method not in METHODS:
            raise ValueError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
        if wcs is not None and not (space.ndim >= 2 and wcs.naxis == 2 and wcs.has_celestial):
            raise ValueError("wcs must have two axes, both celestial, and the space at least two")
        self._units = {"the noise": _unit(noise), "amplitude": _unit(amplitude)}
        self.noise, self.expected_count, self.method = noise, expected_count, method
        self.min_probability, self.shape_error, self.wcs = min_probability, shape_error, wcs
        self._allowed = (
            None if mask is None else Field(space, mask).finite_values("values of the mask") != 0
        )
        if isinstance(noise, int | float) and not 0 < noise < math.inf:
            raise ValueError(f"σ must be positive and finite, not {noise}")

    @blas_threads()
    def posterior(self, d: Field | ArrayLike, rng: Seed = None) -> Detections:
        data, noise, population = self._prepared(d)
        generator = np.random.default_rng(rng)
        residual = Residual(population, noise, data)
        wanted = float(logit(np.clip(self.min_probability, 1e-3, 0.5)))
        search = Search(residual, self.expected_count, min(wanted, -1.0) - _ROUGHNESS)
        integrate = self._integrator(generator)
        objects, components, owners = listing(
            residual, search, wanted - _ROUGHNESS, self.shape_error > 0, integrate
        )
        log_count, log_bayes = math.log(search.expected_count), search.log_bayes
        listed = expit(objects.log_bayes + log_count) >= self.min_probability
        objects = _in_data_units(objects[listed], population, noise.unit)
        components = _in_data_units(components[listed[owners]], population, noise.unit)
        result = Detections(
            self._table(objects, search.expected_count),
            self.population,
            components,
            expit(components.log_bayes + log_count),
            data if self._allowed is None else np.where(self._allowed, data, np.nan),
            lambda: noise.log_likelihood(data) + log_bayes,
            generator,
        )
        result.converged = not _warn_unsettled(objects.flags)
        return result

    def one_source(self, d: Field | ArrayLike) -> OneSource:
        """The model of exactly one source: `.sample()` runs it, and `.log_z_none` is its rival."""
        data, noise, population = self._prepared(d)
        return OneSource(population, noise, data)

    def signal_to_noise(self, d: Field | ArrayLike, radius: float | None = None) -> Field:
        """The matched filter in units of its noise, by default for the prior's median radius."""
        data, noise, population = self._prepared(d)
        population = replace(
            population, radius=as_range(radius or population.radius.value(0.5), "radius")
        )
        _check_priors(population)
        return Field(self.domain, signal_to_noise(population, noise, data, population.radius.low))

    def apply(self, x: Array) -> Array:
        fields = [self.posterior(d).mean.values for d in x.reshape(-1, *self.domain.shape)]
        return np.reshape(fields, x.shape)

    def _prepared(self, d: Any) -> tuple[Array, WhiteNoise, Population]:
        _require_one_unit(self._units | {"the data": _unit(d)})
        field = self.accept(np.ma.filled(d.astype(float), np.nan) if np.ma.isMaskedArray(d) else d)
        if field.batch_shape or np.iscomplexobj(field.values):
            raise ValueError("the detector takes one real field at a time")
        seen = np.isfinite(field.values)
        if self._allowed is not None:
            seen &= self._allowed
        if not seen.any():
            raise ValueError("there are no data: every value is NaN or masked")
        noise = noise_on(self.domain, self.noise, seen)
        if self.shape_error:
            light = np.zeros(self.domain.shape, np.float32)
            np.divide(field.values, noise.unit, out=light, where=seen, casting="same_kind")
            light = smoother(self.domain, 1.0)(light, seen)
            light *= np.abs(light) * self.shape_error > 0.1
            noise = noise_on(
                self.domain, self.noise, seen, light * np.float64(self.shape_error * noise.unit)
            )
        amplitude = self.population.amplitude.scaled(1 / noise.unit)
        return field.values, noise, replace(self.population, amplitude=amplitude)

    def _integrator(self, rng: np.random.Generator) -> Integrate:
        if self.method == "auto":
            return lambda integrands, own: integrals.by_importance(integrands)
        seed = int(rng.integers(2**63))
        return lambda integrands, own: integrals.by_nested_sampling(
            integrands, [[seed, i] for i in own]
        )

    def _table(self, objects: Measured, expected_count: float) -> Any:
        ndim, errors = self.domain.ndim, np.sqrt(np.einsum("nii->in", objects.covariance))
        names = enumerate([*self.population.names[ndim:], "flux"], ndim)
        table = catalog_table(
            self.domain,
            objects.mean[:, :ndim],
            objects.covariance[:, :ndim, :ndim],
            {name: (objects.mean[:, column], errors[column]) for column, name in names},
            snr=objects.snr,
            log_bayes=objects.log_bayes,
            probability=expit(objects.log_bayes + math.log(expected_count)),
            flags=objects.flags,
            wcs=self.wcs,
        )
        table.meta["expected_count"] = float(expected_count)
        return table


def _unit(given: Any) -> Any:
    """The unit of an astropy Quantity."""
    return getattr(given, "unit", None) if isinstance(given, np.ndarray) else None


def _require_one_unit(units: dict[str, Any]) -> None:
    known = {name: unit for name, unit in units.items() if unit is not None}
    if len(set(known.values())) > 1:
        listed = ", ".join(f"{name} in {unit}" for name, unit in known.items())
        raise ValueError(f"the detector converts no units, but was given {listed}")


def _in_data_units(measured: Measured, population: Population, unit: float) -> Measured:
    scales = np.ones(measured.mean.shape[1])
    scales[[population.space.ndim, -1]] = unit
    return replace(
        measured,
        mean=measured.mean * scales,
        covariance=measured.covariance * np.outer(scales, scales),
    )


def _warn_unsettled(flags: Array) -> bool:
    unsettled = flags[flags & SourceFlag.UNSETTLED > 0]
    if len(unsettled):
        limited = (unsettled & SourceFlag.AT_LIMIT).any()
        advice = "; widen the ranges of amplitude and radius" if limited else ""
        message = f"{len(unsettled)} of the sources have not converged, and carry flag 16{advice}"
        warnings.warn(message, ConvergenceWarning, 3)
    return bool(len(unsettled))


def _check_priors(population: Population) -> None:
    space, radius = population.space, population.radius
    if population.amplitude.low == population.amplitude.high:
        raise ValueError("amplitude needs a range (low, high) with low under high")
    if radius.low <= 0:
        raise ValueError(f"radius must be positive, but starts at {radius.low:g}")
    cell, ends = space.resolution, population.typical(np.array([radius.low, radius.high]))
    smallest = population.profile.sampled_width(population.shapes(ends))[0]
    if smallest < _SMALLEST_WIDTH * cell:
        raise ValueError(
            f"a radius of {radius.low:g} is too small for cells of side {cell:g}. Radii are in the "
            "space's units; for point sources, give psf= with the Gaussian profile"
        )
    largest = population.widths(ends)[1] / cell
    if largest > max(space.shape) or min((8 * largest) ** space.ndim, space.size) > _LARGEST_PATCH:
        raise ValueError(
            f"a radius of {radius.high:g} is too large for {space}. Radii are in the space's "
            f"units, and a source may cover at most {_LARGEST_PATCH:,} cells"
        )
