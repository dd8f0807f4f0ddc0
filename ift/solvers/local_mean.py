"""A preconditioner with next to no set-up, for data that cover a map.

With even coverage of weight w, K^(−½) takes from each datum a local mean, by the filter
1 − (1 + wP)^(−½). Where the weight varies, each cell blends that filter at a few levels of w.
Beside a hole a mean misses part of its neighbourhood, so the strong large-scale signal gets
through. Dividing the mean by the coverage that it really had removes that signal everywhere.
"""

import math
from functools import cached_property

import numpy as np

from ift.runtime import Array
from ift.solvers.likeness import even_variance
from ift.solvers.prior import Waves
from ift.solvers.response import keeps_constants
from ift.solvers.working import WorkingModel
from ift.spaces.arrays import ArrayMap, clipped, flattened
from ift.spaces.devices import Constant, as_dtype, namespace, placed
from ift.spaces.reductions import (
    average,
    count_of,
    effective_count,
    first_of,
    largest,
    least,
    quantiles,
)

_LEAST_COVERAGE = 0.4
_NEGLIGIBLE_SHARE = 0.1
# One level serves weights that differ by the first factor, and two serve up to the second.
_EVEN, _LEVEL_RATIO, _MOST_LEVELS = 4.0, 100.0, 5
_BULK = 0.01, 0.995
# The weight is smooth if it jumps at no more than this share of the cells.
_MOST_JUMPS = 0.1
# Between irregular data a mean is off centre, and lets slopes through: at most with this power.
_MOST_LEAK = 30.0
# A cell with less than this share of the weight round it counts as part of a hole.
_FAINT = 0.25
_FEW_MISSING, _MANY_MISSING = 0.05, 0.2
# A filter that is cut off by a hole can cancel whole waves, unless it is wider than need be.
_SOFTENING, _BLURRED_SOFTENING = 0.3, 0.1


class LocalMeans:
    """An approximate inverse of K, on the data of a working model."""

    @classmethod
    def of(cls, working: WorkingModel) -> LocalMeans | None:
        """None if the coverage is not of a kind that they suit."""
        model = working.original
        stencils = model.response.stencils
        if stencils is None or model.prior.nearby is None or model.noise:
            return None
        if least(stencils.rows.entries) < 0 or not largest(model.flat) > 0:
            return None
        waves = model.prior.nearby(model.home)
        if waves.modes.is_slow and model.waves:
            waves = model.waves
        blur = stencils.gains(waves.modes) if stencils.gains else np.ones(1)
        if not keeps_constants(blur):
            return None
        means = cls(working, waves, blur / blur.flat[0])
        return means if means._is_smooth or means._evens_out else None

    def __init__(self, working: WorkingModel, waves: Waves, blur: Array) -> None:
        self._working, self._waves = working, waves
        self._read, self._spread = working.means
        self._is_blurred = blur.size > 1
        self._xp = xp = namespace(waves.power)
        # Weights are in units of the largest datum's, so that single precision holds them.
        flat = working.original.flat
        most = largest(flat)
        self._gain = waves.power * placed(most**2 * waves.modes.cells_per_volume * blur, flat)
        self._flat = working.fill(as_dtype(xp.maximum(flat / most, 0.0), working.dtype))
        weight = self._spread(self._flat**2)
        self._weight, self._cells = xp.where(weight < 1e-12, 0.0, weight), weight.shape[1]
        self._modes = waves.modes.within(self._weight)

    def variance(self) -> Array | None:
        """The variance that each cell would have if its weight held all over, if that will do."""
        if not self._is_smooth or self._missing > _FEW_MISSING:
            return None
        weight = self._xp.maximum(self._weight, self._full_vote)[0, :]
        return even_variance(self._waves, self._gain, as_dtype(weight, float))

    @cached_property
    def precondition(self) -> ArrayMap:
        """(1 − M)ᵀ(1 − M), where M gives the local means."""
        xp, terms, holes = self._xp, [], min(self._missing / _MANY_MISSING, 1)
        for level, blend in self._levels:
            smooth, is_mean = self._filter(level, holes)
            if is_mean and holes:
                blend = blend / xp.maximum(smooth(self._votes) / is_mean, _LEAST_COVERAGE)
            terms.append((smooth, Constant(blend)))
        read, spread, flat = self._read, self._spread, Constant(self._flat)
        per_weight = self._votes / xp.maximum(self._weight, 1e-12)
        gather = Constant(
            self._flat * (read(per_weight) if self._is_smooth else 1 / self._range[0])
        )

        def apply(data: Array) -> Array:
            signal = spread(gather.like(data) * data)
            first, *others = (blend.like(data) * smooth(signal) for smooth, blend in terms)
            whitened = data - flat.like(data) * read(sum(others, first))
            signal = spread(flat.like(data) * whitened)
            first, *others = (smooth(blend.like(data) * signal) for smooth, blend in terms)
            whitened -= gather.like(data) * read(sum(others, first))
            return whitened

        return apply

    def _filter(self, level: float, holes: float = 0.0) -> tuple[ArrayMap, float]:
        """The local mean at this weight, and its gain on a constant if it is indeed a mean.

        It is the wider, the nearer `holes` is to 1.
        """
        gain = level * self._gain
        if holes:
            softening, floor = _BLURRED_SOFTENING if self._is_blurred else _SOFTENING, least(gain)
            gain = (gain - holes * floor) * (softening**holes / (1 + 3 * holes * floor))
        share = 1 - 1 / self._xp.sqrt(1 + gain)
        share = self._xp.where(share > _NEGLIGIBLE_SHARE, share, 0.0)
        smooth = self._modes.filter(share / self._modes.cells_per_volume, self._working.dtype)
        # If the spectrum peaks away from k = 0, the filter is no mean and has no coverage.
        at_zero = first_of(share)
        return flattened(smooth, self._modes.cells), at_zero * (at_zero > 0.9 * largest(share))

    @cached_property
    def _range(self) -> tuple[float, float]:
        """The lowest and the highest weight that need a level."""
        if not self._is_smooth:
            return (average(self._weight),) * 2
        low, high = quantiles(self._weight[self._weight > 0], *_BULK)
        # Below this, even the longest waves are lost in the noise.
        low = min(max(0.1 / (largest(self._gain) or 1e-300), low), high)
        return (low, high) if high > _EVEN * low else (math.sqrt(low * high),) * 2

    @cached_property
    def _levels(self) -> list[tuple[float, Array | float]]:
        """Each level of the weight, and its part in each cell."""
        xp, (low, high) = self._xp, self._range
        if low == high:
            return [(low, 1.0)]
        count = min(2 + int(math.log(high / low, _LEVEL_RATIO)), _MOST_LEVELS)
        place = xp.log(clipped(self._weight / low, 1.0, high / low))
        place *= (count - 1) / math.log(high / low)
        levels = enumerate(np.geomspace(low, high, count).tolist())
        return [(level, xp.maximum(1 - abs(place - i), 0.0)) for i, level in levels]

    @cached_property
    def _votes(self) -> Array:
        """How much each cell counts in a mean: alike if can be, since that keeps it centred."""
        if not self._is_smooth:
            return self._weight / self._range[0]
        return self._xp.minimum(self._weight / self._full_vote, 1.0)

    @cached_property
    def _full_vote(self) -> Array | float:
        low, high = self._range
        if low == high:
            return _FAINT * low
        return _FAINT * self._xp.maximum(self._filter(high)[0](self._weight), low)

    @cached_property
    def _missing(self) -> float:
        """The share of the map that means miss. Padded waves miss what lies beyond its edges."""
        if not self._is_smooth:
            return 1.0
        beyond = _FEW_MISSING * (self._modes.size > self._cells)
        return 1 - average(self._votes) + beyond

    @cached_property
    def _is_smooth(self) -> bool:
        before, after = self._weight[:, :-1], self._weight[:, 1:]
        jumps = abs(after - before) > 0.4 * (after + before)
        return count_of(jumps) <= _MOST_JUMPS * count_of(self._weight > 0)

    @property
    def _evens_out(self) -> bool:
        """Whether irregular data are so dense that the signal sees them as even."""
        modes, level = self._modes, self._range[0]
        if len(modes.wavenumbers) > 1:
            return False
        count = effective_count(self._flat**2)
        # The data resolve about as many waves as they are many.
        (k,) = modes.wavenumbers_at(self._gain)
        (finest,) = quantiles(k, count / self._cells)
        if level * largest(self._gain * k**2) > _MOST_LEAK * finest**2:
            return False
        smooth, is_mean = self._filter(level)
        low, high = quantiles(self._read(smooth(self._votes))[self._flat > 0], *_BULK)
        return not is_mean or high <= _EVEN * low
