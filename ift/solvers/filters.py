"""Picks a preconditioner that is made of filters, and so needs next to no set-up, if one suits."""

import math
from typing import NamedTuple

from ift.solvers.coverage import EVEN, Coverage
from ift.solvers.filling import Filling
from ift.solvers.local_mean import LocalMeans
from ift.solvers.working import WorkingModel
from ift.spaces.reductions import count_of, largest

type Filters = Filling | LocalMeans | Unfiltered

NEIGHBOURS_SET_UP, NEIGHBOURS_PER_DIGIT = 60, 10
"""What the neighbour factor of a full image costs, in steps with filters."""
# Filling takes this many steps for a digit, times this power of the leak.
_FILLING_PER_DIGIT, _LEAK_EXPONENT = 1.5, 0.37
_USUAL_DIGITS = 4
# Up to this gain in the strongest wave, plain steps take fewer transforms in all.
_WEAK = 40.0
_MOST_UNEVENNESS, _MOST_LEAK = 30.0, 30.0


class Unfiltered(NamedTuple):
    coverage: Coverage
    precondition: None = None


def filters_for(working: WorkingModel, solves: int) -> Filters | None:
    """None where neighbours will be quicker, if so many `solves` share their set-up."""
    coverage = Coverage.of(working)
    if coverage is None:
        return None
    if not coverage.is_smooth and coverage.mean_weight * largest(coverage.gain) <= _WEAK:
        return Unfiltered(coverage)
    is_grid = coverage.modes.is_orthonormal
    if coverage.is_smooth:
        low, high = coverage.range
        return Filling(coverage) if is_grid and high <= _MOST_UNEVENNESS * low else LocalMeans(coverage)
    if not is_grid:
        means = LocalMeans(coverage)
        return means if coverage.leak <= _MOST_LEAK and means.unevenness <= EVEN else None
    steps = _USUAL_DIGITS * _FILLING_PER_DIGIT * max(coverage.leak, 1) ** _LEAK_EXPONENT
    neighbours = NEIGHBOURS_SET_UP / solves + _USUAL_DIGITS * NEIGHBOURS_PER_DIGIT
    if steps > neighbours * _load(working, coverage):
        return None
    filling = Filling(coverage)
    return filling if filling.unevenness <= _MOST_UNEVENNESS else None


def _load(working: WorkingModel, coverage: Coverage) -> float:
    """The neighbours' work, beside that on a full image with as many cells."""
    model = working.original
    assert model.response.stencils is not None
    share = count_of(coverage.flat) / model.prior.size
    return share * math.sqrt(model.response.stencils.rows.width) * len(coverage.modes.cells) / 2
