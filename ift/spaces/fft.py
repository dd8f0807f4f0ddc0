"""Transforms on regular grids: ducc0's on the host, and on a device those of its own library.

All act on the given axes of a batch.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from ducc0 import fft

from ift.runtime import Array, threads_for
from ift.spaces.arrays import batch_of, cut, last_axes, zero_padded
from ift.spaces.devices import Constant, as_dtype, dtype_of, namespace, on_device, to_host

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
    values = as_dtype(values, complex)
    if on_device(values):
        library = namespace(values).fft
        if forward:
            return library.fftn(values, axes=axes)
        return library.ifftn(values, axes=axes, norm="forward")
    return fft.c2c(values, axes, forward=forward, nthreads=threads_for(values.size))


def real_fourier(values: Array) -> Array:
    """The half of the transform over all axes that a real array needs."""
    if on_device(values):
        return namespace(values).fft.rfftn(values)
    return fft.r2c(values, nthreads=threads_for(values.size))


def hartley(values: Array, axes: Sequence[int]) -> Array:
    """Sums against cos + sin along each axis in turn: real, and its own transpose."""
    if not axes:
        return values
    if not on_device(values):
        return fft.separable_fht(values, axes, nthreads=threads_for(values.size))
    xp = namespace(values)
    for axis in axes:
        spectrum = xp.fft.fft(as_dtype(values, _complex_type(values)), axis=axis)
        values = xp.real(spectrum) - xp.imag(spectrum)
    return values


def cosine(values: Array, axes: Sequence[int], forward: bool) -> Array:
    """The orthonormal transform whose waves are mirrored at the edges of the box."""
    if not axes:
        return values
    if not on_device(values):
        kind = 2 if forward else 3
        # A lone line takes twice as long on two threads.
        threads = threads_for(values.size) if values.size > values.shape[axes[0]] else 1
        return fft.dct(values, kind, axes, inorm=1, nthreads=threads)
    # The cosines are the real parts of the waves of twice the box, moved by half a cell.
    xp = namespace(values)
    for axis in axes:
        size, later = values.shape[axis], (-1 - axis) % values.ndim
        shifts = _half_cell_shifts(size, later, _complex_type(values)).like(values)
        if forward:
            waves = shifts * cut(xp.fft.rfft(values, n=2 * size, axis=axis), axis, slice(size))
        else:
            waves = cut(xp.fft.fft(shifts * values, n=2 * size, axis=axis), axis, slice(size))
        values = xp.real(waves)
    return values


@lru_cache(maxsize=32)
def _half_cell_shifts(size: int, later_axes: int, dtype: np.dtype) -> Constant:
    k = np.arange(size).reshape(size, *(1,) * later_axes)
    norms = np.sqrt(np.where(k == 0, 1, 2) / size)
    return Constant((norms * np.exp(-0.5j * np.pi * k / size)).astype(dtype))


def _complex_type(values: Array) -> np.dtype:
    return np.promote_types(dtype_of(values), np.complex64)


def used_width(gains: Array) -> int:
    """Up to the last gain along the last axis. Past it a filter has nothing to transform."""
    is_used = namespace(gains).any(gains != 0, axis=last_axes(gains.ndim)[:-1])
    return int(to_host(is_used).nonzero()[0].max(initial=0)) + 1


class Circulant:
    """Pad with zeros to a periodic box, multiply the real transform by `transfer`, and crop.

    The transforms have the precision of `transfer`.
    """

    def __init__(self, shape: tuple[int, ...], box: tuple[int, ...], transfer: Array) -> None:
        self._shape, self._box, self._axes = shape, box, last_axes(len(box))
        self._width = used_width(transfer)
        self._transfer = Constant(transfer[..., : self._width] / math.prod(box))
        self._dtype = np.finfo(dtype_of(transfer)).dtype
        self._rows: Any = (..., *map(slice, shape[:-1]), slice(None))

    def __call__(self, values: Array) -> Array:
        values = as_dtype(values, self._dtype)
        rows = self._on_device(values) if on_device(values) else self._on_host(values)
        return rows[..., : self._shape[-1]]

    def _on_device(self, values: Array) -> Array:
        library = namespace(values).fft
        band = library.rfftn(values, s=self._box, axes=self._axes)[..., : self._width]
        band *= self._transfer.like(band)
        return library.irfftn(band, s=self._box, axes=self._axes, norm="forward")[self._rows]

    def _on_host(self, values: Array) -> Array:
        shape, box, others = self._shape, self._box, self._axes[:-1]
        rows = zero_padded(values, -1, box[-1])
        # Rows of the padding hold only zeros, so the last axis skips them both ways.
        if box[:-1] == shape[:-1]:
            threads = threads_for(rows.size)
            spectrum = filled = fft.r2c(rows, [-1], nthreads=threads)
        else:
            half = (*batch_of(values, shape), *box[:-1], box[-1] // 2 + 1)
            spectrum = np.zeros(half, _complex_type(values))
            threads = threads_for(2 * spectrum.size)
            filled = fft.r2c(rows, [-1], out=spectrum[self._rows], nthreads=threads)
        band = spectrum
        if self._width < spectrum.shape[-1]:
            band = spectrum[..., : self._width]
            spectrum[..., self._width :] = 0
        if others:
            fft.c2c(band, others, out=band, nthreads=threads)
        band *= self._transfer.host
        if others:
            fft.c2c(band, others, forward=False, out=band, nthreads=threads)
        # A padded copy is ours to write over.
        out = None if rows is values else rows
        return fft.c2r(filled, [-1], lastsize=box[-1], forward=False, out=out, nthreads=threads)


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
