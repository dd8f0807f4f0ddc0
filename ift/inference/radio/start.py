"""The sky from which a fit starts."""

import numpy as np

from ift.inference.radio.misfit import ImageMisfit
from ift.inference.radio.sky import Sky
from ift.runtime import Array
from ift.solvers.block_cg import block_cg
from ift.solvers.prior import Waves

_FLOOR = 0.003
# The first sky follows the dirty image as if that measured the mean of s to one part in this many.
_CLOSENESS = 100.0


def first_sky(misfit: ImageMisfit, waves: Waves) -> Sky:
    """The peaks of the dirty image, smoothed by the prior.

    An even sky would not do: data that want one sharp peak can switch it off altogether, and
    the source then passes for noise.
    """
    R, size = misfit.R, misfit.R.domain.size
    flux = np.sqrt(misfit.empty_chi2 / misfit.weights.sum()) / R.beam.max()
    even = Sky(R, waves, flux, np.empty((0, R.domain.ndim)), np.zeros(waves.modes.size))
    dirty = misfit.at(np.zeros(size))[1]
    shape = np.maximum(dirty / (np.abs(dirty).max() or 1), 0) ** 3 + _FLOOR
    # Its visibilities are as large as the data.
    shape *= np.sqrt(misfit.empty_chi2 / (shape @ misfit.curvature(shape)))

    def pulled(log: Array) -> Array:
        return even.pull(log / even.diffuse)[None] * _CLOSENESS**2 / size

    source = pulled(np.log(shape / even.diffuse))
    return even.moved(block_cg(lambda x: x + pulled(even.log_change(x[0])), source, 0.1).x[0])
