"""The signal's covariance matrix C, as the solvers see it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ift.runtime import Array
from ift.solvers.draws import random_normals
from ift.solvers.probing import probe_diagonal
from ift.spaces import Space
from ift.spaces.arrays import ArrayMap, flattened, outer
from ift.spaces.devices import Constant, as_dtype, namespace, placed, same_place
from ift.spaces.modes import Modes
from ift.spaces.reductions import average
from ift.spaces.spectrum import Profile


@dataclass(frozen=True)
class Waves:
    """A stationary covariance, Y diag(power) Yᵀ, on arrays of the space's shape."""

    modes: Modes
    power: Array
    """On the host or on a device. The maps take arrays from anywhere."""
    dtype: type = np.float64
    """The precision of the filter."""

    def at(self, home: Array | None) -> Waves:
        if same_place(self.power, home):
            return self
        return Waves(self.modes, placed(self.power, home), self.dtype)

    @cached_property
    def filter(self) -> ArrayMap:
        return self.modes.filter(self.power, self.dtype)

    @cached_property
    def _amplitude(self) -> Constant:
        return Constant(self.power, _root)

    def color(self, white: Array) -> Array:
        return self.modes.synthesize(self._amplitude.like(white) * white)

    def color_transpose(self, values: Array) -> Array:
        return self._amplitude.like(values) * self.modes.project(values)

    @cached_property
    def variance(self) -> Array:
        """On the host, as an array that broadcasts to the space."""
        return self.modes.variance(self.power)

    def resolved_wavenumbers(self, weight: float) -> list[float]:
        """For each factor, the rms |k| of the waves that data of this `weight` per cell measure."""
        modes, power = self.modes, self.power
        gain = float(weight * modes.cells_per_volume) * power
        shares = 1.0 if modes.mean_square is None else placed(modes.mean_square, power)
        measured = gain / (1 + gain) * shares + 1e-300
        squares = (modes.spread(k**2, i) for i, k in enumerate(modes.wavenumbers_at(power)))
        return [math.sqrt(average(square, measured)) or 1.0 for square in squares]

    def on_eigenmodes(self, space: Space, spectra: Sequence[Profile], home: Array | None) -> Waves:
        """About the same `spectra` on the space's eigenmodes."""
        modes = space.eigenmodes
        if modes is self.modes:
            return self.at(home)
        # No one wave of the box holds more than all the variance, however high P(0) may be.
        most = float(np.mean(self.variance)) * space.volume
        return Waves(modes, namespace(home).minimum(modes.look_up(spectra, home), most))

    def with_offset(self, variance: float) -> Waves:
        """Plus an unknown constant of this variance, which lives in the waves of k = 0."""
        constant = outer(as_dtype(k == 0, float) for k in self.modes.wavenumbers_at(self.power))
        power = float(variance / (np.mean(self.modes.variance(constant)) or np.inf))
        return Waves(self.modes, self.power + power * constant)

    def __mul__(self, factor: float) -> Waves:
        return Waves(self.modes, factor * self.power)


type Nearby = Callable[[Array | None], Waves]
"""Gives, at a home, a covariance close to C that is diagonal in the space's eigenmodes."""


@dataclass(frozen=True)
class Prior:
    """A covariance matrix C = A Aᵀ, with A acting on `latent_size` white numbers."""

    size: int
    latent_size: int
    apply: ArrayMap
    color: ArrayMap
    color_transpose: ArrayMap
    variance: Callable[[], Array] | None = None
    terms: tuple[Waves, ...] = ()
    """Stationary covariances whose sum is C, if it is of that kind."""
    nearby: Nearby | None = None

    @classmethod
    def of_waves(cls, waves: Waves, nearby: Nearby | None) -> Prior:
        cells = waves.modes.cells
        return cls(
            math.prod(cells),
            waves.modes.size,
            flattened(lambda values: waves.filter(values), cells),
            flattened(waves.color, waves.modes.shape),
            flattened(waves.color_transpose, cells),
            lambda: np.broadcast_to(waves.variance, cells).reshape(-1),
            (waves,),
            nearby,
        )

    @property
    def waves(self) -> Waves | None:
        return self.terms[0] if len(self.terms) == 1 else None

    def diagonal(self) -> Array:
        """The exact variance of each cell, at the cost of a product for each if need be."""
        if self.variance:
            return self.variance()
        return probe_diagonal(self.apply, self.size, self.size, np.random.default_rng())

    def sample(self, count: int, rng: np.random.Generator, home: Array | None = None) -> Array:
        """Rows of covariance C, where the array `home` lies."""
        return self.color(random_normals(rng, (count, self.latent_size), home))


def _root(power: Array) -> Array:
    return namespace(power).sqrt(power)
