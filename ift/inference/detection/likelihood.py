"""The one likelihood: ln(L / L₀) = A t†N⁻¹d − ½ A² t†N⁻¹t, on small patches."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ift.inference.detection.profiles import Gaussian
from ift.inference.detection.sources import Sources, arguments
from ift.runtime import Array
from ift.spaces.patches import separable_sums

_DENSE_NUMBERS = 1 << 19
# Up to this χ² in a patch, single precision gives ln L to 0.01, at twice the speed.
_SINGLE_PRECISION = 3e4


@dataclass(frozen=True)
class LocalLikelihood:
    """The data round n places, from which all sources but those in question are subtracted.

    On each patch N⁻¹ = diag(weights) + Σ sign · column columnᵀ. The columns stand for correlated
    noise, and for neighbours whose parameters are integrated out.
    """

    offsets: tuple[Array, ...]
    is_lattice: bool
    weighted: Array
    """N⁻¹d, of shape (n, size)."""
    weights: Array
    columns: Array
    signs: Array

    @classmethod
    def independent(cls, patches: Any, weighted: Array, weights: Array) -> Self:
        none = np.empty((len(weights), 0, weights.shape[1]))
        return cls(patches.offsets, patches.is_lattice, weighted, weights, none, np.empty(0))

    def __getitem__(self, chosen: Any) -> Self:
        return replace(
            self,
            offsets=tuple(offset[chosen] for offset in self.offsets),
            weighted=self.weighted[chosen],
            weights=self.weights[chosen],
            columns=self.columns[chosen],
        )

    def weigh(self, templates: Array) -> Array:
        """N⁻¹ applied to templates of shape (n, m, size)."""
        result = templates * self.weights[:, None]
        if self.signs.size:
            result += (templates @ self.columns.swapaxes(1, 2) * self.signs) @ self.columns
        return result

    def with_columns(self, columns: Array, sign: float) -> Self:
        return replace(
            self,
            columns=np.concatenate([self.columns, columns], axis=1),
            signs=np.r_[self.signs, np.full(columns.shape[1], sign)],
        )

    def plus(self, weighted: Array) -> Self:
        return replace(self, weighted=self.weighted + weighted)

    def is_separable(self, sources: Sources) -> bool:
        """Whether a template is a product of one factor for each axis of the patch."""
        return self.is_lattice and isinstance(sources.profile, Gaussian)

    def sums(self, sources: Sources, shifts: Array, shapes: Sequence[Array]) -> tuple[Array, Array]:
        """t†N⁻¹d and t†N⁻¹t for m templates on each patch, each of shape (n, m)."""
        fields = np.concatenate([self.weighted[:, None], self.columns], axis=1)
        if self.is_separable(sources):
            faint = np.einsum("ni,ni->n", self.weighted, self.weighted).max() < _SINGLE_PRECISION
            kind, cell = np.float32 if faint else np.float64, sources.space.resolution
            offsets, moves, radii = (
                [(x / cell).astype(kind) for x in part] for part in (self.offsets, [shifts], shapes)
            )
            factors = Gaussian.factors(*arguments(offsets, moves[0], radii))
            factors = [factor.reshape(*shifts.shape[:2], -1) for factor in factors]
            linear = separable_sums(fields.astype(kind), factors).astype(float)
            squares = [np.square(factor, out=factor) for factor in factors]
            norms = separable_sums(self.weights[:, None].astype(kind), squares)[..., 0].astype(
                float
            )

        else:
            linear, norms = (
                np.empty((*shifts.shape[:2], fields.shape[1])),
                np.empty(shifts.shape[:2]),
            )
            step = max(1, _DENSE_NUMBERS // self.weights.size)
            for some in (np.s_[:, i : i + step] for i in range(0, shifts.shape[1], step)):
                templates = sources.templates(self, shifts[some], [part[some] for part in shapes])
                linear[some] = templates @ fields.swapaxes(1, 2)
                norms[some] = (templates**2 @ self.weights[..., None])[..., 0]
        return linear[..., 0], norms + linear[..., 1:] ** 2 @ self.signs
