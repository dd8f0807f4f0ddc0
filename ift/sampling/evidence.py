"""The evidence of each mode, by importance weights where they can be trusted, and refined.

A mode has two estimates: the nested one from its dead points, and the importance-weighted one
from all independent draws. The second is far more precise where the proposals cover the mode.
The dead points tell whether they do, and give the shape of further proposals that cover it better.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ift.runtime import Array
from ift.sampling.importance import Batch, Draws, Pool, log_intensity
from ift.sampling.loop import History
from ift.sampling.mixture import Components, Mixture, fit
from ift.sampling.modes import Partition
from ift.sampling.strategies import Workspace
from ift.sampling.weights import effective_size, log_sum, normalised, thin

_MOST_STAGES = 20
_STAGES_FOR_WEAK_MODES = 4
_TRAINING_SIZE = 6000
_PROBES = 1000
# Local evidences are refined until their errors are within this multiple of `precision`.
_LOCAL_SLACK = 5


class Estimate(NamedTuple):
    """One mode's evidence, with the weighted samples behind it."""

    log_z: float
    error: float
    by_importance: bool
    draws: Draws
    log_weights: Array
    uncovered: float = 0.0


class Evidence:
    """Keeps `modes`, the best estimate for each, and their sum `log_z` ± `error`."""

    def __init__(self, history: History, partition: Partition, space: Workspace) -> None:
        self.history, self.partition, self.space = history, partition, space
        self.pool = Pool(space.cube.ndim)
        self._upper_limits: list[list[float]] = [[] for _ in partition.peaks]
        self._divide_history()
        self._absorb(space.batches)
        self._estimate()

    def refinements(self, precision: float, n_live: int) -> Iterator[None]:
        """Draw from mixtures fitted to the modes, until the errors are down to `precision`."""
        # Chains leave thin parts of a mode to chance. Each refit reaches further into them, so
        # a run that used chains gets several stages, whatever the error seems to be.
        least = min(self.space.chain_calls / 10, 25 / precision**2)
        spent = 0
        for stage in range(_MOST_STAGES):
            excess = (self.error / precision) ** 2
            shares = normalised(np.array([mode.log_z for mode in self.modes]))
            rough = np.array([mode.error > _LOCAL_SLACK * precision for mode in self.modes])
            rough &= (shares > precision / 10) | (stage < _STAGES_FOR_WEAK_MODES)
            done = excess <= 1 and spent >= least and not rough.any()
            # The first stage is always made: it covers what the bounds may have cut off.
            if stage and (done or spent > 100 / precision**2):
                break
            most = spent / 4 if least > 8 * n_live else 2 * spent
            size = int(max(n_live, least / 8, min(1.2 * (excess - 1) * spent, most)))
            counts = size * shares**0.4 / np.sum(shares**0.4)
            self._draw(counts + rough * min(n_live, 200) * (1 + stage / 2))
            spent += size
            yield

    def _draw(self, counts: Array) -> None:
        attempts = math.ceil(counts.sum() / 2)
        batches = []
        for half in (0, 1):
            mixture = self._mixture(counts / counts.sum(), 1 - half)
            points = mixture.draw(attempts, self.space.rng)
            draws = Draws(points, self.space.likelihood(points), np.full(len(points), half))
            batches.append(Batch(mixture, attempts, draws, half))
        self._absorb(batches)
        self._merge_slopes()
        self._estimate()

    def _merge_slopes(self) -> None:
        """Join to its neighbour each mode that the denser samples show to be only a slope."""
        renamed, kept = self.partition.merge_slopes(self.pool.draws, self.pool.modes)
        if len(kept) < len(renamed):
            self.pool.modes = renamed[self.pool.modes]
            self._upper_limits = [self._upper_limits[mode] for mode in kept]
            self._divide_history()

    def _divide_history(self) -> None:
        self.nested = [self._nested(mode) for mode in range(len(self.partition))]
        self._probes = [self._choose_probes(estimate) for estimate in self.nested]

    def _nested(self, mode: int) -> Estimate:
        selected = self.partition.labels == mode
        draws, log_weights = self.history.draws.take(selected), self.history.log_weights[selected]
        return Estimate(
            *self.history.evidence(self.partition.labels, [mode]), False, draws, log_weights
        )

    def _choose_probes(self, nested: Estimate) -> tuple[Draws, Array]:
        """Dead points that sample the posterior, and may lie where no proposal reaches."""
        indices, shares = thin(normalised(nested.log_weights), _PROBES, self.space.rng)
        return nested.draws.take(indices), shares

    def _absorb(self, batches: list[Batch]) -> None:
        """Add to the pool those draws that could matter to their mode."""
        draws = Draws.join([batch.draws for batch in batches])
        origins = np.repeat(np.arange(len(batches)), [len(b.draws.log_l) for b in batches])
        own = np.concatenate([log_intensity([batch], batch.draws) for batch in batches])
        ceilings = draws.log_l - own + math.log(1e4 * (len(own) + 1))
        floors = np.array([estimate.log_z for estimate in self.nested])
        kept = np.flatnonzero(ceilings > floors.min())
        modes = self.partition.assign(draws.take(kept))
        matters = ceilings[kept] > floors[modes]
        kept = kept[matters]
        self.pool.add(batches, draws.take(kept), origins[kept], modes[matters])

    def _estimate(self) -> None:
        self.weighted = [self._weighted(mode) for mode in range(len(self.nested))]
        pairs = zip(self.weighted, self.nested, strict=True)
        self.modes = [min(pair, key=lambda estimate: estimate.error) for pair in pairs]
        self._sum_modes()

    def _weighted(self, mode: int) -> Estimate:
        selected = self.pool.modes == mode
        log_z, error = self.pool.evidence(selected)
        log_weights = self.pool.log_weights[selected]
        # The scatter of the weights cannot tell of posterior mass that no draw has reached.
        # Dead points that would outweigh every draw do, and their share joins the error.
        probes, shares = self._probes[mode]
        probe_weights = probes.log_l - log_intensity(self.pool.batches, probes)
        missed = shares[probe_weights > log_weights.max(initial=-np.inf) + 1e-6].sum()
        uncovered = missed / (1 - missed) if missed < 0.5 else np.inf
        # Nor can an error bar be trusted soon after the estimate has outgrown an earlier one.
        limits = self._upper_limits[mode]
        limits.append(log_z + 2.5 * (error + uncovered) if uncovered < np.inf else np.inf)
        uncovered += max(0, log_z - min(limits[len(limits) // 2 :]))
        draws = self.pool.draws.take(selected)
        return Estimate(log_z, math.hypot(error, uncovered), True, draws, log_weights, uncovered)

    def _sum_modes(self) -> None:
        log_zs = np.array([mode.log_z for mode in self.modes])
        self.log_z, shares = log_sum(log_zs), normalised(log_zs)
        weighted = np.array([mode.by_importance for mode in self.modes])
        errors = [shares @ [mode.uncovered for mode in self.modes]]
        if weighted.any():
            errors.append(shares[weighted].sum() * self.pool.evidence(weighted[self.pool.modes])[1])
        if not weighted.all():
            counted = self.history.evidence(self.partition.labels, np.flatnonzero(~weighted))
            errors.append(shares[~weighted].sum() * counted[1])
        self.error = math.hypot(*errors)

    def _mixture(self, shares: Array, half: int) -> Mixture:
        """A proposal that gives each mode its share, fitted to one half of the points."""
        wanted = np.flatnonzero(shares > 1e-4)
        parts = [fit(*self._training_set(mode, half)) for mode in wanted]
        return Mixture(
            Components.join(parts, shares[wanted] / shares[wanted].sum()), self.space.cube
        )

    def _training_set(self, mode: int, half: int) -> tuple[Array, Array]:
        """The mode's samples of both kinds, each kind weighted by its effective number."""
        kinds = [kind for kind in (self.weighted[mode], self.nested[mode]) if kind.log_z > -np.inf]
        draws = Draws.join([kind.draws for kind in kinds])
        log_weights = np.concatenate(
            [k.log_weights + math.log(effective_size(normalised(k.log_weights))) for k in kinds]
        )
        usable = np.flatnonzero((draws.half == half) & (log_weights > -np.inf))
        fewest = 2 * self.space.cube.ndim + 4
        if len(usable) < fewest:  # Too few to show a shape, so the mode's surroundings stand in.
            peak = self.history.draws.points[self.partition.peaks[mode]]
            offsets = self.space.cube.offsets(self.history.draws.points, peak)
            closest = np.argsort((offsets**2).sum(axis=1))[:fewest]
            return peak + offsets[closest], np.full(len(closest), 1 / len(closest))
        # Levelling the heaviest weights keeps a few points from taking over the fit.
        log_weights = log_weights[usable]
        log_weights = np.minimum(log_weights, np.partition(log_weights, -fewest)[-fewest])
        indices, weights = thin(normalised(log_weights), _TRAINING_SIZE, self.space.rng)
        return self.space.cube.unwrap(draws.points[usable[indices]]), weights
