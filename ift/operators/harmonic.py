"""Harmonic transforms, and projections onto bands of wavenumbers."""

import numpy as np

from ift.operators.linear import LinearOperator, SelfAdjoint
from ift.runtime import Array
from ift.spaces import HarmonicSpace, Space
from ift.spaces.arrays import imaginary_part, real_part
from ift.spaces.devices import Constant, is_complex, namespace


class HarmonicTransform(LinearOperator):
    """From a field to its coefficients on `space.harmonic`: s(k) = ∫ s(x) e^(−2πi k·x) dx, or a_ℓm.

    The adjoint sums the harmonics. It is the inverse too, except on HEALPix, where `.inverse`
    solves for the band-limited map that has the given coefficients.
    """

    def __init__(self, space: Space) -> None:
        if any(isinstance(factor, HarmonicSpace) for factor in space.factors):
            raise ValueError("the way back from coefficients is HarmonicTransform(space).adjoint")
        super().__init__(space, space.harmonic)

    def apply(self, x: Array) -> Array:
        return self.domain.to_harmonic(x)

    def apply_transpose(self, y: Array) -> Array:
        return self.domain.weighted(self.domain.from_harmonic(self.target.per_volume(y)))

    def invert(self, *, tolerance: float | None = None, method: str = "auto") -> LinearOperator:
        if not (self.target.is_complex and self.target.size == self.domain.size):
            return super().invert(tolerance=tolerance)
        return InverseFourier(self.target, self.domain)


class InverseFourier(LinearOperator):
    """Unlike the transform's adjoint, this keeps an imaginary part that is more than rounding."""

    def apply(self, x: Array) -> Array:
        xp, values = namespace(x), self.target.from_harmonic(x)
        real, imaginary = real_part(values), imaginary_part(values)
        return real if xp.max(abs(imaginary)) <= 1e-10 * xp.max(abs(real)) else values

    def apply_transpose(self, y: Array) -> Array:
        return self.domain.weighted(self.target.to_harmonic(self.target.per_volume(y)))


class BandProjection(SelfAdjoint):
    """Keeps the harmonics with `low` ≤ |k| < `high`. An open grid is treated as periodic."""

    def __init__(self, space: Space, low: float, high: float) -> None:
        super().__init__(space)
        if len(space.factors) > 1:
            raise TypeError("on a product, project one factor: ift.OnFactor(space, projection)")
        if not low < high:
            raise ValueError(f"a band needs low < high, not {low} and {high}")
        k = space.harmonic.wavenumbers  # type: ignore[attr-defined]
        inside = (low <= k) & (k < high)
        self._gains, self.mode_count = Constant(inside * 1.0), int(np.count_nonzero(inside))

    def apply(self, x: Array) -> Array:
        band = self.domain.from_harmonic(self._gains.like(x) * self.domain.to_harmonic(x))
        return band if is_complex(x) else real_part(band)
