"""The loop of RESOLVE: Newton steps on the sky, then the spectrum and the noise."""

import numpy as np

from ift.inference.radio.expansion import Expansion
from ift.inference.radio.misfit import ImageMisfit
from ift.inference.radio.points import revised_points
from ift.inference.radio.probes import Probes
from ift.inference.radio.spectrum import SpectrumFit
from ift.inference.radio.start import first_sky
from ift.inference.spectrum_model import SpectrumModel
from ift.runtime import Array

# The noise is first taken so large that all the data have this signal to noise, and its variance
# then falls by `_COOLING` in each iteration. So the sky grows from large scales to small.
_FIRST_SNR, _COOLING = 30.0, 10.0
# Beyond this signal to noise of all the data, rounding would stall the solves.
_HIGHEST_SNR = 1e6
# Data without noise are fitted to this share of their size, or to their stated errors if smaller.
_FINEST_SHARE = 1e-3
_ROUGH_STEPS = 8
# What may be left to gain, in nats, and for each unknown that the data determine.
_LEAST_GAIN, _GAIN_PER_FREEDOM, _SPECTRUM_GAIN = 0.05, 0.005, 0.2
_NOISE_CHANGE, _CROWDING_CHANGE, _CROWDING_DAMPING = 0.03, 0.05, 0.7


class SkyFit:
    """`here` is the expansion round the present sky."""

    def __init__(
        self,
        misfit: ImageMisfit,
        model: SpectrumModel,
        rng: np.random.Generator,
        *,
        has_points: bool,
        infers_noise: bool,
    ) -> None:
        self.has_points, self.infers_noise = has_points, infers_noise
        R, weights = misfit.R, misfit.weights
        # A few stray long baselines measure little.
        lengths = np.linalg.norm(R.uv, axis=1)
        self._longest = np.quantile(
            lengths, 0.99, weights=weights * (lengths > 0), method="inverted_cdf"
        )
        self.spectrum = SpectrumFit(model, self._longest)
        self.probes = Probes(misfit, model.modes.size, rng)
        sky = first_sky(misfit, self.spectrum.waves())
        self.here = Expansion(
            misfit, sky, misfit.empty_chi2 / _FIRST_SNR**2, np.zeros(R.domain.size)
        )
        self.freedom = 0.0
        """The number of unknowns that the data determine."""
        self.iterations, self.converged = 0, False
        self._crowding_share, self._is_cooling = 1.0, True

    @property
    def enough(self) -> float:
        """The error in nats that is small beside the posterior's own width."""
        return _LEAST_GAIN + _GAIN_PER_FREEDOM * self.freedom

    def advance(self) -> None:
        here, revised = self._descended(self.here), None
        if self.has_points:
            revised = revised_points(here, 0.5 / self._longest, self.probes.waves, self.enough)
            here = here if revised is None else self._descended(here.at(revised))

        found = self.probes.measure(here, self.enough)
        self.freedom = max(float(found.explained.sum()), 0) + len(found.step) - len(found.explained)
        crowding, crowding_change = self._next_crowding(here, found.crowding)

        before, here = here.energy, here.along(found.step)
        sky_gain = before - here.energy
        spectrum_gain = self.spectrum.step(here.sky.white, found.explained, found.information)
        here.misfit.keep_digits(here.sky.image)
        sky, variance = here.sky.with_waves(self.spectrum.waves()), self._next_variance(here)
        self.here = Expansion(here.misfit, sky, variance, crowding)
        self.iterations += 1
        self._is_cooling &= variance < here.variance / 2
        self.converged = bool(
            found.converged
            and revised is None
            and sky_gain < 2 * self.enough
            and spectrum_gain < _SPECTRUM_GAIN
            and abs(np.log(variance / here.variance)) < _NOISE_CHANGE
            and crowding_change < _CROWDING_CHANGE * (self.freedom + 10)
        )

    def _descended(self, here: Expansion) -> Expansion:
        """After rough Newton steps, which are cheap and do most of the way."""
        for _ in range(_ROUGH_STEPS):
            before, here = here.energy, here.along(here.rough_step())
            if before - here.energy < 2 * self.enough:
                break
        return here

    def _next_crowding(self, here: Expansion, found: Array) -> tuple[Array, float]:
        """The estimate, and how many nats it moves. Round sharp peaks it has to be damped."""
        change = self._crowding_share * (np.maximum(found, 0) - here.crowding)
        if not self._is_cooling:
            self._crowding_share *= _CROWDING_DAMPING
        return here.crowding + change, abs(float(change @ here.sky.diffuse))

    def _next_variance(self, here: Expansion) -> float:
        misfit, wanted = here.misfit, 1.0
        if self.infers_noise:
            least = min(1.0, _FINEST_SHARE**2 * misfit.empty_chi2 / misfit.count)
            wanted = max(here.chi2 / max(misfit.count - self.freedom, 1), least)
        return max(wanted, here.variance / _COOLING, misfit.empty_chi2 / _HIGHEST_SNR**2)
