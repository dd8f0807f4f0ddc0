"""The response of a radio interferometer to a flat sky."""

import math
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import map_coordinates, spline_filter
from scipy.sparse import csr_array

from ift.field import Field
from ift.operators.linear import LinearOperator
from ift.operators.responses import checked_positions
from ift.runtime import Array
from ift.spaces import DataSpace, RGSpace, fft, nufft
from ift.spaces.arrays import ArrayMap, batch_of
from ift.spaces.devices import Constant, on_host
from ift.spaces.stencils import Stencil, product_stencil

# A point between cells is spread over its neighbours, with the weights that best give its waves.
_WIDEST_BAND, _POINT_ACCURACY = 0.49, 1e-7
# The error falls as exp(−π · cells · (½ − band)).
_CELLS_BY_GAP, _MOST_CELLS = 5.5, 48
# Where the beam is 0 it counts as this share of its peak, so that it can be divided out.
_LEAST_BEAM = 1e-30


class Interferometer(LinearOperator):
    """From a brightness I to the visibilities ∫ A I exp(−2πi u·x) dx, with A the primary `beam`.

    `uv` has one row for each visibility, in cycles per unit length, with its columns in array
    order: (v, u) for an image. x is counted from the phase `centre`.
    """

    domain: RGSpace

    def __init__(
        self,
        space: RGSpace,
        uv: ArrayLike,
        beam: Field | ArrayLike = 1.0,
        *,
        centre: ArrayLike = 0.0,
    ) -> None:
        if not isinstance(space, RGSpace) or space.ndim > nufft.MOST_AXES:
            raise TypeError(f"an interferometer sees an RGSpace of up to three axes, not {space}")
        self.uv = checked_positions(space, uv, "the rows of uv")
        if not len(self.uv):
            raise ValueError(f"uv must have shape (n, {space.ndim}) with n ≥ 1, but it is empty")
        super().__init__(space, DataSpace(len(self.uv), is_complex=True))
        self.beam = self.accept(beam).to_host().finite_values("values of the beam")
        if self.beam.shape != space.shape or np.iscomplexobj(self.beam) or (self.beam < 0).any():
            raise ValueError("the primary beam must be one real field that is nowhere negative")
        self._gain = np.maximum(self.beam, _LEAST_BEAM * self.beam.max()) * space.cell_volume
        self._cycles = self.uv * space.distances
        self._bands = np.minimum(np.abs(self._cycles).max(axis=0), _WIDEST_BAND)
        middle = np.add(space.origin, (np.array(space.shape) // 2 + 0.5) * space.distances)
        self._phases = np.exp(-2j * np.pi * (self.uv @ (middle - centre)))

    @on_host
    def apply(self, x: Array) -> Array:
        images = (self._gain * x).reshape(-1, *self.domain.shape)
        data = np.array([nufft.waves_at(image, self._cycles) for image in images]) * self._phases
        return data.reshape(batch_of(x, self.domain.shape) + self.target.shape)

    @on_host
    def apply_transpose(self, y: Array) -> Array:
        rows, shape = (y * self._phases.conj()).reshape(-1, len(self.uv)), self.domain.shape
        images = np.array([nufft.sum_of_waves(row, self._cycles, shape) for row in rows])
        return self._gain * images.reshape(y.shape[:-1] + shape)

    def normal_map(self, weights: Array) -> ArrayMap:
        """x -> Re Rᴴ diag(`weights`) R x on real arrays: a convolution with the dirty beam."""
        shape = self.domain.shape
        box = tuple(fft.fast_size(2 * size) for size in shape)
        dirty_beam = np.fft.ifftshift(nufft.sum_of_waves(weights, self._cycles, box).real)
        # No two cells are half the box apart, and only there is the kernel not even.
        convolve = fft.Circulant(shape, box, fft.real_fourier(dirty_beam).real)
        gain = Constant(self._gain)
        return lambda x: gain.like(x) * convolve(gain.like(x) * x)

    def point_images(self, positions: Array) -> csr_array:
        """As rows, images with the visibilities of points of unit flux, wherever in their cells.

        With four cells to the finest fringe they are right to 1e-6, and at the edge to 1e-2.
        """
        space = self.domain
        index = (positions - space.origin) / space.distances - 0.5
        index = np.clip(index, -0.5, np.subtract(space.shape, 0.5))
        stencil = product_stencil(
            map(_point_stencil, index.T, space.shape, self._bands, strict=True)
        )
        # The point is seen through the beam at its own place, not at that of each cell.
        beams = map_coordinates(self._beam_spline, index.T, mode="reflect", prefilter=False)
        weights = stencil.weights * beams[:, None] / self._gain.ravel()[stencil.cells]
        return stencil._replace(weights=weights).matrix()

    @cached_property
    def _beam_spline(self) -> Array:
        return spline_filter(self.beam, mode="reflect")


def _point_stencil(index: Array, size: int, band: float) -> Stencil:
    """Near an edge the cells lie to one side of the point."""
    width = min(math.ceil(_CELLS_BY_GAP / (0.5 - band)), _MOST_CELLS, size)
    first = np.clip(np.floor(index).astype(np.int64) + 1 - width // 2, 0, size - width)
    weights = _waves(index - first, band) @ _from_waves(width, band)
    return Stencil(first[:, None] + np.arange(width), weights, size)


@lru_cache(maxsize=16)
def _from_waves(width: int, band: float) -> Array:
    return np.linalg.pinv(_waves(np.arange(width), band), _POINT_ACCURACY)


def _waves(index: Array, band: float) -> Array:
    """For each place, cosines and sines of up to `band` cycles a cell."""
    phases = 2 * np.pi * np.outer(index, np.linspace(0, band, 2 * _MOST_CELLS))
    return np.hstack([np.cos(phases), np.sin(phases)])
