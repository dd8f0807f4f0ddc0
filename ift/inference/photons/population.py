"""The prior on points: so many per unit volume and flux, n(F) ∝ F^(−β) e^(−η/F).

The slope β is averaged over a grid of values by their evidence, each with its best count.
The turnover η lies under what can be detected: fainter points count as diffuse flux.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit, gammaincinv, gammaln, logsumexp, ndtr, softmax

from ift.inference.photons.candidates import Belief, Candidates
from ift.runtime import Array
from ift.spaces.arrays import chunks

_SLOPE, _SLOPE_SPREAD = 2.0, 0.3
_SLOPES = np.arange(1.2, 3.1, 0.2)
# η, in units of the flux error that the best quarter of the map reaches.
_TURNOVER = 1.5
# Fainter candidates say little: the diffuse spectrum has adapted to explain them either way.
_CLEAR_SNR = 4.0
_QUANTILES = (np.arange(32) + 0.5) / 32
_ITERATIONS = 40


@dataclass(frozen=True)
class Population:
    """A mixture over the grid of β, with `counts` points of each kind in the `volume`."""

    volume: float
    turnover: float
    visible: Array
    """The share of each kind's points that would be among the clear candidates."""
    counts: Array
    chances: Array

    @classmethod
    def expecting(cls, count: float, volume: float, errors: Array, ndim: int) -> Self:
        """The prior, with `count` points to be seen where fluxes have these `errors`."""
        errors = np.quantile(errors, _QUANTILES)
        turnover = _TURNOVER * errors[len(errors) // 4]
        fluxes = turnover / gammaincinv(_SLOPES[:, None] - 1, _QUANTILES)
        # The freedom of the position adds ndim to the squared signal-to-noise.
        threshold = np.sqrt(_CLEAR_SNR**2 - ndim)
        visible = ndtr(fluxes[..., None] / errors - threshold).mean(axis=(1, 2))
        chances = softmax(-(((_SLOPES - _SLOPE) / _SLOPE_SPREAD) ** 2) / 2)
        return cls(volume, turnover, visible, chances * count / visible, chances)

    def fitted(self, candidates: Candidates) -> Self:
        """The posterior of this prior. The likelihood is Π (1 + odds) e^(−visible points)."""
        clear = candidates[candidates.snr > _CLEAR_SNR]
        fluxes, log_weights = clear.quadrature()
        log_factors = np.empty((len(clear), len(_SLOPES)))
        for some in chunks(len(clear), fluxes.shape[1] * len(_SLOPES)):
            terms = log_weights[some, :, None] + self._log_densities(fluxes[some])
            log_factors[some] = logsumexp(terms, axis=1) - np.log(self.visible)
        seen = np.full(len(_SLOPES), len(clear) + 1.0)
        for _ in range(_ITERATIONS):
            # The half keeps one empty field from proving that points do not exist.
            seen = expit(log_factors + np.log(seen)).sum(axis=0) + 0.5
        evidence = np.logaddexp(0, log_factors + np.log(seen)).sum(axis=0) - seen
        chances = softmax(evidence + np.log(self.chances))
        return replace(self, counts=chances * seen / self.visible, chances=chances)

    def belief(self, candidates: Candidates) -> Belief:
        fluxes, log_weights = candidates.quadrature()
        for some in chunks(len(fluxes), fluxes.shape[1] * len(_SLOPES)):
            densities = np.exp(self._log_densities(fluxes[some]) + np.log(fluxes[some, :, None]))
            log_weights[some] += np.log((densities @ self.counts + 1e-300) / fluxes[some])
        log_odds = np.logaddexp.reduce(log_weights, axis=1)
        shares = np.exp(log_weights - log_odds[:, None])
        flux = np.sum(shares * fluxes, axis=1)
        error = np.sqrt(np.sum(shares * (fluxes - flux[:, None]) ** 2, axis=1))
        return Belief(log_odds, expit(log_odds), flux, error)

    @property
    def slope(self) -> float:
        return float(self.chances @ _SLOPES)

    @property
    def count(self) -> float:
        """The expected number of points, with those too faint to see."""
        return float(self.counts.sum())

    @property
    def visible_count(self) -> float:
        return float(self.counts @ self.visible)

    def _log_densities(self, fluxes: Array) -> Array:
        """ln n(F) for one point of each kind, along a new last axis."""
        ratios = self.turnover / fluxes[..., None]
        scale = gammaln(_SLOPES - 1) + np.log(self.turnover * self.volume)
        return _SLOPES * np.log(ratios) - ratios - scale
