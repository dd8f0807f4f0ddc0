"""What D³PO returns: both components, their sum, and the catalogue."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ift.field import Field
from ift.inference.lognormal_posterior import LogNormalPosterior
from ift.inference.marginal import Marginal
from ift.inference.photons.catalog import point_table
from ift.inference.photons.point_posterior import PointPosterior
from ift.inference.photons.points import PointFit
from ift.inference.photons.trade_off import TradedLog
from ift.inference.posterior import Posterior

if TYPE_CHECKING:
    from astropy.table import Table

# On a map that is seen all over, little of the total's error is left to samples.
_SAMPLED_CELLS = 1e5


class PhotonPosterior(Posterior):
    """`mean`, `std` and `samples` describe the whole sky, `diffuse` + `points`, per unit volume."""

    extra_parts = ("diffuse", "points", "catalog", "expected", "residual", "slope")

    def __init__(
        self,
        point: Marginal,
        given_points: LogNormalPosterior,
        fit: PointFit,
        predict: Callable[[Field], tuple[Any, Any]],
        listing: dict[str, Any],
        rng: np.random.Generator,
    ) -> None:
        self._fit, self._predict = fit, predict
        self._data_space, self._listing = point.measurement.R.target, listing
        own_rng, log_rng, self._sample_rng = rng.spawn(3)
        self.points = PointPosterior(fit, own_rng)
        self._log = TradedLog(given_points.log, point, self.points, log_rng)
        self.diffuse = LogNormalPosterior(self._log, _SAMPLED_CELLS)
        self.spectrum, self.converged = given_points.spectrum, given_points.converged
        self.points.converged, self.slope = self.converged, fit.population.slope
        self.diffuse.evidence_correction = lambda: (
            given_points.evidence_correction() + self.points.log_occam
        )

    @cached_property
    def mean(self) -> Field:  # type: ignore[override]
        return self.diffuse.mean + self.points.mean

    @cached_property
    def std(self) -> Field:  # type: ignore[override]
        return Field(self.mean.space, np.hypot(self.diffuse.std, self.points.std))

    @cached_property
    def catalog(self) -> Table:
        return point_table(self.points, **self._listing)

    @property
    def expected(self) -> Any:
        """The counts that the fit predicts, with the background, in the form of the data."""
        return self._prediction[0]

    @property
    def residual(self) -> Any:
        """The counts less `expected`."""
        return self._prediction[1]

    @property
    def log_evidence(self) -> Any:
        return self.diffuse.log_evidence

    @property
    def log_evidence_error(self) -> Any:
        return self.diffuse.log_evidence_error

    @cached_property
    def _prediction(self) -> tuple[Any, Any]:
        diffuse = self._fit.optics.apply(self.diffuse.mean.values.reshape(1, -1))[0]
        return self._predict(Field(self._data_space, diffuse + self._fit.light))

    def _draw(self, n: int, generator: Any) -> Field:
        draws = [self.points.draw(generator) for _ in range(n)]
        return self.points.painted(draws) + np.exp(self._log.given(draws, generator))
