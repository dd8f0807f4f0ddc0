"""One catalogue from overlapping tiles.

A source depends on the data near it, and on one number of the whole image: the expected count. A
pilot run on some tiles finds that roughly, which is enough to steer the search in all of them.
The probabilities then come from the count in all tiles together.
"""

from __future__ import annotations

import hashlib
import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ift.inference.detection.mosaic import Layers, contents, each_tile, pilot_of
from ift.inference.detection.neighbours import overlapping, strongest_locally
from ift.inference.detection.objects import Measured
from ift.inference.detection.population import Population
from ift.inference.detection.sensitivity import expected_count
from ift.inference.detection.sources import CORE_LEVEL
from ift.inference.detection.tile_store import TileStore
from ift.parallel import Executor
from ift.runtime import Array, Seed, blas_threads
from ift.spaces.tiles import Tile, tiles_of

if TYPE_CHECKING:
    from ift.inference.detection.detector import SourceDetector

Prepare = Callable[[Tile, Layers], tuple[Array, Any]]
"""Gives a tile's data without their background, and its σ."""

SMALLEST_TILE = 32
# In reaches of the largest source: a source at a seam, its neighbours, and theirs in part.
_MARGIN = 3.0
_SAME_PLACE = 1.0
# If ln of the count that steered the search proves to be this far off, the search is repeated.
_MISLED = 0.3


class Findings(NamedTuple):
    """The objects of one tile and of the near side of its margin, and its part in the count."""

    mean: Array
    covariance: Array
    snr: Array
    log_bayes: Array
    flags: Array
    clear: Array
    """ln of the Bayes factor of each clear detection."""
    clear_share: Array
    """The share of all sources that would be clear detections in this tile."""


@dataclass(frozen=True)
class TiledRun:
    detector: SourceDetector
    layers: Layers
    side: int
    executor: Executor = None
    prepare: Prepare | None = None

    def objects(
        self, rng: Seed, folder: str | os.PathLike[str] | None, options: Mapping[str, Any]
    ) -> tuple[Measured, float]:
        """All objects that may be probable enough to list, and the expected count."""
        detector, tiles = self.detector, self._tiles()
        held = list(each_tile(contents, tiles, self.layers, self.executor, "reading tiles"))
        tiles = [tile for tile, part in zip(tiles, held, strict=True) if part.cells]
        if not tiles:
            raise ValueError("there are no data: every value is NaN or masked")
        seed = int(np.random.default_rng(rng).integers(2**63))
        checksums = {
            "space": repr(detector.domain.parameters()),
            "tile": int(self.side),
            "image, noise or mask checksum": _digest([part.checksum for part in held]),
            **options,
            **self._settings(),
            "seed checksum": seed if detector.method == "nested" and rng is not None else None,
        }
        store, without_maps = (
            TileStore(folder, checksums),
            detector.on_part(detector.domain, None, None),
        )

        def searched(stage: str, some: Sequence[Tile], count: float | None) -> list[Findings]:
            work = _TileSearch(without_maps, self.prepare, count, seed)
            return self._resumed(work, some, store, stage)

        count = detector.expected_count
        if count is not None:
            return _joined(detector.population, tiles, searched("first", tiles, count)), count
        count = _count(searched("pilot", pilot_of(tiles), None))
        for stage in ("first", "second"):
            steering, found = count, searched(stage, tiles, count)
            count = _count(found)
            if abs(math.log(count / steering)) < _MISLED:
                break
        return _joined(detector.population, tiles, found), count

    def _tiles(self) -> list[Tile]:
        population = self.detector.population
        if not isinstance(self.side, int | np.integer) or self.side < SMALLEST_TILE:
            raise ValueError(f"tile must be an integer, at least {SMALLEST_TILE}, not {self.side}")
        largest = population.typical(np.array([population.radius.high]))
        margin = _MARGIN * _reach(population) + getattr(self.prepare, "margin", 0.0)
        return tiles_of(population.space, int(self.side), margin, population.widths(largest)[0])

    def _resumed(
        self, work: _TileSearch, tiles: Sequence[Tile], store: TileStore, stage: str
    ) -> list[Findings]:
        done = {tile.number: store.read(stage, tile.number) for tile in tiles}
        due = [tile for tile in tiles if done[tile.number] is None]
        results = each_tile(work, due, self.layers, self.executor, f"{stage} search")
        for tile, found in zip(due, results, strict=True):
            done[tile.number] = arrays = found._asdict()
            store.write(stage, tile.number, arrays)
        return [Findings(**arrays) for arrays in done.values() if arrays]

    def _settings(self) -> dict[str, Any]:
        detector, population = self.detector, self.detector.population
        # A profile may be any function, so it is known by what it draws.
        row = population.typical(np.asarray(population.radius.value(0.5)))
        offsets = np.random.default_rng(0).normal(size=(population.space.ndim, 64))
        drawn = population.profile(list(offsets * population.widths(row)), population.shapes(row))
        passed = ("expected_count", "min_probability", "method", "shape_error")
        return {
            "profile or PSF checksum": _digest(
                [drawn.round(6).tolist(), population.profile.extras]
            ),
            **{
                name: f"{type(prior).__name__}, {prior.low:.6g} to {prior.high:.6g}"
                for name in ("amplitude", "radius")
                for prior in [getattr(population, name)]
            },
            **{name: str(getattr(detector, name)) for name in passed},
            "version of ift": version("ift"),
        }


@dataclass(frozen=True)
class _TileSearch:
    """The detector on one tile, with `count` sources expected in the whole space."""

    detector: SourceDetector
    prepare: Prepare | None
    count: float | None
    seed: int

    @blas_threads()
    def __call__(self, tile: Tile, layers: Layers) -> Findings:
        values, sigma = self.prepare(tile, layers) if self.prepare else layers.read()
        population = self.detector.population
        if not np.isfinite(values).any():
            none, size = np.empty(0), len(population.names) + 1
            moments = np.empty((0, size)), np.empty((0, size, size))
            return Findings(*moments, none, none, np.empty(0, int), none, np.zeros(()))
        share = tile.space.volume / population.space.volume
        part = self.detector.on_part(tile.space, sigma, self.count and self.count * share)
        run = part.search(values, np.random.default_rng([self.seed, tile.number]))
        objects, found, sensitivity = (
            run.listing.objects,
            run.search.counted,
            run.search.sensitivity,
        )
        objects = objects[tile.depth(population.positions(objects.rows)) > -_reach(population)]
        clear = sensitivity.clear(found.take(tile.depth(population.positions(found.rows)) >= 0))
        core_share = tile.core_volume / population.space.volume
        # A Bayes factor spreads the prior on the position over the space, and that is the whole.
        return Findings(
            **vars(replace(objects, log_bayes=objects.log_bayes + math.log(share))),
            clear=clear + math.log(share),
            clear_share=np.asarray(core_share * sensitivity.share(run.noise.weights[tile.core])),
        )


def _count(found: Sequence[Findings]) -> float:
    share = float(sum(part.clear_share for part in found))
    return expected_count(np.concatenate([part.clear for part in found]), share or 1.0)


def _joined(population: Population, tiles: Sequence[Tile], found: Sequence[Findings]) -> Measured:
    """Each object once, from the tile in which it lies deepest."""
    parts = [Measured(*part[:5]) for part in found]
    depth = np.concatenate(
        [tile.depth(population.positions(p.rows)) for tile, p in zip(tiles, parts, strict=True)]
    )
    objects = Measured.joined(parts)
    origin = np.repeat(np.arange(len(parts)), [len(part.snr) for part in parts])
    # Two tiles may each place a source on the other's side of their seam, or each on their own.
    # So rows are paired first: twins are each other's best match in the other's tile.
    pairs = overlapping(population, objects.rows, None, _SAME_PLACE)
    order = np.argsort(-pairs.overlap, kind="stable")
    order = order[(origin[pairs.first] != origin[pairs.second])[order]]
    asked = pairs.first[order] * len(parts) + origin[pairs.second[order]]
    best = order[np.unique(asked, return_index=True)[1]]
    first, second, size = pairs.first[best], pairs.second[best], len(depth)
    twins = type(pairs)(
        *(x[best[np.isin(first * size + second, second * size + first)]] for x in pairs)
    )
    # A row that only a neighbour sees, well inside another's core, is for that other to judge.
    is_claimed = (depth >= 0) | np.isin(np.arange(size), twins.first)
    is_near_seam = depth > -population.widths(objects.rows)
    return objects[strongest_locally(twins, depth) & is_claimed & is_near_seam]


def _reach(population: Population) -> float:
    """That of the largest source which the prior allows."""
    return float(
        population.profile.reach([np.asarray(p.high) for p in population.shape_priors], CORE_LEVEL)
    )


def _digest(thing: Any) -> str:
    return hashlib.sha256(repr(thing).encode()).hexdigest()
