"""Small sets of sources, each with the data round it, in batches of equal size."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from ift.inference.detection.fitting import basis
from ift.inference.detection.likelihood import LocalLikelihood
from ift.inference.detection.noise import Site, WhiteNoise
from ift.inference.detection.population import Population
from ift.inference.detection.profiles import Gaussian
from ift.inference.detection.sources import arguments
from ift.runtime import Array, in_threads

# Sources are subtracted down to this many σ in a cell.
_FAINTEST = 1e-3


@dataclass(frozen=True)
class Scenes:
    """n scenes of k sources. `local` holds the residual, from which all are still subtracted."""

    members: Array
    centres: Array
    points: Array
    local: LocalLikelihood

    def light(self, population: Population, amplitudes: Array) -> Array:
        """The sum of the members at these amplitudes, of shape (n, 1, size)."""
        return amplitudes[:, None] @ population.templates(
            self.local, *population.split(self.points)
        )

    def bounds(self, population: Population, shift: float) -> tuple[Array, Array]:
        """The box within `shift` widths of each point, but only just past the last of the data."""
        ndim, scales = population.space.ndim, population.scales(self.points, 1.0)
        shifts, widths = self.points[..., :ndim], scales[..., :ndim]
        least, most = (x[:, None] - shifts for x in population.space.margins(self.centres))
        seen = self.local.weights > 0
        if (holed := ~seen.all(axis=1)).any():
            # Looking along each axis tells an edge from a hole, which a source may lie in.
            offsets = arguments(self.local.offsets, shifts, [])[0]
            offsets = [x.reshape(*shifts.shape[:2], -1) for x in np.broadcast_arrays(*offsets)]
            half = np.maximum(0.5 * widths[..., :1], 0.75 * population.space.resolution)
            for axis, offset in enumerate(offsets):
                across = [np.abs(other) < half for other in offsets if other is not offset]
                band = reduce(np.logical_and, across, seen[:, None])
                least[holed, :, axis] = np.where(band, offset, 0).min(axis=2)[holed]
                most[holed, :, axis] = np.where(band, offset, 0).max(axis=2)[holed]
        low, high, past = np.zeros(scales.shape), np.ones(scales.shape), population.smallest_width
        low[..., :ndim] = shifts + np.clip(least - past, -shift * widths, -1e-3 * widths)
        high[..., :ndim] = shifts + np.clip(most + past, 1e-3 * widths, shift * widths)
        return low, high


class Residual:
    """N⁻¹(d − sources), and the work that is done on patches of it."""

    def __init__(self, population: Population, noise: WhiteNoise, data: Array) -> None:
        self.population, self.noise, self.weighted = population, noise, noise.weighted(data)

    def exchange(self, old: Array, new: Array) -> None:
        """Put the `old` sources back, and subtract the `new`."""
        population, rows = self.population, np.concatenate([old, new])
        population.amplitudes(rows)[: len(old)] *= -1
        heights = population.amplitudes(rows) * np.sqrt(self.noise.best_weights(population, rows))
        level = _FAINTEST / np.maximum(np.abs(heights), 1)
        self.noise.subtract(population.stamps(rows, level), self.weighted)

    def on_scenes[T](
        self,
        work: Callable[[Scenes], T],
        rows: Array,
        reaches: Array,
        groups: Sequence[Array],
        centred_on_first: bool = False,
    ) -> list[T]:
        """Do `work` on batches of scenes. Each of `groups` indexes `rows`, with shape (n, k)."""
        population, space = self.population, self.population.space
        sites, contents = [], []
        # Sums that factorise need no template for each parameter.
        factorise = self.noise.is_local and isinstance(population.profile, Gaussian)
        depth = 1 if factorise else rows.shape[1]
        for members in groups:
            positions = population.positions(rows[members])
            offsets, spans = space.offsets(positions[:, :1], positions), reaches[members][..., None]
            middle = ((offsets + spans).max(axis=1) + (offsets - spans).min(axis=1)) / 2
            middle *= not centred_on_first
            extents = (np.abs(offsets - middle[:, None]) + spans).max(axis=(1, 2))
            centres = space.moved(positions[:, 0], middle)
            points = population.to_points(rows[members], centres[:, None])
            for batch, least in population.batches(extents, members.shape[1] * depth):
                for alike, reach, kind in self.noise.kinds(population, centres[batch], least):
                    some = batch[alike]
                    patches = space.patches(centres[some], reach)
                    spanning = partial(
                        _spanning, population, patches, points[some], centred_on_first
                    )
                    sites.append(Site(patches, centres[some], reach, spanning, kind))
                    contents.append(partial(Scenes, members[some], centres[some], points[some]))
        if not sites:
            return []
        local = self.noise.localise(sites, self.weighted)
        return in_threads(lambda i: work(contents[i](local(i))), range(len(sites)))


def by_size(labels: Array, members: Array) -> list[Array]:
    """The members that share a label as rows, in their order, with one array for each length."""
    order = np.argsort(labels, kind="stable")
    _, starts, sizes = np.unique(labels[order], return_index=True, return_counts=True)
    return [members[order][starts[sizes == k, None] + np.arange(k)] for k in np.unique(sizes)]


def _spanning(population: Population, patches: object, points: Array, around_first: bool) -> Array:
    """The templates on which a fit depends; and smaller ones beside the first, for its integral."""
    templates = basis(population, patches, points)
    templates = templates.reshape(len(points), -1, templates.shape[-1])
    if not around_first:
        return templates
    ndim, first = population.space.ndim, points[:, :1]
    moves = np.eye(ndim, points.shape[2])
    beside = first + np.concatenate([moves, -moves]) * population.scales(first, 0.7)
    beside[..., ndim] = population.radius.quantile(0.6 * population.split(first)[1][0])
    return np.concatenate([templates, population.templates(patches, *population.split(beside))], 1)
