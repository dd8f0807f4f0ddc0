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

_MOST_STAGES = 12
_TRAINING_SIZE = 3000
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
        self.nested = [self._nested(partition.labels == mode) for mode in range(len(partition))]
        self._probes = [self._choose_probes(estimate) for estimate in self.nested]
        self._absorb(space.batches)

    def refinements(self, precision: float, n_live: int) -> Iterator[None]:
        """Draw from mixtures fitted to the modes, until the errors are down to `precision`."""
        rng, spent = self.space.rng, 0
        for stage in range(_MOST_STAGES):
            excess = (self.error / precision) ** 2
            local = np.array([mode.error > _LOCAL_SLACK * precision for mode in self.modes])
            if stage and (excess <= 1 and not local.any() or spent > 100 / precision**2):
                break
            # The first stage is always made: it covers what the bounds may have cut off.
            size = int(np.clip(1.2 * (excess - 1) * spent, n_live, 2 * max(spent, n_live)))
            counts = size * normalised(np.array([mode.log_z for mode in self.modes]))
            counts += local * min(n_live, 200) * (1 + stage / 2)
            attempts = math.ceil(counts.sum() / 2)
            batches = []
            for half in (0, 1):
                mixture = self._mixture(counts / counts.sum(), 1 - half)
                points = mixture.draw(attempts, rng)
                draws = Draws(points, self.space.likelihood(points), np.full(len(points), half))
                batches.append(Batch(mixture, attempts, draws, half))
            self._absorb(batches)
            spent += size
            yield

    def _nested(self, selected: Array) -> Estimate:
        draws, log_weights = self.history.draws.take(selected), self.history.log_weights[selected]
        return Estimate(*self.history.evidence(selected), False, draws, log_weights)

    def _choose_probes(self, nested: Estimate) -> tuple[Draws, Array]:
        """Posterior samples that came from chains, and so may lie where no proposal reaches."""
        indices, shares = thin(normalised(nested.log_weights), _PROBES, self.space.rng)
        return nested.draws.take(indices), shares

    def _absorb(self, batches: list[Batch]) -> None:
        """Add to the pool those draws that could matter to their mode, and update the estimates."""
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
            counted = ~weighted[self.partition.labels]
            errors.append(shares[~weighted].sum() * self.history.evidence(counted)[1])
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
