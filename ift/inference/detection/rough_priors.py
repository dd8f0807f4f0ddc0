"""Log-uniform ranges of amplitude and radius, from data without their background."""

import math

import numpy as np

from ift.inference.detection.noise_input import noise_on
from ift.inference.detection.population import Population
from ift.inference.detection.ranges import LogUniform, Uniform
from ift.inference.detection.screen import Screen
from ift.inference.detection.sensitivity import Sensitivity
from ift.inference.detection.sky import Sky
from ift.inference.detection.sources import Sources
from ift.runtime import Array
from ift.spaces import Space

# Lengths here are in cells.
_TRIAL_RADII, _POINT_RADIUS = (0.6, 12.0), 0.1
_FAINTEST_SNR, _CLEAR_SNR, _FEWEST_CLEAR = 4.0, 6.0, 5


def estimate_priors(
    sources: Sources, values: Array, sky: Sky, radius: Uniform | None = None
) -> tuple[Uniform, Uniform]:
    unit, radii = typical_noise(sources.space, values, sky), np.empty(0)
    if radius is None:
        radii = sources.shapes(clear_peaks(sources, values, sky, sources.space.size))[0]
    return priors_for(sources, unit, float(np.nanmax(values)), radii, radius)


def typical_noise(space: Space, values: Array, sky: Sky) -> float:
    return noise_on(space, sky.noise, np.isfinite(values)).unit


def clear_peaks(sources: Sources, values: Array, sky: Sky, whole_size: int) -> Array:
    """Rough rows of the obvious sources, in all or a part of an image of `whole_size` cells."""
    noise = noise_on(sources.space, sky.noise, np.isfinite(values))
    radius = _trial_radii(sources, whole_size)
    wide = _amplitudes(sources, noise.unit, float(np.nanmax(values)), radius, radius.high)
    trial = Population(sources.space, sources.profile, wide.scaled(1 / noise.unit), radius)
    screen = Screen(trial, noise, Sensitivity(trial, noise))
    peaks = screen.peaks(noise.weighted(values))
    return screen.distinct(peaks.take(peaks.snr > _CLEAR_SNR)).rows


def priors_for(
    sources: Sources, sigma: float, brightest: float, radii: Array, radius: Uniform | None
) -> tuple[Uniform, Uniform]:
    """The ranges for this noise, brightest cell and `radii` of clear peaks, or a given `radius`."""
    if radius is not None or len(radii) < _FEWEST_CLEAR:
        radius = radius or _trial_radii(sources, sources.space.size)
        return _amplitudes(sources, sigma, brightest, radius, radius.high), radius
    low, middle, large, high = np.quantile(radii, [0.1, 0.5, 0.9, 1]).tolist()
    least = _trial_radii(sources, sources.space.size).low
    radius = LogUniform(max(0.6 * low, least), max(5 * middle, 1.5 * high))
    return _amplitudes(sources, sigma, brightest, radius, large), radius


def _trial_radii(sources: Sources, size: int) -> Uniform:
    takes_points = sources.profile.sampled_width([np.zeros(())] * 3) > 0
    largest = min(_TRIAL_RADII[1], max(size ** (1 / sources.space.ndim) / 6, 2))
    smallest = _POINT_RADIUS if takes_points else _TRIAL_RADII[0]
    return LogUniform(smallest, largest).scaled(sources.space.resolution)


def _amplitudes(
    sources: Sources, sigma: float, brightest: float, radii: Uniform, large: float
) -> Uniform:
    """From what a `large` source needs in order to be seen, to twice the brightest cell."""
    space = sources.space
    rows = Population(space, sources.profile, radii, radii).typical(np.array([radii.low, large]))
    peaks = sources.profile([np.zeros(1)] * space.ndim, sources.shapes(rows))
    cells = max((math.sqrt(math.pi) * sources.widths(rows)[1] / space.resolution) ** space.ndim, 1)
    faintest = _FAINTEST_SNR * sigma / (peaks[1] * math.sqrt(cells))
    return LogUniform(float(faintest), float(2 * max(brightest, 5 * sigma) / peaks[0]))
