"""The one likelihood: ln(L / L₀) = A t†N⁻¹d − ½ A² t†N⁻¹t, on small patches."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np

from ift.inference.detection.profiles import Gaussian
from ift.inference.detection.sources import Sources, arguments
from ift.runtime import Array
from ift.spaces.patches import MirroredFilter, separable_sums

_DENSE_NUMBERS = 1 << 19
# Up to this χ² in a patch, single precision gives ln L to 0.01, at twice the speed.
_SINGLE_PRECISION = 3e4


@dataclass(frozen=True)
class LocalLikelihood:
    """The data round n places, from which all sources but those in question are subtracted.

    On each patch N⁻¹ is diag(weights) or the `background` filter, plus Σ sign · column columnᵀ. The
    columns stand for other correlated noise, and for neighbours that are integrated out.
    """

    offsets: tuple[Array, ...]
    is_lattice: bool
    weighted: Array
    """N⁻¹d, of shape (n, size)."""
    weights: Array
    """Of shape (n, size), or (n, 1) if they are even."""
    columns: Array
    signs: Array
    background: MirroredFilter | None = None

    @classmethod
    def independent(cls, patches: Any, weighted: Array, weights: Array) -> Self:
        none = np.empty((len(weighted), 0, weighted.shape[1]))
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
        background = self.background
        result = background(templates) if background else templates * self.weights[:, None]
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
        return self.sums_and_overlaps(sources, shifts, shapes)[:2]

    def sums_and_overlaps(
        self, sources: Sources, shifts: Array, shapes: Sequence[Array]
    ) -> tuple[Array, Array, Array]:
        """The `sums`, and the product of each template with each column."""
        method = self._separable_sums if self.is_separable(sources) else self._dense_sums
        linear, norms = method(sources, shifts, shapes)
        return linear[..., 0], norms + linear[..., 1:] ** 2 @ self.signs, linear[..., 1:]

    @property
    def is_even(self) -> bool:
        """Whether N⁻¹ is a multiple of the identity, but for the columns."""
        return self.background is None and self.weights.shape[1] == 1

    def separable_products(self, factors: Sequence[Array]) -> tuple[Array, Array]:
        """t†N⁻¹d and every t†N⁻¹t′ under even noise, from factors of shape (n, m, length)."""
        linear = separable_sums(self._fields(float), factors)
        gram = reduce(np.multiply, (f @ f.swapaxes(1, 2) for f in factors), self.weights[:, None])
        if self.signs.size:
            gram += linear[..., 1:] * self.signs @ linear[..., 1:].swapaxes(1, 2)
        return linear[..., 0], gram

    def _fields(self, kind: type) -> Array:
        if not self.signs.size:
            return np.asarray(self.weighted[:, None], kind)
        return np.concatenate([self.weighted[:, None], self.columns], axis=1, dtype=kind)

    def _separable_sums(
        self, sources: Sources, shifts: Array, shapes: Sequence[Array]
    ) -> tuple[Array, Array]:
        faint = np.einsum("ni,ni->n", self.weighted, self.weighted).max() < _SINGLE_PRECISION
        # Under a background N⁻¹d is small however bright the source, and its terms cancel.
        kind = np.float32 if faint and not self.background else np.float64
        offsets, moves, radii = (
            [(x / sources.space.resolution).astype(kind) for x in part]
            for part in (self.offsets, [shifts], shapes)
        )
        factors = Gaussian.factors(*arguments(offsets, moves[0], radii))
        factors = [factor.reshape(*shifts.shape[:2], -1) for factor in factors]
        linear = separable_sums(self._fields(kind), factors).astype(float)
        if self.background:
            return linear, self.background.separable_norms(factors)
        if self.is_even:
            lengths = (np.einsum("nmi,nmi->nm", factor, factor) for factor in factors)
            return linear, reduce(np.multiply, lengths, self.weights)
        squares = [np.square(factor, out=factor) for factor in factors]
        norms = separable_sums(self.weights[:, None].astype(kind), squares)
        return linear, norms[..., 0].astype(float)

    def _dense_sums(
        self, sources: Sources, shifts: Array, shapes: Sequence[Array]
    ) -> tuple[Array, Array]:
        fields = self._fields(float).swapaxes(1, 2)
        weights = np.broadcast_to(self.weights, self.weighted.shape)[..., None].copy()
        linear, norms = np.empty((*shifts.shape[:2], fields.shape[2])), np.empty(shifts.shape[:2])
        step = max(1, _DENSE_NUMBERS // self.weighted.size)
        for some in (np.s_[:, i : i + step] for i in range(0, shifts.shape[1], step)):
            templates = sources.templates(self, shifts[some], [part[some] for part in shapes])
            linear[some] = templates @ fields
            if self.background:
                norms[some] = np.einsum("nmi,nmi->nm", templates, self.background(templates))
            else:
                norms[some] = (templates**2 @ weights)[..., 0]
        return linear, norms
