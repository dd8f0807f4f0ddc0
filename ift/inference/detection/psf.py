"""A source profile as it is seen through a point spread function."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ift.inference.detection.profiles import Gaussian, RoundProfile, SourceProfile
from ift.runtime import Array
from ift.spaces import Space
from ift.spaces.arrays import describe_bad, last_axes, length_of

# The narrowest Gaussian, in cells, whose sum over the cells does not depend on where it lies.
_SMOOTH_WIDTH = 0.7
_MARGIN = 3
_NEGLIGIBLE = 1e-5
_LONGEST_SIDE = 257


class Blurred(SourceProfile):
    """Σ weight × profile(offset − lag) over the cells of a PSF, whose weights are scaled to sum 1.

    An array's centre is at (size − 1) / 2, between cells if the size is even.
    """

    def __init__(
        self, profile: SourceProfile, psf: Callable[[Array], Array] | ArrayLike, space: Space
    ) -> None:
        self._profile, self.extras = profile, profile.extras
        patch = space.patches(space.cell_positions(np.array([0])), space.resolution)
        self._steps = [space.resolution] * space.ndim
        if patch.is_lattice:
            self._steps = [np.ptp(o) / (o.size - 1) or space.resolution for o in patch.offsets]
        elif not callable(psf):
            raise TypeError(f"on {space}, give the PSF as a function of distance")
        weights = self._sampled(psf) if callable(psf) else np.asarray(psf, float)
        self._weights = _normalised(weights, space.ndim)

        distances = length_of(self._lags).ravel()
        order = np.argsort(-distances)
        heights = np.abs(self._weights).ravel() / self._weights.max()
        self._envelope, self._distances = np.maximum.accumulate(heights[order]), distances[order]
        area = math.prod(self._steps) / self._weights.max()
        self._width = area ** (1 / space.ndim) / math.sqrt(2 * math.pi)
        self.resolves_points = isinstance(profile, Gaussian)
        if self.resolves_points:
            self._weights = _sharpened(self._weights)

    def __call__(self, offsets: Sequence[Array], shape: Sequence[Array]) -> Array:
        total, lags = np.zeros(()), self._lags
        for index in np.argwhere(np.abs(self._weights) > _NEGLIGIBLE * self._weights.max()):
            moved = [offset - lag[i] for offset, lag, i in zip(offsets, lags, index, strict=True)]
            total = total + self._weights[*index] * self._before_blur(moved, shape)
        return total

    def on_lattice(self, offsets: Sequence[Array], shape: Sequence[Array]) -> Array:
        from scipy.signal import fftconvolve

        axes, wider = last_axes(len(offsets)), []
        for axis, offset, lags, step in zip(axes, offsets, self._lags, self._steps, strict=True):
            line = lags[0] + step * np.arange(offset.shape[axis] + len(lags) - 1)
            wider.append(np.take(offset, [0], axis) + line.reshape(-1, *[1] * (-1 - axis)))
        sharp = self._before_blur(wider, shape)
        weights = np.expand_dims(self._weights, tuple(range(sharp.ndim - len(axes))))
        return fftconvolve(sharp, weights, "valid", axes)

    def width(self, shape: Sequence[Array]) -> Array:
        return np.hypot(self._profile.width(shape), self._width)

    def sampled_width(self, shape: Sequence[Array]) -> Array:
        extra = _SMOOTH_WIDTH * min(self._steps) * self.resolves_points
        return np.hypot(self._profile.width(shape), extra)

    def reach(self, shape: Sequence[Array], level: Any) -> Array:
        own = np.interp(level, self._envelope, self._distances)
        return np.hypot(self._profile.reach(shape, level), own)

    def flux(self, shape: Sequence[Array], ndim: int) -> Array:
        return self._profile.flux(shape, ndim)

    @property
    def _lags(self) -> list[Array]:
        sizes = zip(self._weights.shape, self._steps, strict=True)
        return [(np.arange(size) - (size - 1) / 2) * step for size, step in sizes]

    def _before_blur(self, offsets: Sequence[Array], shape: Sequence[Array]) -> Array:
        """A Gaussian takes on the blur that `_sharpened` removed, so points are not aliased."""
        if not self.resolves_points:
            return self._profile(offsets, shape)
        value = np.ones(())
        for offset, step in zip(offsets, self._steps, strict=True):
            wider = np.hypot(shape[0], _SMOOTH_WIDTH * step)
            value = value * (self._profile([offset], [wider]) * (shape[0] / wider))
        return value

    def _sampled(self, psf: Callable[[Array], Array]) -> Array:
        cell = min(self._steps)
        reach = RoundProfile(lambda r: psf(r * cell)).reach([np.array(cell)], 10 * _NEGLIGIBLE)
        counts = [min(math.ceil(reach / step), _LONGEST_SIDE // 2) for step in self._steps]
        return psf(
            length_of(np.arange(-n, n + 1) * s for n, s in zip(counts, self._steps, strict=True))
        )


def _normalised(weights: Array, ndim: int) -> Array:
    if weights.ndim != ndim or not weights.size or max(weights.shape) > _LONGEST_SIDE:
        raise ValueError(
            f"the PSF has shape {weights.shape}, but needs {ndim} axes of at most "
            f"{_LONGEST_SIDE} cells"
        )
    if not np.isfinite(weights).all():
        raise ValueError(describe_bad(~np.isfinite(weights), weights, "PSF values are not finite"))
    if not weights.sum() > 1e-9 * np.abs(weights).sum():
        raise ValueError("the PSF must have a positive sum, so that it can be scaled to 1")
    return weights / weights.sum()


def _sharpened(weights: Array) -> Array:
    """The weights of narrow Gaussians, one on each cell, that add up to the PSF."""
    weights = np.pad(weights, _MARGIN)
    for axis, size in enumerate(weights.shape):
        lags = np.subtract.outer(np.arange(size), np.arange(size)) / _SMOOTH_WIDTH
        blur = np.exp(-0.5 * lags**2) / (math.sqrt(2 * math.pi) * _SMOOTH_WIDTH)
        weights = np.moveaxis(np.tensordot(np.linalg.inv(blur), weights, (1, axis)), 0, axis)
    return weights / weights.sum()
