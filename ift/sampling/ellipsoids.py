"""Unions of enlarged minimum-volume ellipsoids that bound the live points."""

import math
from typing import NamedTuple

import numpy as np

from ift.runtime import Array
from ift.sampling.geometry import Clusters, Cube, bisect, square_root, squared_norms, whitening

_FOLDS = 4
_ITERATIONS = 6


class Ellipsoid(NamedTuple):
    """The points `centre + axes @ z` with |z| ≤ 1."""

    centre: Array
    axes: Array

    @property
    def log_volume(self) -> float:
        ndim = len(self.centre)
        ball = ndim / 2 * math.log(math.pi) - math.lgamma(ndim / 2 + 1)
        return ball + float(np.linalg.slogdet(self.axes)[1])


def fewest_points(ndim: int) -> int:
    """How many points it takes to learn the shape of an ellipsoid."""
    return 2 * ndim + 8


def enclose(points: Array) -> Ellipsoid:
    """The least ellipsoid around the points, enlarged to hold the region that they came from.

    Titterington's iteration moves weight to the outermost points, whose covariance then has the
    shape of least volume. Copies of the fit that each leave out some points show how far beyond
    the surface an unseen point can lie.
    """
    count, ndim = points.shape
    mean = points.mean(axis=0)
    white = whitening(points - mean)
    lifted = np.column_stack([(points - mean) @ white, np.ones(count)])
    used = np.arange(count) % _FOLDS != np.arange(_FOLDS + 1)[:, None]  # The last row uses all.
    weights, ridge = used.astype(float), 1e-9 * np.eye(ndim + 1)
    for _ in range(_ITERATIONS):
        weights /= weights.sum(axis=1, keepdims=True)
        moments = (weights[:, None] * lifted.T) @ lifted + ridge
        leverages = np.einsum("fni,ni->fn", lifted @ np.linalg.inv(moments), lifted)
        weights *= leverages
    squared_radii = np.maximum(leverages - 1, 1e-9)
    surface = (squared_radii * used).max(axis=1)
    overshoot = (squared_radii.max(axis=1) / surface).max()
    radius = math.sqrt(surface[-1] * overshoot) * (1.2 + 10 / count) ** (1 / ndim)
    centre = moments[-1, -1, :-1]
    shape = square_root(moments[-1, :-1, :-1] - np.outer(centre, centre))
    colour = np.linalg.inv(white).T
    return Ellipsoid(mean + colour @ centre, radius * colour @ shape)


def cover(points: Array, log_volume_per_point: float) -> list[Ellipsoid]:
    """Ellipsoids around one cluster: several where it is so curved that one would be loose."""
    whole = enclose(points)
    fewest = 2 * fewest_points(points.shape[1])
    if len(points) < 2 * fewest or whole.log_volume < log_volume_per_point + math.log(
        4 * len(points)
    ):
        return [whole]
    side = bisect(points)
    if not fewest <= side.sum() <= len(points) - fewest:
        return [whole]
    parts = cover(points[side], log_volume_per_point) + cover(points[~side], log_volume_per_point)
    log_total = np.logaddexp.reduce([part.log_volume for part in parts])
    return parts if log_total < whole.log_volume + math.log(0.7) else [whole]


def bound(clusters: Clusters, n_dead: int, log_volume: float) -> list[Ellipsoid]:
    """Bound the survivors among points sorted by likelihood, of which the first `n_dead` died.

    A thinly peopled cluster keeps its dead in the fit, so that bad luck does not lose a mode.
    """
    count, ndim = clusters.points.shape
    fewest = fewest_points(ndim)
    ellipsoids = []
    for members in clusters.members:
        points = clusters.points[members[-max(2 * fewest, int(np.sum(members >= n_dead))) :]]
        if len(points) >= fewest:
            ellipsoids += cover(points, log_volume - math.log(count - n_dead))
        else:
            centre = points.mean(axis=0)
            extent = math.sqrt(squared_norms((points - centre) @ clusters.metric).max())
            axes = (extent + clusters.link) * np.linalg.inv(clusters.metric).T
            ellipsoids.append(Ellipsoid(centre, axes))
    return ellipsoids


class WholeCube:
    """The prior as a proposal."""

    def __init__(self, cube: Cube) -> None:
        self.cube = cube

    def draw(self, attempts: int, rng: np.random.Generator) -> Array:
        return rng.random((attempts, self.cube.ndim))

    def log_density(self, points: Array) -> Array:
        return np.zeros(len(points))


class Union:
    """A proposal that is uniform on the part of the cube inside any of the ellipsoids."""

    def __init__(self, ellipsoids: list[Ellipsoid], cube: Cube) -> None:
        self.cube, self.ellipsoids = cube, ellipsoids
        self.inverses = np.linalg.inv([ellipsoid.axes.T for ellipsoid in ellipsoids])
        log_volumes = np.array([ellipsoid.log_volume for ellipsoid in ellipsoids])
        self.log_total = float(np.logaddexp.reduce(log_volumes))
        self.shares = np.exp(log_volumes - self.log_total)

    def draw(self, attempts: int, rng: np.random.Generator) -> Array:
        ndim = self.cube.ndim
        if self.log_total >= 0:
            points = rng.random((attempts, ndim))
            return points[self._overlaps(points) > 0]
        parts = []
        counts = rng.multinomial(attempts, self.shares / self.shares.sum())
        for (centre, axes), count in zip(self.ellipsoids, counts, strict=True):
            ball = rng.standard_normal((count, ndim))
            ball *= (rng.random(count) ** (1 / ndim) / np.sqrt(squared_norms(ball)))[:, None]
            parts.append(self.cube.displace(centre, ball @ axes.T))
        if len(parts) == 1:
            return parts[0]
        points = rng.permutation(np.concatenate(parts))
        # A place inside n ellipsoids is proposed n times too often.
        return points[rng.random(len(points)) * self._overlaps(points) < 1]

    def log_density(self, points: Array) -> Array:
        """Per attempt, kept or not: so the volume of the union is never needed."""
        return np.where(self._overlaps(points) > 0, -min(self.log_total, 0), -np.inf)

    def _overlaps(self, points: Array) -> Array:
        counts = np.zeros(len(points), dtype=int)
        for (centre, _), inverse in zip(self.ellipsoids, self.inverses, strict=True):
            counts += squared_norms(self.cube.offsets(points, centre) @ inverse) <= 1 + 1e-9
        return counts
