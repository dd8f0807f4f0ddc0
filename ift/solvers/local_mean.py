"""A preconditioner with no set-up cost, for maps that are evenly seen but for holes and edges.

With even coverage of weight w, K^(−½) takes from each datum a local mean, by the filter
1 − (1 + wP)^(−½). Beside a hole that mean misses part of its neighbourhood, so the strong
large-scale signal gets through, and a solve spends hundreds of steps on it. Dividing the mean by
the coverage that it really had removes that signal everywhere.
"""

from typing import Any

import numpy as np

from ift.runtime import Array
from ift.solvers.model import Model, Waves
from ift.spaces.arrays import ArrayMap, flattened

_LEAST_COVERAGE = 0.2
# Between these quantiles of the data, the coverage may differ by this factor.
_BULK, _MOST_WEIGHT_RATIO = (0.05, 0.99), 4.0
_MOST_GAPS_PER_DATUM = 0.1
# Between irregular data a mean is off centre, and lets slopes through: at most with this power.
_MOST_LEAK = 1.5
_NEGLIGIBLE_SHARE = 0.05


def local_mean_preconditioner(model: Model) -> ArrayMap | None:
    """An approximate inverse of K, or None if the coverage is not of that kind."""
    rows = model.response.rows
    if rows is None or model.prior.nearby is None or model.noise or not rows.data.any():
        return None
    nearby = model.prior.nearby()
    if nearby.modes.is_slow and model.prior.waves:
        nearby = model.prior.waves
    modes, weight = nearby.modes, _regular_weight(rows)
    if weight is None:
        weight = np.sum(rows.sum(axis=1) ** 2) / model.prior.size
        if rows.data.min(initial=0) < 0 or not _leak(nearby, weight, rows.shape[0]) <= _MOST_LEAK:
            return None

    working, unit = model.single or (model, 1.0)
    response, flat = working.response, rows.sum(axis=1)[None] * unit
    dtype = np.float32 if model.single else np.float64
    gain = (weight * modes.cells_per_volume * nearby.power).astype(dtype)
    share = 1 - 1 / np.sqrt(1 + gain)
    share *= share > _NEGLIGIBLE_SHARE
    scale = float(weight * unit**2 * modes.cells_per_volume)
    smooth = flattened(modes.filter(share / scale), modes.cells)

    def local_mean(data: Array) -> Array:
        return response.apply(smooth(response.transpose(data)))

    # A spectrum that peaks away from k = 0 makes the filter no mean, and coverage means nothing.
    correction: Array | float = 1.0
    if share.flat[0] > 0.9 * share.max():
        coverage = local_mean(flat.astype(dtype)) / np.maximum(share.flat[0] * flat, 1e-30)
        low, high = np.quantile(coverage[0, :: 1 + coverage.size // 4096], _BULK)
        if high > _MOST_WEIGHT_RATIO * low:
            return None
        correction = (1 / np.maximum(coverage, _LEAST_COVERAGE)).astype(dtype)

    def apply(residual: Array) -> Array:
        whitened = residual - correction * local_mean(residual)
        whitened -= local_mean(correction * whitened)
        return whitened

    return apply


def _regular_weight(rows: Any) -> float | None:
    """The weight of a seen cell, if the data are runs of single cells with much the same noise."""
    if rows.nnz != rows.shape[0]:
        return None
    weights, gaps = rows.data**2, np.count_nonzero(np.diff(rows.indices) != 1)
    if weights.max() > _MOST_WEIGHT_RATIO * weights.min() or gaps > _MOST_GAPS_PER_DATUM * rows.nnz:
        return None
    return float(weights.mean())


def _leak(waves: Waves, weight: float, count: int) -> float:
    """The most power, beside the noise, that a wave has in the differences of adjacent data."""
    modes = waves.modes
    if len(modes.wavenumbers) > 1:
        return np.inf
    spacing = modes.cycles_across(max(np.prod(modes.cells) / count, 1) / modes.cells_per_volume)
    gain = weight * modes.cells_per_volume * waves.power
    return float(np.max(gain * modes.wavenumbers[0] ** 2) * spacing**2)
