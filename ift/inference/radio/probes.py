"""What the data would recover of random signals, which tells the diagonals of the covariance."""

from typing import NamedTuple

import numpy as np

from ift.inference.radio.expansion import Expansion
from ift.inference.radio.misfit import ImageMisfit
from ift.runtime import Array

_WAVE_PROBES, _COMBS = 6, 9


class Findings(NamedTuple):
    step: Array
    """Newton's step, which comes almost free in the same solve."""
    explained: Array
    """1 less each wave's posterior variance."""
    information: Array
    """Twice the Fisher information on each wave's ln power."""
    crowding: Array
    """The derivative of ½ ln det(1 + H) by each cell's brightness."""
    converged: bool


class Probes:
    """Random signs on the `waves`, and on combs of cells. Fixed ones let a fit settle."""

    def __init__(self, misfit: ImageMisfit, wave_count: int, rng: np.random.Generator) -> None:
        self.waves = rng.choice([-1.0, 1.0], (_WAVE_PROBES, wave_count))
        # Neighbours, which the data confuse most, lie on different combs.
        shape = misfit.R.domain.shape
        pitch = round(_COMBS ** (1 / len(shape)))
        comb = np.ravel_multi_index(tuple(np.indices(shape) % pitch), [pitch] * len(shape)).ravel()
        self._combs = rng.choice([-1.0, 1.0], len(comb)) * (comb == np.unique(comb)[:, None])
        self._dirty_combs = [misfit.curvature(row) for row in self._combs]

    def measure(self, here: Expansion, enough: float) -> Findings:
        sky, waves = here.sky, self.waves
        of_combs = [sky.pull(dirty) / here.variance for dirty in self._dirty_combs]
        solution = here.solve(
            np.vstack([-here.gradient, here.information(waves), of_combs]), enough
        )
        step, recovered, of_cells = np.split(solution.x, [1, 1 + len(waves)])
        recovered = recovered[:, : waves.shape[1]]
        return Findings(
            step[0],
            np.mean(recovered * waves, axis=0),
            np.mean(recovered**2, axis=0),
            np.sum(self._combs * [sky.log_change(row) for row in of_cells], axis=0),
            solution.converged,
        )
