"""The sky e^s + points as a function of standard normal unknowns, and its derivative."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, diags_array, vstack

from ift.operators.interferometer import Interferometer
from ift.runtime import Array
from ift.solvers.prior import Waves

# The prior of a point is this many times as wide as the sky's flux, and as a cell.
_FLUX_WIDTH, _POSITION_WIDTH = 3.0, 2.0
_SMALL_SHIFT = 1e-5


@dataclass(frozen=True, eq=False)
class Sky:
    """`latent` holds a number for each wave, the points' fluxes, and their shifts axis by axis."""

    R: Interferometer
    waves: Waves
    flux: float
    """A guess of the total flux, on which the priors are centred."""
    anchors: Array
    """Where the points were found."""
    latent: Array

    @cached_property
    def diffuse(self) -> Array:
        return self.flux / self.R.domain.volume * np.exp(self.log_change(self.latent))

    @cached_property
    def image(self) -> Array:
        return self.diffuse + self.fluxes @ self._points if len(self.anchors) else self.diffuse

    @property
    def white(self) -> Array:
        return self.latent[: self.waves.modes.size]

    @property
    def fluxes(self) -> Array:
        return self.point_changes(self.latent)[:, 0]

    @property
    def positions(self) -> Array:
        return self.anchors + self.point_changes(self.latent)[:, 1:]

    def log_change(self, latent: Array) -> Array:
        """What a change of the unknowns does to s."""
        modes = self.waves.modes
        return self.waves.color(latent[: modes.size].reshape(modes.shape)).ravel()

    def point_changes(self, latent: Array) -> Array:
        """What it does to the flux and to each coordinate, with a row for each point."""
        return self._by_point(latent) * self._widths

    def push(self, latent: Array) -> Array:
        """The derivative of the image along a change of the unknowns."""
        change = self.diffuse * self.log_change(latent)
        if len(self.anchors):
            change += self._point_slopes.T @ latent[self.waves.modes.size :]
        return change

    def pull(self, image: Array, diffuse_only: Array | float = 0.0) -> Array:
        """The transpose of `push`; `diffuse_only` is added to the image, but not for the points."""
        weighted = (self.diffuse * (image + diffuse_only)).reshape(self.R.domain.shape)
        latent = self.waves.color_transpose(weighted).ravel()
        return np.concatenate([latent, self._point_slopes @ image]) if len(self.anchors) else latent

    def moved(self, step: Array) -> Sky:
        return replace(self, latent=self.latent + step)

    def with_waves(self, waves: Waves) -> Sky:
        """The same sky under another spectrum."""
        ratios = np.ones(len(self.latent))
        old, new = np.sqrt(self.waves.power).ravel(), np.sqrt(waves.power).ravel()
        np.divide(old, new, out=ratios[: len(new)], where=new > 0)
        return replace(self, waves=waves, latent=self.latent * ratios)

    def with_points(self, kept: Array, found: Array) -> Sky:
        """With the `kept` points, and with new ones without flux at the positions `found`."""
        points = np.pad(self._by_point(self.latent)[kept], [(0, len(found)), (0, 0)])
        latent = np.concatenate([self.white, points.T.ravel()])
        return replace(self, anchors=np.vstack([self.anchors[kept], found]), latent=latent)

    def _by_point(self, latent: Array) -> Array:
        return latent[self.waves.modes.size :].reshape(len(self._widths), len(self.anchors)).T

    @cached_property
    def _widths(self) -> Array:
        space = self.R.domain
        return np.array(
            [_FLUX_WIDTH * self.flux, *[_POSITION_WIDTH * space.resolution] * space.ndim]
        )

    @cached_property
    def _points(self) -> csr_array:
        return self.R.point_images(self.positions)

    @cached_property
    def _point_slopes(self) -> csr_array:
        slopes, images = [self._widths[0] * self._points], self.R.point_images
        for shift in np.diag(_SMALL_SHIFT * self._widths[1:]):
            rise = images(self.positions + shift) - images(self.positions - shift)
            slopes.append(diags_array(self.fluxes / (2 * _SMALL_SHIFT)) @ rise)
        return csr_array(vstack(slopes))
