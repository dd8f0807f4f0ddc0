"""Joins the rows of overlapping tiles."""

from collections.abc import Sequence

import numpy as np

from ift.inference.detection.neighbours import Pairs, overlapping, strongest_locally
from ift.inference.detection.objects import Measured
from ift.inference.detection.population import Population
from ift.spaces.tiles import Tile

_SAME_PLACE = 1.0


def joined(population: Population, tiles: Sequence[Tile], parts: Sequence[Measured]) -> Measured:
    """Each object once, from the tile in which it lies deepest."""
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
    twins = Pairs(*(x[best[np.isin(first * size + second, second * size + first)]] for x in pairs))
    # A row that only a neighbour sees, well inside another's core, is for that other to judge.
    is_claimed = (depth >= 0) | np.isin(np.arange(size), twins.first)
    is_near_seam = depth > -population.widths(objects.rows)
    return objects[strongest_locally(twins, depth) & is_claimed & is_near_seam]
