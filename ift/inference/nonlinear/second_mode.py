"""A second search, where the first may have taken the signal for noise.

A signal far larger than its prior expects does nothing for the fit until its amplitude has grown,
whereas the noise rises at once. That gives a mode of its own, which may be far from the best.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ift.inference.nonlinear.ensemble import Ensemble
from ift.inference.nonlinear.expansion import Expansion
from ift.inference.nonlinear.fit import Fit, State
from ift.inference.nonlinear.problem import Problem
from ift.runtime import Array
from ift.solvers import SolveError

# The search is made if the noise has ended this far above the median of its prior.
_NOTABLE_RISE = 2.0
# In nats. What is white, and as likely to be signal as noise, counts as noise.
_MARGIN = 1.0
_SAMPLES, _MOST_RISES = 32, 40


def advance(fit: Fit) -> None:
    """One iteration of the first search or of the second, whose failure loses nothing."""
    try:
        fit.advance()
    except SolveError:
        if fit.state.first_mode is None:
            raise
        fit.state = _first(fit.state)
    if fit.state.is_done:
        fit.state = _second_start(fit)


def _second_start(fit: Fit) -> State:
    """If one is called for, a search with the noise held down; else the finished state."""
    state, scales = fit.state, fit.problem.scales
    if fit.method == "map" or state.first_mode is not None or not scales.of_noise.any():
        return state
    centre = state.centre.copy()
    centre[scales.cells[scales.of_noise]] = 0
    if scales.log_noise(state.centre) - scales.log_noise(centre) < np.log(_NOTABLE_RISE):
        return state
    return State(
        _audible(fit.problem, centre),
        state.seeds,
        np.ones(len(state.seeds)),
        iteration=state.iteration,
        holds_noise=True,
        first_mode=state.centre,
        first_evidence=_evidence(fit),
    )


def better_mode(fit: Fit) -> State:
    """The state of the second search if that has found more evidence, and else of the first."""
    state = fit.state
    if state.first_mode is None:
        return state
    with suppress(SolveError):
        if _evidence(fit) > state.first_evidence + _MARGIN:
            return state
    return _first(state)


def _first(state: State) -> State:
    assert state.first_mode is not None
    return replace(state, centre=state.first_mode, is_done=True, converged=True)


def _audible(problem: Problem, centre: Array) -> Array:
    """With the spectra raised until a typical field does as much to the data as the noise."""
    probe = np.random.default_rng(0).standard_normal(problem.size) * problem.scales.scaled
    for _ in range(_MOST_RISES if probe.any() else 0):
        if not np.mean(Expansion(problem, centre).whitened_jacobian.apply(probe) ** 2) < 1:
            break
        centre = problem.scales.louder(centre)
    return centre


def _evidence(fit: Fit) -> float:
    return Ensemble(fit.expansion(), fit.method, _SAMPLES, fit.state).evidence.value
