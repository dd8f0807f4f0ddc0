"""Heavy-tailed mixtures fitted to weighted samples of a mode, as importance proposals."""

import math
from typing import NamedTuple

import numpy as np

from ift.runtime import Array
from ift.sampling.geometry import Cube, bisect, square_root, squared_norms, whitening
from ift.sampling.weights import effective_size

_MOST_COMPONENTS = 24
_EM_STEPS = 6
_BROAD_SHARE = 0.15


class Components(NamedTuple):
    """The shares, centres and Cholesky factors of a mixture's parts."""

    shares: Array
    centres: Array
    factors: Array

    @classmethod
    def join(cls, parts: list["Components"], shares: Array) -> "Components":
        scaled = [
            p._replace(shares=share * p.shares) for p, share in zip(parts, shares, strict=True)
        ]
        return cls(*(np.concatenate(column) for column in zip(*scaled, strict=True)))


def fit(points: Array, weights: Array) -> Components:
    """As many components as the samples can pin down, and a broad one that guards the tails."""
    ndim = points.shape[1]
    mean = weights @ points
    white = whitening((points - mean) * np.sqrt(len(points) * weights)[:, None])
    colour = np.linalg.inv(white).T
    size = effective_size(weights)
    count = min(int(size / (ndim * (ndim + 3) * 0.75 + 30)), _MOST_COMPONENTS)
    inflation = 1 + (ndim + 2) / size  # The fewer the samples, the less sure the fit.
    single = Components(np.ones(1), mean[None], math.sqrt(inflation) * colour[None])
    broad = single._replace(factors=single.factors * (1 + 1 / math.sqrt(ndim)))
    if count > 1:
        shares, centres, factors = _gaussians((points - mean) @ white, weights, count)
        single = Components(shares, mean + centres @ colour.T, colour @ factors)
    return Components.join([single, broad], np.array([1 - _BROAD_SHARE, _BROAD_SHARE]))


def _gaussians(points: Array, weights: Array, count: int) -> Components:
    """Expectation–maximisation on whitened points, from repeated bisection of the heaviest part."""
    ndim = points.shape[1]
    labels = np.zeros(len(points), dtype=int)
    for label in range(1, count):
        members = np.flatnonzero(labels == np.bincount(labels, weights).argmax())
        labels[members[bisect(points[members], weights[members])]] = label
    memberships = (labels == np.unique(labels)[:, None]).astype(float)
    prior_weight = (ndim + 2) / effective_size(weights)
    for _ in range(_EM_STEPS):
        weighted = memberships * weights + 1e-300
        shares = weighted.sum(axis=1)
        centres = weighted @ points / shares[:, None]
        offsets = points - centres[:, None]
        scatter = (offsets.transpose(0, 2, 1) * weighted[:, None]) @ offsets
        # A few imagined samples of the average shape keep a component from collapsing.
        covariances = scatter + prior_weight * scatter.sum(axis=0)
        factors = square_root(covariances / (shares + prior_weight)[:, None, None])
        log_densities = (np.log(shares) - _log_determinants(factors))[:, None]
        log_densities = log_densities - squared_norms(offsets @ np.linalg.inv(factors).mT) / 2
        memberships = np.exp(log_densities - log_densities.max(axis=0))
        memberships /= memberships.sum(axis=0)
    return Components(shares, centres, factors)


def _log_determinants(factors: Array) -> Array:
    return np.log(np.einsum("kii->ki", factors)).sum(axis=1)


class Mixture:
    """A proposal of Student-t components."""

    def __init__(self, parts: Components, cube: Cube) -> None:
        self.cube = cube
        self.shares, self.centres, self.factors = parts
        ndim = cube.ndim
        self.freedom = freedom = ndim + 6
        self.inverses = np.linalg.inv(self.factors).mT / math.sqrt(freedom)
        constant = math.lgamma((freedom + ndim) / 2) - math.lgamma(freedom / 2)
        constant -= ndim / 2 * math.log(freedom * math.pi)
        self.log_heights = constant + np.log(self.shares) - _log_determinants(self.factors)

    def draw(self, attempts: int, rng: np.random.Generator) -> Array:
        counts = rng.multinomial(attempts, self.shares / self.shares.sum())
        white = rng.standard_normal((attempts, self.cube.ndim))
        white *= np.sqrt(self.freedom / rng.chisquare(self.freedom, attempts))[:, None]
        blocks = np.split(white, np.cumsum(counts)[:-1])
        offsets = np.concatenate([z @ f.T for z, f in zip(blocks, self.factors, strict=True)])
        return rng.permutation(self.cube.displace(np.repeat(self.centres, counts, axis=0), offsets))

    def log_density(self, points: Array) -> Array:
        power = (self.freedom + self.cube.ndim) / 2
        results = []
        for block in np.array_split(points, 1 + points.size * len(self.shares) // 100_000):
            offsets = self.cube.offsets(block, self.centres[:, None])
            terms = self.log_heights[:, None] - power * np.log1p(
                squared_norms(offsets @ self.inverses)
            )
            top = terms.max(axis=0)
            results.append(top + np.log(np.exp(terms - top).sum(axis=0)))
        return np.concatenate(results)
