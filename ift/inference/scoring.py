"""Fisher scoring: the climb to the peak of the spectrum's marginal posterior."""

from typing import Any

import numpy as np

from ift.inference.marginal import Marginal
from ift.runtime import Array
from ift.solvers import SolveError

_LONGEST_STEP = 3.0
_MEMORY = 0.8
# Beside the prior, each parameter is damped by this much of its own, so that far knots stay put.
_ANCHORING = 0.1


def climb(point: Marginal, max_iterations: int, enough: float, bar: Any) -> tuple[Marginal, bool]:
    """The point from which less than `enough` is left to gain, and whether it was reached."""
    enough = max(enough, point.gain_per_datum * point.size)
    reach, missed = _LONGEST_STEP, np.zeros_like(point.rough_curvature)
    for _ in range(max_iterations):
        curvature = point.rough_curvature + missed
        if point.gradient @ np.linalg.solve(curvature, point.gradient) / 2 < enough:
            return point, True
        step = _step_within(reach, curvature, point.gradient, point.prior_precision)
        length, trial = np.abs(step).max(), point.moved(step)
        promised = step @ point.gradient - step @ curvature @ step / 2
        try:
            gain = _gain(point, trial, step)
            # A narrow peak curves more sharply than the information says; steps show by how much.
            surprise = point.gradient - trial.gradient - curvature @ step
            missed = _MEMORY * missed
            if length < 2 and surprise @ step > 0.3 * step @ curvature @ step:
                missed += np.outer(surprise, surprise) / (surprise @ step)
        except SolveError:
            gain = -np.inf
        if gain <= 0:
            reach = length / 2.5
        else:
            point = trial
            reach = min(2 * reach, _LONGEST_STEP) if gain > 0.5 * promised else length
        if reach < 0.01 and promised < enough:
            return point, True
        bar.update()
    return point, False


def _step_within(reach: float, curvature: Array, gradient: Array, stiffness: Array) -> Array:
    """The Newton step, damped until no parameter moves by more than `reach`.

    Damping with the prior's `stiffness` keeps the step smooth: a knot takes its neighbours along.
    """
    damping, stiffness = 0.0, stiffness + _ANCHORING * np.eye(len(gradient))
    while True:
        step = np.linalg.solve(curvature + damping * stiffness, gradient)
        if np.abs(step).max() <= reach:
            return step
        damping = 1.5 * damping + 0.05


def _gain(point: Marginal, trial: Marginal, step: Array) -> float:
    """The rise of the log posterior: exact if possible, or else from the gradients at both ends."""
    if point.log_posterior is not None and trial.log_posterior is not None:
        return trial.log_posterior - point.log_posterior
    return float(step @ (point.gradient + trial.gradient) / 2)
