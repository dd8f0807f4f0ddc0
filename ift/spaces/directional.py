"""The convolution on a regular grid whose gain is a function of the wave vector."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ift.runtime import Array
from ift.spaces import fft
from ift.spaces.arrays import describe_bad, last_axes
from ift.spaces.grid import RGSpace
from ift.spaces.modes import Blur

_MOST_PADDING, _PADDED_CELLS = 16, 1 << 20


def blur_by_gain(grid: RGSpace, gain: Callable[..., Any]) -> Blur:
    """Tabulates the kernel of `gain(*k)` at every lag between two cells."""
    k = np.meshgrid(
        *map(np.fft.fftfreq, _box(grid), grid.distances, strict=True), indexing="ij", sparse=True
    )
    gains = _checked(gain, k)
    if np.abs(_checked(gain, [-x for x in k]) - gains.conj()).max() > 1e-9 * np.abs(gains).max():
        raise ValueError(
            "gain(−k) is not the conjugate of gain(k), so the filter would make real fields "
            "complex; give each of the result's two parts a filter of its own"
        )
    # The real part shares each Nyquist wave between +k and −k.
    kernel = fft.fourier(gains, last_axes(grid.ndim), forward=False).real / gains.size
    for axis, (size, wraps) in enumerate(zip(grid.shape, grid.periodic, strict=True)):
        reach = size // 2 if wraps else size - 1
        lags = np.arange(-reach, reach + 1)
        # On an even circle the two longest lags are the same one.
        shares = np.where(wraps & (2 * np.abs(lags) == size), 0.5, 1)
        kernel = np.moveaxis(np.moveaxis(kernel, axis, -1)[..., lags] * shares, -1, axis)
    return grid.blur_by_kernel(kernel)


def _box(grid: RGSpace) -> list[int]:
    """A far larger periodic box. Its open sides are equal, so that it favours no direction."""
    lengths = np.compress(np.logical_not(grid.periodic), grid.lengths)
    if not lengths.size:
        return list(grid.shape)
    affordable = (lengths.prod() * _PADDED_CELLS / grid.size) ** (1 / lengths.size)
    side = min(affordable, _MOST_PADDING * lengths.max())
    return [
        size if wraps else fft.fast_size(max(2 * size, round(side / distance)))
        for size, distance, wraps in zip(grid.shape, grid.distances, grid.periodic, strict=True)
    ]


def _checked(gain: Callable[..., Any], k: Any) -> Array:
    with np.errstate(divide="ignore", invalid="ignore"):
        gains = gain(*k) + np.zeros(np.broadcast_shapes(*(x.shape for x in k)), complex)
    if not np.isfinite(gains.flat[0]):
        gains.flat[0] = 0
    if (bad := ~np.isfinite(gains)).any():
        vectors = np.stack(np.broadcast_arrays(*k), axis=-1)
        raise ValueError(describe_bad(bad, vectors, "wave vectors have a gain that is not finite"))
    return gains
