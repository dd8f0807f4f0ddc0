"""Spherical harmonics as the waves of a covariance."""

from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from ift.runtime import Array
from ift.spaces import sht
from ift.spaces.arrays import ArrayMap
from ift.spaces.devices import on_host, to_host
from ift.spaces.modes import Between, HarmonicModes, Modes, PairCovariance

_NODES_PER_MULTIPOLE, _TABLE_ROWS_PER_NODE = 16, 32


class SphereModes(HarmonicModes):
    """The covariance of two cells is Σ (2ℓ + 1) C_ℓ P_ℓ(cos angle) / 4π."""

    has_points = is_closed = True

    def __init__(self, sphere: Any) -> None:
        super().__init__(sphere, mean_square=1 / (4 * np.pi))
        self._rings = sphere._rings

    def within(self, weights: Array) -> Modes:
        modes = copy(self)
        modes._rings = sht.rings_with(to_host(weights), self._space._rings)
        return modes

    def filter(self, power: Array, dtype: type = np.float64) -> ArrayMap:
        # Multipoles past the last that has power need no transform.
        degrees, power = self.wavenumbers[0], to_host(power)
        lmax = int(degrees[power != 0].max(initial=0))
        gains = power[degrees <= lmax].astype(dtype)
        return on_host(sht.filter_by(gains, lmax, self._rings, self._space.size))

    def points(self, cells: Array) -> list[Array]:
        return [np.stack([axis[cells] for axis in self._directions], axis=-1)]

    def pair_covariance(self, power: Array) -> PairCovariance:
        from scipy.interpolate import CubicSpline

        series = np.bincount(self.wavenumbers[0].astype(int), power) / (4 * np.pi)
        angles = np.linspace(0, np.pi, _NODES_PER_MULTIPOLE * len(series) + 64)
        values = np.polynomial.legendre.legval(np.cos(angles), series)
        # The table runs over the chord, which is quicker to find than the angle.
        rows = _TABLE_ROWS_PER_NODE * len(angles)
        half_chords = np.minimum(np.arange(rows + 2) / rows, 1)
        table = CubicSpline(angles, values, bc_type="clamped")(2 * np.arcsin(half_chords))
        slopes = np.diff(table)

        def among(cells: Array) -> Between:
            axes = [axis[cells] * (rows / 2) for axis in self._directions]

            def between(a: Any, b: Any) -> Array:
                place = np.sqrt(sum((axis[a] - axis[b]) ** 2 for axis in axes))
                row = place.astype(np.intp)
                return table[row] + slopes[row] * (place - row)

            return between

        return among

    @cached_property
    def _directions(self) -> tuple[Array, ...]:
        theta, phi = (axis.ravel() for axis in self._space.coordinates())
        return np.sin(theta) * np.cos(phi), np.sin(theta) * np.sin(phi), np.cos(theta)
