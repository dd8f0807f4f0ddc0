"""Rough estimates of what a detector has to be told: background, noise and prior ranges.

They assume that sources are positive, and that most cells hold only background and noise.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from ift.inference.detection.noise_input import noise_on
from ift.inference.detection.population import Population
from ift.inference.detection.ranges import LogUniform, Uniform
from ift.inference.detection.screen import Screen
from ift.inference.detection.sensitivity import Sensitivity
from ift.inference.detection.smoothing import smoother
from ift.inference.detection.sources import Sources
from ift.runtime import Array
from ift.spaces import Space
from ift.spaces.arrays import chunks

# Lengths here are in cells.
_BACKGROUND_WIDTH, _MOTTLED_WIDTH, _BACKGROUND_RADII = 32.0, 10.0, 5.0
_MOTTLED, _CLIPPINGS = 2.0, 4
_SOURCE_WIDTH = 2.2
_TRIAL_RADII, _POINT_RADIUS = (0.6, 12.0), 0.1
_LEAST_EXCESS, _UNEVEN = 0.1, 1.2
_FAINTEST_SNR, _CLEAR_SNR, _FEWEST_CLEAR = 4.0, 6.0, 5
_SAMPLE = 200_000
_BLANK_CELLS, _MOST_ZEROS = 25, 0.3


@dataclass(frozen=True)
class Sky:
    background: Array
    noise: Any
    """σ for the detector, as a number or a map. It includes `excess`."""
    sigma: float
    """The typical scatter of a cell."""
    excess: float
    """How much more noise there is under a small source than independent cells would give."""


def padding(values: Array) -> Array:
    """The zeros that lie in blocks too large for chance, as they do round a mosaic."""
    from scipy.ndimage import maximum_filter, minimum_filter

    zeros = values == 0
    if not zeros.any():
        return zeros
    side = math.ceil(_BLANK_CELLS ** (1 / values.ndim)) | 1
    blank = maximum_filter(minimum_filter(zeros, side), side)
    others = np.count_nonzero(np.isfinite(values) & ~blank)
    # In an image of few counts zeros are common, and their blocks are data.
    share = np.count_nonzero(zeros & ~blank) / others if others else 1.0
    return blank & (share < _MOST_ZEROS)


def estimate_sky(
    space: Space,
    values: Array,
    sigma: Array | float | None = None,
    background: float | None = None,
    largest_radius: float = 0.0,
) -> Sky:
    """The background and the noise, where they are not given. NaN marks missing values."""
    if background is not None and not math.isfinite(background):
        raise ValueError(f"the background must be finite, not {background}")
    least = _BACKGROUND_RADII * largest_radius / space.resolution
    sky = _estimate(space, values, sigma, background, max(_BACKGROUND_WIDTH, least))
    if sky.excess > _MOTTLED:
        # The larger patches of such noise would pass for wide sources, so they count as background.
        sky = _estimate(space, values, sigma, background, max(_MOTTLED_WIDTH, least))
    return sky


def _estimate(space: Space, values: Array, sigma: Any, constant: float | None, width: float) -> Sky:
    seen = np.isfinite(values)
    small, wide = smoother(space, _SOURCE_WIDTH), smoother(space, width)
    background = _plane(space, values, seen)
    # Single precision holds any units once the data are of order one.
    deviations = np.abs(_sample(values, seen) - _sample(background, seen))
    unit = float(np.median(deviations) or deviations.max() or 1.0)
    residual = np.zeros(space.shape, np.float32)
    np.divide(values - background, unit, out=residual, where=seen, casting="same_kind")
    empty, level = seen, np.zeros((), np.float32)
    for _ in range(_CLIPPINGS):
        smooth = small(residual - level, seen)
        centre, spread = _lower_normal(_sample(smooth, seen))
        bright = seen & (np.abs(smooth - centre) > 3.5 * spread + 1e-6)
        empty = seen & (small(bright, seen) < 0.02)
        empty = empty if empty.sum() > 0.05 * seen.sum() else seen
        level = wide(residual, empty)
    residual -= level
    background += np.float64(unit) * level
    if constant is not None:
        background = np.broadcast_to(constant, space.shape)
    if sigma is not None:
        everywhere = np.broadcast_to(sigma, space.shape)
        return Sky(background, everywhere, float(np.median(_sample(everywhere, seen))), 1.0)

    scatter = float(np.std(_sample(residual, empty)))
    if not unit * scatter > 1e-10 * np.abs(_sample(values, seen)).max():
        raise ValueError("the data show no noise, so its level cannot be estimated: give sigma")
    kept = (4 * math.pi * _SOURCE_WIDTH**2) ** (-space.ndim / 4)
    excess = _lower_normal(_sample(small(residual, seen), seen))[1] / (scatter * kept)
    # The estimate scatters by itself, most where few sources would fit side by side.
    doubt = 3 * 1.2 / math.sqrt(np.count_nonzero(seen) * 2 * kept**2)
    excess = excess if excess > 1 + max(_LEAST_EXCESS, doubt) else 1.0
    local = np.sqrt(np.maximum(wide(residual**2, empty), (0.1 * scatter) ** 2))
    low, high = np.quantile(_sample(local, empty), [0.02, 0.98])
    uneven = high > low * (_UNEVEN + 4 / math.sqrt((3.5 * width) ** space.ndim))
    noise = unit * excess * (local.astype(float) if uneven else scatter)
    return Sky(background, noise, unit * scatter, excess)


def estimate_priors(
    sources: Sources, values: Array, sky: Sky, radius: Uniform | None = None
) -> tuple[Uniform, Uniform]:
    """Log-uniform ranges of amplitude and radius, for data without their background."""
    space, cell = sources.space, sources.space.resolution
    noise = noise_on(space, sky.noise, np.isfinite(values))
    brightest = max(float(np.nanmax(values)), 5 * noise.unit)

    def amplitudes(radii: Uniform, large: float) -> Uniform:
        """From what a `large` source needs in order to be seen, to twice the brightest cell."""
        rows = Population(space, sources.profile, radii, radii).typical(
            np.array([radii.low, large])
        )
        peaks = sources.profile([np.zeros(1)] * space.ndim, sources.shapes(rows))
        cells = max((math.sqrt(math.pi) * sources.widths(rows)[1] / cell) ** space.ndim, 1)
        faintest = _FAINTEST_SNR * noise.unit / (peaks[1] * math.sqrt(cells))
        return LogUniform(float(faintest), float(2 * brightest / peaks[0]))

    if radius is not None:
        return amplitudes(radius, radius.high), radius
    takes_points = sources.profile.sampled_width([np.zeros(())] * 3) > 0
    largest = min(_TRIAL_RADII[1], max(space.size ** (1 / space.ndim) / 6, 2))
    radius = LogUniform(_POINT_RADIUS if takes_points else _TRIAL_RADII[0], largest).scaled(cell)
    wide = amplitudes(radius, radius.high)
    trial = Population(space, sources.profile, wide.scaled(1 / noise.unit), radius)
    screen = Screen(trial, noise, Sensitivity(trial, noise))
    peaks = screen.peaks(noise.weighted(values))
    radii = trial.shapes(screen.distinct(peaks.take(peaks.snr > _CLEAR_SNR)).rows)[0]
    if len(radii) < _FEWEST_CLEAR:
        return wide, radius
    low, middle, large, high = np.quantile(radii, [0.1, 0.5, 0.9, 1]).tolist()
    radius = LogUniform(max(0.6 * low, radius.low), max(5 * middle, 1.5 * high))
    return amplitudes(radius, large), radius


def _plane(space: Space, values: Array, seen: Array) -> Array:
    """A robust linear trend, which a local mean would bend at the edges."""
    cells = np.flatnonzero(seen)[:: 1 + np.count_nonzero(seen) // 20_000].copy()
    points, heights = space.embed(space.cell_positions(cells)), values.flat[cells]
    middle, size, level = points.mean(axis=0), np.ptp(points) or 1.0, np.median(heights)
    design = np.column_stack([np.ones(len(cells)), (points - middle) / size])
    fit = np.zeros(design.shape[1])
    for _ in range(5):
        misses = np.abs(heights - level - design @ fit)
        near = misses <= 4 * np.median(misses)
        fit = np.linalg.lstsq(design[near], heights[near] - level)[0]
    plane = np.empty(space.size)
    for some in chunks(space.size, 8):
        points = space.embed(space.cell_positions(np.arange(some.start, some.stop)))
        plane[some] = level + fit[0] + (points - middle) / size @ fit[1:]
    return plane.reshape(space.shape)


def _lower_normal(values: Array) -> tuple[float, float]:
    """The mean and σ of the normal that fits the lower values, which sources leave alone."""
    levels = np.array([0.05, 0.4])
    (low, high), deviates = np.quantile(values, levels), ndtri(levels)
    sigma = (high - low) / np.ptp(deviates)
    return float(high - sigma * deviates[1]), float(sigma)


def _sample(values: Array, chosen: Array) -> Array:
    step = (1 + np.count_nonzero(chosen) // _SAMPLE) | 1
    cells = np.unravel_index(step * np.flatnonzero(chosen.ravel()[::step]), chosen.shape)
    return values[cells] if len(cells[0]) else values[chosen]
