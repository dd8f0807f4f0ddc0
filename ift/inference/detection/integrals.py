"""Two ways to integrate one likelihood over a source's position and shape."""

import math
import warnings
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from ift.inference.detection.likelihood import LocalLikelihood
from ift.inference.detection.population import Population
from ift.inference.detection.ranges import AmplitudePosterior
from ift.runtime import Array, ConvergenceWarning
from ift.sampling import nested_sample

# Stages of importance sampling. Every source takes the first two, and goes on if it needs to.
_STAGES = (64, 256, 512, 1024, 2048)
_ENOUGH = 100
_LOGISTIC_SCALE = 0.68
_NESTED_BOX = 12.0
_LIVE_POINTS = 50
_NEAR_LIMIT = 0.02


@dataclass(frozen=True)
class Integrands:
    """One source on each of n patches: its box of local points, and a guess at its posterior."""

    population: Population
    local: LocalLikelihood
    low: Array
    high: Array
    mean: Array
    covariance: Array

    def amplitudes(self, chosen: Any, points: Array) -> AmplitudePosterior:
        """The posterior of the amplitude at points of shape (chosen, m, coordinates)."""
        sums = self.local[chosen].sums(self.population, *self.population.split(points))
        return AmplitudePosterior(*sums, self.population.amplitude)


class Integrals(NamedTuple):
    """The moments are of (shift..., amplitude, shape..., flux)."""

    log_evidence: Array
    mean: Array
    covariance: Array
    snr: Array
    at_limit: Array
    converged: Array


def by_importance(integrands: Integrands) -> Integrals:
    """Quasi-random points from a proposal that adapts to each posterior. Nothing is random."""
    mean, covariance = integrands.mean.copy(), 1.5 * integrands.covariance
    active, result = np.arange(len(mean)), None
    for count in _STAGES:
        unit = sobol(count, mean.shape[1] + 1)
        box = integrands.low[active], integrands.high[active]
        points, log_volumes = _proposed(unit[:, 1:], mean[active], covariance[active], *box)
        amplitude = integrands.amplitudes(active, points)
        log_weights = amplitude.log_mean + log_volumes - math.log(count)
        weights = _normalised(log_weights)[0]
        effective = 1 / np.sum(weights**2, axis=1)
        # Few effective points say little about the spread, so the old one keeps a share.
        trust = (effective / (effective + 5))[:, None, None]
        mean[active], spread = _moments(points, weights)
        covariance[active] = trust * spread + (1 - trust) * covariance[active]
        if count == _STAGES[0]:
            continue
        stage = _summary(integrands.population, points, amplitude, log_weights, unit[:, 0])
        result = _updated(result or stage, active, stage)
        active = active[effective < _ENOUGH]
        if not len(active):
            break
    assert result is not None
    # A posterior that no one proposal covers is left to the nested sampler.
    for index in active[effective[effective < _ENOUGH] < _ENOUGH / 4]:
        _updated(result, [index], _nested(integrands, index, 0))
    return result


def by_nested_sampling(integrands: Integrands, seeds: list[list[int]]) -> Integrals:
    """One run of the nested sampler for each source."""
    parts = [_nested(integrands, index, seed) for index, seed in enumerate(seeds)]
    return Integrals(*map(np.concatenate, zip(*parts, strict=True)))


def _updated(whole: Integrals, chosen: Any, new: Integrals) -> Integrals:
    for column, part in zip(whole, new, strict=True):
        column[chosen] = part
    return whole


def _nested(integrands: Integrands, index: int, seed: int | list[int]) -> Integrals:
    # A bright source fills a tiny part of its box, and the rest holds no evidence.
    reach = _NESTED_BOX * np.sqrt(np.diag(integrands.covariance[index]))
    low = np.maximum(integrands.low[index], integrands.mean[index] - reach)
    sides = np.minimum(integrands.high[index], integrands.mean[index] + reach) - low
    own = slice(index, index + 1)
    rng = np.random.default_rng(seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # The catalogue flags the row.
        run = nested_sample(
            lambda unit: integrands.amplitudes(own, (low + unit * sides)[None]).log_mean[0],
            lambda unit: unit,
            len(low),
            vectorized=True,
            n_live=max(_LIVE_POINTS, 10 * len(low)),
            precision=None,
            tolerance=0.5,
            rng=rng,
            progress=False,
        )
    heavy = run.weights > 1e-7
    points = (low + run.samples[heavy] * sides)[None]
    log_weights = np.log(run.weights[heavy])[None] + run.log_z + np.log(sides).sum()
    uniform = 1 - rng.random(log_weights.shape)
    summary = _summary(
        integrands.population, points, integrands.amplitudes(own, points), log_weights, uniform
    )
    summary.converged[:] = run.converged
    return summary


def _summary(
    population: Population,
    points: Array,
    amplitude: AmplitudePosterior,
    log_weights: Array,
    uniform: Array,
) -> Integrals:
    """Give each point an amplitude, bring in the amplitude's own prior, and take moments."""
    drawn = amplitude.draw(uniform)
    weights, log_evidence = _normalised(log_weights + amplitude.log_prior_ratio(drawn))
    values = population.measures(points, drawn)
    likeliest = np.arange(len(points)), amplitude.log_mean.argmax(axis=1)
    snr = (amplitude.best / amplitude.sigma)[likeliest]

    prior, best = population.amplitude, amplitude.best[likeliest]
    at_limit = np.abs(best - np.clip(best, prior.low, prior.high)) > 2 * amplitude.sigma[likeliest]
    quantiles = np.einsum("nm,nmi->ni", weights, points[..., population.space.ndim :])
    at_limit |= (np.abs(quantiles - 0.5) > 0.5 - _NEAR_LIMIT).any(axis=1)
    return Integrals(
        log_evidence, *_moments(values, weights), snr, at_limit, np.ones(len(snr), bool)
    )


def _proposed(
    unit: Array, mean: Array, covariance: Array, low: Array, high: Array
) -> tuple[Array, Array]:
    """Points in the boxes, and ln of one over their density.

    Each coordinate is a logistic deviate given the earlier ones, cut off at the walls of the box.
    """
    root = _LOGISTIC_SCALE * np.linalg.cholesky(covariance)
    points = np.repeat(mean[:, None], len(unit), axis=1)
    log_volumes = np.zeros(points.shape[:2])
    for axis, uniform in enumerate(unit.T):
        scale = root[:, axis, axis, None]
        points[..., axis] = centre = np.clip(
            points[..., axis], low[:, axis, None], high[:, axis, None]
        )
        below, above = (expit((wall[:, axis, None] - centre) / scale) for wall in (low, high))
        quantile = below + uniform * (above - below)
        points += np.log(quantile / (1 - quantile))[..., None] * root[:, None, :, axis]
        log_volumes += np.log((above - below) * scale / (quantile * (1 - quantile)))
    return points, log_volumes


def _normalised(log_weights: Array) -> tuple[Array, Array]:
    top = log_weights.max(axis=1, keepdims=True)
    weights = np.exp(log_weights - top)
    total = weights.sum(axis=1, keepdims=True)
    return weights / total, (top + np.log(total))[:, 0]


def _moments(values: Array, weights: Array) -> tuple[Array, Array]:
    mean = weights[:, None] @ values
    offsets = values - mean
    return mean[:, 0], (offsets * weights[..., None]).swapaxes(1, 2) @ offsets


@cache
def sobol(count: int, ndim: int) -> Array:
    from scipy.stats import qmc

    return qmc.Sobol(ndim, seed=0).random(count) + 2.0**-31
