"""Which cells have the same view of the data, and so the same posterior variance."""

import math
from typing import NamedTuple

import numpy as np

from ift.runtime import Array
from ift.solvers.model import Model
from ift.solvers.prior import Waves
from ift.spaces.arrays import flat, interpolated, outer, reshaped
from ift.spaces.devices import as_dtype, namespace, placed
from ift.spaces.reductions import average, count_of, largest, least, total

_SCALES = (1, 3, 9, 27)
# Labels per e-fold of the weight in the cell itself, and within each of those scales.
_RESOLUTIONS = [(1, 4, 0, 0, 0), (1, 4, 2, 0, 0), (1, 4, 2, 1.5, 1)]
_UNEVEN = 1.2
_LEVELS = 12


class Likeness(NamedTuple):
    """Cells with one label should have variances in proportion to the `guess`."""

    labels: Array
    guess: Array | float = 1.0


def likenesses(model: Model) -> list[Likeness]:
    """Ways to label cells by the weight of the data within several distances."""
    xp, waves, stencils = namespace(model.home), model.waves, model.response.stencils
    if waves is None or stencils is None or waves.modes.mean_square is None or model.noise:
        return [Likeness(placed(np.arange(model.prior.size), model.home))]
    modes, blurred = waves.modes, stencils.blurred(waves)
    weight = reshaped(stencils.rows.cell_weights(model.home), modes.cells)
    seen = as_dtype(weight > 0, float)
    typical = total(weight) / max(count_of(seen), 1) or 1.0
    # The finest distance is that which the data resolve.
    resolved = zip(
        modes.wavenumbers_at(model.home), blurred.resolved_wavenumbers(average(weight)), strict=True
    )
    ratios = [(k / scale) ** 2 for k, scale in resolved]
    windows = (outer(xp.exp(-(scale**2) / 2 * ratio) for ratio in ratios) for scale in _SCALES)
    smoothers = [modes.filter(w / modes.cells_per_volume, np.float32) for w in windows]

    weight = weight / typical
    around = [smooth(weight) for smooth in smoothers]
    found = [Likeness(_labels([11 * weight / (weight + 10), *around], n)) for n in _RESOLUTIONS]
    if largest(weight) > _UNEVEN:
        # A formula follows a weight that varies, which leaves only holes and edges to the labels.
        cover = [smooth(seen) for smooth in smoothers[:2]]
        some, covered = (as_dtype(xp.maximum(x, 0.0), float) + 1e-3 for x in (around[0], cover[0]))
        gain = modes.cells_per_volume * blurred.power
        guess = even_variance(waves, gain, flat(typical * some / covered))
        found.append(Likeness(_labels([seen, *cover], _RESOLUTIONS[1]), guess))
    return found


def even_variance(waves: Waves, gain: Array, weights: Array) -> Array:
    """The variance if one of `weights` held all over. At weight 1, the waves have this `gain`."""
    xp, low, high = namespace(weights), least(weights), 1.01 * largest(weights)
    levels = np.geomspace(low, high, _LEVELS).tolist()
    logs = np.log([np.mean(waves.modes.variance(waves.power / (1 + w * gain))) for w in levels])
    place = xp.log(weights / low) * ((_LEVELS - 1) / math.log(high / low))
    return xp.exp(interpolated(logs, place))


def _labels(features: list[Array], resolutions: tuple[float, ...]) -> Array:
    xp = namespace(features[0])
    labels = xp.zeros_like(features[0], dtype=xp.int64)
    for feature, steps in zip(features, resolutions, strict=False):
        if steps:
            level = xp.log((xp.maximum(feature, 0.0) + 0.01) / 1.01)
            labels = 1000 * labels + as_dtype(xp.round(steps * level), np.int64)
    return flat(labels)
