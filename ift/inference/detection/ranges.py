"""Priors on one number, and the integral over a source's amplitude."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from ift.runtime import Array


@dataclass(frozen=True)
class Uniform:
    """A prior that is flat from `low` to `high`. If the two are equal, the value is known."""

    low: float
    high: float

    def __post_init__(self) -> None:
        if not -math.inf < self.low <= self.high < math.inf:
            raise ValueError(
                f"a range needs finite limits, the lower first, not {self.low} and {self.high}"
            )

    def value(self, quantile: Any) -> Array:
        return np.asarray(self.low + quantile * (self.high - self.low))

    def quantile(self, value: Array) -> Array:
        return _share(value, self.low, self.high)

    def spread(self, value: Array) -> Array:
        """One over the density."""
        return np.full(np.shape(value), self.high - self.low)

    def scaled(self, factor: float) -> Self:
        return type(self)(self.low * factor, self.high * factor)


class LogUniform(Uniform):
    """A prior that is flat in the logarithm, for ranges that span decades."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.low <= 0:
            raise ValueError(f"a log-uniform range must be positive, but starts at {self.low}")

    def value(self, quantile: Any) -> Array:
        return np.asarray(self.low * (self.high / self.low) ** quantile)

    def quantile(self, value: Array) -> Array:
        return _share(np.log(value / self.low), 0, math.log(self.high / self.low))

    def spread(self, value: Array) -> Array:
        return value * math.log(self.high / self.low)


def as_range(given: Any, name: str) -> Uniform:
    """A prior from itself, from (low, high), or from one known value."""
    if isinstance(given, Uniform):
        return given
    try:
        low, high = np.broadcast_to(np.asarray(given, float), 2).tolist()
    except TypeError, ValueError:
        raise TypeError(f"{name} takes (low, high) or an ift.LogUniform, not {given!r}") from None
    try:
        return Uniform(low, high)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


class AmplitudePosterior:
    """exp(A·match − ½ A²·norm) for A between the prior's limits: a truncated normal."""

    def __init__(self, match: Array, norm: Array, prior: Uniform) -> None:
        width = prior.high - prior.low
        # A template that sees no data has a flat likelihood, which this floor keeps finite.
        self.sigma = 1 / np.sqrt(np.maximum(norm, 1e-10 / width**2))
        self.best = match * self.sigma**2
        self._prior = prior
        # Mirrored into the lower tail, where the normal's integral keeps its digits.
        self._side = np.where(2 * self.best > prior.low + prior.high, 1.0, -1.0)
        ends = [self._side * (end - self.best) / self.sigma for end in (prior.low, prior.high)]
        self._log_below, upper = log_ndtr(np.minimum(*ends)), log_ndtr(np.maximum(*ends))
        self._log_mass = upper + np.log(-np.expm1(np.minimum(self._log_below - upper, -1e-300)))
        self.log_mean = (
            0.5 * match * self.best
            + self._log_mass
            + np.log(self.sigma * (math.sqrt(2 * math.pi) / width))
        )
        """ln of the likelihood ratio, averaged evenly over the range."""

    def draw(self, uniform: Array) -> Array:
        deviate = ndtri_exp(np.logaddexp(self._log_below, np.log(uniform) + self._log_mass))
        return self.clipped(self.best + self._side * self.sigma * deviate)

    def clipped(self, amplitude: Array) -> Array:
        return np.clip(amplitude, self._prior.low, self._prior.high)

    def log_prior_ratio(self, amplitude: Array) -> Array:
        """ln of the prior's density over the flat one."""
        return np.log((self._prior.high - self._prior.low) / self._prior.spread(amplitude))


def _share(value: Array, low: float, high: float) -> Array:
    return np.clip((value - low) / (high - low), 0, 1) if high > low else np.full(value.shape, 0.5)
