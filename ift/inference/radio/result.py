"""What `ift.Resolve` returns."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import expit, ndtri

from ift.field import Field
from ift.inference.detection.catalog import catalog_table
from ift.inference.posterior import ONE_SIGMA, Posterior, StoredPosterior, upper_quantile
from ift.inference.radio.errors import deviations, log_evidence
from ift.inference.radio.fit import SkyFit
from ift.inference.radio.residuals import Residuals
from ift.runtime import Array
from ift.solvers.routes import Estimate

if TYPE_CHECKING:
    from astropy.table import Table

_SAMPLES = 64
# A point's prior, for its Bayes factor: anywhere in the field, over four decades of flux.
_LOG_FLUX_RANGE = np.log(1e4)


class RadioPosterior(Posterior):
    """`mean`, `std` and `samples` describe I; `log` and `spectrum` the diffuse ln I."""

    extra_parts: tuple[str, ...] = (
        *("log", "relative_uncertainty", "total", "total_error"),
        *("noise_scale", "residual_correlation", "freedom"),
    )

    def __init__(self, fit: SkyFit, rng: np.random.Generator, wcs: Any = None) -> None:
        self._fit, self._sky, self._wcs = fit, fit.here.sky, wcs
        # Each part has its own stream, so that no answer depends on the order of asking.
        self._error_rng, self._evidence_rng, self._sample_rng = rng.spawn(3)
        misfit, self._space = fit.here.misfit, self._sky.R.domain
        spectrum = fit.spectrum
        self.spectrum = spectrum.model.spectra(
            spectrum.parameters, np.linalg.inv(spectrum.precision)
        )
        self.freedom, self.iterations = fit.freedom, fit.iterations
        self.noise_scale = float(np.sqrt(fit.here.variance))
        """The errors of the visibilities over those that N states."""
        if fit.infers_noise:
            self.noise = self.noise_scale * float(np.median(misfit.weights**-0.5))
        left = Residuals(fit.here)
        self.residuals = Field(self._sky.R.target, left.values)
        self.residual_correlation = left.correlation
        self.doubts = [f"the fit did not converge in {fit.iterations} iterations"] * (
            not fit.converged
        )
        if left.are_mostly_signal:
            self.doubts.append(
                "no sky in this field fits the data, so the image and its errors cannot be "
                f"trusted: {self.residual_correlation:.0%} of the residuals' power is not noise. "
                "The data may need calibration, or the field may be too small or too coarse"
            )
        self.converged = not self.doubts
        self.may_need_points = left.hold_signal or spectrum.is_rough or not fit.converged
        self.has_points, self.point_count = fit.has_points, len(self._sky.anchors)
        self.extra_parts += ("diffuse", "points", "catalog") * fit.has_points

    @cached_property
    def mean(self) -> Field:  # type: ignore[override]
        return self._field(self._sky.diffuse + self._in_cells(self._sky.fluxes))

    @cached_property
    def std(self) -> Field:  # type: ignore[override]
        return self._field(self._spread["sky"])

    @property
    def relative_uncertainty(self) -> Field:
        """`std` over `mean`."""
        return self.std / self.mean

    @property
    def log(self) -> Posterior:
        """The mode of the diffuse ln I, with Laplace's errors."""
        mean, std = self._field(np.log(self._sky.diffuse)), self._field(self._spread["log"])
        return StoredPosterior(mean=mean, std=std, spectrum=self.spectrum)

    @property
    def diffuse(self) -> Posterior:
        mean = self._field(self._sky.diffuse)
        return StoredPosterior(mean=mean, std=mean * self.log.std, spectrum=self.spectrum)

    @property
    def points(self) -> Posterior:
        """The brightness of the points, each in the cell that holds it."""
        mean = self._field(self._in_cells(self._sky.fluxes))
        return StoredPosterior(mean=mean, std=self._field(self._spread["points"]))

    @property
    def total(self) -> float:
        """The flux of the whole field."""
        return float(self.mean.integrate())

    @property
    def total_error(self) -> float:
        return float(self._spread["total"])

    def interval(self, level: float = ONE_SIGMA) -> tuple[Field, Field]:
        """The central interval of each cell, for a log-normal of this `mean` and `std`."""
        ratio, reach = self.relative_uncertainty.values, ndtri(upper_quantile(level))
        return self.mean * _log_normal(-reach, ratio), self.mean * _log_normal(reach, ratio)

    @cached_property
    def catalog(self) -> Table:
        """The points, with the source detector's columns."""
        covariances, fluxes = self._spread["covariances"], self._sky.fluxes
        errors, of_places = np.sqrt(covariances[:, 0, 0]), covariances[:, 1:, 1:]
        snr, widths = fluxes / errors, np.linalg.slogdet(2 * np.pi * covariances)[1] / 2
        log_bayes = (
            snr**2 / 2 + widths - np.log(np.abs(fluxes) * _LOG_FLUX_RANGE * self._space.volume)
        )
        return catalog_table(
            self._space,
            self._sky.positions,
            of_places,
            {"flux": (fluxes, errors)},
            snr=snr,
            log_bayes=log_bayes,
            probability=expit(log_bayes),
            flags=np.zeros(len(snr)),
            wcs=self._wcs,
        )

    @property
    def log_evidence(self) -> Any:
        return self._evidence.value

    @property
    def log_evidence_error(self) -> Any:
        return self._evidence.error

    @cached_property
    def _evidence(self) -> Estimate:
        return log_evidence(self._fit, self._evidence_rng)

    @cached_property
    def _spread(self) -> dict[str, Array]:
        """Standard deviations to first order, and the covariance of each point's flux and place."""
        sky, cell = self._sky, self._space.volume / self._space.size
        squares: dict[str, Any] = dict.fromkeys(("log", "points", "sky", "total"), 0.0)
        covariances: Any = 0.0
        for deviation in deviations(self._fit, _SAMPLES, self._error_rng):
            log, of_points = sky.log_change(deviation), sky.point_changes(deviation)
            points = self._in_cells(of_points[:, 0])
            whole = sky.diffuse * log + points
            for name, change in zip(squares, (log, points, whole, cell * whole.sum()), strict=True):
                squares[name] += change**2 / _SAMPLES
            covariances += of_points[:, :, None] * of_points[:, None, :] / _SAMPLES
        return {name: np.sqrt(s) for name, s in squares.items()} | {"covariances": covariances}

    def _draw(self, n: int, generator: Any) -> Field:
        sky, ratio = self._sky, self._spread["log"]
        draws = [
            sky.diffuse * _log_normal(sky.log_change(deviation) / ratio, ratio)
            + self._in_cells(sky.moved(deviation).fluxes)
            for deviation in deviations(self._fit, n, generator)
        ]
        return Field(self._space, np.reshape(draws, (n, *self._space.shape)))

    def _in_cells(self, fluxes: Array) -> Array:
        space = self._space
        return np.bincount(self._cells, fluxes, space.size) * (space.size / space.volume)

    @cached_property
    def _cells(self) -> Array:
        return self._space.nearest_cells(self._sky.positions)

    def _field(self, values: Array) -> Field:
        return Field(self._space, values.reshape(self._space.shape))


def _log_normal(white: Array, std: Array) -> Array:
    """Of mean 1 and this `std`.

    The data constrain I, not ln I: exp of Laplace's Gaussian would fill the empty sky with flux.
    """
    variance = np.log1p(std**2)
    return np.exp(np.sqrt(variance) * white - variance / 2)
