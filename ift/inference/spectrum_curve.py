"""An unknown power spectrum of one wavenumber: a smooth curve in ln k, plus any peaks."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
from scipy.linalg import block_diag

from ift.runtime import Array

_KNOT_SPACING = 0.4
# The prior's choices of roughness, equally likely: from a bent power law to a spectrum with cliffs.
ROUGHNESSES = (1.5, 3.0, 6.0, 12.0, 24.0)
_LEVEL_SPREAD, _HELD_SPREAD = 5.0, 0.5
_LEVEL_KNOT = 3
# Prior widths of a peak's ln height, its shift in widths, and its ln width.
PEAK_SPREADS = np.array([3.0, 2.0, 1.0])


@dataclass(frozen=True)
class Peak:
    """A bump of power, (1 + x²/6)⁻³ at x widths from its centre, as it was first proposed."""

    height: float
    centre: float
    width: float


@dataclass(frozen=True)
class SpectrumCurve:
    """ln P is a cubic spline in ½ ln(1 + (k / `lowest`)²), with a proper Gaussian prior.

    The parameters are the spline's coefficients, then three for each peak. `roughness` is how much
    the slope may change over one e-fold of k.
    """

    lowest: float
    highest: float
    ndim: int
    roughness: float
    level: float = 0.0
    peaks: tuple[Peak, ...] = ()
    held_from: float = np.inf
    """Past this wavenumber the slope is held close to the centre of its prior."""

    @cached_property
    def knots(self) -> int:
        return int(self._position(np.asarray(self.highest))) + 4

    @property
    def size(self) -> int:
        return self.knots + 3 * len(self.peaks)

    @cached_property
    def prior_mean(self) -> Array:
        steps = (np.arange(self.knots) - _LEVEL_KNOT) * _KNOT_SPACING
        return np.concatenate([self.level - (self.ndim + 2) * steps, np.zeros(3 * len(self.peaks))])

    @property
    def steep_start(self) -> Array:
        """Parameters with less power on small scales than the prior's centre."""
        return self.prior_mean - np.clip(1.2 * (np.arange(self.size) - _LEVEL_KNOT), 0, 6)

    @cached_property
    def prior_precision(self) -> Array:
        """The slope is an Ornstein-Uhlenbeck process round −(ndim + 2); the level a wide normal."""
        spread = 2 + self.roughness / 2
        unit = np.eye(self.knots)
        is_held = np.arange(self.knots - 1) - 0.5 > self._position(np.asarray(self.held_from))
        slopes = np.diff(unit, axis=0) / _KNOT_SPACING
        slopes[is_held] *= spread / _HELD_SPREAD
        memory = np.exp(-_KNOT_SPACING * self.roughness**2 / (2 * spread**2))
        changes = (slopes[1:] - memory * slopes[:-1]) / np.sqrt(1 - memory**2)
        rules = np.vstack([slopes[:1], changes]) / spread
        rules = np.vstack([rules, unit[_LEVEL_KNOT] / _LEVEL_SPREAD])
        return block_diag(rules.T @ rules, *[np.diag(PEAK_SPREADS**-2.0)] * len(self.peaks))

    def with_peak(self, peak: Peak) -> SpectrumCurve:
        return replace(self, peaks=(*self.peaks, peak))

    def power(self, parameters: Array, k: Array) -> Array:
        first, weights = self._spline_weights(k)
        terms = (parameters[first + i] * weight for i, weight in enumerate(weights))
        smooth: Array = np.exp(reduce(np.add, terms))
        return smooth + sum(bump for bump, _, _ in self._bumps(parameters, k))

    def derivatives(self, parameters: Array, k: Array) -> Array:
        """∂P/∂parameter at the wavenumbers `k`, of shape (size, len(k))."""
        first, weights = self._spline_weights(k)
        basis = np.zeros((self.knots, len(k)))
        for i, weight in enumerate(weights):
            basis[first + i, np.arange(len(k))] = weight
        rows = [basis * np.exp(parameters[: self.knots] @ basis)]
        for peak, (bump, offset, width) in zip(self.peaks, self._bumps(parameters, k), strict=True):
            widening = 1 - (self._narrowest / width) ** 2
            slope = offset / (1 + offset**2 / 6)
            rows.append(
                bump * [np.ones(len(k)), slope * peak.width / width, slope * offset * widening]
            )
        return np.vstack(rows)

    @property
    def _narrowest(self) -> float:
        """A peak much narrower than the waves are apart would fall between them."""
        return self.lowest / 2

    def _position(self, k: Array) -> Array:
        return np.log1p((k / self.lowest) ** 2) / (2 * _KNOT_SPACING)

    def _spline_weights(self, k: Array) -> tuple[Array, list[Array]]:
        """The first of each k's four knots, and their weights. Past the end it runs straight."""
        position = self._position(k)
        first = np.minimum(position.astype(int), self.knots - 4)
        t = np.minimum(position - first, 1)
        past = (position - first - t) / 2
        ends = (1 - t) ** 3 / 6, t**3 / 6
        middle = 2 / 3 - t**2 + t**3 / 2
        return first, [ends[0], middle - past, 1 - middle - sum(ends), ends[1] + past]

    def _bumps(self, parameters: Array, k: Array) -> list[tuple[Array, Array, float]]:
        """For each peak: its power, the distance from its centre in widths, and its width."""
        bumps = []
        for peak, (height, shift, spread) in zip(
            self.peaks, parameters[self.knots :].reshape(-1, 3), strict=True
        ):
            width = np.hypot(peak.width * np.exp(spread), self._narrowest)
            offset = (k - peak.centre - shift * peak.width) / width
            bumps.append((peak.height * np.exp(height) / (1 + offset**2 / 6) ** 3, offset, width))
        return bumps
