"""A preconditioner with no set-up cost, for maps that are evenly seen but for holes and edges.

With even coverage of weight w, K^(−½) takes from each datum a local mean, by the filter
1 − (1 + wP)^(−½). Beside a hole that mean misses part of its neighbourhood, so the strong
large-scale signal gets through, and a solve spends hundreds of steps on it. Dividing the mean by
the coverage that it really had removes that signal everywhere.
"""

import numpy as np

from ift.runtime import Array
from ift.solvers.model import Model
from ift.spaces.arrays import ArrayMap, flattened

_LEAST_COVERAGE = 0.2
_MOST_WEIGHT_RATIO = 4.0
_MOST_GAPS_PER_DATUM = 0.1


def local_mean_preconditioner(model: Model) -> ArrayMap | None:
    """An approximate inverse of K, or None if the coverage is not of that kind."""
    rows, response = model.response.rows, model.response
    if rows is None or model.prior.nearby is None or model.noise or rows.nnz != response.size:
        return None
    weights = rows.data**2
    gaps = np.count_nonzero(np.diff(rows.indices) != 1)
    if weights.max() > _MOST_WEIGHT_RATIO * weights.min() or gaps > _MOST_GAPS_PER_DATUM * rows.nnz:
        return None

    nearby = model.prior.nearby()
    weight = weights.mean() * nearby.modes.cells_per_volume
    share = 1 - 1 / np.sqrt(1 + weight * nearby.power)
    smooth = flattened(nearby.modes.filter(share / weight), nearby.modes.cells)

    def local_mean(data: Array) -> Array:
        return response.apply(smooth(response.transpose(data)))

    # A spectrum that peaks away from k = 0 makes the filter no mean, and coverage means nothing.
    full = share.flat[0] * rows.data
    correction: Array | float = 1.0
    if share.flat[0] > 0.9 * share.max():
        correction = 1 / np.maximum(local_mean(rows.data[None]) / full, _LEAST_COVERAGE)

    def apply(residual: Array) -> Array:
        whitened = residual - correction * local_mean(residual)
        return whitened - local_mean(correction * whitened)

    return apply
