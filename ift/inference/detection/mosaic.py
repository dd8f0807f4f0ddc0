"""An image that is too large to hold, as the tiles see it."""

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from ift.parallel import Executor, Spread
from ift.runtime import Array, progress_bar
from ift.spaces import Space
from ift.spaces.tiles import Tile

_TILE_CELLS, _MOST_CELLS = 1 << 22, 1 << 26
# What steers the work on every tile is learnt from all, or in a larger image from this many cells.
_PILOT_CELLS = 1 << 25


@dataclass(frozen=True)
class Layers:
    """Data, σ and mask. Each is a number, None, or anything that slices to an array."""

    values: Any
    sigma: Any = None
    mask: Any = None

    def __getitem__(self, window: tuple[slice, ...]) -> Self:
        """Slices of a file are not read yet, so they cost nothing to send."""
        parts = self.values, self.sigma, self.mask
        return type(self)(*(x[window] if getattr(x, "shape", ()) else x for x in parts))

    def read(self) -> tuple[Array, Any]:
        """A copy of the data, with NaN where there are none; and σ."""
        values = _floats(self.values)
        values[np.isinf(values)] = np.nan
        if self.mask is not None:
            values[np.nan_to_num(_floats(self.mask)) == 0] = np.nan
        return values, _floats(self.sigma) if getattr(self.sigma, "shape", ()) else self.sigma


class Contents(NamedTuple):
    """What the core of a tile holds."""

    cells: int
    checksum: str


def usual_side(space: Space) -> int:
    """2048 for an image, and as many cells in other dimensions."""
    return round(_TILE_CELLS ** (1 / len(space.shape)))


def fit_in_memory(tiles: Sequence[Tile]) -> bool:
    return all(tile.space.size <= _MOST_CELLS for tile in tiles)


def each_tile[T](
    work: Callable[[Tile, Layers], T],
    tiles: Sequence[Tile],
    layers: Layers,
    executor: Executor,
    description: str,
) -> Iterator[T]:
    """The results of `work` on the tiles and their parts of the layers, in order."""
    if not fit_in_memory(tiles):
        cells = max(tile.space.size for tile in tiles)
        raise ValueError(
            f"a tile with its margins has {cells:,} cells, and the limit is {_MOST_CELLS:,}: "
            "choose smaller tiles, or a smaller largest radius"
        )
    with (
        Spread(partial(_unpacked, work), executor) as spread,
        progress_bar(description, len(tiles)) as bar,
    ):
        for result in spread.map((tile, layers[tile.window]) for tile in tiles):
            bar.update()
            yield result


def contents(tile: Tile, layers: Layers) -> Contents:
    values, sigma = layers[tile.core].read()
    checksum = hashlib.sha1(usedforsecurity=False)
    for part in (values, np.nan if sigma is None else sigma):
        checksum.update(np.ascontiguousarray(part, "<f8").data)
    return Contents(int(np.isfinite(values).sum()), checksum.hexdigest())


def pilot_of(tiles: Sequence[Tile]) -> list[Tile]:
    """All tiles of an image that could be searched whole, or else a fixed random choice."""
    if sum(tile.core_cells for tile in tiles) <= _MOST_CELLS:
        return list(tiles)
    count = math.ceil(_PILOT_CELLS * len(tiles) / sum(tile.space.size for tile in tiles))
    chosen = np.random.default_rng(0).permutation(len(tiles))[:count]
    return [tiles[i] for i in sorted(chosen.tolist())]


def _unpacked[T](work: Callable[[Tile, Layers], T], piece: tuple[Tile, Layers]) -> T:
    try:
        return work(*piece)
    except ValueError as error:
        start = tuple(cut.start for cut in piece[0].window)
        raise ValueError(f"in the tile that starts at index {start}: {error}") from error


def _floats(given: Any) -> Array:
    if np.ma.isMaskedArray(given):
        return np.ma.filled(given.astype(float), np.nan)
    values = np.asarray(given)
    if np.iscomplexobj(values):
        raise ValueError("the detector takes one real field at a time")
    return values.astype(float)
