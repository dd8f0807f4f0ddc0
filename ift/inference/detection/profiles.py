"""The shapes of sources. A `shape` is the radius followed by a profile's `extras`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from ift.inference.detection.ranges import Uniform
from ift.runtime import Array
from ift.spaces.arrays import sphere_area

# A profile is cut off at this many of its widths, however slowly it falls.
_LONGEST_REACH = 40
_RADII = np.concatenate([[0], np.geomspace(1e-3, 1e4, 4000)])


class SourceProfile(ABC):
    """A source of unit amplitude. All arguments broadcast together."""

    extras: Mapping[str, Uniform] = {}
    """The priors of the parameters after the radius, by name."""

    @abstractmethod
    def __call__(self, offsets: Sequence[Array], shape: Sequence[Array]) -> Array:
        """The value at these offsets from the centre, with one array for each coordinate."""

    @abstractmethod
    def width(self, shape: Sequence[Array]) -> Array:
        """The σ of a Gaussian of about this size."""

    @abstractmethod
    def reach(self, shape: Sequence[Array], level: Any) -> Array:
        """The distance beyond which the source stays under `level` times its peak."""

    @abstractmethod
    def flux(self, shape: Sequence[Array], ndim: int) -> Array:
        """The integral over flat space."""

    def sampled_width(self, shape: Sequence[Array]) -> Array:
        """The width of what is sampled on the cells, which must not fall between them."""
        return self.width(shape)

    def on_lattice(self, offsets: Sequence[Array], shape: Sequence[Array]) -> Array:
        """The same as a call, for offsets that step through cells along one axis each."""
        return self(offsets, shape)


class RoundProfile(SourceProfile):
    """Any function of distance / radius that peaks at 0. It is scaled to 1 there."""

    def __init__(self, function: Callable[[Array], Array]) -> None:
        with np.errstate(over="ignore", under="ignore"):
            values = np.asarray(function(_RADII), float)
        if values.shape != _RADII.shape or not np.isfinite(values).all() or not values[0] > 0:
            raise ValueError(
                "a profile must map an array of distance / radius to finite values, positive at 0"
            )
        self._function, self._peak, self._values = function, values[0], values / values[0]
        self._envelope = np.maximum.accumulate(np.abs(self._values)[::-1])[::-1]
        if self._envelope[-1] > 1e-3:
            raise ValueError("a profile must fall to 0 far from its centre")
        self._width = float(self._reach(math.exp(-0.5)))

    def __call__(self, offsets: Sequence[Array], shape: Sequence[Array]) -> Array:
        return self.at_squares(reduce(np.add, ((offset / shape[0]) ** 2 for offset in offsets)))

    def at_squares(self, squares: Array) -> Array:
        """The value at (distance / radius)²."""
        return self._function(np.sqrt(squares)) / self._peak

    def width(self, shape: Sequence[Array]) -> Array:
        return shape[0] * self._width

    def reach(self, shape: Sequence[Array], level: Any) -> Array:
        return shape[0] * np.minimum(self._reach(level), _LONGEST_REACH * self._width)

    def flux(self, shape: Sequence[Array], ndim: int) -> Array:
        area = sphere_area(ndim)
        radii = _RADII[1:]
        shells = np.trapezoid(self._values[1:] * radii**ndim, np.log(radii))
        return area * (shells + radii[0] ** ndim / ndim) * shape[0] ** ndim

    def _reach(self, level: Any) -> Array:
        return np.interp(-np.asarray(level), -self._envelope, _RADII)


class Gaussian(RoundProfile):
    """exp(−distance² / 2 radius²)."""

    def __init__(self) -> None:
        super().__init__(_bell)

    def __call__(self, offsets: Sequence[Array], shape: Sequence[Array]) -> Array:
        return reduce(np.multiply, self.factors(offsets, shape))

    def at_squares(self, squares: Array) -> Array:
        return np.exp(-0.5 * squares)

    @staticmethod
    def factors(offsets: Sequence[Array], shape: Sequence[Array]) -> list[Array]:
        """One factor for each coordinate. On a lattice they make sums over cells much cheaper."""
        rate, factors = -0.5 / shape[0] ** 2, []
        for offset in offsets:
            exponent = np.asarray(offset * rate * offset)
            # The floor keeps products of factors clear of subnormal numbers, which are slow.
            floor = 0.2 * math.log(np.finfo(exponent.dtype).tiny)
            factors.append(np.exp(np.maximum(exponent, floor, out=exponent), out=exponent))
        return factors


class Moffat(RoundProfile):
    """(1 + distance² / radius²)^−β: a star with wings, which shrink as β grows."""

    def __init__(self, beta: float = 3.0) -> None:
        if not 1 < beta < math.inf:
            raise ValueError(f"beta must be above 1 for the flux to be finite, not {beta}")
        self.beta = beta
        super().__init__(self._at_radii)

    def at_squares(self, squares: Array) -> Array:
        return (1 + squares) ** -self.beta

    def _at_radii(self, radii: Array) -> Array:
        return self.at_squares(radii**2)


class Elliptical(SourceProfile):
    """A round profile in two dimensions, stretched at constant area.

    (e1, e2) = ln(major / minor) · (cos 2α, sin 2α), with α the angle from the last coordinate (x)
    to the major axis, towards the first (y). Each has a flat prior up to ln `most_elongated`.
    """

    def __init__(self, profile: RoundProfile | None = None, most_elongated: float = 3.0) -> None:
        if not 1 < most_elongated < math.inf:
            raise ValueError(f"most_elongated is an axis ratio above 1, not {most_elongated}")
        self._round = profile or Gaussian()
        limits = Uniform(-math.log(most_elongated), math.log(most_elongated))
        self.extras = {"e1": limits, "e2": limits}

    def __call__(self, offsets: Sequence[Array], shape: Sequence[Array]) -> Array:
        if len(offsets) != 2:
            raise ValueError(f"an elliptical profile needs two dimensions, not {len(offsets)}")
        (y, x), (radius, e1, e2) = offsets, shape
        size = np.hypot(e1, e2) + 1e-30
        mean, slope = np.cosh(size) / radius**2, np.sinh(size) / size / radius**2
        squares = (
            (-2 * slope * e2 * y) * x + (mean - slope * e1) * x**2 + (mean + slope * e1) * y**2
        )
        return self._round.at_squares(squares)

    def width(self, shape: Sequence[Array]) -> Array:
        return self._round.width(shape)

    def reach(self, shape: Sequence[Array], level: Any) -> Array:
        return self._round.reach(shape, level) * np.exp(np.hypot(shape[1], shape[2]) / 2)

    def flux(self, shape: Sequence[Array], ndim: int) -> Array:
        return self._round.flux(shape, ndim)


_NAMED: dict[str, Callable[[], SourceProfile]] = {
    "gaussian": Gaussian,
    "moffat": Moffat,
    "elliptical": Elliptical,
}


def as_profile(given: Any) -> SourceProfile:
    """A profile from itself, its name, or a function of distance / radius."""
    if isinstance(given, SourceProfile):
        return given
    if callable(given):
        return RoundProfile(given)
    if not isinstance(given, str) or given not in _NAMED:
        raise ValueError(f"profile must be a function or one of {', '.join(_NAMED)}, not {given!r}")
    return _NAMED[given]()


def _bell(radii: Array) -> Array:
    return np.exp(-0.5 * radii**2)
