"""The posterior of a positive field whose logarithm is Gaussian."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from ift.field import Field
from ift.inference.posterior import Posterior, Spectra
from ift.runtime import Array, Seed
from ift.spaces.arrays import chunks, flat
from ift.spaces.devices import to_host


class LogPosterior(Protocol):
    """The nearly Gaussian posterior of ln ρ."""

    spectrum: Spectra
    converged: bool

    @property
    def spare_rng(self) -> np.random.Generator: ...
    @property
    def mean(self) -> Field: ...
    @property
    def std(self) -> Field: ...
    @property
    def log_evidence(self) -> Any: ...
    @property
    def log_evidence_error(self) -> Any: ...
    def samples(self, n: int, rng: Seed = None) -> Field: ...
    def variance_of_sum(self, weights: Array) -> float: ...


class LogNormalPosterior(Posterior):
    """`mean`, `std` and `samples` describe ρ; `log` and `spectrum` describe ln ρ."""

    extra_parts = ("log", "relative_uncertainty", "total", "total_error", "dispersion")
    dispersion: float | None = None
    """For counts: their variance is λ + dispersion · λ²."""

    def __init__(self, log: LogPosterior, sampled_cells: float = 2e6) -> None:
        """`total_error` draws samples with about `sampled_cells` cells in all."""
        self._sampled_cells = sampled_cells
        self.log, self.spectrum, self.converged = log, log.spectrum, log.converged
        self.evidence_correction: Callable[[], float] = lambda: 0.0

    @cached_property
    def mean(self) -> Field:  # type: ignore[override]
        return Field(self.log.mean.space, np.exp(self.log.mean + self.log.std**2 / 2))

    @cached_property
    def relative_uncertainty(self) -> Field:
        """`std` over `mean`."""
        return Field(self.log.mean.space, np.sqrt(np.expm1(self.log.std**2)))

    @cached_property
    def std(self) -> Field:  # type: ignore[override]
        return self.mean * self.relative_uncertainty

    @property
    def total(self) -> float:
        """The integral of ρ over the space."""
        return float(self.mean.integrate())

    @cached_property
    def total_error(self) -> float:
        """The standard deviation of `total`: its linear part exactly, and the rest from samples."""
        space, rng = self.mean.space, self.log.spare_rng
        rest = []
        for rows in chunks(int(np.clip(self._sampled_cells / space.size, 8, 1000)), space.size):
            logs = self.log.samples(rows.stop - rows.start, rng)
            rest.append(to_host((np.exp(logs) - self.mean * (logs - self.log.mean)).integrate()))
        linear = self.log.variance_of_sum(flat(space.weighted(self.mean.values)))
        return float(np.sqrt(linear + np.var(np.concatenate(rest), ddof=1)))

    @property
    def log_evidence(self) -> Any:
        return self.log.log_evidence + self.evidence_correction()

    @property
    def log_evidence_error(self) -> Any:
        return self.log.log_evidence_error

    def _draw(self, n: int, rng: Seed) -> Field:
        return Field(self.log.mean.space, np.exp(self.log.samples(n, rng)))
