"""How much of a point's image the diffuse field can take up.

Round each cell, the data are taken to have the weight W per volume everywhere. The field's filter
then leaves the share 1 / (1 + W P T²) of each wave, with P the spectrum and T the gain of the PSF.
"""

import numpy as np

from ift.inference.photons.optics import Optics
from ift.runtime import Array
from ift.solvers.prior import Waves
from ift.spaces.arrays import chunks

_PROBES = 16
_LEVELS, _WEIGHT_RANGE = 10, 1e6


class Absorption:
    """For a response, whose T² is the mean power of what a few of its data see."""

    def __init__(self, optics: Optics) -> None:
        self._optics, modes = optics, optics.space.eigenmodes
        chances = optics.flat / optics.flat.sum()
        data = np.random.default_rng(0).choice(optics.size, _PROBES, p=chances)
        transfer = np.zeros(modes.shape)
        for some in chunks(_PROBES, optics.space.size):
            probes = (np.arange(optics.size) == data[some, None]) / optics.flat
            seen = optics.correlate(probes) * optics.volumes
            transfer += np.sum(modes.project(seen.reshape(-1, *modes.cells)) ** 2, axis=0)
        self._transfer = transfer.ravel() * optics.space.volume / _PROBES
        squares = np.ravel(sum(modes.spread(k**2, i) for i, k in enumerate(modes.wavenumbers)))
        # Where cells are finer than the data, the shortest waves only repeat longer ones.
        distinct = optics.correlate(1 / optics.flat).max() * optics.space.volume / modes.size
        power = self._transfer * (squares <= np.quantile(squares, min(distinct, 1)))
        self._powers = np.array([power, power * (squares + 1e-30)])

    def ratios(self, waves: Waves, weights: Array) -> Array:
        """What is taken over what is left, of an image and of its slopes, in two rows of cells.

        `waves` is the prior of ln diffuse flux, and `weights` that of each datum in measuring it.
        """
        local = self._optics.correlate(weights / self._optics.flat)
        levels = local.max() * np.geomspace(1 / _WEIGHT_RANGE, 1, _LEVELS)
        gains = waves.power.ravel() * self._transfer
        table = []
        for level in levels:
            left = 1 / (1 + level * gains)
            table.append(self._powers @ (level * gains * left) / (self._powers @ left))
        places = np.log(np.maximum(local, levels[0]))
        logs = np.log(np.maximum(table, 1e-12)).T
        return np.exp([np.interp(places, np.log(levels), row) for row in logs])
