"""Finds the most probable set of sources, by proposing, fitting jointly and pruning in rounds."""

import math

import numpy as np

from ift.inference.detection.candidates import Candidates
from ift.inference.detection.neighbours import coloured, grouped, overlapping, touched
from ift.inference.detection.scenes import Residual, by_size
from ift.inference.detection.screen import Screen
from ift.inference.detection.sensitivity import COUNTED_SNR, Sensitivity
from ift.inference.detection.settle import Outcome, Settle
from ift.runtime import Array, progress_bar

LARGEST_GROUP = 6
BLENDED = 3.0
"""The separation, in sizes added in quadrature, below which sources are fitted together."""

_FELT, _SAME = 4.0, 0.7
_STRONG_OVERLAP, _ALIKE = 0.25, 0.7
_MOST_ROUNDS = 30


class Search:
    """`accepted` sources are subtracted from the residual; `doubtful` ones have odds under 1.

    `unsettled` are the rows that were still changing when the search gave up.
    """

    def __init__(
        self, residual: Residual, expected_count: float | None, least_log_odds: float
    ) -> None:
        self._residual, self._population = residual, residual.population
        self._given_count, self._least = expected_count, least_log_odds
        self.sensitivity = Sensitivity(self._population, residual.noise)
        self._screen = Screen(self._population, residual.noise, self.sensitivity)
        peaks = self._screen.peaks(residual.weighted)
        self.accepted = self.doubtful = peaks.take(slice(0))
        self._count(self._screen.distinct(peaks.take(peaks.snr > COUNTED_SNR)))
        new, stale = self._screen.distinct(self._promising(peaks)).rows, np.zeros(0, bool)
        self._tried = new
        with progress_bar("fitting sources") as bar:
            for number in range(_MOST_ROUNDS):
                # Overlapping groups creep towards their optimum, so the demands fall with time.
                outcome = self._round(new, stale, tolerance=0.5 * 1.3**number)
                self.accepted, self.doubtful = outcome.kept, self._promising(outcome.dropped)
                self._count(Candidates.joined([self.accepted, self.doubtful]))
                self.unsettled = self.accepted.rows[outcome.changed]
                if not outcome.changed.any():
                    break
                new, stale = self._proposals(outcome), self._stale(outcome)
                bar.update()

    @property
    def log_density(self) -> float:
        return math.log(self.expected_count / self._population.space.volume)

    @property
    def log_bayes(self) -> float:
        """ln(Z / Z₀) of the population, from the clear detections taken as independent."""
        found = Candidates.joined([self.accepted, self.doubtful])
        return self.sensitivity.log_bayes(found, self.expected_count)

    def count_objects(self, labels: Array) -> None:
        """Infer the count anew, with the accepted components that share a label as one source."""
        order = np.argsort(-self.accepted.snr, kind="stable")
        leading = order[np.unique(labels[order], return_index=True)[1]]
        self._count(Candidates.joined([self.accepted.take(leading), self.doubtful]))

    def _count(self, found: Candidates) -> None:
        self.counted = found
        self.expected_count = self._given_count or self.sensitivity.expected_count(found)

    def _promising(self, found: Candidates) -> Candidates:
        return found.take(found.log_evidence + self.log_density > self._least)

    def _proposals(self, outcome: Outcome) -> Array:
        """Candidates round the sources that changed. They replace earlier tries at their places."""
        population, changed = self._population, self.unsettled
        found = self._promising(self._screen.peaks(self._residual.weighted, changed))
        peaks = self._screen.distinct(found).rows
        # A peak that a stronger one hid from the screen has its turn now, however far away it is.
        pairs = overlapping(population, peaks, self._tried, _SAME)
        untried = ~np.isin(np.arange(len(peaks)), pairs.first[pairs.overlap > _ALIKE])
        peaks = peaks[untried | touched(population, peaks, changed, _FELT)]
        self._tried = np.concatenate([self._tried, peaks])
        hidden = outcome.companions[~touched(population, outcome.companions, peaks, 2 * _SAME)]
        new = np.concatenate([peaks, hidden])
        self.doubtful = self.doubtful.take(~touched(population, self.doubtful.rows, new, _SAME))
        return new

    def _stale(self, outcome: Outcome) -> Array:
        """The sources to fit again: their patch no longer serves, or another group has changed."""
        stale = outcome.changed & (outcome.outgrown | (not self._residual.noise.is_local))
        pairs = overlapping(self._population, self.accepted.rows, None, _FELT)
        apart = outcome.origins[pairs.first] != outcome.origins[pairs.second]
        stale[pairs.first[apart & outcome.changed[pairs.second]]] = True
        return stale

    def _round(self, new: Array, stale: Array, tolerance: float) -> Outcome:
        """Settle every group that has a new or stale member."""
        population, rows = self._population, np.concatenate([self.accepted.rows, new])
        is_old = np.arange(len(rows)) < len(stale)
        pairs = overlapping(population, rows, None, BLENDED)
        labels = grouped(pairs, len(rows), LARGEST_GROUP)
        due = np.isin(labels, labels[np.r_[stale, np.ones(len(new), bool)]])
        # Groups that share light take turns, or each would claim the same residual.
        strong = (pairs.overlap > _STRONG_OVERLAP) & due[pairs.first] & due[pairs.second]
        ends = labels[pairs.first[strong]], labels[pairs.second[strong]]
        turns = coloured(*ends, np.ones(len(rows), int))[:, 0]

        resting = np.flatnonzero(~due)
        quiet = np.zeros(len(resting), bool)
        outcomes = [
            Outcome(self.accepted.take(resting), resting, quiet, quiet, self.doubtful, new[:0])
        ]
        settle = Settle(
            population, population.amplitudes(rows) * is_old, self.log_density, tolerance
        )
        reaches = population.reaches(rows)
        for turn in np.unique(turns[labels[due]]):
            members = np.flatnonzero(due & (turns[labels] == turn))
            batches = self._residual.on_scenes(
                settle, rows, reaches, by_size(labels[members], members)
            )
            done = [outcome for batch in batches for outcome in batch]
            kept = np.concatenate([outcome.kept.rows for outcome in done])
            self._residual.exchange(rows[members[is_old[members]]], kept)
            outcomes += done
        kept_sets, origins, changed, outgrown, dropped, companions = zip(*outcomes, strict=True)
        return Outcome(
            Candidates.joined(kept_sets),
            np.concatenate(origins),
            np.concatenate(changed),
            np.concatenate(outgrown),
            Candidates.joined(dropped),
            np.concatenate(companions),
        )
