"""Possible points: what the data say about each, before and after the prior on their fluxes."""

from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np

from ift.runtime import Array

_NODES = np.linspace(0, 1, 40)
_SPAN = 6.0


@dataclass
class Candidates:
    """One entry for each candidate. The diffuse field and the neighbours are marginalised."""

    positions: Array
    covariances: Array
    """Of the position, in the space's offsets."""
    volume: Array
    """The integral of the likelihood over the position, relative to its peak."""
    spreading: Array
    """The power of the flux by which that integral falls: 0 if the cell fixes the position."""
    best: Array
    """The flux of greatest likelihood."""
    error: Array
    gain: Array
    """ln L at `best`, less that without the point."""
    flux: Array
    """The posterior mean of the flux, which counts as 0 if there is no point."""
    change: Array
    """The last change of `flux`."""
    is_blended: Array

    @classmethod
    def at(cls, positions: Array) -> Self:
        count, ndim = positions.shape
        numbers = (np.zeros(count) for _ in range(7))
        return cls(positions, np.zeros((count, ndim, ndim)), *numbers, np.zeros(count, bool))  # type: ignore[call-arg]

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, some: Array) -> Self:
        return type(self)(*(getattr(self, part.name)[some] for part in fields(self)))

    def __add__(self, other: Self) -> Self:
        pairs = ((getattr(self, part.name), getattr(other, part.name)) for part in fields(self))
        return type(self)(*map(np.concatenate, pairs))

    @property
    def snr(self) -> Array:
        return np.sqrt(2 * self.gain)

    def log_likelihood(self, fluxes: Array) -> Array:
        """For rows of fluxes, relative to no point.

        It is a parabola whose variance runs from the one at the peak to the one that gives the
        right `gain`. Counts narrow it in proportion; a bump of the diffuse field widens it, but
        only far from the peak.
        """
        best, gain, peak = self.best[:, None], self.gain[:, None], self.error[:, None] ** 2
        lacking, excess = np.maximum(1 - fluxes / best, 0), best**2 / (2 * gain) - peak
        variance = peak + excess * np.where(excess > 0, lacking**2, lacking)
        return gain - (fluxes - best) ** 2 / (2 * variance)

    def quadrature(self) -> tuple[Array, Array]:
        """Fluxes, and ln of the weights that integrate the likelihood over flux and position."""
        high = self.best + _SPAN * self.error
        span = np.log(high / np.maximum(self.best - _SPAN * self.error, 0.03 * high))[:, None]
        fluxes = high[:, None] * np.exp(-span * _NODES)
        # The fainter a point, the less its position matters.
        spread = np.clip(self.best[:, None] / fluxes, 0.5, 3) ** self.spreading[:, None]
        weights = self.volume[:, None] * spread * fluxes * span * _NODES[1]
        return fluxes, self.log_likelihood(fluxes) + np.log(weights)


class Belief(NamedTuple):
    """The odds that each candidate is a point, and its flux if it is."""

    log_odds: Array
    probability: Array
    flux: Array
    error: Array

    @property
    def mean(self) -> Array:
        return self.probability * self.flux

    @property
    def variance(self) -> Array:
        return self.probability * (self.error**2 + (1 - self.probability) * self.flux**2)
