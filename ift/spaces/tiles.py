"""A grid cut into tiles, each with a margin that it shares with its neighbours."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from ift.runtime import Array
from ift.spaces.base import Space
from ift.spaces.grid import RGSpace


class Tile(NamedTuple):
    number: int
    space: RGSpace
    """The tile with its margins, in the coordinates of the whole grid."""
    window: tuple[slice, ...]
    """Where `space` lies in the whole grid."""
    core: tuple[slice, ...]
    """The cells of `space` that belong to this tile and to no other."""

    @property
    def core_cells(self) -> int:
        return math.prod(cut.stop - cut.start for cut in self.core)

    def owns(self, positions: Array) -> Array:
        """Which of these lie in the core. One that lies just on a seam goes to one side only."""
        return self.depth(positions + 1e-6 * np.array(self.space.distances)) > 0

    def depth(self, positions: Array) -> Array:
        """How far inside the core's seams these lie. An edge of the whole grid is no seam."""
        space = self.space
        start, stop = np.transpose([(cut.start, cut.stop) for cut in self.core])
        low = np.where(start > 0, space.origin + start * space.distances, -np.inf)
        high = np.where(stop < space.shape, space.origin + stop * space.distances, np.inf)
        return np.minimum(positions - low, high - positions).min(axis=-1)


def tiles_of(space: Space, side: int, margin: float, alignment: float = 0.0) -> list[Tile]:
    """Cores of at most `side` cells along each axis, in windows that reach `margin` beyond them.

    Windows start at multiples of a power of two cells that spans `alignment`, so that cells which
    are joined in a tile are those that would be joined in the whole.
    """
    if not isinstance(space, RGSpace) or any(space.periodic):
        raise ValueError(f"only a grid with open edges can be cut into tiles, not {space}")
    axes = []
    for size, step in zip(space.shape, space.distances, strict=True):
        cells = max(int(np.ceil(margin / step)), 1)
        unit = 1 << int(np.ceil(np.log2(max(alignment / step, 1))))
        count = -(-size // side)
        cuts = []
        for start, stop in itertools.pairwise(i * size // count for i in range(count + 1)):
            first = max(start - cells, 0) // unit * unit
            cuts.append((slice(first, min(stop + cells, size)), slice(start - first, stop - first)))
        axes.append(cuts)
    tiles = []
    for number, parts in enumerate(itertools.product(*axes)):
        window, core = zip(*parts, strict=True)
        origin = np.add(space.origin, np.multiply([cut.start for cut in window], space.distances))
        part = RGSpace([cut.stop - cut.start for cut in window], space.distances, origin=origin)
        tiles.append(Tile(number, part, window, core))
    return tiles
