"""What a fainter source that hides in the light of a listed one would do to its row.

The search settles on the likeliest number of sources. A companion with odds under 1 is left out,
yet in a crowd enough of them are real to matter. So each row is averaged over both explanations.
"""

import math

import numpy as np

from ift.inference.detection import fitting
from ift.inference.detection.integrals import Integrals, Integrands, sobol
from ift.inference.detection.population import Population
from ift.inference.detection.ranges import AmplitudePosterior
from ift.runtime import Array

_TRIALS = 128
# A companion matters within this many widths, its own and its host's added in quadrature.
_REACH = 2.2
_STEP = 1e-4


def with_companions(
    integrands: Integrands, fitted: fitting.Fit, alone: Integrals, log_density: float
) -> tuple[Array, Array]:
    """The mean and covariance of each source, if it may have one companion from the prior.

    The source gives way to it linearly, and the row stands for the one that keeps most of the flux.
    """
    population, ndim = integrands.population, integrands.population.space.ndim
    trials, log_volumes, uniform = _trials(population, fitted.points)
    residual = fitting.given_way(population, integrands.local, fitted)
    match, norm, overlaps = residual.sums_and_overlaps(population, *population.split(trials))
    amplitude = AmplitudePosterior(match, norm, population.amplitude)
    drawn = amplitude.draw(uniform)
    log_odds = amplitude.log_mean + amplitude.log_prior_ratio(drawn) + log_volumes + log_density

    # The last columns are the source's own independent changes.
    taken = drawn[..., None] * overlaps[..., -fitted.curvature.shape[1] :]
    steps = -taken @ np.linalg.inv(np.linalg.cholesky(fitted.curvature)) * fitted.scales
    here = np.concatenate([fitted.amplitudes[..., None], fitted.points], axis=-1)
    changes = (_values(population, here + _STEP * steps) - _values(population, here)) / _STEP
    kept = 1 + changes[..., -1] / np.where(alone.mean[:, -1:] != 0, alone.mean[:, -1:], np.inf)
    # What is left of the source has to move farther to keep the centre of light in place.
    changes[..., :ndim] /= np.maximum(kept, 0.5)[..., None]
    possible = kept > 0.5
    for column, prior in enumerate([population.amplitude, *population.shape_priors], ndim):
        if prior.high > prior.low:
            value = alone.mean[:, None, column] + changes[..., column]
            possible &= (prior.low <= value) & (value <= prior.high)

    log_odds = np.where(possible, log_odds, -np.inf)
    log_total = np.logaddexp.reduce(log_odds, axis=1, keepdims=True, initial=0)
    weighted = np.exp(log_odds - log_total)[..., None] * changes
    shift = weighted.sum(axis=1)
    spread = weighted.swapaxes(1, 2) @ changes - shift[:, None] * shift[..., None]
    return alone.mean + shift, alone.covariance + spread


def _trials(population: Population, hosts: Array) -> tuple[Array, Array, Array]:
    """Points round the hosts, ln of the volume that each stands for, and a uniform deviate each."""
    ndim = population.space.ndim
    unit = sobol(_TRIALS, hosts.shape[2] + 1)
    trials = np.repeat(unit[None, :, 1:], len(hosts), axis=0)
    widths = np.hypot(*(population.scales(points, 1.0)[..., :1] for points in (hosts, trials)))
    # Close companions hide best, so the points crowd inwards: tan has density 1 / (1 + x²).
    half_angle, core = math.atan(_REACH / 0.7), 0.7 * widths
    slopes = np.tan(half_angle * (2 * unit[:, 1 : 1 + ndim] - 1))
    trials[..., :ndim] = hosts[..., :ndim] + core * slopes
    log_volumes = np.log(2 * half_angle * core * (1 + slopes**2)).sum(axis=-1) - math.log(_TRIALS)
    return trials, log_volumes, unit[:, 0]


def _values(population: Population, parameters: Array) -> Array:
    """From (amplitude, *local point) to (shift..., amplitude, shape..., flux)."""
    return population.measures(parameters[..., 1:], parameters[..., 0])
