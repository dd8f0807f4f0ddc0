"""`SourceDetector`: checks the settings, and runs the search and the measurements in order."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from ift.field import Field
from ift.inference.detection.catalog import SourceFlag, catalog_table
from ift.inference.detection.checks import check_priors, require_one_unit, sliceable, unit_of
from ift.inference.detection.listing import Listing
from ift.inference.detection.mosaic import Layers, usual_side
from ift.inference.detection.noise import WhiteNoise
from ift.inference.detection.noise_input import noise_on
from ift.inference.detection.objects import Measured
from ift.inference.detection.population import Population
from ift.inference.detection.ranges import as_range
from ift.inference.detection.result import Detections
from ift.inference.detection.run import Run
from ift.inference.detection.screen import signal_to_noise
from ift.inference.detection.single import OneSource
from ift.inference.detection.smoothing import smoother
from ift.inference.detection.sources import sources_on
from ift.inference.detection.tiled import TiledRun
from ift.inference.posterior import Estimator
from ift.operators import LinearOperator
from ift.parallel import Executor, Spread
from ift.runtime import Array, ConvergenceWarning, Seed, blas_threads
from ift.spaces import Space
from ift.spaces.arrays import compact, require_positive

if TYPE_CHECKING:
    from astropy.table import Table

METHODS = ("auto", "nested")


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
        if expected_count is not None:
            require_positive(expected_count, "expected_count")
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
        if isinstance(noise, int | float):
            require_positive(noise, "σ")

    @blas_threads()
    def posterior(self, d: Field | ArrayLike, rng: Seed = None) -> Detections:
        generator = np.random.default_rng(rng)
        run, count, (objects, components, owners) = self._searched(d, generator)
        data, noise, log_bayes = run.data, run.noise, run.search.log_bayes(count)
        listed = self._is_listed(objects, count)
        objects, components = objects[listed], components[listed[owners]]
        result = Detections(
            self._table(objects, count),
            self.population,
            components,
            _probabilities(components, count),
            data if self._allowed is None else np.where(self._allowed, data, np.nan),
            lambda: noise.log_likelihood(data) + log_bayes,
            generator,
        )
        result.converged = not _warn_unsettled(objects.flags)
        return result

    def catalogs(
        self, images: Iterable[Any], rng: Seed = None, *, executor: Executor = None
    ) -> Iterator[Table]:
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
    ) -> Table:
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

    def screened(self, d: Field | ArrayLike) -> Run:
        """The start of the work behind `posterior`."""
        return Run(*self._prepared(d), self.min_probability, self.shape_error > 0)

    def nested_seed(self, rng: Seed) -> int | None:
        """The one random number of a search, if its method needs any."""
        return int(np.random.default_rng(rng).integers(2**63)) if self.method == "nested" else None

    def listed(self, objects: Measured, expected_count: float) -> Table:
        """The catalogue of the objects that are probable enough."""
        objects = objects[self._is_listed(objects, expected_count)]
        _warn_unsettled(objects.flags)
        return self._table(objects, expected_count)

    def on_part(self, space: Space, noise: Any) -> Self:
        """This detector on a part of its space, without a mask or a WCS."""
        part = copy(self)
        Estimator.__init__(part, space)
        part.population = replace(self.population, space=space)
        part.noise, part._allowed, part.wcs = noise, None, None
        return part

    def one_source(self, d: Field | ArrayLike) -> OneSource:
        """The model of exactly one source: `.sample()` runs it, and `.log_z_none` is its rival."""
        data, noise, population = self._prepared(d)
        return OneSource(population, noise, data)

    def signal_to_noise(self, d: Field | ArrayLike, radius: float | None = None) -> Field:
        """The matched filter in units of its noise, by default for the prior's median radius."""
        data, noise, population = self._prepared(d)
        size = population.radius.value(0.5) if radius is None else radius
        population = replace(population, radius=as_range(size, "radius"))
        check_priors(population)
        return Field(self.domain, signal_to_noise(population, noise, data, population.radius.low))

    def _searched(self, d: Field | ArrayLike, rng: Seed) -> tuple[Run, float, Listing]:
        run = self.screened(d)
        run.fit(self.expected_count or run.search.inferred_count)
        count = self.expected_count or run.search.inferred_count
        return run, count, run.measured(count, self.nested_seed(rng))

    def _catalog_of(self, piece: tuple[Any, int]) -> Table:
        with blas_threads():
            _, count, (objects, _, _) = self._searched(*piece)
        return self._table(objects[self._is_listed(objects, count)], count)

    def _is_listed(self, objects: Measured, expected_count: float) -> Array:
        return _probabilities(objects, expected_count) >= self.min_probability

    def _prepared(self, d: Any) -> tuple[Array, WhiteNoise, Population]:
        require_one_unit(self._units | {"the data": unit_of(d)})
        image = np.ma.filled(d.astype(float), np.nan) if np.ma.isMaskedArray(d) else d
        field = self.accept(image).to_host()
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
            in_sigmas = light * np.sqrt(compact(noise.weights), dtype=np.float32)
            light *= np.abs(in_sigmas) * self.shape_error > 0.1
            del in_sigmas
            noise = noise_on(
                self.domain, self.noise, seen, light * np.float64(self.shape_error * noise.unit)
            )
        amplitude = self.population.amplitude.scaled(1 / noise.unit)
        return field.values, noise, replace(self.population, amplitude=amplitude)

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
            probability=_probabilities(objects, expected_count),
            flags=objects.flags,
            wcs=self.wcs,
        )
        table.meta["expected_count"] = float(expected_count)
        return table


def _probabilities(measured: Measured, expected_count: float) -> Array:
    return expit(measured.log_bayes + math.log(expected_count))


def _warn_unsettled(flags: Array) -> bool:
    unsettled = flags[flags & SourceFlag.UNSETTLED > 0]
    if len(unsettled):
        limited = (unsettled & SourceFlag.AT_LIMIT).any()
        advice = "; widen the ranges of amplitude and radius" if limited else ""
        message = f"{len(unsettled)} of the sources have not converged, and carry flag 16{advice}"
        warnings.warn(message, ConvergenceWarning, 3)
    return bool(len(unsettled))
