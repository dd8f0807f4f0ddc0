"""Finds the most probable set of sources, by proposing, fitting jointly and pruning in rounds."""

import numpy as np

from ift.inference.detection.candidates import Candidates
from ift.inference.detection.neighbours import coloured, grouped, overlapping, touched
from ift.inference.detection.objects import object_labels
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

    `unsettled` are the rows that were still changing when the search gave up. Accepted components
    of one object have equal `labels`. `counted` are the objects that the count goes by: the
    screen's peaks at first, and after `run` the fitted ones.
    """

    def __init__(self, residual: Residual, least_log_odds: float, by_peaks: bool) -> None:
        self._residual, self._population = residual, residual.population
        self._least, self._by_peaks = least_log_odds, by_peaks
        self.sensitivity = Sensitivity(self._population, residual.noise)
        self._screen = Screen(self._population, residual.noise, self.sensitivity)
        self._peaks = peaks = self._screen.peaks(residual.weighted)
        self.accepted = self.doubtful = peaks.take(slice(0))
        self.counted = self._screen.distinct(peaks.take(peaks.snr > COUNTED_SNR))

    def run(self, log_density: float) -> None:
        """Search once, for this number of sources per unit volume.

        It stays fixed, so that what becomes of a source depends only on the data near it.
        """
        self._log_density = log_density
        new, stale = self._screen.distinct(self._promising(self._peaks)).rows, np.zeros(0, bool)
        self._tried = new
        with progress_bar("fitting sources") as bar:
            for number in range(_MOST_ROUNDS):
                # Overlapping groups creep towards their optimum, so the demands fall with time.
                outcome = self._round(new, stale, tolerance=0.5 * 1.3**number)
                self.accepted, self.doubtful = outcome.kept, self._promising(outcome.dropped)
                self.unsettled = self.accepted.rows[outcome.changed]
                if not outcome.changed.any():
                    break
                new, stale = self._proposals(outcome), self._stale(outcome)
                bar.update()
        self.labels = object_labels(self._population, self.accepted.rows, self._by_peaks)
        order = np.argsort(-self.accepted.snr, kind="stable")
        leading = order[np.unique(self.labels[order], return_index=True)[1]]
        self.counted = Candidates.joined([self.accepted.take(leading), self.doubtful])

    @property
    def inferred_count(self) -> float:
        return self.sensitivity.expected_count(self.counted)

    def log_bayes(self, count: float) -> float:
        """ln(Z / Z₀) of the population, from the clear detections taken as independent."""
        return self.sensitivity.log_bayes(Candidates.joined([self.accepted, self.doubtful]), count)

    def _promising(self, found: Candidates) -> Candidates:
        return found.take(found.log_evidence + self._log_density > self._least)

    def _proposals(self, outcome: Outcome) -> Array:
        """Candidates round the sources that changed. They replace earlier tries at their places."""
        population, changed = self._population, self.unsettled
        found = self._promising(self._screen.peaks(self._residual.weighted, changed))
        peaks = self._screen.distinct(found).rows
        # A peak that a stronger one hid from the screen has its turn now, even if it is not felt.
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
        # The order decides whose turn is first, so it goes by place and not by earlier batches.
        order = np.lexsort(population.positions(rows).T)
        rows, is_old = rows[order], order < len(stale)
        pairs = overlapping(population, rows, None, BLENDED)
        labels = grouped(pairs, len(rows), LARGEST_GROUP)
        due = np.isin(labels, labels[np.r_[stale, np.ones(len(new), bool)][order]])
        # Groups that share light take turns, or each would claim the same residual.
        strong = (pairs.overlap > _STRONG_OVERLAP) & due[pairs.first] & due[pairs.second]
        ends = labels[pairs.first[strong]], labels[pairs.second[strong]]
        turns = coloured(*ends, np.ones(len(rows), int))[:, 0]

        resting = np.flatnonzero(~due)
        quiet = np.zeros(len(resting), bool)
        unmoved = self.accepted.take(order[resting])
        outcomes = [Outcome(unmoved, resting, quiet, quiet, self.doubtful, new[:0])]
        settle = Settle(
            population, population.amplitudes(rows) * is_old, self._log_density, tolerance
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
