"""Choose the waves of an open grid, so that no correlation wraps round its edges."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from ift.runtime import Array
from ift.spaces.arrays import length_of, outer
from ift.spaces.axis import SHORTEST_GRADED_PERIOD, Axis
from ift.spaces.fft import fast_size
from ift.spaces.spectrum import Profile, evaluate

TOLERANCE = 1e-4
"""The correlation that may be left between opposite edges."""

# A spectrum with a sharp edge or line rings on for ever. Past a large box, less has to do.
_LARGE_BOX, _RINGING_TOLERANCE, _LARGEST_BOX = 1 << 20, 1e-2, 1 << 24
_SMALLEST_TRIAL = 1 << 15
_FINEST = 1e-9


def doubled(axes: Sequence[Axis], is_open: Sequence[bool], factor: float = 2) -> list[Axis]:
    """Each open axis on a line of twice its length, the least that keeps all lags apart."""
    return [
        replace(axis, period=fast_size(math.ceil(factor * axis.cells))) if opened else axis
        for axis, opened in zip(axes, is_open, strict=True)
    ]


def padded(axes: Sequence[Axis], is_open: Sequence[bool], profile: Profile) -> list[Axis]:
    """The cheapest axes on which the sum over waves equals the integral of `profile` over k."""
    if not any(is_open):
        return list(axes)
    size = math.prod(axis.cells for axis in axes)
    trial = doubled(axes, is_open, max(2, (_SMALLEST_TRIAL / size) ** (1 / sum(is_open))))
    tails, _ = _tails(trial, profile)
    too_long = [
        opened and _far(tail) > TOLERANCE for opened, tail in zip(is_open, tails, strict=True)
    ]
    if any(too_long):
        # Long waves make a generous trial box needless, unless the spectrum has sharp features.
        trial = [
            replace(least, period=max(least.period, SHORTEST_GRADED_PERIOD)) if long else axis
            for axis, least, long in zip(trial, doubled(axes, is_open), too_long, strict=True)
        ]
        trial, tails = _lengthened(trial, too_long, profile)
    for index, (axis, tail) in enumerate(zip(trial, tails, strict=True)):
        if is_open[index] and axis.finest is None:
            reach = int(np.count_nonzero(tail > TOLERANCE))
            trial[index] = replace(axis, period=fast_size(axis.cells + reach))
    return trial


def _lengthened(
    axes: list[Axis], too_long: list[bool], profile: Profile
) -> tuple[list[Axis], list[Array]]:
    """Add long waves, and double the lines until what is left to the even waves has decayed."""
    while True:
        axes, error = _graded(axes, too_long, profile)
        tails, variance = _tails(axes, profile)
        left = [
            max(_far(tail), error / variance) if long else 0.0
            for tail, long in zip(tails, too_long, strict=True)
        ]
        box = math.prod(axis.period for axis in axes)
        if max(left) <= (TOLERANCE if box < _LARGE_BOX else _RINGING_TOLERANCE):
            return axes, tails
        if box >= _LARGEST_BOX:
            raise ValueError(
                "the spectrum has a feature too narrow for an open grid: a correlation of "
                f"{max(left):.2g} is left after padding to {box} cells. Widen the feature, or use "
                "periodic=True"
            )
        axes = [
            replace(axis, period=2 * axis.period) if rest > TOLERANCE else axis
            for axis, rest in zip(axes, left, strict=True)
        ]


def _graded(axes: list[Axis], too_long: list[bool], profile: Profile) -> tuple[list[Axis], float]:
    """Axes whose long waves resolve the spectrum at k = 0, and the error of their variance."""

    def with_finest(finest: float) -> tuple[list[Axis], float]:
        graded = [
            replace(axis, finest=finest) if long else axis
            for axis, long in zip(axes, too_long, strict=True)
        ]
        long_waves = [slice(axis.period if axis.finest else 0, None) for axis in graded]
        return graded, np.abs(_weighted(graded, long_waves, profile)).sum()

    finest = 0.5
    while finest > _FINEST:
        graded, variance = with_finest(finest)
        steps = [np.abs(axis.k[axis.k != 0]).min(initial=np.inf) for axis in graded]
        at_zero, beside = evaluate(profile, np.array([0, max(compress(steps, too_long))]))
        central_cell = math.prod(axis.measure[axis.k == 0].sum() for axis in graded)
        if abs(at_zero - beside) * central_cell <= 10 * TOLERANCE * variance:
            # Shifted waves give another sum only if the spectrum has an edge or a line among them.
            return graded, max(abs(with_finest(f * finest)[1] - variance) for f in (0.8, 0.9))
        finest /= 3
    raise ValueError(
        "the spectrum rises so steeply towards k = 0 that the variance on an open grid is "
        "infinite. Flatten it there, as in (k0**2 + k**2)**-2, or use periodic=True"
    )


def _weighted(axes: Sequence[Axis], chosen: Sequence[slice | Array], profile: Profile) -> Array:
    """The variance in each of the chosen waves."""
    k = length_of(axis.k[waves] for axis, waves in zip(axes, chosen, strict=True))
    measure = outer(axis.measure[waves] for axis, waves in zip(axes, chosen, strict=True))
    return evaluate(profile, k) * measure


def _tails(axes: Sequence[Axis], profile: Profile) -> tuple[list[Array], float]:
    """Per axis, the even waves' largest correlation from each lag on; and the total variance."""
    # The spectrum is even along each axis, so a wave can stand for its mirror image too.
    halves, copies = [], []
    for axis in axes:
        even = np.arange(axis.period // 2 + 1)
        long = axis.period + np.flatnonzero(axis.k[axis.period :] >= 0)
        halves.append(np.concatenate([even, long]))
        copies.append(np.where((axis.k[halves[-1]] == 0) | (2 * halves[-1] == axis.period), 1, 2))
    variances = _weighted(axes, halves, profile) * outer(copies)
    total = np.abs(variances).sum() or 1.0

    tails = []
    for index, axis in enumerate(axes):
        half = axis.period // 2 + 1
        marginal = variances.sum(tuple(i for i in range(len(axes)) if i != index)) / copies[index]
        # The cut at the Nyquist wavenumber rings, but that is the grid's doing and counts little.
        resolved = 1 - 0.97 * np.sin(np.pi * np.arange(half) / axis.period) ** 2
        kernel = np.fft.irfft(marginal[:half] * resolved, axis.period, norm="forward")[:half]
        tails.append(np.maximum.accumulate(np.abs(kernel)[::-1])[::-1] / total)
    return tails, total


def _far(tail: Array) -> float:
    """The correlation near half the period, where a trial box ends."""
    return float(tail[int(0.9 * (len(tail) - 1))])
