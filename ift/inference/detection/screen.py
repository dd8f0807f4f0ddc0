"""Matched filters over the whole field, which propose candidates."""

import itertools
import math
from functools import partial
from typing import Any

import numpy as np

from ift.inference.detection.candidates import Candidates
from ift.inference.detection.neighbours import inside, overlapping, strongest_locally
from ift.inference.detection.noise import WhiteNoise
from ift.inference.detection.population import Population
from ift.inference.detection.ranges import AmplitudePosterior
from ift.inference.detection.sensitivity import Sensitivity
from ift.runtime import Array, in_threads
from ift.spaces.filter_bank import cropped

# A source between two filters loses at most 3% of its signal-to-noise.
_WIDTH_RATIO = 1.6
# Summing the data in cells of this many widths costs a filter 3% more.
_CELL_IN_WIDTHS = 0.85
_LEAST_SNR = 2.5
_SAME_PEAK = 0.9
_KEPT_TILES = 27


class Screen:
    """One filter for each of a few radii that cover the prior."""

    def __init__(self, population: Population, noise: WhiteNoise, sensitivity: Sensitivity) -> None:
        self._population, cell = population, population.space.resolution
        filters = population.typical(_radii(population))
        self._reach = population.reaches(filters).max()
        # Correlated noise weighs fine detail most, so its cells are never joined.
        room = _CELL_IN_WIDTHS * population.widths(filters) / cell * noise.is_local
        sides = np.where(room < 2, 0, cell * 2 ** np.floor(np.log2(np.maximum(room, 1))))
        self._levels = [
            _Level(population, noise, sensitivity, filters[sides == side], side)
            for side in np.unique(sides)
        ]

    def peaks(self, weighted: Array, near: Array | None = None) -> Candidates:
        """The peaks of each filter in N⁻¹d; everywhere, or where it reaches the sources `near`."""
        population = self._population
        if near is None:
            return Candidates.joined(
                level.peaks(weighted, level.bank.tiles) for level in self._levels
            )
        centres, radii = population.positions(near), population.reaches(near) + self._reach
        found = Candidates.joined(
            level.peaks(weighted, level.bank.tiles_near(centres, radii)) for level in self._levels
        )
        # The tiles hold more, and where they end has nothing to do with the data.
        close = inside(population.space, centres, population.positions(found.rows), radii)[1]
        return found.take(np.unique(close))

    def distinct(self, peaks: Candidates) -> Candidates:
        """The peak of the highest rough evidence at each place."""
        pairs = overlapping(self._population, peaks.rows, None, _SAME_PEAK)
        return peaks.take(strongest_locally(pairs, peaks.log_evidence))


class _Level:
    """The filters that share one size of cell."""

    def __init__(
        self,
        population: Population,
        noise: WhiteNoise,
        sensitivity: Sensitivity,
        filters: Array,
        side: float,
    ) -> None:
        self._population, self._filters = population, filters
        reach = float(population.reaches(filters, 1e-2).max())
        self.bank, self._square_bank = (
            population.space.filter_bank(
                [partial(_kernel, population, row, power) for row in filters], reach
            ).coarsened(side)
            for power in (1, 2)
        )
        self.bank.tiles = _interlocked(self.bank.tiles)
        self._weights = self.bank.binned(noise.weights)
        self._gains = sensitivity.gain(population.shapes(filters)[0])
        self._known_norms: dict[int, Array] = {}

    def peaks(self, weighted: Array, tiles: list[Any]) -> Candidates:
        population, bank = self._population, self.bank
        parts = in_threads(partial(self._in_tile, bank.binned(weighted)), tiles)
        filters, positions, match, norm = map(np.concatenate, zip(*parts, strict=True))
        rows, snr = self._filters[filters], np.abs(match) / np.sqrt(norm)
        population.positions(rows)[:] = positions
        amplitude = AmplitudePosterior(match, norm, population.amplitude)
        population.amplitudes(rows)[:] = best = amplitude.clipped(amplitude.best)
        # The posterior's volume, as it is for a Gaussian source.
        place = (2 * math.sqrt(math.pi) * population.widths(rows) / snr) ** bank.space.ndim
        radius = population.shapes(rows)[0]
        size = 1 / np.hypot(1, snr * population.radius.spread(radius) / (2.5 * radius))
        log_evidence = amplitude.log_mean + amplitude.log_prior_ratio(best) + np.log(place * size)
        return Candidates(rows, log_evidence, snr)

    def _in_tile(self, weighted: Array, tile: Any) -> tuple[Array, ...]:
        """The filter, position, t†N⁻¹d and t†N⁻¹t of each peak."""
        bank, prior, seen = self.bank, self._population.amplitude, self._weights[tile] > 0
        match = cropped(bank.sums(bank.around(weighted, tile)), tile)
        norm, inverse_error = (cropped(part, tile) for part in self._norms(tile))
        snr = match * inverse_error
        snr = snr if prior.low >= 0 else -snr if prior.high <= 0 else np.abs(snr)
        index, shifts, rise = _summits(snr if seen.all() else snr * seen)
        # A cell on the rim lacks a neighbour here, and is judged in the next tile.
        own = np.ones(len(rise), bool)
        for line, cut, size in zip(index[1:], tile, bank.space.shape, strict=True):
            own &= (line > 0) | (cut.start == 0)
            own &= (line + cut.start < cut.stop - 1) | (cut.stop == size)
        index = tuple(line[own] for line in index)
        cells = [line + cut.start for line, cut in zip(index[1:], tile, strict=True)]
        positions = bank.positions(cells, shifts[own])
        return index[0], positions, match[index] * rise[own], norm[index].astype(float)

    def _norms(self, tile: Any) -> Any:
        """t†N⁻¹t in a tile, and one over its root. Most tiles have the same."""
        weights = self._square_bank.around(self._weights, tile)
        key = hash(weights.tobytes())
        if (result := self._known_norms.get(key)) is None:
            norm = self._square_bank.sums(weights)
            cells = tuple(range(1, norm.ndim))
            norm *= np.expand_dims(self._gains, cells).astype(norm.dtype)
            # Deep in a hole the sums are only rounding errors.
            seen = norm > 1e-4 * norm.max(axis=cells, keepdims=True)
            result = np.stack([norm, 1 / np.sqrt(np.where(seen, norm, np.inf))])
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


def _interlocked(tiles: list[Any]) -> list[Any]:
    """Tiles of the same size that share two cells with each neighbour."""
    axes = []
    for first, last in zip(tiles[0], tiles[-1], strict=True):
        side, size = first.stop, last.stop
        starts = range(0, size - 2, side - 2) if side < size else [0]
        axes.append([slice(at, min(at + side, size)) for at in starts])
    return list(itertools.product(*axes))


def _kernel(population: Population, row: Array, power: int, offsets: Any) -> Array:
    return population.profile(offsets, population.shapes(row)) ** power


def _radii(population: Population) -> Array:
    """Radii whose widths lie in the middle of equal logarithmic steps."""
    radii = np.geomspace(population.radius.low, population.radius.high, 64)
    widths = np.log(population.widths(population.typical(radii)))
    count = max(1, math.ceil((widths[-1] - widths[0]) / math.log(_WIDTH_RATIO)))
    return np.interp(widths[0] + np.ptp(widths) * (np.arange(count) + 0.5) / count, widths, radii)


def _summits(snr: Array) -> tuple[tuple[Array, ...], Array, Array]:
    """The cells that top the next along every array axis; the way from each to the top of a
    Gaussian through them; and the factor by which that top is higher."""
    values = snr.ravel()
    cells = np.flatnonzero(values > _LEAST_SNR)
    index, strides = np.unravel_index(cells, snr.shape), np.cumprod(snr.shape[:0:-1])[::-1]
    lines = np.array(index[1:])
    steps = np.r_[strides[1:], 1][:, None]
    below = values[cells - steps * (lines > 0)]
    above = values[cells + steps * (lines < np.array(snr.shape[1:])[:, None] - 1)]
    tops = (values[cells] >= np.maximum(below, above)).all(axis=0)
    below, above = (side[:, tops] / values[cells[tops]].astype(float) for side in (below, above))
    # At an edge or beside a hole there is no curve to follow.
    known = (np.minimum(below, above) > 0.1) & (np.maximum(below, above) < 1)
    below, above = (np.log(np.where(known, side, 0.5)) for side in (below, above))
    shifts = (below - above) / (2 * (below + above))
    rise = np.exp(np.sum(shifts * (above - below), axis=0) / 4)
    return tuple(line[tops] for line in index), shifts.T, rise
