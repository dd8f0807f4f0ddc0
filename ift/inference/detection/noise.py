"""N⁻¹ on the cells that are seen, in units of the typical noise."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from ift.inference.detection.likelihood import LocalLikelihood
from ift.inference.detection.population import Population
from ift.runtime import Array
from ift.spaces import Space
from ift.spaces.arrays import chunks, compact, describe_bad
from ift.spaces.patches import Patches


class Kind(Enum):
    """What the noise is like on a batch of patches."""

    ANY = auto()
    INTERIOR = auto()
    """Even noise on a stationary background, with data all round."""
    EDGE = auto()
    """The same, but a side of the patch is an edge of the space."""


class Site(NamedTuple):
    """A batch of patches, and the templates on which N⁻¹ has to be exact there."""

    patches: Patches
    centres: Array
    reach: float
    templates: Callable[[], Array]
    kind: Kind


class WhiteNoise:
    """Independent errors of standard deviation `sigma`, which broadcasts to the space."""

    is_local = True

    def __init__(self, space: Space, sigma: Array, seen: Array) -> None:
        self.space, self.seen = space, seen
        sigma = compact(np.broadcast_to(sigma, space.shape))
        valid = np.isfinite(sigma) & (sigma > 0)
        if not valid.all() and (bad := seen & ~valid).any():
            everywhere = np.broadcast_to(sigma, space.shape)
            raise ValueError(
                describe_bad(bad, everywhere, "values of σ are not positive and finite")
            )
        self.unit = float(np.median(sigma[valid][:: 1 + sigma.size // 10_000]))
        weights = np.divide(self.unit, sigma, out=np.zeros(sigma.shape), where=valid)
        weights *= weights
        self.weights = np.broadcast_to(weights if seen.all() else weights * seen, space.shape)

    def weighted(self, data: Array) -> Array:
        """N⁻¹d."""
        values = np.where(self.seen, data, 0.0)
        values *= compact(self.weights)
        values /= self.unit
        return values

    def subtract(self, stamps: Iterable[tuple[Patches, Array]], weighted: Array) -> None:
        """Take sources out of N⁻¹d."""
        for patches, rows in stamps:
            patches.add(-rows * patches.take(self.weights), weighted)

    def best_weights(self, population: Population, rows: Array) -> Array:
        """The largest weight that each source reaches."""
        best = np.full(len(rows), self.weights.flat[0])
        if compact(self.weights).size > 1:
            for some, reach in population.batches(population.reaches(rows)):
                patches = self.space.patches(population.positions(rows[some]), reach)
                best[some] = patches.take(self.weights).max(axis=1)
        return best

    def kinds(
        self, population: Population, centres: Array, reach: float
    ) -> Iterator[tuple[Any, float, Kind]]:
        """The centres whose noise is of one kind, and the reach that their patches then need."""
        yield slice(None), reach, Kind.ANY

    def localise(self, sites: Sequence[Site], weighted: Array) -> Callable[[int], LocalLikelihood]:
        """A function that gives the likelihood at each site."""
        return lambda index: self._white(sites[index].patches, weighted)

    def _white(self, patches: Patches, weighted: Array) -> LocalLikelihood:
        weights = patches.take(self.weights)
        if (weights == weights[:, :1]).all() and weights[:, 0].all():
            weights = weights[:, :1].copy()
        return LocalLikelihood.independent(patches, patches.take(weighted), weights)

    def gains(self, population: Population, rows: Array) -> Array:
        """t†N⁻¹t over Σ weights · t², for each source."""
        return np.ones(len(rows))

    def log_likelihood(self, data: Array) -> float:
        """ln of the density of data that hold only noise."""
        total = 0.0
        for rows in chunks(len(data), data[0].size):
            seen = self.seen[rows]
            weights = self.weights[rows][seen] / self.unit**2
            total += np.sum(weights * data[rows][seen] ** 2 - np.log(weights / (2 * np.pi)))
        return float(-total / 2)
