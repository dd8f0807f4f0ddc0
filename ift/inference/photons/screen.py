"""Where the residuals look like a point: a matched filter over every cell."""

import numpy as np
from scipy.spatial import KDTree
from scipy.special import ndtri

from ift.inference.photons.optics import Optics
from ift.runtime import Array

_MOST_BINS, _BEAMS_PER_BIN = 12, 40
_LEAST_GAIN = 1e-3
_LEAST_SHARE = 0.01


class Screen:
    """The `snr` of a further point in each of `cells`, and the `errors` that its flux would have.

    `pull` is the residual over its `variance`, and `diffuse` the counts of the diffuse field.
    """

    def __init__(self, optics: Optics, pull: Array, variance: Array, diffuse: Array) -> None:
        self._optics = optics
        self.cells = cells = np.flatnonzero(optics.gain > _LEAST_GAIN * optics.gain.max())
        information = optics.correlate(optics.flat / variance)[cells] / optics.beam
        information = np.maximum(information, 1e-12 * information.max())
        snr = optics.correlate(pull)[cells] / np.sqrt(information)
        # The better the diffuse field is measured, the more of a point it takes up, and the less
        # the residuals scatter. The share that is left is read from cells that are alike in this.
        weight = optics.correlate(diffuse**2 / variance / optics.flat)[cells]
        beams = optics.volumes[cells].sum() / optics.beam
        bins = np.array_split(
            np.argsort(weight), int(np.clip(beams / _BEAMS_PER_BIN, 1, _MOST_BINS))
        )
        spreads = [np.median(np.abs(snr[some])) / ndtri(0.75) for some in bins]
        spread = np.interp(weight, [np.median(weight[some]) for some in bins], spreads)
        spread = np.clip(spread, np.sqrt(_LEAST_SHARE), 1)
        self.snr = snr / spread
        # However dark the sky, a flux is in doubt by one count.
        self.errors = np.hypot(1 / (spread * np.sqrt(information)), 1 / optics.gain[cells])

    def peaks(self, least_snr: float, known: Array) -> Array:
        """The positions of the peaks above `least_snr` that lie apart from the `known` ones."""
        space, width = self._optics.space, self._optics.width
        high = np.flatnonzero(self.snr > least_snr)
        positions = space.cell_positions(self.cells[high[np.argsort(-self.snr[high])]])
        points = space.embed(positions)
        apart = max(2 * width, 1.5 * space.resolution * self._optics.is_resolved)
        is_peak = np.ones(len(points), bool)
        is_peak[KDTree(points).query_pairs(apart, output_type="ndarray")[:, 1]] = False
        if len(known):
            is_peak &= KDTree(space.embed(known)).query(points)[0] > 0.6 * apart
        return positions[is_peak]
