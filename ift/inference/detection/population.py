"""The prior on sources, and the local coordinates in which they are fitted."""

from dataclasses import dataclass

import numpy as np

from ift.inference.detection.ranges import Uniform
from ift.inference.detection.sources import Sources
from ift.runtime import Array


@dataclass(frozen=True)
class Population(Sources):
    """Sources with priors. Amplitudes are in units of the typical noise.

    A local point is a source's offset from a patch's centre, followed by the prior quantiles of
    its shape. So the prior is flat in local points.
    """

    amplitude: Uniform
    radius: Uniform

    @property
    def shape_priors(self) -> list[Uniform]:
        return [self.radius, *self.profile.extras.values()]

    @property
    def smallest_width(self) -> float:
        return float(self.widths(self.typical(np.array([self.radius.low])))[0])

    def typical(self, radii: Array) -> Array:
        """Unit sources of these radii at the origin, with the median of every other parameter."""
        extras = [prior.value(0.5) for prior in self.profile.extras.values()]
        columns = np.broadcast_arrays(*[0.0] * self.space.ndim, 1.0, radii, *extras)
        return np.stack(columns, axis=-1)

    def split(self, points: Array) -> tuple[Array, list[Array]]:
        """The shifts and the shapes of local points."""
        ndim = self.space.ndim
        priors = enumerate(self.shape_priors, ndim)
        return points[..., :ndim], [prior.value(points[..., axis]) for axis, prior in priors]

    def to_points(self, rows: Array, centres: Array) -> Array:
        shapes = zip(self.shape_priors, self.shapes(rows), strict=True)
        quantiles = np.stack([prior.quantile(part) for prior, part in shapes], axis=-1)
        return np.concatenate([self.space.offsets(centres, self.positions(rows)), quantiles], -1)

    def to_rows(self, points: Array, amplitudes: Array, centres: Array) -> Array:
        shifts, shapes = self.split(points)
        positions = self.space.moved(centres, shifts)
        return np.concatenate([positions, np.stack([amplitudes, *shapes], axis=-1)], axis=-1)

    def measures(self, points: Array, amplitudes: Array) -> Array:
        """What is reported of local points: (shift..., amplitude, shape..., flux)."""
        shifts, shapes = self.split(points)
        flux = amplitudes * self.profile.flux(shapes, self.space.ndim)
        return np.concatenate([shifts, np.stack([amplitudes, *shapes, flux], axis=-1)], axis=-1)

    def scales(self, points: Array, shift: float) -> Array:
        """For each coordinate of local points: `shift` widths for offsets, and 1 for quantiles."""
        scales = np.ones(points.shape)
        scales[..., : self.space.ndim] = (
            shift * self.profile.width(self.split(points)[1])[..., None]
        )
        return scales
