"""Importance weights for every point that was drawn from a known density.

All proposals together scatter points with the intensity Σ nₜ qₜ(x), so each point estimates
L / Σ nₜ qₜ of the evidence (Feroz et al. 2019), whether or not it became a live point.

A proposal fitted to a point is too high at that point, which would bias Z low. So the points form
two halves, and a fitted proposal adds to, and is counted for, only the half that it has not seen.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from ift.runtime import Array
from ift.sampling.weights import log_sum, normalised


class Proposal(Protocol):
    def draw(self, attempts: int, rng: np.random.Generator) -> Array:
        """Points in the cube, in random order; an attempt may yield none."""

    def log_density(self, points: Array) -> Array:
        """The density of the points that one attempt yields."""


class Draws(NamedTuple):
    """Points of the cube with their ln L, and the half (0 or 1) that each belongs to."""

    points: Array
    log_l: Array
    half: Array

    @classmethod
    def alternating(cls, points: Array, log_l: Array, start: int = 0) -> Draws:
        return cls(points, log_l, (start + np.arange(len(points))) % 2)

    @classmethod
    def join(cls, parts: list[Draws]) -> Draws:
        return cls(*(np.concatenate(column) for column in zip(*parts, strict=True)))

    def take(self, selection: Array | slice) -> Draws:
        return Draws(*(column[selection] for column in self))


class Batch(NamedTuple):
    """What came of `attempts` at one proposal, which serves one `half` or (None) both."""

    proposal: Proposal
    attempts: int
    draws: Draws
    half: int | None = None


def log_intensity(batches: list[Batch], draws: Draws) -> Array:
    """ln Σ nₜ qₜ at each of the draws."""
    total = np.full(len(draws.log_l), -np.inf)
    for proposal, attempts, _, half in batches:
        served = slice(None) if half is None else draws.half == half
        log_count = math.log(attempts if half is None else 2 * attempts)
        term = log_count + proposal.log_density(draws.points[served])
        total[served] = np.logaddexp(total[served], term)
    return total


class Pool:
    """The importance samples and their modes, with their weights kept up to date."""

    def __init__(self, ndim: int) -> None:
        self.batches: list[Batch] = []
        self.draws = Draws.alternating(np.empty((0, ndim)), np.empty(0))
        self.modes = np.empty(0, dtype=int)
        self._origins = np.empty(0, dtype=int)
        self._log_intensity = np.empty(0)
        self._log_copies = np.empty(0)

    def add(
        self, batches: list[Batch], draws: Draws, origins: Array, modes: Array, log_copies: Array
    ) -> None:
        """Add batches and their kept `draws`, each from `batches[origin]` and counted as copies."""
        self._log_copies = np.concatenate([self._log_copies, log_copies])
        self._origins = np.concatenate([self._origins, len(self.batches) + origins])
        self.batches += batches
        old = np.logaddexp(self._log_intensity, log_intensity(batches, self.draws))
        self._log_intensity = np.concatenate([old, log_intensity(self.batches, draws)])
        self.draws = Draws.join([self.draws, draws])
        self.modes = np.concatenate([self.modes, modes])

    @property
    def log_weights(self) -> Array:
        return self.draws.log_l + self._log_copies - self._log_intensity

    def evidence(self, selected: Array) -> tuple[float, float]:
        """ln Z of the selected samples and its error, given that each batch had a fixed size."""
        if not selected.any():
            return -np.inf, np.inf
        log_weights = self.log_weights[selected]
        shares = normalised(log_weights)
        totals = np.bincount(self._origins[selected], shares, len(self.batches))
        attempts = [batch.attempts for batch in self.batches]
        variance = shares @ shares - np.sum(totals**2 / attempts)
        return log_sum(log_weights), math.sqrt(max(variance, 0))
