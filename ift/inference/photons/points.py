"""The points' side of the alternation: propose candidates, fit them, and drop the hopeless."""

import numpy as np

from ift.field import Field
from ift.inference.lognormal import Errors, Rest
from ift.inference.marginal import Marginal
from ift.inference.photons.absorption import Absorption
from ift.inference.photons.candidates import Candidates
from ift.inference.photons.optics import Optics
from ift.inference.photons.population import Population
from ift.inference.photons.scene import Scene
from ift.inference.photons.screen import Screen
from ift.inference.photons.sweep import Sweep
from ift.operators import Noise
from ift.runtime import Array

# The signal-to-noise at which a candidate is proposed, and that under which it is dropped. While
# the diffuse field is still far off it passes for points, which then take many rounds to drain.
_EARLY_SNRS, _NEAR_SNRS = (6.0, 4.8), (2.4, 2.1)
# The rms and the largest change of the fluxes, in units of their errors, of a settled fit.
_SETTLED_RMS, _SETTLED_WORST = 0.2, 1.0


class PointFit(Rest):
    """The points and the known `background`, as the rest of the data beside the diffuse field."""

    population: Population

    def __init__(self, optics: Optics, counts: Array, background: Array, psf_error: float) -> None:
        self.optics, self._counts, self._background = optics, counts, background
        self._psf_error, self._absorption = psf_error, Absorption(optics)
        self.found = Candidates.at(np.zeros((0, optics.space.ndim)))
        self.light = np.zeros(optics.size)
        """The expected counts of the points."""
        self.expected, self._doubt = background, np.zeros(optics.size)

    def errors(self, errors: Errors) -> Errors:
        variance = errors.N.diagonal().values + self._doubt**2
        return Errors(Noise(errors.N.domain, np.sqrt(variance)), errors.unknown)

    def refit(self, point: Marginal, density: Field, is_near: bool) -> bool:
        optics, scene = self.optics, self._scene(point, density)
        screen = Screen(optics, scene)
        proposed, dropped = _NEAR_SNRS if is_near else _EARLY_SNRS
        found = self.found + Candidates.at(screen.peaks(proposed, self.found.positions))
        volume = optics.volumes[screen.cells].sum()
        prior = Population.expecting(1 + len(found) / 2, volume, screen.errors, optics.space.ndim)
        self.population = getattr(self, "population", prior)
        before = found.flux.copy()
        if len(found):
            Sweep(optics, found, scene).run(self.population)
        self.population = prior.fitted(found)
        is_kept = found.snr > dropped
        change = self.population.belief(found).mean * is_kept - before
        # A doubtful point and the diffuse field can hand the same light back and forth.
        found.change = change * np.where(change * found.change < 0, 0.5, 1)
        found.flux = before + found.change
        self.found = found[is_kept]
        self.light = np.maximum(optics.counts(self.found.positions, self.found.flux), 0)
        self.expected = self._background + self.light
        # In its wings a PSF is known less well than their faintness would suggest.
        self._doubt = self._psf_error * np.maximum(self.light, optics.widened(self.light))
        moves = np.append(np.abs(found.change) / found.error, 0)
        return (
            is_near
            and np.mean(moves**2) < _SETTLED_RMS**2
            and np.quantile(moves, 0.99) < _SETTLED_WORST
        )

    def _scene(self, point: Marginal, density: Field) -> Scene:
        diffuse = self.optics.apply(density.values.reshape(1, -1))[0]
        diffuse = np.maximum(diffuse, 1e-9 * np.median(np.abs(diffuse)))
        rate, quiet = diffuse + self.expected, diffuse + self._background
        # The noise at the new density, which early on is far from that of the linear model.
        variance = rate + self._doubt**2
        prior = point.spectrum.prior(point.parameters)
        assert prior.nearby is not None
        return Scene(
            counts=self._counts,
            weights=rate / variance,
            diffuse=diffuse,
            rest=np.array(self.expected),
            variance=variance,
            pull=point.residual[0] * noise_of(point) / variance,
            quiet=quiet,
            absorbed=self._absorption.ratios(prior.nearby(None), diffuse**2 / quiet),
        )


def noise_of(point: Marginal) -> Array:
    """The standard deviation of each datum in the linear model."""
    return 1 / point.measurement.whiten(1.0).values
