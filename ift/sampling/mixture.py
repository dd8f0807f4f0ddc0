"""Mixtures fitted to weighted samples of a mode, as importance proposals."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ift.runtime import Array
from ift.sampling.geometry import Cube, square_root
from ift.sampling.weights import effective_size

# A cut may lose this much in fit, since it often takes a second cut to resolve a bend.
_CUT_ALLOWANCE = 0.3
# Part of each component is stretched along its longest axis, where a ridge would go on.
_STRETCH = 3.0
_STRETCHED_SHARE = 0.5
_BROAD_SHARE = 0.1


class Components(NamedTuple):
    """The shares, centres and principal axes (columns, longest first) of a mixture's parts."""

    shares: Array
    centres: Array
    axes: Array

    @classmethod
    def join(cls, groups: list[Components], shares: Array) -> Components:
        scaled = [g._replace(shares=s * g.shares) for g, s in zip(groups, shares, strict=True)]
        return cls(*(np.concatenate(column) for column in zip(*scaled, strict=True)))


class _Part:
    """Weighted samples with their Gaussian fit."""

    def __init__(self, points: Array, weights: Array) -> None:
        self.points, self.weights = points, weights
        self.mass, self.size = weights.sum(), effective_size(weights)
        self.centre = weights @ points / self.mass
        self.offsets = points - self.centre
        self.covariance = (self.offsets.T * weights) @ self.offsets / self.mass
        # The fewer the samples, the less sure the fit, and the wider it should be.
        caution = math.sqrt(1 + (points.shape[1] + 2) / self.size)
        self.factor = caution * square_root(self.covariance)
        self.entropy = self.mass * (np.log(self.factor.diagonal()).sum() - math.log(self.mass))

    @cached_property
    def cut(self) -> tuple[float, list[_Part]]:
        """The worth, and the halves, of a cut across the long axis: as given, or standardised."""
        best: tuple[float, list[_Part]] = (0.0, [])
        ndim = self.points.shape[1]
        fewest = 2 * ndim + 10
        for scales in (np.ones(ndim), np.sqrt(self.covariance.diagonal()) + 1e-100):
            axis = np.linalg.eigh(self.covariance / np.outer(scales, scales))[1][:, -1]
            side = self.offsets @ (axis / scales) > 0
            if fewest <= side.sum() <= len(side) - fewest:
                halves = [_Part(self.points[half], self.weights[half]) for half in (side, ~side)]
                gain = (self.entropy - halves[0].entropy - halves[1].entropy) / self.mass
                # Light parts count nearly as much as heavy ones: the tails decide the error.
                worth = (gain + _CUT_ALLOWANCE) * self.mass**0.25
                if worth > best[0] and min(half.size for half in halves) >= fewest:
                    best = worth, halves
        return best


def fit(points: Array, weights: Array, most_parts: int) -> Components:
    """Cut the samples until each part is near Gaussian, and add a broad part for the tails."""
    whole = _Part(points, weights)
    parts = [whole]
    while len(parts) < most_parts and (best := max(parts, key=lambda part: part.cut[0])).cut[1]:
        parts.remove(best)
        parts += best.cut[1]
    # Most draws go where weights are heavy, which marks the places that earlier proposals missed.
    masses = np.array([part.mass for part in parts])
    needs = (masses / [part.size for part in parts]) ** 2
    shares = 0.3 * masses + 0.7 * needs / needs.sum()
    broad = (1 + 2 / math.sqrt(points.shape[1])) * whole.factor
    directions, lengths, _ = np.linalg.svd([*(part.factor for part in parts), broad])
    return Components(
        np.append((1 - _BROAD_SHARE) * shares / shares.sum(), _BROAD_SHARE),
        np.array([part.centre for part in (*parts, whole)]),
        directions * lengths[:, None],
    )


class Mixture:
    """A proposal of Student-t components, each with a stretched copy."""

    def __init__(self, parts: Components, cube: Cube) -> None:
        self.cube = cube
        self.shares, self.centres, self.axes = parts
        self.freedom = 2 * cube.ndim + 20
        self.power = (self.freedom + cube.ndim) / 2
        self.inverses = np.linalg.inv(self.axes) / math.sqrt(self.freedom)
        constant = math.lgamma(self.power) - math.lgamma(self.freedom / 2)
        constant -= cube.ndim / 2 * math.log(self.freedom * math.pi)
        log_heights = constant + np.log(self.shares) - np.linalg.slogdet(self.axes)[1]
        copies = np.log([1 - _STRETCHED_SHARE, _STRETCHED_SHARE / _STRETCH])
        self.log_scale = log_heights.max()
        self.log_heights = np.add.outer(copies, log_heights - self.log_scale).astype(np.float32)

    def draw(self, attempts: int, rng: np.random.Generator) -> Array:
        counts = rng.multinomial(attempts, self.shares / self.shares.sum())
        white = rng.standard_normal((attempts, self.cube.ndim))
        white *= np.sqrt(self.freedom / rng.chisquare(self.freedom, attempts))[:, None]
        white[rng.random(attempts) < _STRETCHED_SHARE, 0] *= _STRETCH
        blocks = np.split(white, np.cumsum(counts)[:-1])
        offsets = np.concatenate([z @ axes.T for z, axes in zip(blocks, self.axes, strict=True)])
        return rng.permutation(self.cube.displace(np.repeat(self.centres, counts, axis=0), offsets))

    def log_density(self, points: Array) -> Array:
        blocks = np.array_split(points, 1 + points.size * len(self.shares) // 100_000)
        return self.log_scale + np.concatenate([self._log_density(block) for block in blocks])

    def _log_density(self, points: Array) -> Array:
        # With the points along the last axis, every loop inside NumPy is a long one.
        white = self.inverses @ self.cube.offsets(points.T.copy(), self.centres[..., None], axis=1)
        along = white[:, 0] ** 2
        across = 1 + np.einsum("kin,kin->kn", white[:, 1:], white[:, 1:])
        # Single precision is ample from here on, and several times faster.
        bases = np.array([across + along, across + along / _STRETCH**2], dtype=np.float32)
        terms = self.log_heights[..., None] - self.power * np.log(bases)
        top = terms.max(axis=(0, 1))
        return top + np.log(np.exp(np.maximum(terms - top, -50)).sum(axis=(0, 1)), dtype=float)
