"""Which cells have the same view of the data, and so the same posterior variance."""

from typing import NamedTuple

import numpy as np

from ift.runtime import Array
from ift.solvers.model import Model
from ift.solvers.prior import Waves
from ift.spaces.arrays import outer

_SCALES = (1, 3, 9, 27)
# Labels per e-fold of the weight in the cell itself, and within each of those scales.
_RESOLUTIONS = [(1, 4, 0, 0, 0), (1, 4, 2, 0, 0), (1, 4, 2, 1.5, 1)]
_UNEVEN = 1.2


class Likeness(NamedTuple):
    """Cells with one label should have variances in proportion to the `guess`."""

    labels: Array
    guess: Array | float = 1.0


def likenesses(model: Model) -> list[Likeness]:
    """Ways to label cells by the weight of the data within several distances."""
    waves, stencils = model.prior.waves, model.response.stencils
    if waves is None or stencils is None or waves.modes.mean_square is None or model.noise:
        return [Likeness(np.arange(model.prior.size))]
    modes, blurred = waves.modes, stencils.blurred(waves)
    weight = stencils.cell_weights().reshape(modes.cells)
    seen = weight > 0
    typical = np.mean(weight[seen]) if seen.any() else 1.0
    # The finest distance is that which the data resolve.
    resolved = blurred.resolved_wavenumbers(weight.mean())
    ratios = [(k / scale) ** 2 for k, scale in zip(modes.wavenumbers, resolved, strict=True)]
    windows = (outer(np.exp(-(scale**2) * ratio / 2) for ratio in ratios) for scale in _SCALES)
    smoothers = [modes.filter(w / modes.cells_per_volume, np.float32) for w in windows]

    weight = weight / typical
    around = [smooth(weight) for smooth in smoothers]
    found = [Likeness(_labels([11 * weight / (weight + 10), *around], n)) for n in _RESOLUTIONS]
    if weight.max() > _UNEVEN:
        # A formula follows a weight that varies, which leaves only holes and edges to the labels.
        cover = [smooth(seen) for smooth in smoothers[:2]]
        local = typical * (np.maximum(around[0], 0) + 1e-3) / (np.maximum(cover[0], 0) + 1e-3)
        guess = even_variance(waves, modes.cells_per_volume * blurred.power, local.ravel())
        found.append(Likeness(_labels([seen * 1.0, *cover], _RESOLUTIONS[1]), guess))
    return found


def even_variance(waves: Waves, gain: Array, weights: Array) -> Array:
    """The variance if one of `weights` held all over. At weight 1, the waves have this `gain`."""
    levels = np.geomspace(weights.min(), 1.01 * weights.max(), 12)
    variances = [np.mean(waves.modes.variance(waves.power / (1 + w * gain))) for w in levels]
    return np.exp(np.interp(np.log(weights), np.log(levels), np.log(variances)))


def _labels(features: list[Array], resolutions: tuple[float, ...]) -> Array:
    labels = np.zeros(features[0].shape, np.int64)
    for feature, steps in zip(features, resolutions, strict=False):
        if steps:
            level = np.log((np.maximum(feature, 0) + 0.01) / 1.01)
            labels = 1000 * labels + np.round(steps * level).astype(np.int64)
    return labels
