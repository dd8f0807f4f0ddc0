"""`ift.infer`: from any forward model and likelihood to a posterior."""

import copy
import operator
import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ift.field import Field
from ift.inference.likelihoods import Likelihood
from ift.inference.nonlinear.checkpoint import Checkpoint
from ift.inference.nonlinear.ensemble import Ensemble
from ift.inference.nonlinear.fit import Fit, State
from ift.inference.nonlinear.misfit import misfit_of
from ift.inference.nonlinear.problem import Problem
from ift.inference.nonlinear.result import ModelPosterior
from ift.inference.nonlinear.second_mode import advance, better_mode
from ift.operators import Operator
from ift.runtime import Array, ConvergenceWarning, Seed, blas_threads, progress_bar
from ift.spaces import NamedSpace

METHODS = ("geovi", "mgvi", "map")
_START_SCATTER = 0.01
# A widened likelihood narrows in stages until it is this near its own width, or narrows no more.
_NEAR, _LEAST_FALL, _MOST_WIDE_STEPS = 2.0, 0.9, 20


@blas_threads()
def infer(
    model: Operator,
    likelihood: Likelihood,
    signal: Operator | None = None,
    *,
    method: str = "geovi",
    samples: int | None = None,
    start: Mapping[str, Any] | Field | None = None,
    max_iterations: int = 200,
    checkpoint: str | os.PathLike[str] | None = None,
    rng: Seed = None,
) -> ModelPosterior:
    """The posterior of `signal`, given that `model` predicts the data of `likelihood`.

    Both are operators on standard normal unknowns; `signal` is by default the model itself.
    `method` is "geovi", "mgvi", or "map" for the mode with Laplace's errors. `samples` is the
    number behind the means and error bars: by default from 1000 for small models down to 32.
    `start` gives first values to some or all of the unknowns. With a `checkpoint`, each iteration
    is saved to that file, and the same call resumes from it.
    """
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
    if samples is not None and operator.index(samples) < 4:
        raise ValueError(f"error bars need at least 4 samples, not {samples}")
    if signal is not None and not isinstance(signal, Operator):
        raise TypeError(f"the signal must be a part of the model, not {type(signal).__name__}")
    signal, rng = model if signal is None else signal, np.random.default_rng(rng)

    with np.errstate(all="ignore"):
        problem = Problem(misfit_of(model, likelihood), signal, folds=method != "map")
        saved = None if checkpoint is None else Checkpoint(checkpoint, problem, method)
        state = State.at(_first_point(problem, start, rng), problem, rng)
        fit = Fit(problem, method, (saved and saved.load()) or _approached(problem, state))
        with progress_bar(method) as bar:
            while not fit.state.is_done and fit.state.iteration < max_iterations:
                advance(fit)
                if saved:
                    saved.save(fit.state)
                bar.set_postfix_str(f"{fit.state.gain:.3g} nats to gain", refresh=False)
                bar.update()
        fit.state = better_mode(fit)
        ensemble = Ensemble(fit.expansion(), method, samples, fit.state)

    for doubt in ensemble.doubts:
        warnings.warn(doubt, ConvergenceWarning, stacklevel=2)
    return ModelPosterior(ensemble, signal)


def _approached(problem: Problem, state: State) -> State:
    """Near the bulk of the data, which heavy tails would take for outliers from afar."""
    misfit, last = problem.misfit, np.inf
    while True:
        prediction = problem.predict(state.centre[None])[:, : len(misfit.data)]
        likelihood, factor = misfit.likelihood.widened(misfit.shaped(prediction)[0])
        if not _NEAR < factor < _LEAST_FALL * last:
            return state
        wide = copy.copy(problem)
        wide.misfit = copy.copy(misfit)
        wide.misfit.likelihood = likelihood
        fit, last = Fit(wide, "map", replace(state)), factor
        while fit.state.is_starting and fit.state.iteration < _MOST_WIDE_STEPS:
            fit.advance()
        state.centre = fit.state.centre


def _first_point(
    problem: Problem, start: Mapping[str, Any] | Field | None, rng: np.random.Generator
) -> Array:
    """Near the prior's centre but not on it, where products of unknowns have a saddle."""
    domain, unfolding = problem.domain, problem.scales.unfolding
    point = _START_SCATTER * rng.standard_normal(problem.size) * ~problem.scales.waiting
    point = unfolding.apply(point)
    if isinstance(start, Field) and isinstance(start.space, NamedSpace):
        start = {name: start[name] for name in start.space.parts}
    if isinstance(start, Mapping) and isinstance(domain, NamedSpace):
        if strangers := [name for name in start if name not in domain.parts]:
            raise ValueError(f"start names {strangers}, but the unknowns are {list(domain.parts)}")
        point = domain.pack({name: domain.part(point, name) for name in domain.parts} | dict(start))
    elif start is not None:
        point = problem.prediction.accept(start).values.ravel()  # type: ignore[arg-type]
    point = unfolding.folded(point)
    if not np.isfinite(problem.energy(point[None], problem.predict(point[None]))).all():
        raise ValueError(
            "the model cannot have given the data at its starting point: a prediction is not "
            "finite, or there are counts where it expects none, as where the exposure is 0"
        )
    return point
