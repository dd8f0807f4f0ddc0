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

_MOST_STAGES = 16
_DRAWS_AFTER_CHAINS = 60_000
_STAGES_FOR_WEAK_MODES = 4
_TRAINING_SIZE = 6000
_PROBES = 1000
_SIGMAS = 2.5
# A draw is light if it weighs under this share of the average.
_LIGHT = 0.1
_MOST_PARTS = 32
_DRAWS_PER_PART = 80
# Local evidences are refined until their errors are within this multiple of `precision`.
_LOCAL_SLACK = 5


class Estimate(NamedTuple):
    """One mode's evidence, with the weighted samples behind it.

    Its error has a statistical part, `scatter`, and `doubt` for mass that may have been missed.
    """

    log_z: float
    scatter: float
    doubt: float
    by_importance: bool
    draws: Draws
    log_weights: Array

    @property
    def error(self) -> float:
        return math.hypot(self.scatter, self.doubt)


class Evidence:
    """Keeps `modes`, the best estimate for each, and their sum `log_z` ± `error`."""

    def __init__(self, history: History, partition: Partition, space: Workspace) -> None:
        self.history, self.partition, self.space = history, partition, space
        self.pool = Pool(space.cube.ndim)
        self._upper_limits: list[list[float]] = [[] for _ in partition.peaks]
        # Resampling by chains can lose a share of the posterior of the order of their rounds
        # over the live points. A tenth of that covers what refinement was seen to leave.
        self._least_doubt = 0.1 * float(np.sum(history.replaced_by_chain / history.live_counts**2))
        self._divide_history()
        self._absorb(space.batches)
        self._estimate()

    def refinements(self, precision: float, n_live: int) -> Iterator[None]:
        """Draw from mixtures fitted to the modes, until the errors are down to `precision`."""
        # Chains leave thin parts of a mode to chance. Each refit reaches further into them, so
        # a run that used chains gets several stages, whatever the error seems to be.
        least = min(self.space.chain_calls / 10, _DRAWS_AFTER_CHAINS)
        precision = max(precision, 1.3 * self._least_doubt)
        spent, fewest_stages, limit = 0, 1, np.inf
        for stage in range(_MOST_STAGES):
            excess = (self.error / precision) ** 2
            shares = normalised(np.array([mode.log_z for mode in self.modes]))
            rough = np.array([mode.error > _LOCAL_SLACK * precision for mode in self.modes])
            rough &= (shares > precision / 10) | (stage < _STAGES_FOR_WEAK_MODES)
            if self.log_z > limit:  # New ground was found, so there may well be more.
                fewest_stages, limit = 2 * stage + 2, np.inf
            limit = min(limit, self.log_z + _SIGMAS * self.error)
            # The first stage is always made: it covers what the bounds may have cut off.
            done = excess <= 1 and spent >= least and stage >= fewest_stages and not rough.any()
            if done or spent > max(100 / precision**2, 3 * least):
                break
            most = spent / 4 if least > 8 * n_live else 2 * spent
            size = int(max(n_live, least / 8, min(1.2 * (excess - 1) * spent, most)))
            counts = size * shares**0.4 / np.sum(shares**0.4)
            self._draw(counts + rough * min(n_live, 200) * (1 + stage / 2))
            spent += size
            yield

    def total(self, chosen: Array) -> tuple[float, float]:
        """ln Z of some modes together, and its error."""
        modes = [self.modes[index] for index in chosen]
        log_zs = np.array([mode.log_z for mode in modes])
        shares, weighted = normalised(log_zs), np.array([mode.by_importance for mode in modes])
        errors = [shares @ [mode.doubt for mode in modes]]
        if weighted.any():
            drawn = self.pool.evidence(np.isin(self.pool.modes, chosen[weighted]))
            errors.append(shares[weighted].sum() * drawn[1])
        if not weighted.all():
            counted = self.history.evidence(self.partition.labels, chosen[~weighted])
            errors.append(shares[~weighted].sum() * counted[1])
        return log_sum(log_zs), math.hypot(*errors)

    def _draw(self, counts: Array) -> None:
        attempts = math.ceil(counts.sum() / 2)
        batches = []
        for half in (0, 1):
            mixture = self._mixture(counts, 1 - half)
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
            *self.history.evidence(self.partition.labels, [mode]), 0, False, draws, log_weights
        )

    def _choose_probes(self, nested: Estimate) -> tuple[Draws, Array]:
        """Dead points that sample the posterior, and may lie where no proposal reaches."""
        indices, shares = thin(normalised(nested.log_weights), _PROBES, self.space.rng)
        return nested.draws.take(indices), shares

    def _absorb(self, batches: list[Batch]) -> None:
        """Add batches to the pool, and let a few of their lightest draws stand for all those."""
        draws = Draws.join([batch.draws for batch in batches])
        origins = np.repeat(np.arange(len(batches)), [len(b.draws.log_l) for b in batches])
        own = np.concatenate([log_intensity([batch], batch.draws) for batch in batches])
        heaviest = draws.log_l - own  # Other batches can only lower a weight.
        light = np.array([mode.log_z for mode in self.nested]) + math.log(_LIGHT / (len(own) + 1))
        luck = heaviest + self.space.rng.exponential(size=len(own))
        kept = np.flatnonzero(luck > light.min())
        modes = self.partition.assign(draws.take(kept))
        survives = luck[kept] > light[modes]
        kept, modes = kept[survives], modes[survives]
        log_copies = np.maximum(light[modes] - heaviest[kept], 0)
        self.pool.add(batches, draws.take(kept), origins[kept], modes, log_copies)

    def _estimate(self) -> None:
        self.weighted = [self._weighted(mode) for mode in range(len(self.nested))]
        self.modes = [self._better(mode) for mode in range(len(self.nested))]
        self.log_z, self.error = self.total(np.arange(len(self.modes)))

    def _weighted(self, mode: int) -> Estimate:
        selected = self.pool.modes == mode
        log_z, error = self.pool.evidence(selected)
        log_weights = self.pool.log_weights[selected]
        # The scatter of the weights cannot tell of posterior mass that no draw has reached.
        # Dead points that would outweigh every draw do, and their share joins the error.
        probes, shares = self._probes[mode]
        probe_weights = probes.log_l - log_intensity(self.pool.batches, probes)
        missed = shares[probe_weights > log_weights.max(initial=-np.inf) + 1e-6].sum()
        doubt = missed / (1 - missed) if missed < 0.5 else np.inf
        return Estimate(log_z, error, doubt, True, self.pool.draws.take(selected), log_weights)

    def _better(self, mode: int) -> Estimate:
        weighted, limits = self.weighted[mode], self._upper_limits[mode]
        if weighted.error >= self.nested[mode].error:
            return self.nested[mode]
        # An estimate that has lately outgrown its error bars may well rise as much again.
        limits.append(weighted.log_z + _SIGMAS * weighted.error)
        rise = max(0, weighted.log_z - min(limits[len(limits) // 3 :]))
        return weighted._replace(doubt=weighted.doubt + rise + self._least_doubt)

    def _mixture(self, counts: Array, half: int) -> Mixture:
        """A proposal that gives each mode its count of draws, fitted to one half of the points."""
        wanted = np.flatnonzero(counts > 1e-3 * counts.max())
        sizes = np.minimum(counts // _DRAWS_PER_PART, _MOST_PARTS).astype(int).tolist()
        parts = [fit(*self._training_set(mode, half), sizes[mode]) for mode in wanted.tolist()]
        return Mixture(
            Components.join(parts, counts[wanted] / counts[wanted].sum()), self.space.cube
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
