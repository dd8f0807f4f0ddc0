"""Finds the most probable set of sources, by proposing, fitting jointly and pruning in rounds."""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ift.inference.detection.fitting import Fit, fit, without
from ift.inference.detection.likelihood import LocalLikelihood
from ift.inference.detection.neighbours import coloured, grouped, overlapping, touched
from ift.inference.detection.scenes import Residual, Scenes, by_size
from ift.inference.detection.screen import Candidates, Screen, Sensitivity
from ift.runtime import Array, progress_bar

LARGEST_GROUP = 6
BLENDED = 3.0
"""The separation, in sizes added in quadrature, below which sources are fitted together."""

_FELT = 4.0
_STRONG_OVERLAP = 0.25
_MOST_ROUNDS = 30
_WANDER = 2.0
# A linear estimate of a blend's evidence can be several times too high, but not this much.
_CERTAIN = 60.0


class Outcome(NamedTuple):
    """What became of some scenes. The flags are for each source that was kept."""

    kept: Candidates
    dropped: Candidates
    changed: Array
    restless: Array


class Search:
    """`accepted` sources are subtracted from the residual; `doubtful` ones have odds under 1."""

    def __init__(
        self, residual: Residual, expected_count: float | None, least_log_odds: float
    ) -> None:
        self._residual, self._population = residual, residual.population
        self._given_count, self._least = expected_count, least_log_odds
        self._sensitivity = Sensitivity(self._population, residual.noise)
        screen = Screen(self._population, residual.noise, self._sensitivity)
        new = screen.candidates(residual.weighted)
        self.accepted = self.doubtful = new.take(slice(0))
        self._count(new)
        stale = np.zeros(0, bool)
        self.unsettled = self.accepted.rows
        """The sources that were still changing when the search gave up."""
        with progress_bar("fitting sources") as bar:
            for number in range(_MOST_ROUNDS):
                self._tolerance = 0.5 * 1.3**number
                changed, restless = self._round(self._promising(new), stale)
                self._count(Candidates.joined([self.accepted, self.doubtful]))
                self.unsettled = self.accepted.rows[changed]
                if not changed.any():
                    break
                new, stale = self._revisit(screen, changed, restless)
                bar.update()

    @property
    def log_density(self) -> float:
        return math.log(self.expected_count / self._population.space.volume)

    @property
    def log_bayes(self) -> float:
        """ln(Z / Z₀) of the population, from the clear detections taken as independent."""
        found = Candidates.joined([self.accepted, self.doubtful])
        return self._sensitivity.log_bayes(found, self.expected_count)

    def _count(self, found: Candidates) -> None:
        self.expected_count = self._given_count or self._sensitivity.expected_count(found)

    def _promising(self, found: Candidates) -> Candidates:
        return found.take(found.log_evidence + self.log_density > self._least)

    def _revisit(self, screen: Screen, changed: Array, restless: Array) -> tuple[Candidates, Array]:
        """New candidates round the sources that changed, and the sources to be fitted again."""
        population, rows = self._population, self.accepted.rows
        new = self._promising(screen.candidates(self._residual.weighted, near=rows[changed]))
        new = new.take(touched(population, new.rows, rows[changed], _FELT))
        self.doubtful = self.doubtful.take(~touched(population, self.doubtful.rows, new.rows, 0.7))
        pairs = overlapping(population, rows, None, _FELT)
        apart = self._labels[pairs.first] != self._labels[pairs.second]
        restless[pairs.first[apart & changed[pairs.second]]] = True
        return new, restless

    def _round(self, new: Candidates, stale: Array) -> tuple[Array, Array]:
        """Settle every group that has a new or stale member."""
        population, everyone = self._population, Candidates.joined([self.accepted, new])
        rows, is_old = everyone.rows, np.arange(len(everyone.rows)) < len(stale)
        pairs = overlapping(population, rows, None, BLENDED)
        labels = grouped(pairs, len(rows), LARGEST_GROUP)
        due = np.isin(labels, labels[np.r_[stale, np.ones(len(new.rows), bool)]])
        # Groups that share light take turns, or each would claim the same residual.
        strong = (pairs.overlap > _STRONG_OVERLAP) & due[pairs.first] & due[pairs.second]
        turns = coloured(labels[pairs.first[strong]], labels[pairs.second[strong]], len(rows))[
            labels
        ]

        quiet = np.zeros(np.count_nonzero(~due), bool)
        outcomes = [(labels[~due], Outcome(everyone.take(~due), self.doubtful, quiet, quiet))]
        reaches = 1.1 * population.reaches(rows)
        for turn in np.unique(turns[due]):
            members = np.flatnonzero(due & (turns == turn))
            work = partial(self._settle, population.amplitudes(rows) * is_old, labels)
            done = self._residual.on_scenes(work, rows, reaches, by_size(labels[members], members))
            parts = [part for batch in done for part in batch]
            kept = np.concatenate([outcome.kept.rows for _, outcome in parts])
            self._residual.exchange(rows[members[is_old[members]]], kept)
            outcomes += parts
        kept_sets, dropped, changed, restless = zip(
            *(outcome for _, outcome in outcomes), strict=True
        )
        self._labels = np.concatenate([own for own, _ in outcomes])
        self.accepted = Candidates.joined(list(kept_sets))
        self.doubtful = self._promising(Candidates.joined(list(dropped)))
        return np.concatenate(changed), np.concatenate(restless)

    def _settle(
        self, subtracted: Array, labels: Array, scenes: Scenes
    ) -> list[tuple[Array, Outcome]]:
        """Fit all members, and drop the weakest for as long as the evidence prefers that."""
        population, local, amplitudes = self._population, scenes.local, subtracted[scenes.members]
        before = np.zeros(len(amplitudes))
        if amplitudes.any():
            light = scenes.light(population, amplitudes)
            restored = local.weigh(light)[:, 0]
            before = np.sum(light[:, 0] * (local.weighted + 0.5 * restored), axis=1)
            local = local.plus(restored)
        outcomes = []
        for index, final, dropped in self._pruned(local, scenes):
            count = final.amplitudes.shape[1]
            gain = final.log_likelihood - before[index]
            changed = gain > self._tolerance + 1e-6 * np.abs(before[index])
            changed |= count < np.count_nonzero(amplitudes[index], axis=1)
            restless = changed & (
                self._outgrown(final, scenes, index) | (not self._residual.noise.is_local)
            )
            kept = self._candidates(final, scenes.centres[index])
            outcome = Outcome(kept, dropped, changed.repeat(count), restless.repeat(count))
            outcomes.append((labels[scenes.members[index, 0]].repeat(count), outcome))
        return outcomes

    def _pruned(
        self, local: LocalLikelihood, scenes: Scenes
    ) -> Iterator[tuple[Array, Fit, Candidates]]:
        """For each number of members: the scenes that end with it, their fit, and those dropped."""
        population, index = self._population, np.arange(len(scenes.points))
        low, high = population.bounds(scenes.points, scenes.centres[:, None], _WANDER)
        current = fit(population, local, scenes.points, low, high)
        while len(index):
            size, everyone = current.amplitudes.shape[1], np.arange(len(index))
            members = self._candidates(current, scenes.centres[index])
            evidences = members.log_evidence.reshape(-1, size)
            weakest = evidences.argmin(axis=1)
            members = members.take(everyone * size + weakest)
            if size == 1:
                drop = members.log_evidence + self.log_density < 0
                yield index[~drop], current[~drop], members.take(drop)
                return
            drop = members.log_evidence + self.log_density < _CERTAIN
            low, high, points = (without(part, weakest) for part in (low, high, current.points))
            smaller = current[:0]
            if drop.any():
                smaller = fit(population, local[drop], points[drop], low[drop], high[drop])
                members.log_evidence[drop] = current.log_evidence[drop] - smaller.log_evidence
                preferred = members.log_evidence[drop] + self.log_density < 0
                drop[drop], smaller = preferred, smaller[preferred]
            yield index[~drop], current[~drop], members.take(drop)
            index, local, low, high, current = (
                index[drop],
                local[drop],
                low[drop],
                high[drop],
                smaller,
            )

    def _candidates(self, fitted: Fit, centres: Array) -> Candidates:
        rows = self._population.to_rows(fitted.points, fitted.amplitudes, centres[:, None])
        evidences, snr = fitted.member_evidences()
        return Candidates(rows.reshape(-1, rows.shape[-1]), evidences.ravel(), snr.ravel())

    def _outgrown(self, final: Fit, scenes: Scenes, index: Array) -> Array:
        """Whether the sources now reach well past the patch that was cut for them."""

        def extent(points: Array) -> Array:
            shifts, shapes = self._population.split(points)
            return (np.abs(shifts).max(axis=2) + self._population.profile.reach(shapes, 2e-3)).max(
                axis=1
            )

        return extent(final.points) > 1.4 * extent(scenes.points[index])
