"""Decides, by evidence, how many of a group's members are sources."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ift.inference.detection.candidates import Candidates
from ift.inference.detection.fitting import Fit, fit, given_way, without
from ift.inference.detection.likelihood import LocalLikelihood
from ift.inference.detection.population import Population
from ift.inference.detection.scenes import Scenes
from ift.inference.detection.sources import CORE_LEVEL
from ift.runtime import Array

_WANDER = 2.0
_OUTGROWN = 1.4
# A linear estimate of a blend's evidence can be several times too high, but not this much.
_CERTAIN = 60.0
# An accepted source stays down to these log odds, so that even odds cannot flip for ever.
_STAYS = -0.7
_SPLITTABLE_SNR, _COMPANION_SNR = 8.0, 2.7


class Outcome(NamedTuple):
    """What became of some scenes. The arrays have an entry for each source that was kept."""

    kept: Candidates
    origins: Array
    """A member of the scene that the source came from."""
    changed: Array
    outgrown: Array
    dropped: Candidates
    companions: Array
    """Rows of new candidates that may hide in the sources that were kept."""


@dataclass(frozen=True)
class Settle:
    """Fits all members, and drops the weakest for as long as the evidence prefers that.

    `subtracted` holds the amplitudes that the residual lacks: 0 for new candidates. A scene has
    changed if it lost a source, or gained more than `tolerance` in ln L.
    """

    population: Population
    subtracted: Array
    log_density: float
    tolerance: float

    def __call__(self, scenes: Scenes) -> list[Outcome]:
        local, amplitudes = scenes.local, self.subtracted[scenes.members]
        before = np.zeros(len(amplitudes))
        if amplitudes.any():
            light = scenes.light(self.population, amplitudes)
            restored = local.weigh(light)[:, 0]
            before = np.sum(light[:, 0] * (local.weighted + 0.5 * restored), axis=1)
            local = local.plus(restored)
        outcomes = []
        for index, final, dropped in self._pruned(local, scenes, amplitudes != 0):
            count, centres = final.amplitudes.shape[1], scenes.centres[index]
            gain = final.log_likelihood - before[index]
            changed = gain > self.tolerance * (1 + 1e-5 * np.abs(before[index]))
            changed |= count < np.count_nonzero(amplitudes[index], axis=1)
            outgrown = self._extent(final.points) > _OUTGROWN * self._extent(scenes.points[index])
            kept = self._candidates(final, centres)
            probed = changed & (kept.snr.reshape(-1, count) > _SPLITTABLE_SNR).any(axis=1)
            companions = kept.rows[:0]
            if probed.any():
                companions = self._companions(local[index[probed]], final[probed], centres[probed])
            origins, changed, outgrown = (
                x.repeat(count) for x in (scenes.members[index, 0], changed, outgrown)
            )
            outcomes.append(Outcome(kept, origins, changed, outgrown, dropped, companions))
        return outcomes

    def _pruned(
        self, local: LocalLikelihood, scenes: Scenes, is_old: Array
    ) -> Iterator[tuple[Array, Fit, Candidates]]:
        """For each number of members: the scenes that end with it, their fit, and those dropped."""
        population, index = self.population, np.arange(len(scenes.points))
        low, high = scenes.bounds(population, _WANDER)
        current = fit(population, local, scenes.points, low, high)
        for size in range(is_old.shape[1], 0, -1):
            members = self._candidates(current, scenes.centres[index])
            weakest = members.log_evidence.reshape(-1, size).argmin(axis=1)
            members = members.take(np.arange(len(index)) * size + weakest)
            needed = _STAYS * (is_old[index].sum(axis=1) >= size) - self.log_density
            drop = members.log_evidence < (needed if size == 1 else needed + _CERTAIN)
            if size > 1 and drop.any():
                low, high, points = (without(x, weakest)[drop] for x in (low, high, current.points))
                smaller = fit(population, local[drop], points, low, high)
                members.log_evidence[drop] = current[drop].log_evidence(
                    population
                ) - smaller.log_evidence(population)
                drop[drop] = preferred = members.log_evidence[drop] < needed[drop]
            yield index[~drop], current[~drop], members.take(drop)
            if size == 1 or not drop.any():
                return
            index, local = index[drop], local[drop]
            low, high, current = low[preferred], high[preferred], smaller[preferred]

    def _companions(self, local: LocalLikelihood, final: Fit, centres: Array) -> Array:
        """The best place for one more source, if the others may give way to it.

        The screen misses these: a fit to an unresolved pair leaves little in the residual.
        """
        population, ndim = self.population, self.population.space.ndim
        residual = given_way(population, local, final)
        moves = np.zeros((3**ndim, final.points.shape[2]))
        moves[:, :ndim] = list(itertools.product((-1, 0, 1), repeat=ndim))
        moves /= np.maximum(np.linalg.norm(moves, axis=1, keepdims=True), 1)
        trials = final.points[:, :, None] + moves * population.scales(final.points, 0.9)[:, :, None]
        smaller = population.radius.quantile(0.7 * population.split(trials)[1][0])
        trials[..., ndim] = smaller
        trials = trials.reshape(len(centres), -1, moves.shape[1])
        low, high = Scenes(np.empty(0), centres, final.points, local).bounds(population, 1.0)
        trials = np.clip(trials, low.repeat(len(moves), 1), high.repeat(len(moves), 1))
        match, norm = residual.sums(population, *population.split(trials))
        snr = match / np.sqrt(np.maximum(norm, 1e-30))
        snr *= np.sign(final.amplitudes).repeat(len(moves), axis=1)
        found = np.flatnonzero(snr.max(axis=1) > _COMPANION_SNR)
        best = snr[found].argmax(axis=1)
        return population.to_rows(
            trials[found, best], final.amplitudes[found, best // len(moves)], centres[found]
        )

    def _candidates(self, fitted: Fit, centres: Array) -> Candidates:
        rows = self.population.to_rows(fitted.points, fitted.amplitudes, centres[:, None])
        evidences, snr = fitted.member_evidences(self.population)
        return Candidates(rows.reshape(-1, rows.shape[-1]), evidences.ravel(), snr.ravel())

    def _extent(self, points: Array) -> Array:
        shifts, shapes = self.population.split(points)
        reach = self.population.profile.reach(shapes, CORE_LEVEL)
        return (np.abs(shifts).max(axis=2) + reach).max(axis=1)
