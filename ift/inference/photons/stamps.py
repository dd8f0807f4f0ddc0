"""The data round each of many points."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from ift.inference.detection.neighbours import coloured
from ift.runtime import Array
from ift.spaces.arrays import chunks


@dataclass(frozen=True)
class Stamps:
    """Stamps in a list of `size` data. No two stamps in one of the `groups` overlap."""

    size: int
    index: Array
    """(points, slots): the data of each stamp, padded with others."""
    inside: Array
    """(points, slots): which of them are not padding."""
    groups: list[Array]

    @classmethod
    def around(cls, points: Array, data: KDTree, reach: float) -> Self:
        most = max(np.max(data.query_ball_point(points, reach, return_length=True)), 1)
        index = np.empty((len(points), most), int)
        for some in chunks(len(points), most):
            found = data.query(points[some], most, distance_upper_bound=reach)[1]
            index[some] = found.reshape(-1, most)
        return cls(data.n, index % data.n, index < data.n, far_apart(points, 2 * reach))

    def cut(self, some: Array, rows: Array) -> Array:
        """From rows of data to stamps of shape (len(some), len(rows), slots)."""
        return (rows[:, self.index[some]] * self.inside[some]).swapaxes(0, 1)

    def pasted(self, some: Array, stamps: Array) -> Array:
        """The adjoint of `cut`."""
        data, parts = self.index[some].ravel(), stamps.swapaxes(0, 1) * self.inside[some]
        return np.array([np.bincount(data, part.ravel(), self.size) for part in parts])

    def slots(self, group: Array, others: Array) -> Array:
        """Where the data of each row of `others` lie in the stamp of the group's point, or −1."""
        inside, length = self.inside[group], self.index.shape[1]
        places = np.full(self.size, -1)
        places[self.index[group][inside]] = np.flatnonzero(inside)
        slots = places[self.index[others]] - length * np.arange(len(group))[:, None, None]
        return np.where((slots >= 0) & (slots < length) & self.inside[others], slots, -1)


def far_apart(points: Array, distance: float, most: int | None = None) -> list[Array]:
    """Groups in none of which two points lie within `distance`, unless that takes over `most`."""
    pairs = KDTree(points).query_pairs(distance, output_type="ndarray")
    labels = coloured(pairs[:, 0], pairs[:, 1], np.ones(len(points), int))[:, 0]
    labels %= most or len(points)
    return [np.flatnonzero(labels == label) for label in range(labels.max() + 1)]
