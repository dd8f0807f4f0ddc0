"""Factors that can be of either sign, as in `priors.Normal("gain") * s`.

If the field can undo a change of sign, the data measure only the factor's size. So the fit works on
a standard normal that gives the size, and each sample draws its sign afterwards from the prior.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.special import expit, ndtr, ndtri

from ift.field import Field
from ift.operators import LinearOperator, Operator
from ift.operators.diagonal import Cellwise
from ift.runtime import Array
from ift.spaces import Space

# Further from the prior's centre, probabilities underflow.
FURTHEST = 30.0
_NEAREST, _KNOTS = 1e-9, 4000


class NormalFactor:
    """A factor on the unknowns at `white` that is linear in that at `cell`, and 0 at `root`."""

    def __init__(self, cell: int, white: Array, root: float) -> None:
        self.cell, self.white, self.root = cell, white, root

    def at(self, unknown: Array) -> Array:
        """The factor, up to a constant."""
        return unknown - self.root

    def mirrored(self, unknown: Array) -> tuple[Array, Array]:
        """Where the factor has the other sign, and the prior's probability for that choice."""
        other = 2 * self.root - unknown
        return other, expit((unknown**2 - other**2) / 2)


class UniformFactor(NormalFactor):
    """One that is linear in the quantile of its unknown."""

    def at(self, unknown: Array) -> Array:
        return ndtr(unknown) - ndtr(self.root)

    def mirrored(self, unknown: Array) -> tuple[Array, Array]:
        other = ndtri(np.clip(ndtr(self.root) - self.at(unknown), 0, 1))
        return other, np.isfinite(other) / 2


class FoldedFactor:
    """The size of a `signed` factor, as a function of a standard normal in its unknown's place."""

    def __init__(self, signed: NormalFactor) -> None:
        self.signed, self.cell, self.white = signed, signed.cell, signed.white
        self.side = 1 if signed.root <= 0 else -1
        """On which side of the root the prior has more of its weight."""

    def at(self, folded: Array) -> Array:
        return self.signed.at(self.unfolded(folded))

    def unfolded(self, folded: Array) -> Array:
        """The model's own unknown, on the likelier side."""
        return self.signed.root + self.side * np.exp(self._log_distance(self.in_table(folded)))

    def derivative(self, folded: Array) -> Array:
        """That of `unfolded`."""
        return (self.unfolded(folded) - self.signed.root) * self._log_distance(
            self.in_table(folded), 1
        )

    def folded(self, unknown: Array) -> Array:
        """The normal deviate with the same probability of a smaller size."""
        low, high = np.sort(self.side * np.array([unknown, self.signed.mirrored(unknown)[0]]), 0)
        inside, outside = ndtr(high) - ndtr(low), ndtr(-high) + ndtr(low)
        return np.where(inside < outside, ndtri(inside), -ndtri(outside))

    @cached_property
    def _log_distance(self) -> PchipInterpolator:
        logs = np.linspace(np.log(_NEAREST), np.log(abs(self.signed.root) + FURTHEST), _KNOTS)
        folded = self.folded(self.signed.root + self.side * np.exp(logs))
        # Rounding flattens the far ends.
        rises = np.isfinite(folded) & (folded > np.r_[-np.inf, np.fmax.accumulate(folded)[:-1]])
        return PchipInterpolator(folded[rises], logs[rises])

    def in_table(self, folded: Array) -> Array:
        return np.clip(folded, *self._log_distance.x[[0, -1]])


class Unfolding(Operator):
    """From the unknowns of the fit to those of the model, each factor with its likelier sign."""

    def __init__(self, domain: Space, factors: Sequence[FoldedFactor]) -> None:
        super().__init__(domain)
        self.factors = factors

    def apply(self, x: Array) -> Array:
        x = x.copy() if self.factors else x
        for factor in self.factors:
            x[..., factor.cell] = factor.unfolded(x[..., factor.cell])
        return x

    def jacobian(self, x: Field) -> LinearOperator:
        slopes = np.ones(self.domain.shape)
        for factor in self.factors:
            slopes[factor.cell] = factor.derivative(x.values[factor.cell])
        return Cellwise(self.domain, self.domain, slopes)

    def with_signs(self, rows: Array, chances: Array) -> Array:
        """Samples of the model's unknowns. `chances` are uniform, with a column for each factor."""
        rows = self.apply(rows)
        for factor, chance in zip(self.factors, chances.T, strict=True):
            other, probability = factor.signed.mirrored(rows[:, factor.cell])
            turned = chance < probability
            rows[turned, factor.cell] = other[turned]
            rows[np.ix_(turned, factor.white)] *= -1
        return rows

    def folded(self, point: Array) -> Array:
        """The unknowns of the fit that give the same prediction as these of the model."""
        point = point.copy()
        for factor in self.factors:
            if factor.side * (point[factor.cell] - factor.signed.root) < 0:
                point[factor.white] *= -1
            point[factor.cell] = factor.in_table(factor.folded(point[factor.cell]))
        return point
