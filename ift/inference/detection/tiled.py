"""One catalogue from overlapping tiles.

A source depends on the data near it, and on the expected counts that steer the steps of `run.py`.
Pilot runs find those first. The probabilities then come from the count in all tiles together.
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

from ift.inference.detection.mosaic import Layers, contents, each_tile, fit_in_memory, pilot_of
from ift.inference.detection.objects import Measured
from ift.inference.detection.population import Population
from ift.inference.detection.seams import joined
from ift.inference.detection.sensitivity import expected_count
from ift.inference.detection.sources import CORE_LEVEL
from ift.inference.detection.tile_store import TileStore
from ift.parallel import Executor
from ift.runtime import Array, Seed, blas_threads
from ift.spaces.tiles import Tile, tiles_of

if TYPE_CHECKING:
    from ift.inference.detection.detector import SourceDetector

type Prepare = Callable[[Tile, Layers], tuple[Array, Any]]
"""Gives a tile's data without their background, and its σ."""

SMALLEST_TILE = 32
# In a crowd, the cut at a tile's edge disturbs the fits from one neighbour to the next. That has
# died out after this many reaches of the median source.
_CHAIN = 9.0
# In reaches of the largest source. The least holds one at a seam, and its neighbours in full.
_LEAST_MARGIN, _MOST_MARGIN = 3.0, 6.0
# If ln of the count from a pilot of some tiles proves to be this far off, the search is repeated.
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
        seed = detector.nested_seed(rng)
        checksums = {
            "space": repr(detector.domain.parameters()),
            "tile": int(self.side),
            "image, noise or mask checksum": _digest([part.checksum for part in held]),
            **options,
            **self._settings(),
            "seed checksum": None if rng is None else seed,
        }
        store = TileStore(folder, checksums)
        without_maps = detector.on_part(detector.domain, None)

        def searched(stage: str, some: Sequence[Tile], *counts: float) -> list[Findings]:
            work = _TileSearch(without_maps, self.prepare, counts, seed)
            return self._resumed(work, some, store, stage)

        if given := detector.expected_count:
            found = searched("first", tiles, given, given)
        else:
            pilot = pilot_of(tiles)
            rough = _count(searched("rough", pilot))
            steering = _count(searched("pilot", pilot, rough))
            found = searched("first", tiles, rough, steering)
            if abs(math.log((count := _count(found)) / steering)) > _MISLED:
                found = searched("second", tiles, count, count)
        parts = [Measured(*part[:5]) for part in found]
        return joined(detector.population, tiles, parts), given or _count(found)

    def _tiles(self) -> list[Tile]:
        population = self.detector.population
        if not isinstance(self.side, int | np.integer) or self.side < SMALLEST_TILE:
            raise ValueError(f"tile must be an integer, at least {SMALLEST_TILE}, not {self.side}")
        radii = population.radius.value(np.array([0.5, 1]))
        median, width = population.widths(population.typical(radii))
        for reaches in np.clip(_CHAIN * median / width, _LEAST_MARGIN, _MOST_MARGIN), _LEAST_MARGIN:
            margin = reaches * _reach(population) + getattr(self.prepare, "margin", 0.0)
            if fit_in_memory(tiles := tiles_of(population.space, int(self.side), margin, width)):
                break
        return tiles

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
    """The detector on one tile, for as many steps after the screen as there are `counts`.

    These are the numbers expected in the whole space.
    """

    detector: SourceDetector
    prepare: Prepare | None
    counts: tuple[float, ...]
    seed: int | None

    @blas_threads()
    def __call__(self, tile: Tile, layers: Layers) -> Findings:
        values, sigma = self.prepare(tile, layers) if self.prepare else layers.read()
        population, none = self.detector.population, np.empty(0)
        size, share = len(population.names) + 1, tile.space.size / population.space.size
        moments = np.empty((0, size)), np.empty((0, size, size))
        objects = Measured(*moments, none, none, np.empty(0, int))
        if not np.isfinite(values).any():
            return Findings(**vars(objects), clear=none, clear_share=np.zeros(()))
        run = self.detector.on_part(tile.space, sigma).screened(values)
        if self.counts:
            run.fit(self.counts[0] * share)
        if len(self.counts) > 1:
            objects = run.measured(self.counts[1] * share, self.seed).objects
        found, sensitivity = run.search.counted, run.search.sensitivity
        objects = objects[tile.depth(population.positions(objects.rows)) > -_reach(population)]
        clear = sensitivity.clear(found.take(tile.owns(population.positions(found.rows))))
        core_share = tile.core_cells / population.space.size
        # A Bayes factor spreads the prior on the position over the space, and that is the whole.
        return Findings(
            **vars(replace(objects, log_bayes=objects.log_bayes + math.log(share))),
            clear=clear + math.log(share),
            clear_share=np.asarray(core_share * sensitivity.share(run.noise.weights[tile.core])),
        )


def _count(found: Sequence[Findings]) -> float:
    share = float(sum(part.clear_share for part in found))
    return expected_count(np.concatenate([part.clear for part in found]), share or 1.0)


def _reach(population: Population) -> float:
    """That of the largest source which the prior allows."""
    return float(
        population.profile.reach([np.asarray(p.high) for p in population.shape_priors], CORE_LEVEL)
    )


def _digest(thing: Any) -> str:
    return hashlib.sha256(repr(thing).encode()).hexdigest()
