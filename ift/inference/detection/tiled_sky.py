"""The estimates of `sky.py` for an image in tiles.

The background is local, so each tile finds its own. Its trend, the noise and the priors belong to
the whole image. The trend is fitted to a sample of every tile, and the others to a pilot set.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ift.inference.detection import sky
from ift.inference.detection.mosaic import Layers, each_tile, pilot_of, usual_side
from ift.inference.detection.plane import Plane, plane_sample
from ift.inference.detection.profiles import SourceProfile
from ift.inference.detection.ranges import Uniform
from ift.inference.detection.rough_priors import clear_peaks, priors_for, typical_noise
from ift.inference.detection.sources import Sources
from ift.parallel import Executor
from ift.runtime import Array
from ift.spaces.tiles import Tile, tiles_of

_LARGEST_BIN = 16.0


@dataclass(frozen=True)
class TileSky:
    """Takes the background out of a tile, and gives its σ. The last two are the image's."""

    background: float | None
    largest_radius: float
    overall: sky.Overall | None = None
    plane: Plane | None = None

    @property
    def margin(self) -> float:
        """How far the background of a cell feels the data, in pixels."""
        return sky.background_reach(self.largest_radius)

    def __call__(self, tile: Tile, layers: Layers) -> tuple[Array, Any]:
        values, found = self.estimated(tile, layers)
        return values, found and found.noise

    def estimated(self, tile: Tile, layers: Layers) -> tuple[Array, sky.Sky | None]:
        """The data less their background, and the sky if there are any data."""
        values, sigma = _usable(layers)
        if np.isnan(values).all():
            return values, None
        options = sigma, self.background, self.largest_radius, self.overall, self.plane
        found = sky.estimate_sky(tile.space, values, *options)
        values -= found.background
        return values, found


class Survey(NamedTuple):
    """What a pilot set of tiles says of the whole image."""

    prepare: TileSky
    overall: sky.Overall
    level: float
    """The mean background."""
    amplitude: Uniform
    radius: Uniform


class _Look(NamedTuple):
    cells: int
    level: float
    overall: sky.Overall
    noise: float
    brightest: float
    radii: Array


def survey(
    sources: Sources,
    layers: Layers,
    background: float | None,
    radius: Uniform | None,
    executor: Executor,
) -> Survey:
    """Its tiles are always large, so that no estimate depends on the tiles of the search."""
    prepare = TileSky(background, radius.high if radius else 0.0)
    tiles = tiles_of(sources.space, usual_side(sources.space), prepare.margin, _LARGEST_BIN)
    glance = partial(_glance, 1 / len(tiles))
    points, heights, peaks = zip(*each_tile(glance, tiles, layers, executor, "trend"), strict=True)
    if not (tiles := [tile for tile in tiles if len(heights[tile.number])]):
        raise ValueError(
            f"no tile has {sky.FEWEST_DATA} values that vary, and are neither missing nor masked"
        )
    prepare = replace(prepare, plane=Plane.through(*map(np.concatenate, (points, heights))))
    pilot, brightest = pilot_of(tiles), max(tiles, key=lambda tile: peaks[tile.number])
    chosen = pilot if any(tile is brightest for tile in pilot) else [*pilot, brightest]
    work = _Looking(prepare, sources.profile, sources.space.size, radius is None)
    looks = list(each_tile(work, chosen, layers, executor, "background and noise"))
    counts = np.array([look.cells for look in looks])
    overall = _pooled([look.overall for look in looks], counts)
    clear = max(look.brightest for look in looks), np.concatenate([look.radii for look in looks])
    level, noise = np.average([(look.level, look.noise) for look in looks], 0, counts).tolist()
    priors = priors_for(sources, noise, *clear, radius)
    return Survey(replace(prepare, overall=overall), overall, level, *priors)


def _usable(layers: Layers) -> tuple[Array, Any]:
    """The data without any padding, and σ. A tile that is as good as empty is all NaN."""
    values, sigma = layers.read()
    if sigma is None:
        values[sky.padding(values)] = np.nan
    seen = values[np.isfinite(values)]
    if len(seen) < sky.FEWEST_DATA or (sigma is None and seen.min() == seen.max()):
        values[:] = np.nan
    return values, sigma


def _glance(share: float, tile: Tile, layers: Layers) -> tuple[Array, Array, float]:
    """The tile's `share` of the points for the plane, and how far its peak rises above them."""
    values, seen = _usable(layers)[0], np.zeros(tile.space.shape, bool)
    seen[tile.core] = np.isfinite(values[tile.core])
    points, heights = plane_sample(tile.space, values, seen, share)
    return points, heights, float(values[seen].max() - np.median(heights)) if seen.any() else 0.0


@dataclass(frozen=True)
class _Looking:
    prepare: TileSky
    profile: SourceProfile
    whole_size: int
    wants_radii: bool

    def __call__(self, tile: Tile, layers: Layers) -> _Look:
        values, found = self.prepare.estimated(tile, layers)
        seen = np.isfinite(values[tile.core])
        assert found is not None
        sources, radii = Sources(tile.space, self.profile), np.empty(0)
        if self.wants_radii:
            rows = clear_peaks(sources, values, found, self.whole_size)
            radii = sources.shapes(rows[tile.owns(sources.positions(rows))])[0]
        level = float(np.mean(found.background[tile.core], where=seen))
        brightest = float(np.nanmax(values[tile.core]))
        return _Look(
            int(seen.sum()),
            level,
            found.overall,
            typical_noise(tile.space, values, found),
            brightest,
            radii,
        )


def _pooled(parts: Sequence[sky.Overall], counts: Array) -> sky.Overall:
    if len(parts) == 1:
        return parts[0]
    sigma, excess, width, is_uneven = np.transpose([part[:4] for part in parts])
    medians = np.median([part.cuts for part in parts], axis=0).tolist()
    cuts = tuple((first, second) for first, second in medians)

    def quantile(values: Array, share: float) -> float:
        return float(np.quantile(values, share, weights=counts, method="inverted_cdf"))

    varies = np.average(is_uneven, weights=counts) > 0.1
    varies |= sky.differ(quantile(sigma, 0.02), quantile(sigma, 0.98))
    scatter = float(np.sqrt(np.average(sigma**2, weights=counts)))
    return sky.Overall(
        scatter, quantile(excess, 0.5), quantile(width, 0.5), bool(varies), cuts, True
    )
