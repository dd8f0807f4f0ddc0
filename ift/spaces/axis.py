"""The waves along one axis of a regular grid: a quadrature rule for the integral over k."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ift.runtime import Array

# In units of 1 / period. The window is as narrow as it can be while its own kernel still falls to
# 2e-5 within half a period, and its edge lies four widths from k = 0.
_WINDOW_WIDTH = 1.65
_WINDOW_EDGE = 4 * _WINDOW_WIDTH
_GRADING_STEP = 0.4
SHORTEST_GRADED_PERIOD = 32


@dataclass(frozen=True)
class Axis:
    """`cells` cells at the start of a periodic line of `period` cells.

    The line's own waves are evenly spaced in k. Correlations much longer than the box would need a
    line too long to transform, so with `finest` a smooth window hands the lowest wavenumbers to a
    few dozen long waves. These crowd towards k = 0, down to `finest` times the even spacing.
    """

    cells: int
    distance: float
    period: int
    finest: float | None = None

    @cached_property
    def k(self) -> Array:
        """Wavenumbers: the even waves in FFT order, then the long waves."""
        even = np.fft.fftfreq(self.period, self.distance)
        return np.concatenate([even, self._long_rule[0] * self._spacing])

    @cached_property
    def measure(self) -> Array:
        """The share of dk that each wave stands for."""
        if self.finest is None:
            return np.full(self.period, self._spacing)
        nodes, widths = self._long_rule
        even = np.maximum(1 - _window(np.fft.fftfreq(self.period, 1 / self.period)), 0)
        return np.concatenate([even, widths * _window(nodes)]) * self._spacing

    @cached_property
    def long_waves(self) -> Array:
        """cos + sin of each long wave on the cells, of shape (waves, cells)."""
        phase = np.outer(self.k[self.period :], 2 * np.pi * self.distance * np.arange(self.cells))
        return np.sqrt(2) * np.sin(phase + np.pi / 4)

    @property
    def _spacing(self) -> float:
        return 1 / (self.period * self.distance)

    @cached_property
    def _long_rule(self) -> tuple[Array, Array]:
        """The trapezoid rule in t for k = asinh(finest · sinh t), which converges exponentially."""
        if self.finest is None:
            return np.empty(0), np.empty(0)
        count = math.ceil(2 * _WINDOW_EDGE - math.log(self.finest) / _GRADING_STEP)
        t = _GRADING_STEP * np.arange(-count, count + 1)
        stretched = self.finest * np.sinh(t)
        widths = self.finest * np.cosh(t) / np.hypot(1, stretched)
        return np.arcsinh(stretched) / _GRADING_STEP, widths


def _window(k: Array) -> Array:
    from scipy.special import ndtr

    def box(k: Array | float) -> Array:
        return ndtr((k + _WINDOW_EDGE) / _WINDOW_WIDTH) - ndtr((k - _WINDOW_EDGE) / _WINDOW_WIDTH)

    return box(-np.abs(k)) / box(0.0)
