"""Finds peaks that a smooth spectrum misses, such as the seasons in a time series."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ift.inference.marginal import Marginal
from ift.inference.spectrum_curve import Peak
from ift.inference.spectrum_model import Bands
from ift.runtime import Array

_WINDOW = np.array([0.5, 1.0, 0.5])
# With many data a small excess is significant, but changes nothing in the map.
_LEAST_EXCESS = 1.5
_LEAST_LOG_ODDS = 2.0


class _Candidate(NamedTuple):
    log_odds: float
    factor: int
    excess: float
    peak: Peak
    window: Array


def missing_peak(point: Marginal) -> tuple[int, Peak] | None:
    """The factor and the peak that would raise the evidence most, if any would."""
    candidates = (
        candidate
        for factor, bands in enumerate(point.spectrum.bands)
        for candidate in _scan(point, factor, bands)
    )
    best = max(candidates, key=lambda candidate: candidate.log_odds, default=None)
    if best is None or best.log_odds < _LEAST_LOG_ODDS:
        return None
    # The scan took every wave for measured. Gaps make that too hopeful, and one solve counts them.
    expected = best.window @ point.expected[best.factor]
    change = point.spectrum.power_with(point.parameters, best.factor, best.window)
    freedom = best.excess * expected**2 / (2 * point.information.on_size_of(change))
    trials = point.spectrum.bands[best.factor].k[-1] / best.peak.width
    if _log_odds(best.excess, freedom, trials) < _LEAST_LOG_ODDS:
        return None
    height = (best.excess - 1) * freedom / expected
    return best.factor, Peak(height, best.peak.centre, best.peak.width)


def _scan(point: Marginal, factor: int, bands: Bands) -> Iterator[_Candidate]:
    """The best window of each width, from one wave's up to a fifth of its own wavenumber."""
    found, expected = point.found[factor], point.expected[factor]
    data_per_wave = point.spectrum.space.size / point.spectrum.modes.size
    held_from = point.spectrum.curves[factor].held_from
    waves_per_band = bands.counts * point.spectrum.modes.size / bands.counts.sum()
    # Very unequal sides leave most steps without a wave, and scanning those only costs memory.
    width = max(bands.step, bands.k[-1] / (4 * len(bands.k)))
    while 8 * width <= bands.k[-1]:
        bins = np.round(bands.k / width).astype(int)

        def windowed(values: Array, power: int = 1, bins: Array = bins) -> Array:
            return np.convolve(np.bincount(bins, values), _WINDOW**power, "same")

        level = np.maximum(windowed(expected), np.finfo(float).tiny)
        excess = windowed(found) / level
        with np.errstate(all="ignore"):
            freedom = data_per_wave * level**2 / windowed(expected**2 / waves_per_band, 2)
            odds = _log_odds(excess, np.maximum(freedom, 1), bands.k[-1] / width)
        odds[:4] = odds[width * np.arange(len(odds)) > held_from] = -np.inf
        odds[~(excess > _LEAST_EXCESS) | np.isnan(odds)] = -np.inf
        centre = int(np.argmax(odds))
        window = np.interp(bins - centre, [-2, -1, 0, 1, 2], [0, *_WINDOW, 0])
        peak = Peak(np.nan, centre * width, 0.7 * width)
        yield _Candidate(odds[centre], factor, excess[centre], peak, window)
        width *= 1.5


def _log_odds(excess: Array | float, freedom: Array | float, trials: float) -> Any:
    """The gain in ln L from fitting the variance of `freedom` numbers, less the search's cost."""
    return freedom / 2 * (excess - 1 - np.log(excess)) - np.log(trials)
