"""The fit of a spectrum, which every estimator that infers one shares."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ift.field import Field
from ift.inference.fitted import FittedPosterior
from ift.inference.marginal import Marginal, UnknownNoise
from ift.inference.measurement import Measurement
from ift.inference.peaks import missing_peak
from ift.inference.scoring import climb
from ift.inference.spectrum_curve import ROUGHNESSES
from ift.inference.spectrum_model import SpectrumModel
from ift.parallel import Executor, checked_executor
from ift.runtime import Array, ConvergenceWarning
from ift.spaces import Space
from ift.spaces.arrays import require_positive
from ift.spaces.devices import placed

_MOST_REVISIONS = 14
_FIRST_ROUGHNESS = 6.0
# A climb ends when the log posterior has less than this left to gain.
_FAR_GAIN, _ROUGH_GAIN, _FINAL_GAIN = 3.0, 1.0, 0.05
_WORTHWHILE_GAIN = 0.5


@dataclass(frozen=True)
class SpectrumFit:
    """The options of a fit."""

    roughness: float | None = None
    """How much the log-log slope may change over one e-fold of k; None lets the evidence choose."""
    peaks: bool = True
    """Whether to add peaks that the smooth spectrum misses."""
    max_iterations: int = 100
    tolerance: float | None = None
    method: str = "auto"
    executor: Executor = None
    """Computes the posterior's samples and probes, as for `WienerFilter`. The fit stays here."""

    def __post_init__(self) -> None:
        checked_executor(self.executor)
        if self.roughness is not None:
            require_positive(self.roughness, "roughness")

    def model(
        self, space: Space, variance: float, has_offset: bool, home: Array | None = None
    ) -> SpectrumModel:
        model = SpectrumModel.around(space, variance, self.roughness or _FIRST_ROUGHNESS, home)
        return model if has_offset else replace(model, offset_variance=0.0)

    def start(
        self,
        measurement: Measurement,
        data: Array,
        spectrum: SpectrumModel,
        unknown: UnknownNoise | None,
        rng: np.random.Generator,
    ) -> Marginal:
        """The centre of the prior."""
        parameters = np.append(spectrum.prior_mean, [0.0] * bool(unknown))
        options = int(rng.integers(2**63)), self.tolerance, self.method
        data = placed(data, spectrum.home)
        return Marginal(measurement, data, spectrum, unknown, parameters, *options)

    def approach(self, point: Marginal, steps: int, bar: Any) -> Marginal:
        """Up to so many steps towards the peak, with the fewest simulations for the gradient."""
        rough, _ = climb(point.with_simulated_data(0), steps, _FAR_GAIN, bar)
        return rough.with_simulated_data(point.simulated_data)

    def run(self, point: Marginal, bar: Any) -> tuple[Marginal, bool]:
        """The best point of the best model, and whether the climb to it converged."""
        tried = []
        for _ in range(_MOST_REVISIONS):
            tried.append(point.spectrum.curves)
            point, _ = climb(point, self.max_iterations, _ROUGH_GAIN, bar)
            revised = self._revised(point)
            # Two roughnesses can each look better from the other's peak.
            if revised is None or revised.spectrum.curves in tried:
                break
            point = revised
        return climb(point, self.max_iterations, _FINAL_GAIN, bar)

    def posterior(
        self, point: Marginal, offset: Field, converged: bool, rng: np.random.Generator
    ) -> FittedPosterior:
        if not converged:
            message = f"the fit did not converge in {self.max_iterations} iterations"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        if point.misfit > 1.5 + 3 / np.sqrt(point.size):
            warnings.warn(
                f"the best field misses the data by {point.misfit:.1f} σ rms, so its error bars do "
                "not hold. Use finer cells (--shape), or let the noise level be inferred",
                stacklevel=3,
            )
        choices = ROUGHNESSES if self.roughness is None else (self.roughness,)
        return FittedPosterior(point, offset, converged, choices, rng, self.executor)

    def _revised(self, point: Marginal) -> Marginal | None:
        """The model with one more peak or another roughness, if the evidence asks for either."""
        if self.peaks and (found := missing_peak(point)):
            spectrum, parameters = point.spectrum.with_peak(*found, point.parameters)
            return replace(point, spectrum=spectrum, parameters=parameters)
        if self.roughness is None:
            best = max(map(point.spectrum.with_roughness, ROUGHNESSES), key=point.log_evidence_gain)
            if point.log_evidence_gain(best) > _WORTHWHILE_GAIN:
                return replace(point, spectrum=best)
        return None
