"""`ift.Resolve`."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ift.field import Field
from ift.inference.posterior import Estimator
from ift.inference.radio.fit import SkyFit
from ift.inference.radio.misfit import ImageMisfit
from ift.inference.radio.result import RadioPosterior
from ift.inference.radio.spectrum import sky_prior
from ift.operators import Diagonal, LinearOperator, Noise
from ift.operators.interferometer import Interferometer
from ift.runtime import ConvergenceWarning, Seed, blas_threads, progress_bar
from ift.spaces import require_same

_FEWEST_VISIBILITIES, _FEWEST_CELLS = 5, 16


class Resolve(Estimator):
    """RESOLVE (Junklewitz et al. 2016): a log-normal sky from the visibilities that R measures.

    N gives their errors, up to a common factor that is inferred unless `infer_noise` is false; None
    makes them equal. S is the covariance of ln brightness, whose spectrum is otherwise inferred.
    `points` adds point sources, by default only if the diffuse sky does worse without them. Their
    catalogue gets sky positions from a `wcs` of the cells.
    """

    def __init__(
        self,
        R: Interferometer,
        N: LinearOperator | None = None,
        S: LinearOperator | None = None,
        *,
        points: bool | None = None,
        infer_noise: bool = True,
        wcs: Any = None,
        max_iterations: int = 50,
    ) -> None:
        if not isinstance(R, Interferometer):
            raise TypeError(
                f"R must be an ift.Interferometer, not {type(R).__name__}: give a primary beam as "
                "its beam=, and for other responses use ift.LogNormalFilter or ift.infer"
            )
        if N is None and not infer_noise:
            raise ValueError("without N the noise has to be inferred")
        N = Noise(R.target, 1.0) if N is None else N
        if not isinstance(N, Diagonal):
            raise TypeError(f"N must be an ift.Noise, not {type(N).__name__}")
        require_same(N.domain, R.target, "the noise must lie on the response's target")
        if R.target.size < _FEWEST_VISIBILITIES or R.domain.size < _FEWEST_CELLS:
            raise ValueError(
                f"an image needs at least {_FEWEST_VISIBILITIES} visibilities and {_FEWEST_CELLS} "
                f"cells, not {R.target.size} and {R.domain.size}"
            )
        if not R.uv.any() or not R.beam.any():
            raise ValueError("the interferometer sees no structure: uv or the beam is 0 throughout")
        super().__init__(R.target, R.domain)
        self._model = sky_prior(R.domain, S)
        require_same(self._model.space, R.domain, "S must lie on the response's domain")
        sigma = Noise(R.target, np.sqrt(N.diagonal().values)).sigma
        self._R, self._weights = R, sigma.values**-2.0
        self._points, self._infer_noise = points, infer_noise
        self._wcs, self._max_iterations = wcs, max_iterations

    @blas_threads()
    def posterior(self, d: Field | ArrayLike, rng: Seed = None) -> RadioPosterior:
        data, rng = self.one_data_set(d).finite_values("visibilities"), np.random.default_rng(rng)
        if not data.any():
            raise ValueError("every visibility is 0, so there is no sky to image")
        misfit = ImageMisfit(self._R, data, self._weights)
        posterior = self._fitted(misfit, bool(self._points), rng)
        if self._points is None and posterior.may_need_points:
            other = self._fitted(misfit, True, rng)
            # Points would also soak up a little of what bad calibration leaves.
            cures = (
                other.converged or other.residual_correlation < posterior.residual_correlation / 2
            )
            if cures and other.point_count and other.log_evidence > posterior.log_evidence:
                posterior = other
        for doubt in posterior.doubts:
            warnings.warn(doubt, ConvergenceWarning, stacklevel=3)
        return posterior

    def _fitted(
        self, misfit: ImageMisfit, points: bool, rng: np.random.Generator
    ) -> RadioPosterior:
        fit = SkyFit(misfit, self._model, rng, has_points=points, infers_noise=self._infer_noise)
        with progress_bar("resolving") as bar:
            while not fit.converged and fit.iterations < self._max_iterations:
                fit.advance()
                bar.update()
        return RadioPosterior(fit, rng, self._wcs)
