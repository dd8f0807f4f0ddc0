"""The evidence and posterior of each source, with its neighbours integrated out."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ift.inference.detection import fitting
from ift.inference.detection.candidates import Candidates
from ift.inference.detection.catalog import SourceFlag
from ift.inference.detection.companions import with_companions
from ift.inference.detection.integrals import Integrals, Integrands
from ift.inference.detection.likelihood import LocalLikelihood
from ift.inference.detection.neighbours import overlapping
from ift.inference.detection.objects import Measured, concentric
from ift.inference.detection.population import Population
from ift.inference.detection.scenes import Residual, Scenes, by_size
from ift.inference.detection.search import BLENDED, LARGEST_GROUP
from ift.runtime import Array

# In errors of the flux.
_STRAYED = 2.5

type Integrate = Callable[[Integrands, Array], Integrals]
"""Takes the integrands and the centres of their patches."""


def measure(
    residual: Residual,
    found: Candidates,
    subtracted: int,
    wanted: Array,
    log_density: float,
    integrate: Integrate,
    companions: bool,
) -> tuple[Measured, Measured]:
    """The `wanted` of `found` as they are in the model, and as they are in the catalogue.

    The first `subtracted` are in the model. The catalogue may allow for hidden `companions`.
    """
    population, rows = residual.population, found.rows
    everyone = np.flatnonzero(wanted)
    pairs = overlapping(population, rows, rows[:subtracted], BLENDED)
    order = np.lexsort((-pairs.overlap, pairs.first))
    order = order[((pairs.first != pairs.second) & wanted[pairs.first])[order]]
    first, second = pairs.first[order], pairs.second[order]
    nearest = np.arange(len(first)) - np.searchsorted(first, first) < LARGEST_GROUP - 1
    groups = by_size(np.r_[everyone, first[nearest]], np.r_[everyone, second[nearest]])

    def work(scenes: Scenes) -> tuple[Array, Measured, Measured]:
        own = scenes.members[:, 0]
        amplitudes = population.amplitudes(rows)[scenes.members]
        integrands, fitted, correction = _integrands(
            population, scenes, amplitudes, own < subtracted, log_density
        )
        result = integrate(integrands, scenes.centres)
        flags = SourceFlag.BLENDED.value * (scenes.members.shape[1] > 1)
        flags += SourceFlag.AT_LIMIT.value * result.at_limit
        flags += SourceFlag.UNSETTLED.value * ~result.converged
        log_bayes = result.log_evidence + correction - math.log(population.space.volume)

        def placed(mean: Array, covariance: Array) -> Measured:
            mean = mean.copy()
            shifts = population.positions(mean)
            shifts[:] = population.space.moved(scenes.centres, shifts)
            return Measured(mean, covariance, result.snr, log_bayes, flags)

        alone = averaged = placed(result.mean, result.covariance)
        if companions:
            averaged = placed(*with_companions(integrands, fitted, result, log_density))
        return own, alone, averaged

    # A faint source may be larger than its best fit, and elsewhere.
    reaches = population.reaches(rows) * (1 + np.minimum(2 / found.snr, 0.5))
    places, alone, averaged = zip(
        *residual.on_scenes(work, rows, reaches, groups, centred_on_first=True), strict=True
    )
    order = np.argsort(np.concatenate(places))
    joint, in_model = rows[everyone], everyone < subtracted
    return (
        _tethered(population, Measured.joined(alone)[order], joint, in_model),
        _tethered(population, Measured.joined(averaged)[order], joint, in_model),
    )


def _tethered(population: Population, found: Measured, joint: Array, in_model: Array) -> Measured:
    """The moments about the `joint` fit, for blended sources that have strayed far from it.

    One has taken more flux from its neighbours than they can give linearly, and as they may do
    the same, their rows would count that light twice. Or two have traded places in their
    integrals, so that both means lie at the middle of the pair.
    """
    space, joint = population.space, np.column_stack([joint, population.fluxes(joint)])
    shift = found.mean - joint
    population.positions(shift)[:] = space.offsets(*map(population.positions, (joint, found.mean)))
    strayed = shift[:, -1] ** 2 > _STRAYED**2 * found.covariance[:, -1, -1]
    strayed[in_model] |= concentric(population, found.rows[in_model])
    strayed &= in_model & (found.flags & SourceFlag.BLENDED > 0)
    shift *= strayed[:, None]
    return replace(
        found,
        mean=np.where(strayed[:, None], joint, found.mean),
        covariance=found.covariance + shift[:, None] * shift[..., None],
    )


def _integrands(
    population: Population, scenes: Scenes, amplitudes: Array, in_model: Array, log_density: float
) -> tuple[Integrands, fitting.Fit, Array]:
    """The first member's integrand and fit, and what to add to the logarithm of its integral."""
    points, local = scenes.points, scenes.local
    own = np.zeros(amplitudes.shape)
    own[:, 0] = amplitudes[:, 0] * in_model
    restored = local.weigh(scenes.light(population, own))[:, 0]
    local, correction = local.plus(restored), np.zeros(len(points))
    if points.shape[1] > 1:
        local, correction = _without_neighbours(
            population, scenes, local, restored, amplitudes, in_model, log_density
        )
    guess = fitting.evaluate(population, local, points[:, :1], amplitudes[:, :1])
    scales = guess.scales[:, 0, 1:]
    covariance = guess.covariances()[:, 0, 1:, 1:] * scales[:, None] * scales[..., None]
    low, high = (x[:, 0] for x in scenes.bounds(population, fitting.POSITION_RANGE / 2))
    return Integrands(population, local, low, high, points[:, 0], covariance), guess, correction


def _without_neighbours(
    population: Population,
    scenes: Scenes,
    local: LocalLikelihood,
    restored: Array,
    amplitudes: Array,
    in_model: Array,
    log_density: float,
) -> tuple[LocalLikelihood, Array]:
    """Integrate the neighbours out, as linear in their parameters.

    That holds near their fit, but not where the source is taken away. So the evidence for its
    absence comes from a new fit of the neighbours alone.
    """
    points, amplitudes = scenes.points[:, 1:], amplitudes[:, 1:]
    light = amplitudes[:, None] @ population.templates(local, *population.split(points))

    whole = local.plus(local.weigh(light)[:, 0])
    present = fitting.evaluate(population, whole, points, amplitudes)
    present.gradient[:] = 0  # The source's own light pulls on them, which `absorbed` accounts for.
    modes = fitting.free_modes(population, whole, present)[1]
    absorbed, columns = (modes @ restored[..., None]).swapaxes(1, 2), local.weigh(modes)

    correction = np.zeros(len(points))
    if in_model.any():
        low, high = (x[in_model, 1:] for x in scenes.bounds(population, fitting.POSITION_RANGE))
        absent = fitting.fit(population, whole[in_model], points[in_model], low, high)
        linear = present.log_evidence(population) + 0.5 * np.sum(absorbed**2, axis=(1, 2))
        correction[in_model] = linear[in_model] - absent.log_evidence(population)
        correction[in_model] = correction[in_model] + _stand_in_odds(
            population, scenes.points[in_model], absent, log_density
        )
    return local.plus(-(absorbed @ columns)[:, 0]).with_columns(columns, -1), correction


def _stand_in_odds(
    population: Population, points: Array, absent: fitting.Fit, log_density: float
) -> Array:
    """ln of the odds of a neighbour that moves into the place of a source which is taken away.

    Such a test doubts the neighbour, not the source: one of the two is there in either case.
    """
    before, after = population.positions(points), population.positions(absent.points)
    to_source = np.linalg.norm(after - before[:, :1], axis=2)
    stands_in = to_source < np.linalg.norm(after - before[:, 1:], axis=2)
    log_odds = absent.member_evidences(population)[0] + log_density
    return np.max(np.where(stands_in, log_odds, 0), axis=1, initial=0)
