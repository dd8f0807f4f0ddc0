"""Covariances of fields that are statistically the same everywhere and in every direction."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ift.field import Field
from ift.operators.inverse import Inverse
from ift.operators.linear import LinearOperator, SelfAdjoint
from ift.runtime import Array, Seed
from ift.solvers.prior import Waves
from ift.spaces import DataSpace, Space
from ift.spaces.arrays import ArrayMap, on_both_parts
from ift.spaces.spectrum import Profile, checked_spectrum, one_per_factor


class Covariance(SelfAdjoint):
    """The covariance with power `spectrum`, a function of |k| or ℓ; on a product, one per factor.

    The variance is ∫ P dⁿk on a grid and Σ (2ℓ + 1) C_ℓ / 4π on the sphere.
    """

    def __init__(self, space: Space, spectrum: Profile | Sequence[Profile]) -> None:
        super().__init__(space)
        self.spectra = tuple(map(checked_spectrum, one_per_factor(spectrum, len(space.factors))))
        modes = space.modes(*self.spectra)
        self.waves = Waves(modes, modes.evaluate(self.spectra))

    def apply(self, x: Array) -> Array:
        return on_both_parts(self.waves.filter, self.domain.weighted(x))

    @cached_property
    def sqrt(self) -> LinearOperator:
        return Coloring(self.domain, self.waves)

    def invert(self, *, tolerance: float | None = None, method: str = "auto") -> LinearOperator:
        return Inverse(self, tolerance, self._rough_inverse)

    def diagonal(self, probes: int | None = None, rng: Seed = None) -> Field:
        return Field(self.domain, np.zeros(self.domain.shape) + self.waves.variance)

    def nearby(self, home: Array | None = None) -> Waves:
        """A covariance close to this one that is diagonal in the space's eigenmodes."""
        return self.waves.on_eigenmodes(self.domain, self.spectra, home)

    def _rough_inverse(self, x: Array) -> Array:
        return on_both_parts(self._reciprocal, self.domain.weighted(x))

    @cached_property
    def _reciprocal(self) -> ArrayMap:
        nearby = self.nearby()
        modes, power = nearby.modes, nearby.power
        has_power = power > np.finfo(float).eps * power.max()
        return modes.filter(np.divide(1, power, out=np.zeros(power.shape), where=has_power))


class Coloring(LinearOperator):
    """Makes a stationary field of white numbers. Solvers read its `waves`."""

    def __init__(self, space: Space, waves: Waves) -> None:
        super().__init__(DataSpace(waves.modes.shape), space)
        self.waves = waves

    def apply(self, x: Array) -> Array:
        return on_both_parts(self.waves.color, x)

    def apply_transpose(self, y: Array) -> Array:
        return on_both_parts(self.waves.color_transpose, y)
