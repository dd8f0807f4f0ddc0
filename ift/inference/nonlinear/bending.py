"""Bends a linear move so that it follows the likelihood."""

import numpy as np

from ift.inference.nonlinear.expansion import Expansion
from ift.runtime import Array
from ift.solvers.latent import Move
from ift.spaces.reductions import row_dot

_MOST_BENDS = 12
_BEND_TOLERANCE = 0.2


def bent(
    expansion: Expansion, move: Move, allowed: Array | float, pull: Array | None = None
) -> Bend:
    """Where each linear move ends if it is made in the coordinates that flatten the metric.

    That is geoVI's map. It adds Jᵀy, such that the change of the predictions plus y is what the
    linear model promised. `allowed` is the squared error that may be left, under the metric.
    `pull` is a first guess of K y.
    """
    bend = Bend(expansion, move, pull)
    lengths = np.ones((len(move.latent), 1))
    for step in range(_MOST_BENDS):
        # A first guess is always improved, so that it keeps up with a centre that moves.
        is_open = (bend.error > allowed) | (step == 0 and pull is not None)
        rows = np.flatnonzero(is_open & np.isfinite(bend.error))
        if not len(rows):
            break
        lengths[rows] = bend.improve(rows, lengths[rows])
    return bend


class Bend:
    """The state of the search in `bent`: `points`, their `predictions` and `error`."""

    def __init__(self, expansion: Expansion, move: Move, pull: Array | None) -> None:
        self._expansion, self._metric = expansion, expansion.metric
        self.points = expansion.centre + move.latent
        self.pull = np.zeros_like(move.seen) if pull is None else pull.copy()
        self._wanted = move.seen.copy()
        if self.pull.any():
            y = self._metric.solve_data(self.pull, _BEND_TOLERANCE / 4)
            self.points += self._metric.jacobian.transpose(y)
            self._wanted -= y
        self.predictions, self._miss, self._cure, self.error = self._at(self.points, self._wanted)

    def improve(self, rows: Array, lengths: Array) -> Array:
        """Tries a step for some rows, keeps it where it helps, and gives the next step lengths."""
        miss, cure = self._miss[rows], self._cure[rows]
        points = self.points[rows] + self._metric.jacobian.transpose(lengths * cure)
        wanted = self._wanted[rows] - lengths * cure
        found = _, new_miss, new_cure, error = self._at(points, wanted)
        better = error < self.error[rows]
        states = self.predictions, self._miss, self._cure, self.error, self.points, self._wanted
        for state, new in zip(states, (*found, points, wanted), strict=True):
            state[rows[better]] = new[better]
        self.pull[rows[better]] += (lengths * miss)[better]

        # The secant along this step tells how strongly the miss responds.
        fall = miss - new_miss
        measured = fall - (cure - new_cure)
        ratio = np.nan_to_num(row_dot(miss, measured) / row_dot(fall, measured))
        shorter = lengths * np.clip(np.abs(ratio), 0.1, 0.5)
        return np.where(better[:, None], np.clip(lengths * ratio, 0.05, 2), shorter)

    def _at(self, points: Array, wanted: Array) -> tuple[Array, Array, Array, Array]:
        problem = self._expansion.problem
        predictions = np.array(problem.predict(points))
        miss = wanted - problem.misfit.change(predictions, self._expansion.prediction)
        is_sound = row_dot(miss, miss) < 1e100
        miss = np.where(is_sound, miss, 0)
        cure = self._metric.solve_data(miss, _BEND_TOLERANCE)
        return predictions, miss, cure, np.where(is_sound, row_dot(miss, miss - cure), np.inf)[:, 0]
