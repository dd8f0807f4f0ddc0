"""The only caller of ducc0's transforms on regular grids. All act on the given axes of a batch."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from ducc0 import fft

from ift.runtime import Array, threads_for
from ift.spaces.arrays import batch_of, last_axes

_LARGEST_QUICK_PRIME = 37


def fast_size(least: int) -> int:
    """The first length from `least` on that transforms quickly."""
    return fft.good_size(least, True)


def is_slow(size: int) -> bool:
    """Whether a length has a large prime factor, which makes transforms several times slower."""
    for prime in range(2, _LARGEST_QUICK_PRIME + 1):
        while size % prime == 0:
            size //= prime
    return size > 1


def fourier(values: Array, axes: Sequence[int], forward: bool = True) -> Array:
    """The complex transform, without normalisation."""
    values = np.asarray(values, complex)
    return fft.c2c(values, axes, forward=forward, nthreads=threads_for(values.size))


def real_fourier(values: Array) -> Array:
    """The half of the transform over all axes that a real array needs."""
    return fft.r2c(values, nthreads=threads_for(values.size))


def hartley(values: Array, axes: Sequence[int]) -> Array:
    """Sums against cos + sin along each axis in turn: real, and its own transpose."""
    return fft.separable_fht(values, axes, nthreads=threads_for(values.size)) if axes else values


def cosine(values: Array, axes: Sequence[int], forward: bool) -> Array:
    """The orthonormal transform whose waves are mirrored at the edges of the box."""
    if not axes:
        return values
    return fft.dct(values, 2 if forward else 3, axes, inorm=1, nthreads=threads_for(values.size))


class Circulant:
    """Pad with zeros to a periodic box, multiply the real transform by `transfer`, and crop.

    The transforms have the precision of `transfer`.
    """

    def __init__(self, shape: tuple[int, ...], box: tuple[int, ...], transfer: Array) -> None:
        self._shape, self._box = shape, box
        # Past its last gain a smoothing filter has nothing to transform.
        used = np.flatnonzero(transfer.any(axis=last_axes(len(box))[:-1]))
        self._transfer = transfer[..., : used.max(initial=0) + 1] / math.prod(box)
        self._dtype = self._transfer.real.dtype

    def __call__(self, values: Array) -> Array:
        shape, box = self._shape, self._box
        batch = batch_of(values, shape)
        others = last_axes(len(shape))[:-1]
        rows: Any = (..., *(slice(size) for size in shape[:-1]), slice(None))
        if box[-1] > shape[-1]:
            padded = np.zeros((*values.shape[:-1], box[-1]), self._dtype)
            padded[..., : shape[-1]] = values
            values = padded
        allocate = np.empty if box[:-1] == shape[:-1] else np.zeros
        spectrum = allocate((*batch, *box[:-1], box[-1] // 2 + 1), np.result_type(self._dtype, 1j))
        band, rest = np.split(spectrum, [self._transfer.shape[-1]], axis=-1)
        threads = threads_for(2 * spectrum.size)

        # Rows of the padding hold only zeros, so the last axis skips them both ways.
        fft.r2c(np.asarray(values, self._dtype), [-1], out=spectrum[rows], nthreads=threads)
        if others:
            fft.c2c(band, others, out=band, nthreads=threads)
        band *= self._transfer
        rest[...] = 0
        if others:
            fft.c2c(band, others, forward=False, out=band, nthreads=threads)
        result = fft.c2r(spectrum[rows], [-1], lastsize=box[-1], forward=False, nthreads=threads)
        return result[..., : shape[-1]]


class Correlator:
    """Σ_k weights[k] values[x + k] on a periodic box, for several weights, in single precision."""

    def __init__(self, weights: Array, box: Sequence[int]) -> None:
        padded = np.zeros((len(weights), *box))
        padded[tuple(map(slice, weights.shape))] = weights
        self._axes = last_axes(len(box))
        self._transfers = (fft.r2c(padded, self._axes).conj() / np.prod(box)).astype(np.complex64)

    def __call__(self, values: Array) -> Array:
        spectra = fft.r2c(np.asarray(values, np.float32)) * self._transfers
        return fft.c2r(
            spectra, self._axes, values.shape[-1], forward=False, allow_overwriting_input=True
        )
