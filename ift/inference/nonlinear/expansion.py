"""The posterior of white unknowns near one point."""

import copy
from functools import cached_property

import numpy as np

from ift.inference.nonlinear.problem import Problem
from ift.operators import LinearOperator
from ift.operators.diagonal import Cellwise
from ift.operators.latent_structure import latent_metric
from ift.runtime import Array
from ift.solvers.latent import LatentMetric, Move

_SHIFT_TOLERANCE = 1e-3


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
