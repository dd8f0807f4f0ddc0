"""The nested-sampling loop, and the evidence that follows from counting its dead points.

Each round removes the worst live points one after another, and then replaces them all at once.
A point that dies among n live ones shrinks ln X by 1/n on average, so the count falls within a
round. Ties die in the same round, which makes plateaus right too (Fowlie et al. 2021).
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ift.runtime import Array
from ift.sampling.ellipsoids import WholeCube, fewest_points
from ift.sampling.importance import Batch, Draws
from ift.sampling.likelihood import Interrupted
from ift.sampling.strategies import Contour, Strategy, Workspace
from ift.sampling.weights import log_sum, normalised

# How many times n_live points may be spent on looking for a way off a plateau.
_PLATEAU_SEARCH = 20
_FINITE_SEARCH = 2000
_SNAPSHOT_INTERVAL = 0.5


class Snapshot(NamedTuple):
    """The clusters of the live points at one time; `members` are sorted by likelihood."""

    members: Array
    labels: Array
    metric: Array


def log_shell_volumes(live_counts: Array, log_volume: float = 0.0) -> tuple[Array, Array]:
    """ln X after each death, and ln of the volume that it removed."""
    shrinkage = 1 / live_counts
    after = log_volume - np.cumsum(shrinkage)
    return after, after + np.log(np.expm1(shrinkage))


@dataclass
class History:
    """All points that were ever live, in order of death."""

    draws: Draws
    births: Array
    live_counts: Array
    replaced_by_chain: Array
    snapshots: list[Snapshot]

    def __post_init__(self) -> None:
        self.log_volumes, log_shells = log_shell_volumes(self.live_counts)
        log_shells[-1] = self.log_volumes[-2]  # The last point stands for all that is left.
        self.log_weights = log_shells + self.draws.log_l

    def evidence(self, labels: Array, modes: Iterable[int]) -> tuple[float, float]:
        """ln Z of some modes, and the error from the scatter of 1/n in each shrinkage."""
        members = [labels == mode for mode in modes]
        log_weights = np.where(np.any(members, axis=0), self.log_weights, -np.inf)
        shares = normalised(log_weights)
        sensitivity = (1 - np.cumsum(shares)) / self.live_counts - shares
        variance = sensitivity[:-1] @ sensitivity[:-1]
        if self.replaced_by_chain.any():
            variance += sum(self._drift(own, shares[own]) for own in members)
        return log_sum(log_weights), math.sqrt(variance)

    def _drift(self, own: Array, shares: Array) -> float:
        """Chains do not cross between modes, so each shrinks as a run of its own live points."""
        deaths = np.nan_to_num(self.draws.log_l[own])  # Births at -inf precede deaths at -inf.
        born = np.searchsorted(np.sort(self.births[own]), deaths)
        counts = np.clip(born - np.arange(len(shares)), 1, self.live_counts[own])
        variances = (1 / counts - 1 / self.live_counts[own]) / counts
        return float(
            (shares.sum() - np.cumsum(shares)) ** 2 @ (variances * self.replaced_by_chain[own])
        )


class Loop:
    """Climbs the likelihood with `n_live` points, replacing `batch` of them in each round."""

    def __init__(self, space: Workspace, strategy: Strategy, n_live: int, batch: int) -> None:
        self.space, self.strategy, self.n_live, self.batch = space, strategy, n_live, batch
        self.log_z, self.log_volume, self.n_dead = -np.inf, 0.0, 0
        self.live = self._from_prior(n_live)
        self._serials = np.arange(n_live)
        self._births = [np.full(n_live, -np.inf)]
        self._n_born = n_live
        self._dead: list[tuple[Draws, Array, Array]] = []
        self._chain_rounds: list[int] = []
        self._snapshots: list[Snapshot] = []
        self._snapshot_due = 0.0
        self._rank_excess = self._rank_variance = 0.0

    def rounds(self, tolerance: float, max_iterations: float) -> Iterator[None]:
        """Go on until under `tolerance` of ln Z is unsettled, or raise Interrupted."""
        self._search_prior()
        while self.remaining() > tolerance:
            contour = self._kill(int(min(self.batch, max_iterations - self.n_dead)))
            if self.n_dead >= max_iterations:
                raise Interrupted("it reached max_iterations; raise that to finish")
            if (missing := self.n_live - len(self.live.log_l)) > 0:
                chain_calls = self.space.chain_calls
                new = self.strategy.draw(contour, missing, self.space)
                if self.space.chain_calls > chain_calls:
                    self._chain_rounds.append(len(self._dead) - 1)
                self._rank(new.log_l)
                self._admit(new, contour.threshold)
            yield

    def remaining(self) -> float:
        """How much of ln Z is unsettled, with L inside the contour between its worst and best."""
        worst, best = self.live.log_l[[0, -1]]
        if worst == best:
            return 0.0
        spread = best + math.log(-math.expm1(worst - best))
        return float(np.logaddexp(0, spread + self.log_volume - self.log_z))

    def insertion_p_value(self) -> float:
        """Do new points rank evenly among the survivors? Mann–Whitney, summed over rounds."""
        return math.erfc(abs(self._rank_excess) / math.sqrt(2 * self._rank_variance or 1))

    def finish(self) -> History:
        """Let the remaining live points die, and return the whole run."""
        if self.live.log_l[-1] == -np.inf:
            raise ValueError(
                f"log_likelihood was -inf at all {self._n_born} draws from the prior; "
                "narrow the prior to where it is finite"
            )
        if len(self._serials) > 1:
            self._take_snapshot(self._contour(0))
        self._dead.append((self.live, self._serials, np.arange(len(self._serials), 0, -1)))
        parts, serial_parts, counts = zip(*self._dead, strict=True)
        serials = np.concatenate(serial_parts)
        place = np.argsort(serials)
        snapshots = [shot._replace(members=place[shot.members]) for shot in self._snapshots]
        births = np.concatenate(self._births)[serials]
        rounds = np.repeat(np.arange(len(counts)), [len(part) for part in counts])
        chained = np.isin(rounds, self._chain_rounds)
        return History(Draws.join(list(parts)), births, np.concatenate(counts), chained, snapshots)

    def _from_prior(self, count: int) -> Draws:
        prior = WholeCube(self.space.cube)
        points = prior.draw(count, self.space.rng)
        draws = Draws.alternating(points, self.space.likelihood(points))
        self.space.batches.append(Batch(prior, count, draws))
        return draws.take(np.argsort(draws.log_l, kind="stable"))

    def _search_prior(self) -> None:
        """Where most of the prior is flat or excluded, draw on until enough points stand out."""
        while np.sum(self.live.log_l > self.live.log_l[0]) < self.n_live // 2 - 1:
            limit = _FINITE_SEARCH if self.live.log_l[0] == -np.inf else _PLATEAU_SEARCH
            if self._n_born >= limit * self.n_live:
                break
            self._admit(self._from_prior(max(self.n_live, self._n_born // 4)), -np.inf)

    def _contour(self, n_dead: int) -> Contour:
        log_l = self.live.log_l
        threshold = log_l[n_dead - 1] if n_dead else -np.inf
        # A wide plateau of dead points says nothing about the shape of what lies above it.
        # Some are kept only if too few points survive to span the space.
        spare = len(log_l) - fewest_points(self.space.cube.ndim)
        skip = min(n_dead, spare) if n_dead > self.n_live else 0
        points, volume = self.live.points[skip:], self.log_volume
        return Contour(self.space.cube, points, log_l[skip:], n_dead - skip, threshold, volume)

    def _kill(self, count: int) -> Contour:
        log_l = self.live.log_l
        size = len(log_l)
        n_dead = int(np.searchsorted(log_l, log_l[count - 1], side="right"))
        if n_dead > size - (self.n_live - self.batch) // 2 and log_l[0] < log_l[count - 1]:
            # Stop below the plateau, so that it dies in a round of its own, with a full set.
            n_dead = int(np.searchsorted(log_l, log_l[count - 1], side="left"))
        counts = np.arange(size, size - n_dead, -1)
        log_volumes, log_shells = log_shell_volumes(counts, self.log_volume)
        self.log_z = float(np.logaddexp(self.log_z, log_sum(log_shells + log_l[:n_dead])))
        self.log_volume = float(log_volumes[-1])
        self.n_dead += n_dead
        contour = self._contour(n_dead)
        if self.log_volume < self._snapshot_due - _SNAPSHOT_INTERVAL and len(contour.points) > 1:
            self._take_snapshot(contour)
        self._dead.append((self.live.take(slice(n_dead)), self._serials[:n_dead], counts))
        self.live, self._serials = self.live.take(slice(n_dead, None)), self._serials[n_dead:]
        return contour

    def _take_snapshot(self, contour: Contour) -> None:
        members = self._serials[-len(contour.points) :]
        self._snapshots.append(Snapshot(members, contour.clusters.labels, contour.clusters.metric))
        self._snapshot_due = self.log_volume

    def _admit(self, new: Draws, threshold: float) -> None:
        count = len(new.log_l)
        serials = np.concatenate([self._serials, self._n_born + np.arange(count)])
        self._births.append(np.full(count, threshold))
        self._n_born += count
        live = Draws.join([self.live, new])
        order = np.argsort(live.log_l, kind="stable")
        self.live, self._serials = live.take(order), serials[order]

    def _rank(self, new: Array) -> None:
        old = self.live.log_l
        ranks = (np.searchsorted(old, new, "left") + np.searchsorted(old, new, "right")) / 2
        self._rank_excess += float(np.sum(ranks - len(old) / 2))
        self._rank_variance += len(old) * len(new) * (len(old) + len(new) + 1) / 12
