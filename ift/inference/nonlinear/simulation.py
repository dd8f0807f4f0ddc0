"""Data drawn from a model, and the check that error bars hold over many such draws."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ift.field import Field
from ift.inference.likelihoods import GaussianLikelihood, Likelihood
from ift.inference.nonlinear.entry import infer
from ift.inference.posterior import ONE_SIGMA
from ift.operators import Operator
from ift.operators.unknowns import on_common_domain
from ift.parallel import Executor, Spread
from ift.runtime import Array, Seed, progress_bar

type LikelihoodKind = Likelihood | Callable[[Field], Likelihood]
"""A likelihood, whose data are ignored, or a function that makes one of data."""


class Simulation(NamedTuple):
    data: Field
    unknowns: Field
    """The true values. Any part of the model can be applied to them."""


def simulate(model: Operator, likelihood: LikelihoodKind, rng: Seed = None) -> Simulation:
    """Unknowns drawn from the prior, and data drawn for them."""
    rng, kind = np.random.default_rng(rng), _instance(likelihood, model)
    sigma = kind.sigma if isinstance(kind, GaussianLikelihood) else 1.0
    if sigma is None:
        raise ValueError("a simulation needs the noise level: give sigma a value or a prior")
    domain = on_common_domain(model, sigma if isinstance(sigma, Operator) else model)[0].domain
    unknowns = Field(domain, rng.standard_normal(domain.shape))
    if isinstance(sigma, Operator):
        kind = GaussianLikelihood(kind.data, sigma(unknowns).values)
    prediction = model(unknowns).finite_values("predictions")
    return Simulation(Field(model.target, kind.simulate(prediction, rng)), unknowns)


@dataclass(frozen=True)
class Coverage:
    """The share of cells whose central intervals held the truth, with its standard error."""

    within_68: float
    within_95: float
    error_68: float
    error_95: float
    rmse: float
    """The root mean square error of the posterior mean."""
    runs: int
    converged: int

    def __str__(self) -> str:
        return (
            f"68% intervals held the truth in {self.within_68:.1%} ± {self.error_68:.1%} of cells, "
            f"95% intervals in {self.within_95:.1%} ± {self.error_95:.1%}; RMSE {self.rmse:.3g}; "
            f"{self.converged} of {self.runs} fits converged"
        )


def check_coverage(
    model: Operator,
    likelihood: LikelihoodKind,
    signal: Operator | None = None,
    *,
    runs: int = 20,
    rng: Seed = None,
    executor: Executor = None,
    **options: Any,
) -> Coverage:
    """Simulates `runs` data sets, and fits each by `ift.infer`, which takes the `options`.

    An `executor` shares the runs out among its workers.
    """
    if runs < 2:
        raise ValueError(f"a coverage and its error need at least 2 runs, not {runs}")
    signal, kind = model if signal is None else signal, _instance(likelihood, model)
    scores, score = [], partial(_score, model, kind, signal, options)
    with Spread(score, executor) as spread, progress_bar("simulations", runs) as bar:
        for result in spread.map(np.random.default_rng(rng).spawn(runs)):
            scores.append(result)
            bar.update()
    means, errors = np.mean(scores, axis=0), np.std(scores, axis=0, ddof=1) / np.sqrt(runs)
    (within_68, within_95, square, share), (error_68, error_95, *_) = (
        means.tolist(),
        errors.tolist(),
    )
    return Coverage(
        within_68, within_95, error_68, error_95, square**0.5, runs, round(share * runs)
    )


def _score(
    model: Operator,
    kind: Likelihood,
    signal: Operator,
    options: dict[str, Any],
    rng: np.random.Generator,
) -> list[float]:
    """For one simulation: the two shares, the mean squared error, and whether it converged."""
    data, unknowns = simulate(model, kind, rng)
    posterior = infer(model, kind.with_data(data.values), signal, rng=rng, **options)
    truth = signal(unknowns).values
    held = [_share_within(truth, *posterior.interval(p)) for p in (ONE_SIGMA, 0.95)]
    return [*held, np.mean((posterior.mean.values - truth) ** 2), posterior.converged]


def _instance(likelihood: LikelihoodKind, model: Operator) -> Likelihood:
    return likelihood if isinstance(likelihood, Likelihood) else likelihood(Field(model.target, 0))


def _share_within(truth: Array, low: Field, high: Field) -> float:
    return float(np.mean((low.values <= truth) & (truth <= high.values)))
