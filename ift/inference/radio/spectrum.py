"""The prior of ln brightness, and the scoring step for its spectrum."""

from dataclasses import replace

import numpy as np

from ift.inference.known_spectrum import KnownSpectrum
from ift.inference.spectrum_model import OFFSET_VARIANCE, Bands, SpectrumModel
from ift.operators import LinearOperator
from ift.runtime import Array
from ift.solvers.prior import Waves
from ift.spaces import Space

ROUGHNESS = 2.0
# The most that one step may do to the logarithm of a power.
_REACH = 2.0


def sky_prior(space: Space, S: LinearOperator | None) -> SpectrumModel:
    """The critical filter's model of the spectrum, on waves that need no padding; or else S."""
    if S is not None:
        return KnownSpectrum.of(S, OFFSET_VARIANCE)
    modes, model = space.eigenmodes, SpectrumModel.around(space, 1.0, ROUGHNESS)
    return replace(model, modes=modes, bands=tuple(map(Bands, modes.wavenumbers)))


class SpectrumFit:
    """The `parameters` of the spectrum and their `precision`, from the waves up to `highest`.

    Shorter waves reach the data only through their products with the rest of the sky. The mode puts
    more into them than a typical sky does, so they would drive their own power up without end.
    """

    def __init__(self, model: SpectrumModel, highest: float) -> None:
        self.model, self.parameters, self.precision = model, model.prior_mean, model.prior_precision
        self._highest = highest
        self._is_measured = model.modes.wavenumbers[0].ravel() <= highest

    def waves(self) -> Waves:
        waves = self.model.prior(self.parameters).waves
        assert waves is not None
        return waves

    @property
    def is_rough(self) -> bool:
        """Whether the last measured octave holds as much variance as the one before it."""
        k, power = self.model.modes.wavenumbers[0], self.waves().power
        octave = np.digitize(k, self._highest * np.array([0.25, 0.5, 1]))
        return bool(power[octave == 2].sum() > power[octave == 1].sum())

    def slopes(self) -> Array:
        """The derivative of each wave's ln power by each parameter."""
        rows = np.reshape(
            [*self.model.power_derivatives(self.parameters)], (-1, self.model.modes.size)
        )
        return rows / self.waves().power.ravel() if len(rows) else rows

    def step(self, white: Array, explained: Array, information: Array) -> float:
        """Moves towards the peak of the marginal posterior, and gives the nats left to gain.

        For each wave, `white` is its posterior mean, `explained` 1 less its variance, and
        `information` twice the Fisher information on its ln power.
        """
        model, slopes = self.model, self.slopes()
        measured = slopes * self._is_measured
        gradient = measured @ (explained - white**2) / 2
        # Where the sky holds far more power than expected, Fisher's curvature is far too low.
        excess = np.diag(np.maximum(-gradient, 0) / _REACH)
        gradient += model.prior_precision @ (self.parameters - model.prior_mean)
        self.precision = model.prior_precision + (measured * information) @ measured.T / 2
        change = -np.linalg.solve(self.precision + excess, gradient)
        self.parameters = self.parameters + change * _REACH / max(
            np.abs(change @ slopes).max(initial=0), _REACH
        )
        return -float(gradient @ change) / 2
