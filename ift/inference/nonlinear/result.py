"""The posterior of any function of a model's unknowns."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from ift.field import Field
from ift.inference.nonlinear.ensemble import Diagnostics, Ensemble
from ift.inference.posterior import ONE_SIGMA, Posterior, Spectra, as_spectra, upper_quantile
from ift.operators import Operator
from ift.operators.latent_structure import fields_in
from ift.operators.stationary import StationaryField
from ift.runtime import Array, Seed
from ift.spaces import Spectrum


class ModelPosterior(Posterior):
    """What `ift.infer` returns: the posterior of `signal`, from samples of the unknowns."""

    def __init__(self, ensemble: Ensemble, signal: Operator) -> None:
        self._ensemble, self.signal = ensemble, signal
        self.converged = not ensemble.doubts
        self.centre = self._unknowns(ensemble.centre)
        """The unknowns at the expansion point; for method="map", at the mode."""
        self.sample_count = len(ensemble)
        """The number of samples behind `mean`, `std` and `interval`, in mirrored pairs."""
        signal.accept(self.centre)

    def of(self, signal: Operator) -> ModelPosterior:
        """The posterior of another function of the unknowns, from the same samples."""
        return ModelPosterior(self._ensemble, signal)

    @cached_property
    def mean(self) -> Field:  # type: ignore[override]
        return Field(self.signal.target, self._values.mean(axis=0))

    @cached_property
    def std(self) -> Field:  # type: ignore[override]
        return Field(self.signal.target, self._values.std(axis=0))

    def interval(self, level: float = ONE_SIGMA) -> tuple[Field, Field]:
        """The ends of the central interval that holds each value with probability `level`."""
        upper = upper_quantile(level)
        low, high = np.quantile(self._values, [1 - upper, upper], 0, method="weibull")
        return Field(self.signal.target, low), Field(self.signal.target, high)

    @cached_property
    def spectrum(self) -> Spectra:  # type: ignore[override]
        """The median spectrum and its 68% band, if the signal is built on one stationary field."""
        field, *others = list(fields_in(self.signal.linearize(self.centre)[1])) or [None]
        if others or not isinstance(field, StationaryField):
            return None
        tables = []
        for _, k, log_power in field.bands:
            if isinstance(log_power, Operator):
                logs = self.of(log_power)
                band = (np.exp(end.values) for end in logs.interval())
                tables.append(Spectrum(k, np.exp(np.median(logs._values, axis=0)), *band))
            else:
                tables.append(Spectrum(k, np.exp(log_power)))
        return as_spectra(tables)

    @cached_property
    def noise(self) -> float | None:  # type: ignore[override]
        level = self._ensemble.problem.misfit.noise
        if level is None or level.target.shape:
            return None
        return float(np.median(self.of(level)._values))

    @property
    def log_evidence(self) -> Any:
        return self._ensemble.evidence.value

    @property
    def log_evidence_error(self) -> Any:
        return self._ensemble.evidence.error

    @property
    def diagnostics(self) -> Diagnostics:
        return self._ensemble.diagnostics

    @cached_property
    def _values(self) -> Array:
        return self._signal_at(self._ensemble.points())

    def _draw(self, n: int, rng: Seed) -> Field:
        return Field(self.signal.target, self._signal_at(self._ensemble.fresh_points(n, rng)))

    def _signal_at(self, batches: Iterator[Array]) -> Array:
        return np.concatenate([self.signal(self._unknowns(rows)).values for rows in batches])

    def _unknowns(self, points: Array) -> Field:
        domain = self._ensemble.problem.domain
        return Field(domain, points.reshape(points.shape[:-1] + domain.shape))
