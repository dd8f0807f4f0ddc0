"""Local means on any space, for rough estimates."""

from collections.abc import Callable, Sequence

import numpy as np

from ift.inference.detection.profiles import Gaussian
from ift.runtime import Array
from ift.spaces import Space


def smoother(space: Space, width: float) -> Callable[[Array, Array], Array]:
    """The mean of chosen cells under a Gaussian; 0 far from all of them."""
    length = min(width, space.size ** (1 / space.ndim) / 2) * space.resolution

    def kernel(offsets: Sequence[Array]) -> Array:
        return Gaussian()(offsets, [np.asarray(length)])

    bank = space.filter_bank([kernel], 3.5 * length)

    def smooth(values: Array, chosen: Array) -> Array:
        total, count = bank(values * chosen)[0], bank(chosen)[0]
        total /= np.maximum(count, 1e-4 * count.max(), out=count)
        return total

    return smooth
