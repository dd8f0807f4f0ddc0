"""The posterior of white unknowns, and its expansion round one point."""

from __future__ import annotations

import copy
from functools import cached_property

import numpy as np

from ift.inference.nonlinear.misfit import Misfit
from ift.inference.nonlinear.scales import Scales
from ift.operators import LinearOperator, Operator
from ift.operators.diagonal import Cellwise
from ift.operators.latent_structure import latent_metric
from ift.operators.unknowns import on_common_domain
from ift.runtime import Array
from ift.solvers.cg import row_dot
from ift.solvers.latent import LatentMetric, Move

_MOST_BENDS = 12
_BEND_TOLERANCE, _SHIFT_TOLERANCE = 0.2, 1e-3


class Problem:
    """The energy −ln p(data, unknowns), up to the prior's constant, on flat rows of unknowns."""

    def __init__(self, misfit: Misfit, signal: Operator, folds: bool = True) -> None:
        self.misfit = misfit
        self.prediction, _ = on_common_domain(misfit.prediction, signal)
        self.domain = self.prediction.domain
        self.size = self.domain.size
        self.width = max(self.size, self.prediction.target.size)
        """The length of the longest row."""
        self.scales = Scales(self.prediction, misfit.noise, folds)
        if self.scales.unfolding.factors:
            self.prediction = self.prediction @ self.scales.unfolding

    def predict(self, rows: Array) -> Array:
        return self.prediction.apply(rows.reshape(len(rows), *self.domain.shape))

    def linearize(self, point: Array) -> tuple[Array, LinearOperator]:
        value, jacobian = self.prediction.linearize(point.reshape(self.domain.shape))
        return value.values[None], jacobian

    def energy(self, rows: Array, predictions: Array) -> Array:
        return self.misfit.energy(predictions) + row_dot(rows, rows)[:, 0] / 2


class Expansion:
    """The model to first order round `centre`."""

    def __init__(self, problem: Problem, centre: Array, previous: Expansion | None = None) -> None:
        self.problem, self.centre = problem, centre
        self.prediction, self._jacobian = problem.linearize(centre)
        self.energy = float(problem.energy(centre[None], self.prediction)[0])
        self.free: Array | float = 1.0
        """0 for the unknowns that are held."""
        self._earlier: LatentMetric | None = vars(previous).get("metric") if previous else None

    @cached_property
    def with_scales_held(self) -> Expansion:
        return self.holding(self.problem.scales.flags)

    def holding(self, flags: Array) -> Expansion:
        metric, held = self.metric.holding(flags), copy.copy(self)
        held.metric, held.free = metric, 1.0 - flags
        return held

    def scale_precision(self) -> Array:
        """The curvature of the scales' marginal posterior, by the average information."""
        effects = self._scale_effects()
        if not len(effects):
            return np.eye(0)
        inverse = self.with_scales_held.metric.rough_inverse
        precision = np.eye(len(effects)) + 2 * effects @ inverse(effects).T
        if self.problem.scales.act_directly:
            precision += self._direct_columns @ inverse(self._direct_columns).T
        return precision

    def shifts(self, changes: Array) -> Move:
        """How the posterior mean follows each row of `changes` of the scales, at the old scales."""
        metric, effects = self.with_scales_held.metric, changes @ self._scale_effects()
        moves = Move(np.empty((len(changes), self.problem.size)), np.empty_like(effects))
        for latent, seen, change, effect in zip(*moves, changes, effects, strict=True):
            back = metric.solve(np.zeros((1, len(latent))), _SHIFT_TOLERANCE, effect[None])
            latent[:] = 2 * (self.problem.scales.growth(self.centre, change) - back.latent[0])
            seen[:] = metric.jacobian.apply(latent[None])[0]
        return moves

    def with_scales_changed(self, points: Array, changes: Array) -> Array:
        """Samples with `changes` of the scales, whose direct effect the other unknowns answer."""
        problem, metric = self.problem, self.with_scales_held.metric
        if problem.scales.act_directly:
            moved = problem.scales.changed(points, changes)
            miss = problem.misfit.change(problem.predict(moved), problem.predict(points))
            points = points - metric.solve(np.zeros_like(points), _SHIFT_TOLERANCE, miss).latent
        return problem.scales.changed(points, changes)

    @cached_property
    def noise_slopes(self) -> Array:
        """The derivative of each datum's ln σ by each scale."""
        return self.problem.misfit.noise_slopes(self._scale_columns())

    def _scale_effects(self) -> Array:
        columns = self._scale_columns()
        if self.problem.scales.act_directly:
            columns = columns - self._direct_columns
        return self.problem.misfit.scale_effects(columns, self.prediction)

    @cached_property
    def _direct_columns(self) -> Array:
        """The part of each scale's column that passes through neither a field nor the noise."""
        scales = self.problem.scales
        growths = np.array([scales.growth(self.centre, change) for change in np.eye(len(scales))])
        direct = self._scale_columns() - self.with_scales_held.metric.jacobian.apply(growths)
        direct[:, len(self.problem.misfit.data) :] = 0
        return direct

    def _scale_columns(self) -> Array:
        return self.metric.columns[self.problem.scales.flags[self.metric.few]]

    def gradient(self) -> Array:
        pull = self._jacobian.pull_back(self.problem.misfit.gradient(self.prediction)[0])
        return self.free * (self.centre + pull.ravel())

    @cached_property
    def whitened_jacobian(self) -> LinearOperator:
        row, weights = self._jacobian.target, self.problem.misfit.weights(self.prediction)[0]
        return Cellwise(row, row, weights) @ self._jacobian

    @cached_property
    def metric(self) -> LatentMetric:
        earlier, self._earlier = self._earlier, None
        return latent_metric(self.whitened_jacobian, earlier)

    def bent(self, move: Move, allowed: Array | float, pull: Array | None = None) -> Bend:
        """Where each linear move ends if it is made in the coordinates that flatten the metric.

        That is geoVI's map. It adds Jᵀy, such that the change of the predictions plus y is what the
        linear model promised. `allowed` is the squared error that may be left, under the metric.
        `pull` is a first guess of K y.
        """
        bend = Bend(self, move, pull)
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
    """The state of the search in `Expansion.bent`: `points`, their `predictions` and `error`."""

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
