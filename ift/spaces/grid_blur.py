"""Convolution kernels on regular grids."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from ift.runtime import Array
from ift.spaces import fft
from ift.spaces.arrays import describe_bad, length_of, sphere_area, wrapped
from ift.spaces.modes import Blur
from ift.spaces.spectrum import Profile, evaluate

_NEGLIGIBLE = 1e-10
_SUMMED_CELLS = 1 << 20


def blur(
    kernel: Profile | Array,
    shape: tuple[int, ...],
    distances: Sequence[float],
    periodic: Sequence[bool],
) -> Blur:
    """The convolution with a function of distance or a centred array of cell weights."""
    if callable(kernel):
        weights = _sampled(kernel, shape, distances, periodic)
    else:
        weights = _centred(np.asarray(kernel) * np.float64(1), len(shape))
    box = tuple(
        size if wraps else fft.fast_size(size + width // 2)
        for size, width, wraps in zip(shape, weights.shape, periodic, strict=True)
    )
    on_box = weights
    for axis, size in enumerate(box):
        on_box = wrapped(on_box, axis, size)
    transfer = fft.real_fourier(on_box)

    def in_precision(dtype: type) -> Blur:
        gains: Array = transfer.astype(dtype)
        forward, backward = (fft.Circulant(shape, box, each) for each in (gains, gains.conj()))
        single = partial(in_precision, np.complex64)
        return Blur(forward, backward, lambda modes: modes.power_gains(weights), single)

    return in_precision(np.complex128)


def _centred(weights: Array, ndim: int) -> Array:
    """Weights of odd size. An even axis has its centre between two cells, and is shared out."""
    if weights.ndim != ndim or not weights.size:
        raise ValueError(f"the kernel has shape {weights.shape}, but the space has {ndim} axes")
    if np.iscomplexobj(weights):
        raise ValueError("the kernel's weights must be real")
    if not np.isfinite(weights).all():
        raise ValueError(
            describe_bad(~np.isfinite(weights), weights, "kernel weights are not finite")
        )
    for axis, size in enumerate(weights.shape):
        if size % 2 == 0:
            weights = np.insert(weights, size, 0, axis) / 2 + np.insert(weights, 0, 0, axis) / 2
    return weights


def _sampled(
    kernel: Profile, shape: tuple[int, ...], distances: Sequence[float], periodic: Sequence[bool]
) -> Array:
    """The kernel at cell centres, scaled to sum to 1 over all space and not just the box."""
    ndim, cell_volume = len(shape), math.prod(distances)

    def on_lags(radius: float, limits: Sequence[float]) -> tuple[Array, Array]:
        reach = (int(min(radius / d, limit)) for d, limit in zip(distances, limits, strict=True))
        r = length_of(np.arange(-n, n + 1) * d for n, d in zip(reach, distances, strict=True))
        return r, evaluate(kernel, r, "kernel", "distance")

    # Cells add up the core; an integral over shells adds what lies too far out for that.
    summed_radius = (_SUMMED_CELLS * cell_volume) ** (1 / ndim) / 2
    radii = np.geomspace(min(distances) / 100, 1e6 * summed_radius, 8000)
    shells = evaluate(kernel, radii, "kernel", "distance") * sphere_area(ndim) * radii**ndim
    shells = shells * np.log(radii[1] / radii[0]) / cell_volume
    beyond = np.cumsum(np.abs(shells[::-1]))[::-1]
    extent = radii[np.count_nonzero(beyond[:-1] > _NEGLIGIBLE * beyond[0])]

    # Along a periodic axis the kernel is folded onto the box, however far it reaches.
    axes = zip(shape, distances, periodic, strict=True)
    limits = [max(2 * n, summed_radius / d) if wraps else n - 1 for n, d, wraps in axes]
    weights = on_lags(extent, limits)[1]
    if all(periodic):
        total = weights.sum()
    else:
        r, core = on_lags(min(extent, summed_radius), [np.inf] * ndim)
        total = core[r <= summed_radius].sum() + shells[radii > summed_radius].sum()
        if shells[-len(radii) // 20 :].sum() > 1e-3 * abs(total):
            raise ValueError("the kernel falls too slowly with distance to have a finite integral")
    if not abs(total) > 1e-9 * np.abs(weights).sum():
        raise ValueError(
            "the kernel sums to 0 over the cells, so it cannot be scaled to unit integral; "
            "pass an array of weights or transfer= instead"
        )
    return weights / total
