"""Strategies that draw new live points independently, from the prior or from a bound."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np

from ift.runtime import Array
from ift.sampling.ellipsoids import Union, WholeCube, bound
from ift.sampling.geometry import Clusters, Cube
from ift.sampling.importance import Batch, Draws, Proposal
from ift.sampling.likelihood import Interrupted, Likelihood

# A strategy that needs more calls than this for each new point is given up.
_MOST_CALLS_PER_POINT = 10_000
# An attempt that misses the bound or the cube costs no call, but it does take time.
_ATTEMPTS_PER_CALL = 20
# The prior is cheap down to this volume, and unlike a bound it can hit a mode not yet seen.
_PRIOR_VOLUME = 0.1


@dataclass
class Workspace:
    """What a run lends to its strategy. `batches` collects the importance samples."""

    likelihood: Likelihood
    cube: Cube
    rng: np.random.Generator
    batches: list[Batch] = field(default_factory=list)
    chain_calls: int = 0


@dataclass
class Contour:
    """The region ln L > `threshold`, known by points sorted by ln L.

    The first `n_dead` points have just died, and lie outside; the others are uniform inside.
    """

    cube: Cube
    points: Array
    log_l: Array
    n_dead: int
    threshold: float
    log_volume: float

    @cached_property
    def clusters(self) -> Clusters:
        return Clusters(self.points, self.cube)


class Strategy(Protocol):
    def draw(self, contour: Contour, count: int, space: Workspace) -> Draws:
        """Return `count` new points, uniform inside the contour."""


class Uniform:
    """Draws from the whole prior until enough points fall inside the contour."""

    def proposal(self, contour: Contour) -> Proposal:
        return WholeCube(contour.cube)

    def draw(self, contour: Contour, count: int, space: Workspace) -> Draws:
        found = self.attempt(contour, count, space, _MOST_CALLS_PER_POINT)
        if len(found.log_l) < count:
            raise Interrupted(
                f"method='{type(self).__name__.lower()}' accepts under 1 in "
                f"{_MOST_CALLS_PER_POINT} draws on so sharp a problem; use method='auto'"
            )
        return found

    def attempt(self, contour: Contour, count: int, space: Workspace, patience: float) -> Draws:
        """Like `draw`, but stops short once a point costs more than `patience` calls."""
        proposal = self.proposal(contour)
        largest = 8 * len(contour.points)
        parts: list[Draws] = []
        attempts = calls = accepted = 0
        size = count
        try:
            while accepted < count:
                if max(calls, attempts / _ATTEMPTS_PER_CALL) > patience * (accepted + 4):
                    break
                points = proposal.draw(size, space.rng)
                parts.append(Draws.alternating(points, space.likelihood(points), calls))
                attempts += size
                calls += len(points)
                accepted += int(np.sum(parts[-1].log_l > contour.threshold))
                wanted = (count - accepted + 1) * attempts / (accepted + 1)
                size = math.ceil(
                    min(wanted, 4 * attempts, largest * min(attempts / (calls + 1), 8))
                )
        finally:
            if parts:
                space.batches.append(Batch(proposal, attempts, Draws.join(parts)))
        drawn = space.batches[-1].draws
        return drawn.take(np.flatnonzero(drawn.log_l > contour.threshold)[:count])


class Ellipsoidal(Uniform):
    """Draws from enlarged minimum-volume ellipsoids around the clusters of live points."""

    def proposal(self, contour: Contour) -> Proposal:
        survivors = len(contour.points) - contour.n_dead
        if contour.log_volume > math.log(_PRIOR_VOLUME) or survivors < contour.cube.ndim + 2:
            return WholeCube(contour.cube)
        return Union(bound(contour.clusters, contour.n_dead, contour.log_volume), contour.cube)
