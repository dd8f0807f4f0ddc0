"""Where the residuals look like a point: a matched filter over every cell."""

import numpy as np
from scipy.spatial import KDTree

from ift.inference.photons.optics import Optics
from ift.inference.photons.scene import Scene
from ift.runtime import Array

_LEAST_GAIN = 1e-3


class Screen:
    """The `snr` of a further point in each of `cells`, and the `errors` of its flux."""

    def __init__(self, optics: Optics, scene: Scene) -> None:
        self._optics = optics
        self.cells = cells = np.flatnonzero(optics.gain > _LEAST_GAIN * optics.gain.max())
        rows = np.array([scene.pull, optics.flat / scene.variance, optics.flat / scene.quiet])
        sums = optics.correlate(rows)[:, cells]
        noise, quiet = optics.beam / np.maximum(sums[1:], 1e-12 * sums[1].max())
        # To the noise comes the doubt about the diffuse light under the point.
        errors = np.sqrt(noise + scene.absorbed[0, cells] * quiet)
        self.snr = sums[0] * errors
        # However dark the sky, a flux is in doubt by one count.
        self.errors = np.hypot(errors, 1 / optics.gain[cells])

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
