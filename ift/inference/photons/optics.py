"""How any response images a point, found by applying it to points.

Points that lie far apart light up different data, so one application gives the images of many.
"""

import numpy as np
from scipy.spatial import KDTree

from ift.inference.photons.placing import interpolating_weights, moved_inside
from ift.inference.photons.stamps import Stamps
from ift.operators import LinearOperator
from ift.runtime import Array
from ift.spaces.arrays import flattened

_TRIALS = 12
# A stamp ends where the image has fallen to this share of its peak.
_FAINT_WING = 2e-3
# Interpolation rings where the cells are too wide for the PSF; this much negative light is borne.
_MOST_RINGING = 0.02


class Optics:
    """The images of points under R, whose target is flat and holds only exposed data."""

    def __init__(self, R: LinearOperator) -> None:
        self.space, self.size = R.domain, R.target.size
        self.apply = flattened(R.apply, R.domain.shape)
        self._transpose = flattened(R.pull_back, R.target.shape)
        self.volumes = np.ravel(self.space.weights)
        self.flat = self.apply(np.ones((1, self.space.size)))[0]
        self.gain = self.correlate(np.ones(self.size))
        """The counts that a unit flux in each cell gives."""
        # A datum lies at the centre of what it sees.
        places = self.space.embed(self.space.positions())
        self._middle = places.mean(axis=0)
        self._places = (self.apply((places - self._middle).T) / self.flat).T
        self._tree = KDTree(self._places, balanced_tree=False)

        rng = np.random.default_rng(0)
        chances = np.maximum(self.gain, 0) ** 2 * self.volumes
        cells = rng.choice(self.space.size, _TRIALS, p=chances / chances.sum())
        shifts = (rng.random((_TRIALS, self.space.ndim)) - 0.5) * self.space.resolution
        reaches, volumes, ringing = np.transpose(
            list(map(self._trial, cells.tolist(), shifts, strict=True))
        )
        self.beam = float(np.median(volumes))
        """The volume over which noise is averaged under a point: (4π σ²)^(ndim/2) if Gaussian."""
        self.width = self.beam ** (1 / self.space.ndim) / np.sqrt(4 * np.pi)
        self.reach = float(max(reaches.max(), self.beam ** (1 / self.space.ndim)))
        self.is_resolved = bool(np.mean(ringing) < _MOST_RINGING)
        """Whether the data tell where in its cell a point lies. If not, it sits at the centre."""

    def correlate(self, data: Array) -> Array:
        """For each cell, Σ `data` × the image of a unit flux in it. It takes rows too."""
        sums = self._transpose(data.reshape(-1, self.size)) / self.volumes
        return sums.reshape(*data.shape[:-1], -1)

    def widened(self, counts: Array) -> Array:
        """Expected counts, blurred twice more."""
        density = self.correlate(counts / self.flat) / np.maximum(self.gain, 1e-9 * self.gain.max())
        return self.apply(density[None])[0]

    def counts(self, positions: Array, fluxes: Array) -> Array:
        """The expected counts of these points."""
        if not len(positions):
            return np.zeros(self.size)
        cells, weights = self._weights(positions)
        return self._image(cells, weights[:, :1] * fluxes[:, None, None])[0]

    def stamps(self, positions: Array) -> tuple[Stamps, Array]:
        """The stamps, and on each the image of a unit flux and its slope per `width` of offset."""
        stamps = Stamps.around(self.space.embed(positions) - self._middle, self._tree, self.reach)
        cells, weights = self._weights(positions)
        weights[:, 1:] *= self.width
        images = np.empty((*weights.shape[:2], stamps.index.shape[1]))
        for group in stamps.groups:
            images[group] = stamps.cut(group, self._image(cells[group], weights[group]))
        return stamps, images

    def _weights(self, positions: Array) -> tuple[Array, Array]:
        if self.is_resolved:
            return interpolating_weights(self.space, positions)
        return self.space.nearest_cells(positions)[:, None], np.ones((len(positions), 1, 1))

    def _image(self, cells: Array, weights: Array) -> Array:
        fluxes = [
            np.bincount(cells.ravel(), w.ravel(), self.space.size) for w in weights.swapaxes(0, 1)
        ]
        return self.apply(np.array(fluxes) / self.volumes)

    def _trial(self, cell: int, shift: Array) -> tuple[float, float, float]:
        """For a point in this cell: the reach and the beam, and its ringing once it is shifted."""
        centre = self.space.cell_positions(np.array([cell]))
        image = self._image(np.array([[cell]]), np.ones((1, 1, 1)))[0]
        blur = image / self.flat
        lit = self._places[np.abs(blur) >= _FAINT_WING * blur.max()]
        reach = np.linalg.norm(lit + self._middle - self.space.embed(centre), axis=1).max()
        cells, weights = interpolating_weights(self.space, moved_inside(self.space, centre, shift))
        shifted = self._image(cells, weights[:, :1])[0]
        ringing = -shifted[shifted < 0].sum() / np.abs(shifted).sum()
        return reach + self.space.resolution / 2, image.sum() / (image @ blur), ringing
