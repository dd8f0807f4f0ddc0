"""Rough estimates of what a detector has to be told: the background and the noise.

They assume that sources are positive, and that most cells hold only background and noise.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from ift.inference.detection.plane import Plane, plane_sample
from ift.inference.detection.smoothing import smoother
from ift.runtime import Array
from ift.spaces import Space

# Lengths here are in cells.
_BACKGROUND_WIDTH, _MOTTLED_WIDTH, _BACKGROUND_RADII = 32.0, 10.0, 5.0
_MOTTLED, _CLIPPINGS = 2.0, 4
_SOURCE_WIDTH = 2.2
_LEAST_EXCESS, _UNEVEN = 0.1, 1.2
_SAMPLE = 200_000
_BLANK_CELLS, _MOST_ZEROS = 25, 0.3
FEWEST_DATA = 64


class Overall(NamedTuple):
    """What is decided once for a whole image."""

    sigma: float
    """The typical scatter of a cell."""
    excess: float
    """How much more noise there is under a small source than independent cells would give."""
    width: float
    """That of the local means."""
    is_uneven: bool
    cuts: tuple[tuple[float, float], ...] = ()
    """For each round of clipping, the centre and σ of the smoothed cells that hold no source."""
    is_pooled: bool = False
    """Whether all this is an average over tiles, which may not suit each of them."""


@dataclass(frozen=True)
class Sky:
    background: Array
    noise: Any
    """σ for the detector, as a number or a map. It includes the `excess`."""
    overall: Overall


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
    whole: Overall | None = None,
    plane: Plane | None = None,
) -> Sky:
    """The background and the noise, where they are not given. NaN marks missing values.

    If the values are a part of an image, they take its `plane`, and follow the `whole`.
    """
    if background is not None and not math.isfinite(background):
        raise ValueError(f"the background must be finite, not {background}")
    if sigma is not None and background is not None:
        level = np.broadcast_to(background, space.shape)
        return _with_sigma(level, sigma, np.isfinite(values), _BACKGROUND_WIDTH)
    plane = plane or Plane.through(*plane_sample(space, values, np.isfinite(values)))
    estimate = partial(_estimate, space, values, sigma, background, plane, whole)
    if whole is not None:
        return estimate(whole.width)
    least = _BACKGROUND_RADII * largest_radius / space.resolution
    sky = estimate(max(_BACKGROUND_WIDTH, least))
    if sky.overall.excess > _MOTTLED:
        # The larger patches of such noise would pass for wide sources, so they count as background.
        sky = estimate(max(_MOTTLED_WIDTH, least))
    return sky


def background_reach(largest_radius: float) -> float:
    """The distance in cells over which the data affect the estimates."""
    return 3.5 * max(_BACKGROUND_WIDTH, _BACKGROUND_RADII * largest_radius)


def differ(low: float, high: float, doubt: float = 0.0) -> bool:
    """Whether two noise levels are too far apart for one number to stand for both."""
    return bool(high > low * (_UNEVEN + doubt))


def _with_sigma(background: Array, sigma: Any, seen: Array, width: float, cuts: Any = ()) -> Sky:
    everywhere = np.broadcast_to(sigma, seen.shape)
    some = _sample(everywhere, seen)
    overall = Overall(float(np.median(some)), 1.0, width, bool(np.ptp(some)), cuts)
    return Sky(background, everywhere, overall)


def _shared_cut(
    centre: float, spread: float, whole: Overall | None, number: int
) -> tuple[float, float]:
    """The whole image's cut, unless that is an average which is far from this part's own."""
    if whole is None:
        return centre, spread
    shared = whole.cuts[number]
    is_far = abs(centre - shared[0]) > spread or differ(*sorted((spread, shared[1])))
    return (centre, spread) if whole.is_pooled and is_far else shared


def _estimate(
    space: Space,
    values: Array,
    sigma: Any,
    constant: float | None,
    plane: Plane,
    whole: Overall | None,
    width: float,
) -> Sky:
    seen = np.isfinite(values)
    small, wide = smoother(space, _SOURCE_WIDTH), smoother(space, width)
    background = plane.on(space)
    # Single precision holds any units once the data are of order one.
    deviations = np.abs(_sample(values, seen) - _sample(background, seen))
    unit = float(np.median(deviations) or deviations.max() or 1.0)
    residual = np.zeros(space.shape, np.float32)
    np.divide(values - background, unit, out=residual, where=seen, casting="same_kind")
    empty, level = seen, np.zeros((), np.float32)
    cuts = []
    for number in range(_CLIPPINGS):
        smooth = small(residual - level, seen)
        centre, spread = _lower_normal(_sample(smooth, seen))
        cuts.append(_shared_cut(unit * centre, unit * spread, whole, number))
        centre, spread = (value / unit for value in cuts[-1])
        bright = seen & (np.abs(smooth - centre) > 3.5 * spread + 1e-6)
        empty = seen & (small(bright, seen) < 0.02)
        empty = empty if empty.sum() > 0.05 * seen.sum() else seen
        level = wide(residual, empty)
    residual -= level
    background += np.float64(unit) * level
    if constant is not None:
        background = np.broadcast_to(constant, space.shape)
    if sigma is not None:
        return _with_sigma(background, sigma, seen, width, tuple(cuts))

    scatter = float(np.std(_sample(residual, empty)))
    if not unit * scatter > 1e-10 * np.abs(_sample(values, seen)).max():
        raise ValueError("the data show no noise, so its level cannot be estimated: give sigma")
    kept = (4 * math.pi * _SOURCE_WIDTH**2) ** (-space.ndim / 4)
    excess = _lower_normal(_sample(small(residual, seen), seen))[1] / (scatter * kept)
    # The estimate scatters by itself, most where few sources would fit side by side.
    doubt = 3 * 1.2 / math.sqrt(np.count_nonzero(seen) * 2 * kept**2)
    excess = excess if excess > 1 + max(_LEAST_EXCESS, doubt) else 1.0
    local = np.sqrt(np.maximum(wide(residual**2, empty), (0.1 * scatter) ** 2))
    low, high = np.quantile(_sample(local, empty), [0.02, 0.98]).tolist()
    if whole is not None:
        # A part that does not share the level of the whole keeps a map of its own.
        scatter, excess = whole.sigma / unit, whole.excess
        low, high = min(low, scatter), max(high, scatter)
    uneven = differ(low, high, 4 / math.sqrt((3.5 * width) ** space.ndim))
    if whole is not None:
        uneven = whole.is_uneven or (uneven and whole.is_pooled)
    noise = unit * excess * (local.astype(float) if uneven else scatter)
    return Sky(background, noise, Overall(unit * scatter, excess, width, uneven, tuple(cuts)))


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
