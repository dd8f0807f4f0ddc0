"""Strategies that walk copies of live points to new places, all chains in step."""

import math

import numpy as np

from ift.runtime import Array
from ift.sampling.ellipsoids import fewest_points
from ift.sampling.importance import Draws
from ift.sampling.strategies import Contour, Ellipsoidal, Workspace

_METROPOLIS_WAVES = 10
_CALLS_PER_SLICE = 2.5
# A bracket this often shrunk holds only its start, which rounding in ln L may now reject.
_MOST_SHRINKS = 60


def _starts(contour: Contour, count: int, rng: np.random.Generator) -> Array:
    """Indices of survivors, each used as seldom as possible."""
    return np.resize(rng.permutation(np.arange(contour.n_dead, len(contour.points))), count)


def _log_l(points: Array, space: Workspace) -> Array:
    """ln L, which is -inf outside the cube at no cost."""
    inside = space.cube.holds(points)
    space.chain_calls += int(np.count_nonzero(inside))
    if inside.all():
        return space.likelihood(points)
    log_l = np.full(len(points), -np.inf)
    log_l[inside] = space.likelihood(points[inside])
    return log_l


class Metropolis:
    """Round Gaussian steps, with Sivia and Skilling's rule for their size."""

    def __init__(self, steps: int) -> None:
        self.steps = steps
        self.sigma = 0.1

    def draw(self, contour: Contour, count: int, space: Workspace) -> Draws:
        # The rule corrects σ by a tenth at a time, so it must act several times in a round.
        waves = np.array_split(_starts(contour, count, space.rng), min(_METROPOLIS_WAVES, count))
        return Draws.join([self._walk(contour, starts, space) for starts in waves])

    def _walk(self, contour: Contour, starts: Array, space: Workspace) -> Draws:
        points, log_l = contour.points[starts], contour.log_l[starts]
        accepted = np.zeros(len(starts))
        for step in self.sigma * space.rng.standard_normal((self.steps, *points.shape)):
            trials = space.cube.wrap(points + step)
            values = _log_l(trials, space)
            moved = values > contour.threshold
            points[moved], log_l[moved] = trials[moved], values[moved]
            accepted += moved
        rejected = self.steps - accepted
        exponents = 1 / np.where(accepted > rejected, accepted, -rejected)
        self.sigma = min(self.sigma * math.exp(exponents.mean()), 1)
        return Draws.alternating(points, log_l, int(space.rng.integers(2)))


class Slice:
    """Slice sampling along differences of live points, which follow the shape of each mode.

    The bracket is placed at random and only shrinks. That is exact for any width, and a width
    tuned between rounds takes fewer calls than stepping out.
    """

    def __init__(self, steps: int) -> None:
        self.steps = steps
        self.width = 2.0

    def draw(self, contour: Contour, count: int, space: Workspace) -> Draws:
        rng = space.rng
        starts = _starts(contour, count, rng)
        points, log_l = contour.points[starts], contour.log_l[starts]
        guides = _Guides(contour, starts)
        # A chain takes its next step as soon as it can, so that every batch is nearly full.
        done, shrinks = np.zeros(count, dtype=int), np.zeros(count, dtype=int)
        directions, low, high = np.empty_like(points), np.empty(count), np.empty(count)
        active = ready = np.arange(count)
        trials_made = 0
        while len(active):
            directions[ready] = self.width * guides.directions(ready, rng)
            high[ready] = rng.random(len(ready))
            low[ready], shrinks[ready] = high[ready] - 1, 0
            along = low[active] + (high - low)[active] * rng.random(len(active))
            trials = space.cube.wrap(points[active] + along[:, None] * directions[active])
            values = _log_l(trials, space)
            trials_made += len(active)
            moved = values > contour.threshold
            backward = along < 0
            low[active[backward]], high[active[~backward]] = along[backward], along[~backward]
            shrinks += 1
            points[active[moved]], log_l[active[moved]] = trials[moved], values[moved]
            ready = active[moved | (shrinks[active] > _MOST_SHRINKS)]
            done[ready] += 1
            active = active[done[active] < self.steps]
        surplus = trials_made / (count * self.steps) - _CALLS_PER_SLICE
        self.width = min(max(self.width * math.exp(-0.5 * surplus), 0.1), 10)
        return Draws.alternating(points, log_l, int(rng.integers(2)))


class _Guides:
    """For each chain, the live points whose differences give its directions."""

    def __init__(self, contour: Contour, starts: Array) -> None:
        labels = contour.clusters.labels
        sizes = np.bincount(labels)
        self.points = contour.clusters.points[np.argsort(labels, kind="stable")]
        own = labels[starts]
        # A few points do not span the space, so their chains borrow from the largest cluster,
        # or from all points if that is small too.
        fewest = fewest_points(contour.cube.ndim)
        lender = np.where(sizes[own] >= fewest, own, sizes.argmax())
        enough = sizes[lender] >= fewest
        self.first = np.where(enough, (np.cumsum(sizes) - sizes)[lender], 0)
        self.sizes = np.where(enough, sizes[lender], len(labels))

    def directions(self, chains: Array, rng: np.random.Generator) -> Array:
        pairs = self.first[chains] + (self.sizes[chains] * rng.random((2, len(chains)))).astype(int)
        return self.points[pairs[0]] - self.points[pairs[1]]


class Auto:
    """Ellipsoids while they take fewer calls than slice sampling would, and slices otherwise."""

    def __init__(self, steps: int) -> None:
        self.ellipsoidal, self.slice = Ellipsoidal(), Slice(steps)
        self.retry_at = 0.0

    def draw(self, contour: Contour, count: int, space: Workspace) -> Draws:
        if contour.log_volume > self.retry_at:
            return self.slice.draw(contour, count, space)
        patience = _CALLS_PER_SLICE * self.slice.steps
        found = self.ellipsoidal.attempt(contour, count, space, patience)
        if len(found.log_l) == count:
            return found
        self.retry_at = contour.log_volume - contour.cube.ndim / 4
        return Draws.join([found, self.slice.draw(contour, count - len(found.log_l), space)])
