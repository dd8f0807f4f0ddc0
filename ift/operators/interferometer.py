"""The response of a radio interferometer to a flat sky."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from ift.field import Field
from ift.operators.linear import LinearOperator
from ift.runtime import Array
from ift.spaces import DataSpace, RGSpace, fft, nufft
from ift.spaces.arrays import ArrayMap, batch_of, describe_bad
from ift.spaces.stencils import Stencil, product_stencil

# A point between cells is a windowed sinc over this many cells each way.
_POINT_REACH, _WINDOW_SHAPE = 8, 9.0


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
        self.uv = _checked(uv, space.ndim)
        super().__init__(space, DataSpace(len(self.uv), is_complex=True))
        self.beam = self.accept(beam).finite_values("values of the beam")
        if self.beam.shape != space.shape or np.iscomplexobj(self.beam) or (self.beam < 0).any():
            raise ValueError("the primary beam must be one real field that is nowhere negative")
        self._gain = self.beam * space.cell_volume
        self._cycles = self.uv * space.distances
        middle = np.add(space.origin, (np.array(space.shape) // 2 + 0.5) * space.distances)
        self._phases = np.exp(-2j * np.pi * (self.uv @ (middle - centre)))

    def apply(self, x: Array) -> Array:
        images = (self._gain * x).reshape(-1, *self.domain.shape)
        data = np.array([nufft.waves_at(image, self._cycles) for image in images]) * self._phases
        return data.reshape(batch_of(x, self.domain.shape) + self.target.shape)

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
        return lambda x: self._gain * convolve(self._gain * x)

    def point_images(self, positions: Array) -> csr_array:
        """As rows, images with the visibilities of points of unit flux, wherever in their cells.

        They are right to 1e-4 up to 0.3 cycles a cell, and less so within 8 cells of the edge.
        """
        space = self.domain
        index = (positions - space.origin) / space.distances - 0.5
        stencil = product_stencil(map(_sinc_stencil, index.T, space.shape))
        return stencil.matrix() / math.prod(space.distances)


def _sinc_stencil(index: Array, size: int) -> Stencil:
    cells = np.floor(index)[:, None].astype(np.int64) + np.arange(
        1 - _POINT_REACH, 1 + _POINT_REACH
    )
    lags = cells - index[:, None]
    window = np.exp(_WINDOW_SHAPE * (np.sqrt(1 - (lags / _POINT_REACH) ** 2) - 1))
    return Stencil(cells % size, np.sinc(lags) * window * (cells == cells % size), size)


def _checked(uv: ArrayLike, ndim: int) -> Array:
    rows = np.array(uv, float, order="C")
    rows = rows[:, None] if rows.ndim == 1 and ndim == 1 else rows
    if rows.ndim != 2 or rows.shape[1] != ndim or not len(rows):
        raise ValueError(f"uv must have the shape (n, {ndim}) with n ≥ 1, not {rows.shape}")
    if (bad := ~np.isfinite(rows).all(axis=1)).any():
        raise ValueError(describe_bad(bad, rows, "rows of uv are not finite"))
    return rows
