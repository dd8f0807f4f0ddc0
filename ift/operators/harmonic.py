"""Harmonic transforms, and projections onto bands of wavenumbers."""

import numpy as np

from ift.operators.explicit import FunctionOperator
from ift.operators.linear import LinearOperator, SelfAdjoint
from ift.runtime import Array
from ift.spaces import HarmonicSpace, Space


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
        return self.domain.from_harmonic(y / self.target.cell_volume) * self.domain.cell_volume

    def invert(self, *, tolerance: float | None = None, method: str = "auto") -> LinearOperator:
        if not (self.target.is_complex and self.target.size == self.domain.size):
            return super().invert(tolerance=tolerance)
        return FunctionOperator(
            self.target, self.domain, self._unitary_inverse, self.adjoint.pull_back, batched=True
        )

    def _unitary_inverse(self, y: Array) -> Array:
        """Unlike the adjoint, this keeps an imaginary part that is more than rounding."""
        x = self.domain.from_harmonic(y)
        return x.real if np.abs(x.imag).max() <= 1e-10 * np.abs(x.real).max() else x


class BandProjection(SelfAdjoint):
    """Keeps the harmonics with `low` ≤ |k| < `high`. An open grid is treated as periodic."""

    def __init__(self, space: Space, low: float, high: float) -> None:
        super().__init__(space)
        if len(space.factors) > 1:
            raise TypeError("on a product, project one factor: ift.OnFactor(space, projection)")
        if not low < high:
            raise ValueError(f"a band needs low < high, not {low} and {high}")
        k = space.harmonic.wavenumbers  # type: ignore[attr-defined]
        self._inside = (low <= k) & (k < high)
        self.mode_count = int(np.count_nonzero(self._inside))

    def apply(self, x: Array) -> Array:
        band = self.domain.from_harmonic(self._inside * self.domain.to_harmonic(x))
        return band if np.iscomplexobj(x) else band.real
