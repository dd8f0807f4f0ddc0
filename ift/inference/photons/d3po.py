"""The estimator: counts of mean R (diffuse + points) + background."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ift.field import Field
from ift.inference.counts import D3POLight
from ift.inference.marginal import Marginal
from ift.inference.photons.observations import Observations
from ift.inference.photons.optics import Optics
from ift.inference.photons.points import PointFit
from ift.inference.photons.result import PhotonPosterior
from ift.operators import LinearOperator
from ift.runtime import Seed
from ift.spaces.arrays import describe_bad


class D3PO(D3POLight):
    """Splits Poisson counts of mean R ρ + `background` into a log-normal field and points.

    `R` takes a density to expected counts. For several observations of one sky it is a list, and so
    are the counts and the background. `S` is the covariance of ln diffuse flux, and is inferred if
    it is not given. The image of a point is trusted to a share `psf_error` in each datum. The
    catalogue lists points from `min_probability` on, with sky coordinates if there is a `wcs`.
    Other `options` are `mean` and those of `CriticalFilter`.
    """

    def __init__(
        self,
        R: LinearOperator | Sequence[LinearOperator],
        S: LinearOperator | None = None,
        *,
        background: Any = 0.0,
        psf_error: float = 0.02,
        min_probability: float = 0.5,
        wcs: Any = None,
        **options: Any,
    ) -> None:
        if "dispersion" in options:
            raise TypeError("D3PO takes the counts as Poisson's; dispersion= is for D3POLight")
        self._observations = Observations(R)
        # A spectrum that is free to peak or bend sharply can imitate the points.
        options = {"roughness": 3.0, "peaks": False} | options
        super().__init__(self._observations.response, S, dispersion=0.0, **options)
        for name, share in (("psf_error", psf_error), ("min_probability", min_probability)):
            if not 0 <= share <= 1:
                raise ValueError(f"{name} must lie between 0 and 1, not {share}")
        self._psf_error, self._min_probability, self._wcs = psf_error, min_probability, wcs
        self.background = self._observations.joined(background, "backgrounds") * 1.0
        values = self.background.values
        if self.background.batch_shape:
            raise ValueError("the background must be a number or one map, not a batch")
        if (bad := ~(np.isfinite(values) & (values >= 0))).any():
            raise ValueError(describe_bad(bad, values, "backgrounds are negative or not finite"))

    def posterior(self, d: Field | ArrayLike, rng: Seed = None) -> PhotonPosterior:  # type: ignore[override]
        every = self._observations.joined(d, "sets of counts")
        counts, R = self._exposed(every, self.background.values), self._seen @ self.R
        background, generator = self._seen(self.background).values, np.random.default_rng(rng)
        # One bright point can outshine the whole diffuse flux.
        total = np.minimum(counts.values, 3 + 3 * np.quantile(counts.values, 0.9)).sum()
        level = max(total - background.sum(), np.sqrt(total), 0.5) / self._exposure.sum()
        points = PointFit(self._optics, counts.values, background, self._psf_error)
        point, diffuse = self._fit_counts(R, counts, level, generator, None, points)

        def predict(light: Field) -> Any:
            expected = self._seen.adjoint(light).values + self.background.values
            return tuple(map(self._observations.split, (expected, every.values - expected)))

        listing = {"min_probability": self._min_probability, "wcs": self._wcs}
        return PhotonPosterior(point, diffuse, points, predict, listing, generator)

    @cached_property
    def _optics(self) -> Optics:
        return Optics(self._seen @ self.R)

    def _start(self, **model: Any) -> Marginal:
        # Faint points trade against small-scale power, so that has to be fitted closely.
        point = super()._start(**model)
        point = replace(point, simulated_data=130_000, gain_per_datum=2e-6, most_samples=48)
        # An error of 1% in the diffuse level would shift every candidate by a third of its error.
        return replace(point, mean_tolerance=1e-3)
