"""A preconditioner that fills the holes and gaps of a grid, and then filters it as a full map.

A map that is seen all over with the weight w has the inverse covariance Q = 1 / (P + 1 / w). If no
cell weighs more than w, then for any guess f of the signal, with the misfit e = d − B f,

    dᵀ K⁻¹ d ≤ eᵀ (1 − B Bᵀ / w) e + zᵀ Q z,    where z = f + Bᵀ e / w.

The two sides meet where f is the posterior mean, and a rough guess keeps them within a small
factor. Ours is a mean of the data whose kernel has a long tail, and so runs smoothly into any hole.
"""

import math
from functools import cached_property

import numpy as np

from ift.runtime import Array
from ift.solvers.coverage import Coverage
from ift.spaces.arrays import ArrayMap, chunks, reshaped
from ift.spaces.devices import Constant, namespace, placed
from ift.spaces.modes import Modes
from ift.spaces.reductions import largest, least
from ift.spaces.spectrum import lowest_wavenumber

# Of the kernel's core, in radians of the finest wave that the data measure.
_WIDTH = 1.3
# The tail stays this far above the rounding of single precision.
_LEAST_HEIGHT = 1e-4
_NEGLIGIBLE_EXPONENT = 14.0


class Filling:
    """The right-hand side of that bound, as an approximate inverse of K."""

    def __init__(self, coverage: Coverage) -> None:
        self.coverage, self._weight = coverage, coverage.weight
        self._xp = namespace(self._weight)

    @property
    def unevenness(self) -> float:
        return self.coverage.unevenness(self._around)

    @cached_property
    def precondition(self) -> ArrayMap:
        coverage, level = self.coverage, self.coverage.range[1]
        on_full_map = coverage.filter(1 / (1 / level + coverage.box_gain))
        if not coverage.is_mask:
            return self._for_any_weights(on_full_map, level)
        return on_full_map if least(self._weight) > 0 else self._for_a_mask(on_full_map)

    def _for_any_weights(self, on_full_map: ArrayMap, level: float) -> ArrayMap:
        xp, coverage, smooth = self._xp, self.coverage, self._smooth
        read, spread = coverage.read, coverage.spread
        shares = coverage.flat * read(1 / xp.maximum(self._weight, level))
        unexplained = Constant(xp.maximum(1 - coverage.flat * shares * coverage.own, 0.0))
        flat, share, per_weight = map(Constant, (coverage.flat, shares, 1 / self._around))

        def apply(data: Array) -> Array:
            guess = per_weight.like(data) * smooth(spread(flat.like(data) * data))
            misfit = data - flat.like(data) * read(guess)
            guess += spread(share.like(data) * misfit)
            pull = on_full_map(guess)
            misfit *= unexplained.like(data)
            misfit += share.like(data) * read(pull)
            pull -= spread(flat.like(data) * misfit)
            pull *= per_weight.like(data)
            misfit += flat.like(data) * read(smooth(pull))
            return misfit

        return apply

    def _for_a_mask(self, on_full_map: ArrayMap) -> ArrayMap:
        """With weights of 0 and 1 the first term vanishes, and z is the data or else the guess."""
        coverage, smooth = self.coverage, self._smooth
        seen, in_holes = Constant(coverage.flat), Constant((1 - self._weight) / self._around)

        def apply(data: Array) -> Array:
            known = coverage.spread(data)
            filled = in_holes.like(data) * smooth(known)
            filled += known
            pull = on_full_map(filled)
            pull += smooth(in_holes.like(data) * pull)
            return seen.like(data) * coverage.read(pull)

        return apply

    @cached_property
    def _around(self) -> Array:
        """The weight that each cell's guess rests on."""
        return self._xp.maximum(self._smooth(self._weight), 1e-6 * self.coverage.mean_weight)

    @cached_property
    def _smooth(self) -> ArrayMap:
        coverage = self.coverage
        modes, gain = coverage.waves.modes, coverage.gain
        is_measured = gain >= min(1 / coverage.mean_weight, largest(gain))
        cores = [
            (largest(modes.spread(k, factor)[is_measured]) or lowest_wavenumber(k)) / _WIDTH
            for factor, k in enumerate(modes.wavenumbers_at(gain))
        ]
        return coverage.filter(_long_tailed(coverage.modes, cores, gain))


def _long_tailed(modes: Modes, cores: list[float], home: Array) -> Array:
    """The gains of a sum of Gaussians, each twice as wide as the last and a quarter as heavy."""
    *others, last = phases = modes.phases(cores)
    longest = min(phase[phase > 0].min(initial=1.0) for phase in phases)
    widths = 2 ** np.arange(3 - math.log2(longest), dtype=np.float32)[:, None]
    heights = np.maximum(widths**-2, _LEAST_HEIGHT)

    def gaussians(phase: Array) -> Array:
        exponents = np.minimum((widths * phase.astype(np.float32)) ** 2 / 2, _NEGLIGIBLE_EXPONENT)
        return np.exp(-exponents) * (exponents < _NEGLIGIBLE_EXPONENT)

    # A Gaussian is a product of one for each axis, so the sum is a product of matrices.
    for phase in others:
        heights = (heights[:, :, None] * gaussians(phase)[:, None]).reshape(len(widths), -1)
    heights = placed(heights.T, home)
    parts = [heights @ placed(gaussians(last[some]), home) for some in chunks(len(last), 64)]
    return reshaped(namespace(home).concat(parts, axis=1), modes.shape)
