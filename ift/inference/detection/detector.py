"""`SourceDetector`: checks the settings, and runs the search and the measurements in order."""

import math
import os
import warnings
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from ift.field import Field
from ift.inference.detection import integrals
from ift.inference.detection.catalog import SourceFlag, catalog_table
from ift.inference.detection.checks import check_priors, require_one_unit, sliceable, unit_of
from ift.inference.detection.listing import Listing, listing
from ift.inference.detection.measure import Integrate
from ift.inference.detection.mosaic import Layers, usual_side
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
from ift.inference.detection.tiled import TiledRun
from ift.inference.posterior import Estimator
from ift.operators import LinearOperator
from ift.parallel import Executor, Spread
from ift.runtime import Array, ConvergenceWarning, Seed, blas_threads
from ift.spaces import Space

if TYPE_CHECKING:
    from astropy.table import Table

METHODS = ("auto", "nested")

# Rough log odds seldom fall short of the true ones by more than this.
_ROUGHNESS = 1.5


class Run(NamedTuple):
    """One search of one field. The `listing` is in the units of the data."""

    data: Array
    noise: WhiteNoise
    search: Search
    listing: Listing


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
        check_priors(self.population)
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
        self._units = {"the noise": unit_of(noise), "amplitude": unit_of(amplitude)}
        self.noise, self.expected_count, self.method = noise, expected_count, method
        self.min_probability, self.shape_error, self.wcs = min_probability, shape_error, wcs
        self._allowed = (
            None if mask is None else Field(space, mask).finite_values("values of the mask") != 0
        )
        if isinstance(noise, int | float) and not 0 < noise < math.inf:
            raise ValueError(f"σ must be positive and finite, not {noise}")

    @blas_threads()
    def posterior(self, d: Field | ArrayLike, rng: Seed = None) -> Detections:
        generator = np.random.default_rng(rng)
        data, noise, search, (objects, components, owners) = self.search(d, generator)
        log_count, log_bayes = math.log(search.expected_count), search.log_bayes
        listed = self._is_listed(objects, search.expected_count)
        objects, components = objects[listed], components[listed[owners]]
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

    def catalogs(
        self, images: Iterable[Any], rng: Seed = None, *, executor: Executor = None
    ) -> Iterator["Table"]:
        """The catalogue of each image in turn. An `ImageFile` is read by its worker."""
        generator = np.random.default_rng(rng)
        with Spread(self._catalog_of, executor) as spread:
            for table in spread.map((image, int(generator.integers(2**63))) for image in images):
                _warn_unsettled(np.asarray(table["flags"]))
                yield table

    def tiled_catalog(
        self,
        image: Any,
        rng: Seed = None,
        *,
        tile: int | None = None,
        executor: Executor = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> "Table":
        """The catalogue of a large array or `ImageFile`, which is read one tile at a time.

        `tile` is the side of a tile without its margins, by default 2048 cells on an image.
        Finished tiles are kept in the folder `checkpoint`, and the same call goes on from them.
        """
        if isinstance(self.noise, LinearOperator):
            raise ValueError("tiles need the noise as a number or a map of σ, not as a covariance")
        require_one_unit(self._units | {"the data": unit_of(image)})
        values, sigma = (sliceable(part, self.domain) for part in (image, self.noise))
        if not np.shape(values):
            raise TypeError(f"the image must be an array or an ImageFile, not {image!r}")
        side = usual_side(self.domain) if tile is None else tile
        run = TiledRun(self, Layers(values, sigma, self._allowed), side, executor)
        return self.listed(*run.objects(rng, checkpoint, {}))

    def search(self, d: Field | ArrayLike, rng: np.random.Generator) -> Run:
        """The work behind `posterior`, with the objects that fall just short of being listed."""
        data, noise, population = self._prepared(d)
        residual = Residual(population, noise, data)
        wanted = float(logit(np.clip(self.min_probability, 1e-3, 0.5)))
        search = Search(residual, self.expected_count, min(wanted, -1.0) - _ROUGHNESS)
        *found, owners = listing(
            residual, search, wanted - _ROUGHNESS, self.shape_error > 0, self._integrator(rng)
        )
        objects, components = (_in_data_units(part, population, noise.unit) for part in found)
        return Run(data, noise, search, Listing(objects, components, owners))

    def listed(self, objects: Measured, expected_count: float) -> "Table":
        """The catalogue of the objects that are probable enough."""
        objects = objects[self._is_listed(objects, expected_count)]
        _warn_unsettled(objects.flags)
        return self._table(objects, expected_count)

    def on_part(self, space: Space, noise: Any, expected_count: float | None) -> Self:
        """This detector on a part of its space, without a mask or a WCS."""
        part = copy(self)
        Estimator.__init__(part, space)
        part.population = replace(self.population, space=space)
        part.noise, part.expected_count = noise, expected_count
        part._allowed = part.wcs = None
        return part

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
        check_priors(population)
        return Field(self.domain, signal_to_noise(population, noise, data, population.radius.low))

    def _catalog_of(self, piece: tuple[Any, int]) -> "Table":
        image, seed = piece
        with blas_threads():
            run = self.search(image, np.random.default_rng(seed))
        objects, count = run.listing.objects, run.search.expected_count
        return self._table(objects[self._is_listed(objects, count)], count)

    def _is_listed(self, objects: Measured, expected_count: float) -> Array:
        return expit(objects.log_bayes + math.log(expected_count)) >= self.min_probability

    def _prepared(self, d: Any) -> tuple[Array, WhiteNoise, Population]:
        require_one_unit(self._units | {"the data": unit_of(d)})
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
