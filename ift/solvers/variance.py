"""Posterior variances from few samples, by pooling cells that have the same view of the data.

A plain average needs 400 samples for 3.5% in the standard deviation. But cells with the same data
round them have the same variance, and on a large map most cells have many such twins. The scatter
within a group shows how alike its cells really are, and each cell moves towards the group's mean
only as far as that scatter allows. Poor groups therefore cost samples, and not accuracy.
"""

from collections.abc import Callable

import numpy as np

from ift.runtime import Array, progress_bar
from ift.solvers.model import Model
from ift.spaces.arrays import chunks, outer

# Relative errors of the standard deviation: over all cells, and in all but the worst 1% of them.
_RMS_ERROR, _WORST_ERROR = 0.032, 0.065
_FIRST_SAMPLES = 32
_MOST_SAMPLES = int(0.5 / _RMS_ERROR**2)
_SCALES = (1, 3, 9, 27)


def sampled_variance(
    model: Model, draw: Callable[[int], Array], most: int = _MOST_SAMPLES
) -> Array:
    """The variance of each cell, from at `most` so many samples of mean 0, which `draw` gives."""
    groups = _groups(model)
    members = np.bincount(groups)
    total, group_squares = np.zeros(len(groups)), np.zeros(len(members))
    count, wanted = 0, min(_FIRST_SAMPLES, most)
    with progress_bar("error bars", wanted) as bar:
        while True:
            for rows in chunks(wanted - count, 4 * model.prior.size):
                for square in draw(rows.stop - rows.start) ** 2:
                    total += square
                    group_squares += (np.bincount(groups, square) / members) ** 2
                    bar.update()
            count = wanted
            variance, error = _pooled(total / count, group_squares / count, groups, count)
            excess = max(
                np.mean(error**2) / _RMS_ERROR**2, (np.quantile(error, 0.99) / _WORST_ERROR) ** 2
            )
            if excess <= 1 or count >= most:
                break
            wanted = bar.total = min(int(count * min(1.1 * excess, 4)), most)
    return np.minimum(variance, model.prior.variance()) if model.prior.variance else variance


def _pooled(own: Array, group_squares: Array, groups: Array, count: int) -> tuple[Array, Array]:
    """Each cell's variance drawn towards its group's, and the relative error of its square root."""
    members = np.bincount(groups)
    mean = np.maximum(np.bincount(groups, own) / members, np.sqrt(np.finfo(float).tiny))
    noise = 2 / count
    # Neighbours err together, so a group holds fewer independent cells than members.
    independent = np.clip(2 / np.maximum(group_squares / mean**2 - 1, 1e-12), 1, members)
    relative = own / mean[groups] - 1
    scatter = np.bincount(groups, relative**2) / members
    unlikeness = np.maximum(scatter - noise * (1 - 1 / independent), 0)
    unlikeness += noise * np.sqrt(2 / independent)
    trust = unlikeness / (unlikeness + noise)
    # A cell that stands far out from its group is believed, whatever the others say.
    limit = 4 * np.sqrt(noise) * (1 + relative)
    pull = np.clip((1 - trust[groups]) * relative, -limit, limit)
    error = np.sqrt(noise * (trust + (1 - trust) / independent)) / 2
    return own - pull * mean[groups], error[groups]


def _groups(model: Model) -> Array:
    """A label for each cell, from the weight of the data within several distances of it."""
    waves, stencils = model.prior.waves, model.response.stencils
    if waves is None or stencils is None or waves.modes.mean_square is None or model.noise:
        return np.arange(model.prior.size)
    modes = waves.modes
    weight = stencils.cell_weights().reshape(modes.cells)
    typical = np.mean(weight[weight > 0]) if weight.any() else 1.0
    # The finest distance is that which the data resolve.
    resolved = stencils.blurred(waves).resolved_wavenumbers(weight.mean())
    ratios = [(k / scale) ** 2 for k, scale in zip(modes.wavenumbers, resolved, strict=True)]
    features = [weight * typical / (weight + 10 * typical) * 11]
    for scale in _SCALES:
        window = outer(np.exp(-(scale**2) * ratio / 2) for ratio in ratios)
        features.append(modes.filter(window / modes.cells_per_volume)(weight))
    labels = np.zeros(modes.cells, np.int64)
    for index, feature in enumerate(features):
        steps = (1, 4, 2, 1.5, 1)[index] * np.log((np.maximum(feature, 0) / typical + 0.01) / 1.01)
        labels = 1000 * labels + np.round(steps).astype(np.int64)
    return np.unique(labels.ravel(), return_inverse=True)[1]
