"""Likelihoods of independent data, given what a model predicts for each datum.

Every method takes an array of predictions of shape `batch + data.space.shape`, and works datum by
datum. A prediction that the data rule out has infinite energy.
"""

import copy
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaln, gammaln, xlog1py, xlogy

from ift.field import Field
from ift.operators import Noise, Operator
from ift.runtime import Array, Seed
from ift.spaces import DataSpace
from ift.spaces.arrays import describe_bad, require_positive
from ift.spaces.devices import to_host

# Smaller predictions count as 0, so that their reciprocals stay finite.
_TINY = 1e-150


def checked_counts(counts: Field | ArrayLike) -> Field:
    """`counts` as a field, or an error that counts those which are not whole numbers ≥ 0."""
    field = _as_data(counts, "counts")
    values = field.values
    if np.iscomplexobj(values):
        raise ValueError("counts must be real")
    for bad, fault in ((values < 0, "negative"), (values != np.round(values), "fractional")):
        if bad.any():
            raise ValueError(describe_bad(bad, values, f"counts are {fault}"))
    return field


class Likelihood(ABC):
    """The probability of `data`, as a function of the prediction."""

    def __init__(self, data: Field | ArrayLike) -> None:
        self.data = self._checked(data)

    def with_data(self, data: Field | ArrayLike) -> Self:
        """The same likelihood for other data."""
        other = copy.copy(self)
        vars(other).pop("_constant", None)
        other.data = self._checked(Field(self.data.space, data))
        return other

    @abstractmethod
    def energies(self, prediction: Array) -> Array:
        """−ln p of each datum, fully normalised."""

    def gradient(self, prediction: Array) -> Array:
        """The derivative of each energy by its prediction."""
        # This holds in every exponential family whose prediction is its mean.
        return self.fisher(prediction) * (prediction - self.data.values)

    @abstractmethod
    def fisher(self, prediction: Array) -> Array:
        """The second derivative of each energy, averaged over the data that could have come."""

    def flattened(self, prediction: Array) -> Array:
        """The coordinate in which the Fisher metric is 1: the integral of its square root."""
        return np.sqrt(self.fisher(prediction)) * prediction

    def residuals(self, prediction: Array) -> Array:
        """Misfits of mean 0 and variance 1 (in each part, if complex) if the prediction is true."""
        return -self.gradient(prediction) * np.sqrt(_reciprocal(self.fisher(prediction)))

    @abstractmethod
    def simulate(self, prediction: Array, rng: Seed) -> Array:
        """Random data for this prediction."""

    def widened(self, prediction: Array) -> tuple[Self, float]:
        """A likelihood that still pulls on a prediction this far off, and how much wider it is."""
        return self, 1.0

    def _checked(self, data: Field | ArrayLike) -> Field:
        return _as_data(data, "data")


class GaussianLikelihood(Likelihood):
    """Errors of standard deviation `sigma`: a number, an array, a field or an `ift.Noise`.

    `ift.infer` also takes a model of unknowns for `sigma`, or None to infer one level for all data.
    """

    def __init__(
        self, data: Field | ArrayLike, sigma: ArrayLike | Field | Operator | None = None
    ) -> None:
        super().__init__(data)
        sigma = sigma.sigma if isinstance(sigma, Noise) else sigma
        self.sigma: Field | Operator | None = (
            sigma
            if sigma is None or isinstance(sigma, Operator)
            else Noise(self.data.space, sigma).sigma
        )

    def energies(self, prediction: Array) -> Array:
        parts = 2 if self.data.space.is_complex else 1
        misfit = np.abs(prediction - self.data.values) ** 2 * self._precision
        return (misfit + parts * np.log(2 * np.pi / self._precision)) / 2

    def fisher(self, prediction: Array) -> Array:
        return np.broadcast_to(self._precision, np.shape(prediction))

    def simulate(self, prediction: Array, rng: Seed) -> Array:
        draw = np.random.default_rng(rng).standard_normal
        white: Array = draw(np.shape(prediction))
        if self.data.space.is_complex:
            white = white + 1j * draw(white.shape)
        return prediction + white / np.sqrt(self._precision)

    @cached_property
    def _precision(self) -> Array:
        if not isinstance(self.sigma, Field):
            raise ValueError("the noise level is unknown: give sigma, or let ift.infer find it")
        return self.sigma.values**-2.0


class StudentTLikelihood(Likelihood):
    """Errors with heavy tails: `scale` times Student's t with `dof` degrees of freedom."""

    def __init__(self, data: Field | ArrayLike, scale: ArrayLike | Field, dof: float = 4.0) -> None:
        super().__init__(data)
        if self.data.space.is_complex:
            raise ValueError("Student's t takes real data")
        require_positive(dof, "dof")
        self.scale, self.dof = Noise(self.data.space, scale).sigma.values, float(dof)

    def energies(self, prediction: Array) -> Array:
        squares = ((prediction - self.data.values) / self.scale) ** 2
        constant = betaln(self.dof / 2, 0.5) + np.log(np.sqrt(self.dof) * self.scale)
        return (self.dof + 1) / 2 * np.log1p(squares / self.dof) + constant

    def gradient(self, prediction: Array) -> Array:
        misfit = prediction - self.data.values
        return (self.dof + 1) * misfit / (self.dof * self.scale**2 + misfit**2)

    def fisher(self, prediction: Array) -> Array:
        information = (self.dof + 1) / (self.dof + 3) / self.scale**2
        return np.broadcast_to(information, np.shape(prediction))

    def simulate(self, prediction: Array, rng: Seed) -> Array:
        errors = np.random.default_rng(rng).standard_t(self.dof, np.shape(prediction))
        return prediction + self.scale * errors

    def widened(self, prediction: Array) -> tuple[Self, float]:
        factor = max(float(np.median(np.abs(prediction - self.data.values) / self.scale)), 1.0)
        other = copy.copy(self)
        other.scale = factor * self.scale
        return other, factor


class PoissonLikelihood(Likelihood):
    """Counts whose prediction is their expected number."""

    def energies(self, prediction: Array) -> Array:
        # A transform can round an expectation of 0 to just below it.
        rate = np.maximum(prediction, 0)
        return rate - xlogy(self.data.values, rate) + self._constant

    def gradient(self, prediction: Array) -> Array:
        return 1 - self.data.values * _reciprocal(prediction)

    def fisher(self, prediction: Array) -> Array:
        return _reciprocal(prediction)

    def flattened(self, prediction: Array) -> Array:
        return 2 * np.sqrt(np.maximum(prediction, 0))

    def simulate(self, prediction: Array, rng: Seed) -> Array:
        return np.random.default_rng(rng).poisson(np.maximum(prediction, 0)) * 1.0

    @cached_property
    def _constant(self) -> Array:
        return gammaln(self.data.values + 1)

    def _checked(self, data: Field | ArrayLike) -> Field:
        return checked_counts(data)


class NegativeBinomialLikelihood(Likelihood):
    """Counts of mean λ, the prediction, and variance λ + `dispersion`·λ²."""

    def __init__(self, counts: Field | ArrayLike, dispersion: float) -> None:
        super().__init__(counts)
        if not 0 < dispersion < np.inf:
            raise ValueError(
                f"dispersion must be positive and finite, not {dispersion}; for 0, use "
                "PoissonLikelihood"
            )
        self.dispersion = float(dispersion)

    def energies(self, prediction: Array) -> Array:
        counts, excess = self.data.values, self.dispersion * np.maximum(prediction, 0)
        spread = (counts + 1 / self.dispersion) * np.log1p(excess)
        return spread - xlogy(counts, excess) + self._constant

    def gradient(self, prediction: Array) -> Array:
        poisson = 1 - self.data.values * _reciprocal(prediction)
        return poisson / (1 + self.dispersion * np.maximum(prediction, 0))

    def fisher(self, prediction: Array) -> Array:
        return _reciprocal(prediction) / (1 + self.dispersion * np.maximum(prediction, 0))

    def flattened(self, prediction: Array) -> Array:
        root = np.sqrt(self.dispersion)
        return 2 / root * np.arcsinh(root * np.sqrt(np.maximum(prediction, 0)))

    def simulate(self, prediction: Array, rng: Seed) -> Array:
        rng = np.random.default_rng(rng)
        scale = self.dispersion * np.maximum(prediction, 0)
        return rng.poisson(rng.gamma(1 / self.dispersion, scale)) * 1.0

    @cached_property
    def _constant(self) -> Array:
        # The beta function keeps its digits where the dispersion is tiny and the gammas are huge.
        counts, shape = self.data.values, 1 / self.dispersion
        return betaln(counts + 1, shape) + np.log(counts + shape)

    def _checked(self, data: Field | ArrayLike) -> Field:
        return checked_counts(data)


class BernoulliLikelihood(Likelihood):
    """Outcomes of 0 or 1, whose prediction is the probability of 1."""

    def energies(self, prediction: Array) -> Array:
        outcomes, chance = self.data.values, np.clip(prediction, 0, 1)
        return -xlogy(outcomes, chance) - xlog1py(1 - outcomes, -chance)

    def fisher(self, prediction: Array) -> Array:
        return _reciprocal(prediction * (1 - prediction))

    def flattened(self, prediction: Array) -> Array:
        return 2 * np.arcsin(np.sqrt(np.clip(prediction, 0, 1)))

    def simulate(self, prediction: Array, rng: Seed) -> Array:
        return (np.random.default_rng(rng).random(np.shape(prediction)) < prediction) * 1.0

    def _checked(self, data: Field | ArrayLike) -> Field:
        field = _as_data(data, "outcomes")
        unclear = (field.values != 0) & (field.values != 1)
        if unclear.any():
            raise ValueError(describe_bad(unclear, field.values, "outcomes are not 0 or 1"))
        return field


def _as_data(data: Field | ArrayLike, name: str) -> Field:
    data = data.to_host() if isinstance(data, Field) else to_host(data)
    if not isinstance(data, Field):
        data = Field(DataSpace(np.shape(data), np.iscomplexobj(data)), data)
    if np.iscomplexobj(data.finite_values(name)) and not data.space.is_complex:
        raise ValueError(f"the {name} are complex, but their space is real: {data.space}")
    return data * 1.0


def _reciprocal(values: Array) -> Array:
    """1 / values, or 0 where a datum is certain and so says nothing."""
    return (values > _TINY) / np.maximum(values, _TINY)
