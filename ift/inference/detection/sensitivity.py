"""What is detectable, and so how many sources there must be."""

import math
from functools import cached_property

import numpy as np
from scipy.special import expit, ndtr

from ift.inference.detection.candidates import Candidates
from ift.inference.detection.noise import WhiteNoise
from ift.inference.detection.population import Population
from ift.runtime import Array
from ift.spaces.arrays import chunks, compact

COUNTED_SNR = 4.0
_LEAST_SHARE = 1e-3


class Sensitivity:
    """The signal-to-noise that sources have away from edges, and so how many there must be."""

    def __init__(self, population: Population, noise: WhiteNoise) -> None:
        self._population = population
        self._radii = np.geomspace(population.radius.low, population.radius.high, 6)
        self._weights = noise.weights
        rows = population.typical(self._radii)
        population.positions(rows)[:] = self._well_covered(noise, rows[-1])
        self._gains = noise.gains(population, rows)
        self._norms = self._gains * [
            np.sum(next(population.stamps(r[None], 1e-3))[1] ** 2) for r in rows
        ]

    def gain(self, radii: Array) -> Array:
        """t†N⁻¹t over its value for independent noise."""
        return self._between(self._gains, radii)

    def expected_count(self, found: Candidates) -> float:
        return expected_count(self.clear(found), self._clear_share)

    def log_bayes(self, found: Candidates, count: float) -> float:
        """ln(Z / Z₀) of a Poisson number of sources with mean `count`."""
        gains = np.logaddexp(0, self.clear(found) + math.log(count))
        return float(gains.sum() - count * self._clear_share)

    def clear(self, found: Candidates) -> Array:
        """ln of the Bayes factor of each clear detection."""
        log_volume = math.log(self._population.space.volume)
        return found.log_evidence[found.snr > COUNTED_SNR] - log_volume

    def share(self, weights: Array) -> float:
        """The share of sources that are clear detections, on cells of these weights."""
        # Every cell counts, so that the shares of tiles add up to that of the whole.
        weights = compact(weights)
        if (most := weights.max()) == 0:
            return 0.0
        least = weights.min(initial=most, where=weights > 0)
        levels = np.geomspace(least, most, 1 + math.ceil(12 * math.log(most / least)))
        shares = self._clear_shares(levels)
        parts = (weights[rows] for rows in chunks(len(weights), weights[0].size))
        return float(sum(np.interp(w[w > 0], levels, shares).sum() for w in parts) / weights.size)

    def _clear_shares(self, weights: Array) -> Array:
        population, quantiles = self._population, (np.arange(48) + 0.5) / 48
        norms = self._between(self._norms, population.radius.value(quantiles))[:, None]
        squares = weights[:, None, None] * norms * population.amplitude.value(quantiles) ** 2
        # Each fitted parameter adds about one to the square of a faint source's signal-to-noise.
        observed = np.sqrt(squares + population.space.ndim + len(population.profile.extras) + 0.5)
        return ndtr(observed - COUNTED_SNR).mean(axis=(1, 2))

    @cached_property
    def _clear_share(self) -> float:
        return self.share(self._weights)

    def _between(self, table: Array, radii: Array) -> Array:
        return np.exp(np.interp(np.log(radii), np.log(self._radii), np.log(table)))

    def _well_covered(self, noise: WhiteNoise, largest: Array) -> Array:
        space = self._population.space
        cells = np.linspace(0, space.size - 1, min(space.size, 1999)).astype(int)
        trials = np.r_[cells[noise.seen.flat[cells]][::31], np.argmax(noise.seen)]
        positions = space.cell_positions(trials)
        rows = np.repeat(largest[None], len(trials), axis=0)
        self._population.positions(rows)[:] = positions
        stamps = self._population.stamps(rows, 1e-2)
        covered = np.concatenate([np.sum(t * patches.take(noise.seen), 1) for patches, t in stamps])
        return positions[np.argmax(covered > 0.999 * covered.max())]


def expected_count(log_bayes: Array, share: float) -> float:
    """The μ that predicts as many clear detections as their probabilities add up to."""
    count = len(log_bayes) + 0.5
    for _ in range(50):
        # The half is Jeffreys' prior on a Poisson mean.
        count = (expit(log_bayes + math.log(count)).sum() + 0.5) / max(share, _LEAST_SHARE)
    return float(count)
