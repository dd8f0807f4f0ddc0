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
from ift.inference.detection.measure import Integrate, measure
from ift.inference.detection.neighbours import overlapping, strongest_locally, touched
from ift.inference.detection.noise import WhiteNoise, noise_on
from ift.inference.detection.objects import Measured, combined, object_labels
from ift.inference.detection.population import Population
from ift.inference.detection.ranges import as_range
from ift.inference.detection.result import Detections
from ift.inference.detection.scenes import Residual
from ift.inference.detection.screen import Candidates, signal_to_noise
from ift.inference.detection.search import Search
from ift.inference.detection.single import OneSource
from ift.inference.detection.smoothing import smoother
from ift.inference.detection.sources import sources_on
from ift.inference.posterior import Estimator
from ift.runtime import Array, ConvergenceWarning, Seed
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
        self.noise, self.expected_count, self.method = noise, expected_count, method
        self.min_probability, self.shape_error, self.wcs = min_probability, shape_error, wcs
        self._allowed = (
            None if mask is None else Field(space, mask).finite_values("values of the mask") != 0
        )
        if isinstance(noise, int | float) and not 0 < noise < math.inf:
            raise ValueError(f"σ must be positive and finite, not {noise}")

    def posterior(self, d: Field | ArrayLike, rng: Seed = None) -> Detections:
        data, noise, population = self._prepared(d)
        generator = np.random.default_rng(rng)
        residual = Residual(population, noise, data)
        wanted = float(logit(np.clip(self.min_probability, 1e-3, 0.5)))
        search = Search(residual, self.expected_count, min(wanted, -1.0) - _ROUGHNESS)
        parts, accepted = self._measured(residual, search, wanted - _ROUGHNESS, generator)

        log_count = math.log(search.expected_count)
        # A doubtful candidate may be another's double, or a second try at an accepted source.
        pairs = overlapping(population, parts.rows, None, 0.6)
        distinct = accepted | strongest_locally(pairs, np.where(accepted, np.inf, parts.log_bayes))
        parts = parts[
            distinct & (expit(parts.log_bayes + log_count) >= min(self.min_probability, 0.5))
        ]
        labels = object_labels(population, parts.rows, self.shape_error > 0)
        objects = combined(population, parts, labels)
        listed = expit(objects.log_bayes + log_count) >= self.min_probability
        objects, components = (
            _in_data_units(x, population, noise.unit)
            for x in (objects[listed], parts[listed[labels]])
        )

        def log_evidence() -> float:
            return noise.log_likelihood(data) + search.log_bayes

        table = self._table(objects, search.expected_count)
        probabilities = expit(components.log_bayes + log_count)
        shown = data if noise.seen.all() else np.where(noise.seen, data, np.nan)
        result = Detections(
            table, self.population, components, probabilities, shown, log_evidence, generator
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
            light = smoother(self.domain, 1.0)(np.where(seen, field.values / noise.unit, 0), seen)
            light *= np.abs(light) * self.shape_error > 0.1
            noise = noise_on(
                self.domain, self.noise, seen, light.astype(float) * (self.shape_error * noise.unit)
            )
        amplitude = self.population.amplitude.scaled(1 / noise.unit)
        return field.values, noise, replace(self.population, amplitude=amplitude)

    def _measured(
        self, residual: Residual, search: Search, least_log_odds: float, rng: np.random.Generator
    ) -> tuple[Measured, Array]:
        """Every candidate that may be listed, and which of them the search accepted."""
        population, count = residual.population, len(search.accepted.rows)
        doubtful = search.doubtful.take(
            search.doubtful.log_evidence + search.log_density > least_log_odds
        )
        found = Candidates.joined([search.accepted, doubtful])
        total, size = found.rows.shape
        if not total:
            empty = (
                np.empty((0, size + 1)),
                np.empty((0, size + 1, size + 1)),
                np.empty(0),
                np.empty(0),
            )
            return Measured(*empty, np.empty(0, int)), np.empty(0, bool)
        seeds = rng.integers(0, 2**63, (total,))
        integrate: Integrate = (
            (lambda integrands, own: integrals.by_nested_sampling(integrands, seeds[own]))
            if self.method == "nested"
            else (lambda integrands, own: integrals.by_importance(integrands))
        )
        result, blended = measure(residual, found, count, search.log_density, integrate)
        rows = result.mean[:, :-1]
        unsettled = ~result.converged | touched(population, rows, search.unsettled, 0.5)
        flags = (
            SourceFlag.INCOMPLETE.value * _incomplete(population, rows, residual.noise.seen)
            + SourceFlag.BLENDED.value * blended
            + SourceFlag.AT_LIMIT.value * result.at_limit
            + SourceFlag.UNSETTLED.value * unsettled
        )
        log_bayes = result.log_evidence - math.log(self.domain.volume)
        return Measured(result.mean, result.covariance, result.snr, log_bayes, flags), np.arange(
            total
        ) < count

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


def _in_data_units(measured: Measured, population: Population, unit: float) -> Measured:
    scales = np.ones(measured.mean.shape[1])
    scales[[population.space.ndim, -1]] = unit
    return replace(
        measured,
        mean=measured.mean * scales,
        covariance=measured.covariance * np.outer(scales, scales),
    )


def _incomplete(population: Population, rows: Array, seen: Array) -> Array:
    """Whether an edge or a missing cell lies within two widths."""
    space, positions, reach = (
        population.space,
        population.positions(rows),
        2 * population.widths(rows),
    )
    least, most = space.margins(positions)
    result = np.minimum(-least, most).min(axis=1) < reach
    for some, size in () if seen.all() else population.batches(reach):
        patches = space.patches(positions[some], size)
        squares = np.reshape(sum(offset**2 for offset in patches.offsets), (len(some), -1))
        result[some] |= (~patches.take(seen) & (squares < reach[some, None] ** 2)).any(axis=1)
    return result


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
