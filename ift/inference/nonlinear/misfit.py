"""A model and its likelihood as the fit sees them: a real row of predictions, and their energy."""

from typing import Any

import numpy as np
from scipy.sparse import eye_array

from ift.field import Field
from ift.inference.likelihoods import GaussianLikelihood, Likelihood
from ift.inference.nonlinear.priors import LogNormal
from ift.operators import MatrixOperator, Operator
from ift.operators.diagonal import ComplexPairs
from ift.operators.unknowns import Reshape
from ift.runtime import Array
from ift.spaces import DataSpace, NamedSpace, require_same

# The prior of an unknown noise level: its median as a share of the data's scatter, and ln spread.
_NOISE_SHARE, _NOISE_SPREAD = 0.3, 2.0


def misfit_of(model: Operator, likelihood: Likelihood) -> Misfit:
    """Checks that the two belong together."""
    if not isinstance(model, Operator):
        raise TypeError(f"the model must be an operator, not {type(model).__name__}")
    if not isinstance(likelihood, Likelihood):
        raise TypeError("the likelihood must hold the data, as in ift.PoissonLikelihood(counts)")
    data = likelihood.data
    if data.space != DataSpace(model.target.shape, model.target.is_complex):
        require_same(data.space, model.target, "the data must lie on the model's target")
    if data.batch_shape or not data.space.size:
        raise ValueError("the likelihood must hold one data set that is not empty")
    if model.domain.is_complex:
        raise ValueError("the model's unknowns must be real")
    if isinstance(likelihood, GaussianLikelihood) and not isinstance(likelihood.sigma, Field):
        return UnknownNoiseMisfit(model, likelihood)
    return Misfit(model, likelihood)


class Misfit:
    """`prediction` maps the unknowns to a row. The methods take batches of such rows."""

    noise: Operator | None = None

    def __init__(self, model: Operator, likelihood: Likelihood) -> None:
        self.likelihood, self.space = likelihood, model.target
        self.data = _as_rows(likelihood.data.values, self.space.is_complex)[0]
        self.prediction = model
        if self.space.is_complex:
            pairs = ComplexPairs(DataSpace(self.space.shape, True)).adjoint
            self.prediction = pairs @ Reshape(self.space, pairs.domain) @ model
        self.prediction = _flat(self.prediction)

    def energy(self, rows: Array) -> Array:
        return self.likelihood.energies(self.shaped(rows)).reshape(len(rows), -1).sum(axis=1)

    def gradient(self, rows: Array) -> Array:
        return self._rows(self.likelihood.gradient(self.shaped(rows)), len(rows))

    def weights(self, rows: Array) -> Array:
        """The square root of the Fisher metric."""
        root = np.sqrt(self.likelihood.fisher(self.shaped(rows))).reshape(len(rows), -1)
        return np.repeat(root, 2, axis=1) if self.space.is_complex else root

    def change(self, rows: Array, start: Array) -> Array:
        """How far the predictions have moved from `start`, in standard deviations of the data."""
        after, before = (self.likelihood.flattened(self.shaped(x)) for x in (rows, start))
        return self._rows(after - before, len(rows))

    def residuals(self, rows: Array) -> Array:
        return self._rows(self.likelihood.residuals(self.shaped(rows)), len(rows))

    def scale_effects(self, columns: Array, prediction: Array) -> Array:
        """Half of ∂K K⁻¹ d for each scale, from its column of the whitened Jacobian."""
        return columns

    def noise_slopes(self, columns: Array) -> Array:
        """The derivative of each datum's ln σ by each scale, from the same columns."""
        return np.zeros_like(columns)

    def shaped(self, rows: Array) -> Array:
        values = np.ascontiguousarray(rows).view(complex) if self.space.is_complex else rows
        return values.reshape(len(rows), *self.space.shape)

    def _rows(self, values: Array, count: int) -> Array:
        return _as_rows(values, self.space.is_complex, count)


class UnknownNoiseMisfit(Misfit):
    """Gaussian errors whose ln σ, one for all data or one for each, ends the row of predictions."""

    def __init__(self, model: Operator, likelihood: GaussianLikelihood) -> None:
        super().__init__(model, likelihood)
        noise: Any = likelihood.sigma
        if noise is None:
            if not self.data.std():
                raise ValueError("the data do not vary, so no noise level can be inferred")
            if isinstance(model.domain, NamedSpace) and "noise" in model.domain.parts:
                raise ValueError('the inferred level is called "noise": rename that unknown')
            noise = LogNormal("noise", _NOISE_SHARE * self.data.std(), _NOISE_SPREAD)
        if not isinstance(noise.domain, NamedSpace) or not isinstance(model.domain, NamedSpace):
            raise TypeError("to infer the noise, build both it and the model from named unknowns")
        if noise.target.shape not in ((), self.space.shape):
            raise ValueError(f"sigma must be one number or one for each datum, not {noise.target}")
        self.noise, self._count = noise, len(self.data)
        self._sharing = self._count // noise.target.size
        places = eye_array(self._count + noise.target.size, format="csc")
        first, last = MatrixOperator(places[:, : self._count]), places[:, self._count :]
        self.prediction = first @ self.prediction + MatrixOperator(last) @ _flat(np.log(noise))

    def energy(self, rows: Array) -> Array:
        terms = self.residuals(rows) ** 2 / 2 + np.log(np.sqrt(2 * np.pi) * self._sigma(rows))
        return terms.sum(axis=1)

    def gradient(self, rows: Array) -> Array:
        residuals = self.residuals(rows)
        by_level = (1 - residuals**2).reshape(len(rows), -1, self._sharing).sum(axis=2)
        return np.hstack([-residuals / self._sigma(rows), by_level])

    def weights(self, rows: Array) -> Array:
        of_levels = np.full(rows[:, self._count :].shape, np.sqrt(2 * self._sharing))
        return np.hstack([1 / self._sigma(rows), of_levels])

    def change(self, rows: Array, start: Array) -> Array:
        return self.weights(start) * (rows - start)

    def residuals(self, rows: Array) -> Array:
        return (self.data - rows[:, : self._count]) / self._sigma(rows)

    def scale_effects(self, columns: Array, prediction: Array) -> Array:
        direct, of_levels = np.split(columns, [self._count], axis=1)
        effects = direct + self.noise_slopes(columns) * self.residuals(prediction)
        return np.hstack([effects, 0 * of_levels])

    def noise_slopes(self, columns: Array) -> Array:
        of_levels = columns[:, self._count :] / np.sqrt(2 * self._sharing)
        return np.repeat(of_levels, self._sharing, axis=1)

    def _sigma(self, rows: Array) -> Array:
        return np.repeat(np.exp(rows[:, self._count :]), self._sharing, axis=1)


def _flat(op: Operator) -> Operator:
    row = DataSpace(op.target.size)
    return op if op.target == row else Reshape(op.target, row) @ op


def _as_rows(values: Array, is_complex: bool, count: int = 1) -> Array:
    rows = np.reshape(values, (count, -1))
    return np.ascontiguousarray(rows, complex).view(float) if is_complex else rows
