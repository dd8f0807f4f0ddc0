"""Matched filters over the whole field, which propose candidates and say what is detectable."""

import math
from collections.abc import Iterable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, ndtr

from ift.inference.detection.neighbours import overlapping, strongest_locally
from ift.inference.detection.noise import WhiteNoise
from ift.inference.detection.population import Population
from ift.inference.detection.ranges import AmplitudePosterior
from ift.inference.detection.sources import in_threads
from ift.runtime import Array
from ift.spaces.filter_bank import cropped

# A source between two filters loses at most 3% of its signal-to-noise.
_WIDTH_RATIO = 1.6
_LEAST_SNR = 2.5
_COUNTED_SNR = 4.0
_SAME_PEAK = 0.9
_KEPT_TILES = 27


class Candidates(NamedTuple):
    rows: Array
    log_evidence: Array
    """ln(Z / Z₀) for one source per unit volume."""
    snr: Array

    def take(self, chosen: Any) -> "Candidates":
        return Candidates(*(part[chosen] for part in self))

    @staticmethod
    def joined(parts: "Iterable[Candidates]") -> "Candidates":
        return Candidates(*map(np.concatenate, zip(*parts, strict=True)))


class Screen:
    """One filter for each of a few radii that cover the prior."""

    def __init__(
        self, population: Population, noise: WhiteNoise, sensitivity: "Sensitivity"
    ) -> None:
        self._population, self._noise = population, noise
        self._filters = population.typical(_radii(population))
        reach = float(population.reaches(self._filters, 1e-2).max())
        self._banks = [
            population.space.filter_bank(
                [partial(_kernel, population, r, power) for r in self._filters], reach
            )
            for power in (1, 2)
        ]
        self._gains = sensitivity.gain(population.shapes(self._filters)[0])
        self._known_norms: dict[int, Array] = {}

    def candidates(self, weighted: Array, near: Array | None = None) -> Candidates:
        """The peaks of the rough evidence in N⁻¹d; everywhere, or at least `near` some sources."""
        population, bank = self._population, self._banks[0]
        tiles = bank.tiles
        if near is not None:
            reach = population.reaches(near) + population.reaches(self._filters).max()
            tiles = bank.tiles_near(population.positions(near), reach)
        found = Candidates.joined(in_threads(partial(self._peaks, weighted), tiles))
        pairs = overlapping(population, found.rows, None, _SAME_PEAK)
        return found.take(strongest_locally(pairs, found.log_evidence))

    def _peaks(self, weighted: Array, tile: Any) -> Candidates:
        population, bank = self._population, self._banks[0]
        match = cropped(bank.sums(bank.around(weighted, tile)), tile)
        norm, threshold = (cropped(part, tile) for part in self._norms(tile))
        prior = population.amplitude
        signal = match if prior.low >= 0 else -match if prior.high <= 0 else np.abs(match)
        index = np.unravel_index(np.flatnonzero(signal > threshold), match.shape)
        seen = self._noise.seen[tile][index[1:]]
        index = _summits(signal, threshold, self._noise.seen[tile], tuple(i[seen] for i in index))
        match, norm = match[index].astype(float), norm[index].astype(float)
        snr = np.abs(match) / np.sqrt(norm)

        rows = self._filters[index[0]]
        cells = [line + cut.start for line, cut in zip(index[1:], tile, strict=True)]
        space = population.space
        population.positions(rows)[:] = space.cell_positions(
            np.ravel_multi_index(cells, space.shape)
        )
        amplitude = AmplitudePosterior(match, norm, prior)
        population.amplitudes(rows)[:] = best = amplitude.clipped(amplitude.best)
        # The posterior's volume, as it is for a Gaussian source.
        place = (2 * math.sqrt(math.pi) * population.widths(rows) / snr) ** space.ndim
        radius = population.shapes(rows)[0]
        size = 1 / np.hypot(1, snr * population.radius.spread(radius) / (2.5 * radius))
        log_evidence = amplitude.log_mean + amplitude.log_prior_ratio(best) + np.log(place * size)
        return Candidates(rows, log_evidence, snr)

    def _norms(self, tile: Any) -> Any:
        """t†N⁻¹t in a tile, and the least t†N⁻¹d of a candidate. Most tiles have the same."""
        weights = self._banks[1].around(self._noise.weights, tile)
        key = hash(weights.tobytes())
        if (result := self._known_norms.get(key)) is None:
            norm = self._banks[1].sums(weights)
            cells = tuple(range(1, norm.ndim))
            norm *= np.expand_dims(self._gains, cells).astype(norm.dtype)
            # Deep in a hole the sums are only rounding errors.
            seen = norm > 1e-4 * norm.max(axis=cells, keepdims=True)
            threshold = np.where(seen, _LEAST_SNR * np.sqrt(np.abs(norm)), np.inf)
            result = np.stack([norm, threshold])
            if len(self._known_norms) < _KEPT_TILES:
                self._known_norms[key] = result
        return result


def signal_to_noise(population: Population, noise: WhiteNoise, data: Array, radius: float) -> Array:
    """t†N⁻¹d / √(t†N⁻¹t) for a source centred on each cell; NaN where there are no data."""
    row = population.typical(np.asarray(radius))
    match, norm = (
        population.space.filter_bank(
            [partial(_kernel, population, row, power)], float(population.reaches(row))
        )(values)[0]
        for power, values in ((1, noise.weighted(data)), (2, noise.weights))
    )
    norm = np.where(noise.seen, norm, np.nan) * Sensitivity(population, noise).gain(
        np.asarray(radius)
    )
    return match / np.sqrt(norm)


def _kernel(population: Population, row: Array, power: int, offsets: Any) -> Array:
    return population.profile(offsets, population.shapes(row)) ** power


class Sensitivity:
    """The signal-to-noise that sources have away from edges, and so how many there must be."""

    def __init__(self, population: Population, noise: WhiteNoise) -> None:
        self._population, space = population, population.space
        self._radii = np.geomspace(population.radius.low, population.radius.high, 6)
        cells = np.linspace(0, space.size - 1, min(space.size, 1999)).astype(int)
        self._weights = noise.weights[np.unravel_index(cells, space.shape)]
        rows = population.typical(self._radii)
        population.positions(rows)[:] = self._well_covered(noise, cells, rows[-1])
        self._gains = noise.gains(population, rows)
        self._norms = self._gains * [
            np.sum(next(population.stamps(r[None], 1e-3))[1] ** 2) for r in rows
        ]

    def gain(self, radii: Array) -> Array:
        """t†N⁻¹t over its value for independent noise."""
        return self._between(self._gains, radii)

    def expected_count(self, found: Candidates) -> float:
        """The μ that predicts as many clear detections as their probabilities add up to."""
        log_bayes = self._clear(found)
        share, count = self._clear_share, len(log_bayes) + 0.5
        for _ in range(50):
            # The half is Jeffreys' prior on a Poisson mean.
            count = (expit(log_bayes + math.log(count)).sum() + 0.5) / share
        return float(count)

    def log_bayes(self, found: Candidates, count: float) -> float:
        """ln(Z / Z₀) of a Poisson number of sources with mean `count`."""
        gains = np.logaddexp(0, self._clear(found) + math.log(count))
        return float(gains.sum() - count * self._clear_share)

    def _clear(self, found: Candidates) -> Array:
        log_volume = math.log(self._population.space.volume)
        return found.log_evidence[found.snr > _COUNTED_SNR] - log_volume

    @cached_property
    def _clear_share(self) -> float:
        population, quantiles = self._population, (np.arange(48) + 0.5) / 48
        weights = np.quantile(self._weights, quantiles)[:, None, None]
        norms = self._between(self._norms, population.radius.value(quantiles))[:, None]
        squares = weights * norms * population.amplitude.value(quantiles) ** 2
        # Each fitted parameter adds about one to the square of a faint source's signal-to-noise.
        observed = np.sqrt(squares + population.space.ndim + len(population.profile.extras) + 0.5)
        return max(float(np.mean(ndtr(observed - _COUNTED_SNR) * (weights > 0))), 1e-3)

    def _between(self, table: Array, radii: Array) -> Array:
        return np.exp(np.interp(np.log(radii), np.log(self._radii), np.log(table)))

    def _well_covered(self, noise: WhiteNoise, cells: Array, largest: Array) -> Array:
        space = self._population.space
        trials = np.r_[cells[self._weights > 0][::31], np.argmax(noise.seen)]
        positions = space.cell_positions(trials)
        rows = np.repeat(largest[None], len(trials), axis=0)
        self._population.positions(rows)[:] = positions
        stamps = self._population.stamps(rows, 1e-2)
        covered = np.concatenate([np.sum(t * patches.take(noise.seen), 1) for patches, t in stamps])
        return positions[np.argmax(covered > 0.999 * covered.max())]


def _radii(population: Population) -> Array:
    """Radii whose widths lie in the middle of equal logarithmic steps."""
    radii = np.geomspace(population.radius.low, population.radius.high, 64)
    widths = np.log(population.widths(population.typical(radii)))
    count = max(1, math.ceil((widths[-1] - widths[0]) / math.log(_WIDTH_RATIO)))
    return np.interp(widths[0] + np.ptp(widths) * (np.arange(count) + 0.5) / count, widths, radii)


def _summits(
    signal: Array, threshold: Array, seen: Array, index: tuple[Array, ...]
) -> tuple[Array, ...]:
    """Thins out cells by comparing each with the next along every array axis."""
    for axis in range(1, signal.ndim):
        for step in (-1, 1):
            beside = list(index)
            beside[axis] = np.clip(index[axis] + step, 0, signal.shape[axis] - 1)
            keep = signal[index] / threshold[index] >= signal[*beside] / threshold[*beside]
            keep |= ~seen[*beside[1:]]
            index = tuple(line[keep] for line in index)
    return index
