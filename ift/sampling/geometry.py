"""Geometry in the unit cube: periodic axes, neighbours, and clusters of points."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ift.runtime import Array

_NEIGHBOURS = 10
# Points are linked up to this multiple of the typical distance to the fifth neighbour.
_LINK = 1.5
# Beyond this dimension a k-d tree is slower than comparing all pairs.
_TREE_DIMENSIONS = 6


@dataclass(frozen=True)
class Cube:
    """The unit cube, with the axes listed in `periodic` closed into circles."""

    ndim: int
    periodic: tuple[int, ...] = ()

    def wrap(self, points: Array) -> Array:
        for axis in self.periodic:
            points = points.copy()
            points[..., axis] %= 1
        return points

    def holds(self, points: Array) -> Array:
        return np.logical_and.reduce((points > 0) & (points < 1), axis=-1)

    def offsets(self, points: Array, origins: Array, axis: int = -1) -> Array:
        """`points - origins`, the short way round; `axis` runs over the coordinates."""
        offsets = points - origins
        for index in self.periodic:
            turns = offsets.swapaxes(axis, -1)[..., index]
            turns -= np.round(turns)
        return offsets

    def displace(self, origins: Array, offsets: Array) -> Array:
        """The inverse of `offsets`; drops what leaves the cube or goes the long way round."""
        points = self.wrap(origins + offsets)
        kept = self.holds(points)
        for axis in self.periodic:
            kept &= np.abs(offsets[:, axis]) < 0.5
        return points[kept]

    def unwrap(self, points: Array) -> Array:
        """Cut each circle open at the widest gap, so that ordinary geometry applies."""
        for axis in self.periodic:
            ordered = np.sort(points[:, axis])
            start = ordered[np.argmax(np.diff(ordered, prepend=ordered[-1] - 1))]
            points = points.copy()
            points[:, axis] += points[:, axis] < start
        return points


def square_root(covariance: Array) -> Array:
    """The Cholesky factor of one covariance or a stack, made safe for degenerate points."""
    variances = np.einsum("...ii->...i", covariance)
    ridge = (1e-13 * variances + 1e-32)[..., None] * np.eye(covariance.shape[-1])
    return np.linalg.cholesky(covariance + ridge)


def whitening(offsets: Array) -> Array:
    """The matrix W for which `offsets @ W` has unit second moments."""
    return np.linalg.inv(square_root(offsets.T @ offsets / len(offsets))).T


def squared_norms(vectors: Array) -> Array:
    return np.einsum("...i,...i->...", vectors, vectors)


def nearest(points: Array, references: Array, count: int = 1) -> tuple[Array, Array]:
    """Distances to, and indices of, each point's `count` nearest references, nearest first."""
    count = min(count, len(references))
    if points.shape[1] <= _TREE_DIMENSIONS:
        from scipy.spatial import cKDTree

        return cKDTree(references).query(points, list(range(1, count + 1)))
    centre = references.mean(axis=0)
    points, references = points - centre, references - centre
    half_norms = squared_norms(references) / 2
    found = []
    for block in np.array_split(points, 1 + len(points) * len(references) // 200_000):
        scores = half_norms - block @ references.T
        if count == 1:
            found.append(scores.argmin(axis=1)[:, None])
        else:
            found.append(np.argpartition(scores, count - 1, axis=1)[:, :count])
    indices = np.concatenate(found)
    distances = np.sqrt(squared_norms(references[indices] - points[:, None]))
    order = np.argsort(distances, axis=1)
    return np.take_along_axis(distances, order, 1), np.take_along_axis(indices, order, 1)


def components(size: int, first: Array, second: Array) -> Array:
    """Label 0, 1, ... the connected parts of a graph with edges `first[i]`–`second[i]`."""
    roots = np.arange(size)
    while len(first):
        np.minimum.at(roots, np.maximum(first, second), np.minimum(first, second))
        while not np.array_equal(jumped := roots[roots], roots):
            roots = jumped
        first, second = roots[first], roots[second]
        apart = first != second
        first, second = first[apart], second[apart]
    return np.unique(roots, return_inverse=True)[1]


def bisect(points: Array) -> Array:
    """Split points in two by 2-means, starting across their longest axis."""
    offsets = points - points.mean(axis=0)
    side = offsets @ np.linalg.eigh(offsets.T @ offsets)[1][:, -1] > 0
    for _ in range(3):
        if side.all() or not side.any():
            break
        one, other = (half @ offsets / half.sum() for half in (side, ~side))
        side = (offsets - (one + other) / 2) @ (one - other) > 0
    return side


def _local_metric(points: Array) -> Array:
    """The matrix that makes the steps between neighbours round.

    Those steps show the shape of a mode. The covariance of all points would show the distance
    between modes instead, and hide it once whitened. Who is a neighbour depends on the scales
    of the axes, so two are tried, and the one with the smaller steps wins.
    """
    stride = max(1, len(points) // (10 * points.shape[1] + 20))
    metrics = []
    for scaled in (points, points @ whitening(points - points.mean(axis=0))):
        steps = points[nearest(scaled[::stride], scaled, 6)[1][:, 1:]] - points[::stride, None]
        metrics.append(whitening(steps.reshape(-1, points.shape[1])))
    return metrics[np.linalg.slogdet(metrics)[1].argmax()]


class Clusters:
    """Friends-of-friends groups of points that are spread evenly inside a contour."""

    def __init__(self, points: Array, cube: Cube) -> None:
        self.points = cube.unwrap(points)
        self.metric = _local_metric(self.points)
        white = self.points @ self.metric
        distances, neighbours = nearest(white, white, _NEIGHBOURS + 1)
        self.link = _LINK * float(np.median(distances[:, min(5, len(points) - 1)])) or 1.0
        linked = distances <= self.link
        self.labels = components(len(points), np.nonzero(linked)[0], neighbours[linked])

    @cached_property
    def members(self) -> list[Array]:
        return [np.flatnonzero(self.labels == label) for label in range(self.labels.max() + 1)]
