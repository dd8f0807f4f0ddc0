"""How much the data tell of a spectrum's parameters: the average information matrix.

With x = K⁻¹ d it is ½ (∂K x)ᵀ K⁻¹ (∂K x), the mean of the observed and the expected curvature.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from ift.inference.spectrum_model import SpectrumModel
from ift.runtime import Array
from ift.solvers.dense import DenseRoute
from ift.solvers.routes import Route
from ift.spaces.arrays import chunks, reshaped
from ift.spaces.devices import full_at, namespace, to_host
from ift.spaces.reductions import total

_ONE_CHANGE_TOLERANCE, _TOLERANCE = 3e-3, 0.1


@dataclass(frozen=True)
class Information:
    """At these `parameters`, where Bᵀ x has these `amplitudes` on the waves."""

    route: Route
    spectrum: SpectrumModel
    parameters: Array
    amplitudes: Array
    by_noise: Array | None
    """∂K x for the level of the noise, if that is the last parameter."""

    def rough(self) -> Array:
        """The matrix, or without a single solve a bound that is seldom half as large again."""
        if not self.parameters.size:
            return np.zeros((0, 0))
        changes = self._xp.concat([change for change, _ in self._changes()])
        if isinstance(self.route, DenseRoute) or self.route.model.noise:
            return _positive(to_host(changes @ self.route.rough_inverse(changes).T) / 2)
        # cᵀK⁻¹c is the least that it costs to split c into signal and noise. The changes of the
        # signal are known with their cost, and the best split among those is nearly the best.
        as_noise, as_signal = to_host(changes @ changes.T), self._costs_as_signal()
        count = len(as_signal)
        both = as_signal + as_noise[:count, :count]
        sizes = np.sqrt(both.diagonal())[:, None] + 1e-150
        shares = np.linalg.lstsq(both / sizes / sizes.T, as_noise[:count] / sizes, 1e-13)[0] / sizes
        left = np.eye(len(as_noise)) - np.pad(shares, [(0, len(as_noise) - count), (0, 0)])
        return _positive((shares.T @ as_signal @ shares + left.T @ as_noise @ left) / 2)

    def with_mean_changes(self) -> tuple[Array, Array]:
        """The matrix, and the change of the field's posterior mean with each parameter."""
        if not self.parameters.size:
            return np.zeros((0, 0)), full_at(self.amplitudes, (0, self.spectrum.space.size), 0)
        parts = []
        for change, signal in self._changes():
            solution = self.route.solve(change, _TOLERANCE, -signal)
            parts.append((change, solution.x, -solution.answer))
        changes, solved, mean_changes = map(self._xp.concat, zip(*parts, strict=True))
        return _positive(to_host(changes @ solved.T) / 2), mean_changes

    def on_size_of(self, power_change: Array) -> float:
        """The information on the size of one change of the power."""
        change, _ = self._change_by(power_change[None, ...])
        return total(change * self.route.solve(change, _ONE_CHANGE_TOLERANCE).x) / 2

    def _costs_as_signal(self) -> Array:
        """(∂C Bᵀ x)ᵀ C⁻¹ (∂C Bᵀ x) for each pair of the spectrum's parameters."""
        if not self.spectrum.curves:
            return np.zeros((0, 0))
        power = self._xp.maximum(self.spectrum.power(self.parameters), sys.float_info.min)
        return self.spectrum.derivative_products(self.parameters, self.amplitudes**2 / power)

    def _changes(self) -> Iterator[tuple[Array, Array]]:
        """Batches of ∂K x and ∂C Bᵀ x, with one row for each parameter."""
        derivatives = self.spectrum.power_derivatives(self.parameters)
        for rows in chunks(len(self.spectrum.prior_mean), 4 * self.spectrum.modes.size):
            yield self._change_by(self._xp.stack(list(islice(derivatives, rows.stop - rows.start))))
        if self.by_noise is not None:
            yield self.by_noise, full_at(self.by_noise, (1, self.spectrum.space.size), 0)

    def _change_by(self, power_changes: Array) -> tuple[Array, Array]:
        signal = self.spectrum.modes.synthesize(power_changes * self.amplitudes)
        signal = reshaped(signal, (power_changes.shape[0], -1))
        return self.route.model.response.apply(signal), signal

    @property
    def _xp(self) -> Any:
        return namespace(self.amplitudes)


def _positive(matrix: Array) -> Array:
    """Made symmetric, and rid of the small negative eigenvalues that loose solves can leave."""
    sizes = np.sqrt(np.abs(matrix.diagonal())) + 1e-30
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2 / np.outer(sizes, sizes))
    vectors *= sizes[:, None]
    return (vectors * np.abs(values)) @ vectors.T
