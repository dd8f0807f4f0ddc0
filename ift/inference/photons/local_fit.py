"""The Poisson likelihood of a point on its stamp, with what could stand in for it set free.

The rate is  rest + Σ c·neighbours + diffuse · exp(Σ α·mimics) + F (image + δ·slopes).
The mimics are the changes of ln diffuse that best imitate the image and its slopes, and the
neighbours are the images and slopes of the points next to it. What the prior and the data beyond
the stamp say about (α, c) is the energy ½ (α, c)ᵀ `stiffness` (α, c) + `tension` · (α, c).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ift.runtime import Array

_MOST_STEPS, _MOST_HALVINGS = 12, 6
_SMALL_GAIN = 0.01
_LARGEST_EXPONENT, _LARGEST_SHIFT = 8.0, 0.7


class Optimum(NamedTuple):
    parameters: Array
    """F in counts, δ in widths of the PSF, α and c."""
    energy: Array
    fisher: Array


@dataclass(frozen=True)
class LocalModel:
    """A batch of stamps. Arrays have the shape (n, size) or (n, parts, size)."""

    counts: Array
    weights: Array
    rest: Array
    diffuse: Array
    images: Array
    mimics: Array
    neighbours: Array
    stiffness: Array
    tension: Array

    @property
    def own(self) -> int:
        """How many of the parameters are the point's."""
        return self.images.shape[1]

    def best(self, start: Array | None) -> Optimum:
        """Fisher scoring from the fluxes `start`, or without a point if that is None."""
        free = slice(0 if start is not None else self.own, None)
        parameters = np.zeros((len(self.counts), self.own + self.tension.shape[1]))
        parameters[:, 0] = 0 if start is None else start
        energy = self._energy(parameters)
        for _ in range(_MOST_STEPS):
            gradient, fisher = self._derivatives(parameters)
            step = np.zeros_like(parameters)
            # A shift that has reached its limit stays there, so that the rest can still descend.
            held = np.zeros_like(parameters)
            held[:, 1 : self.own] = np.abs(parameters[:, 1 : self.own]) >= _LARGEST_SHIFT
            stiff = fisher * (1 + 1e6 * held[:, None] * np.eye(held.shape[1]))
            step[:, free] = -np.linalg.solve(stiff[:, free, free], gradient[:, free, None])[..., 0]
            before = energy
            parameters, energy = self._descended(parameters, energy, step)
            if np.all(before - energy < _SMALL_GAIN):
                break
        return Optimum(parameters, energy, fisher)

    def image(self, parameters: Array) -> Array:
        """The image of a unit flux at the fitted position."""
        moved = self.images[:, 0] + _combined(parameters[:, 1 : self.own], self.images[:, 1:])
        return np.maximum(moved, 0)

    def changed_diffuse(self, parameters: Array) -> Array:
        exponent = _combined(parameters[:, self.own : 2 * self.own], self.mimics)
        return self.diffuse * np.exp(np.clip(exponent, -_LARGEST_EXPONENT, _LARGEST_EXPONENT))

    def _descended(self, parameters: Array, energy: Array, step: Array) -> tuple[Array, Array]:
        """Each stamp halves its step until its energy falls."""
        is_done = np.zeros(len(step), bool)
        for _ in range(_MOST_HALVINGS):
            trial = parameters + step
            trial[:, 0] = np.maximum(trial[:, 0], 0)
            trial[:, 1 : self.own] = np.clip(
                trial[:, 1 : self.own], -_LARGEST_SHIFT, _LARGEST_SHIFT
            )
            found = self._energy(trial)
            is_better = ~is_done & (found < energy + 1e-9)
            parameters = np.where(is_better[:, None], trial, parameters)
            energy, step = np.where(is_better, found, energy), step / 2
            if (is_done := is_done | is_better).all():
                break
        return parameters, energy

    def _rate(self, parameters: Array) -> Array:
        rest = self.rest + _combined(parameters[:, 2 * self.own :], self.neighbours)
        light = parameters[:, :1] * self.image(parameters)
        return np.maximum(rest, 0) + self.changed_diffuse(parameters) + light

    def _energy(self, parameters: Array) -> Array:
        rate, others = self._rate(parameters), parameters[:, self.own :]
        poisson = np.sum(self.weights * (rate - self.counts * np.log(rate)), axis=1)
        held = np.sum(others * (_combined(others, self.stiffness) / 2 + self.tension), axis=1)
        # A step of δ is held to about one width, beyond which the slopes say nothing.
        return poisson + held + np.sum(parameters[:, 1 : self.own] ** 2, axis=1) / 2

    def _derivatives(self, parameters: Array) -> tuple[Array, Array]:
        own, rate = self.own, self._rate(parameters)
        parts = [
            self.image(parameters)[:, None],
            parameters[:, :1, None] * self.images[:, 1:],
            self.changed_diffuse(parameters)[:, None] * self.mimics,
            self.neighbours,
        ]
        jacobian = np.concatenate(parts, axis=1)
        gradient = (jacobian @ (self.weights * (1 - self.counts / rate))[..., None])[..., 0]
        gradient[:, 1:own] += parameters[:, 1:own]
        gradient[:, own:] += _combined(parameters[:, own:], self.stiffness) + self.tension
        fisher = (jacobian * (self.weights / rate)[:, None]) @ jacobian.swapaxes(1, 2)
        fisher[:, 1:own, 1:own] += np.eye(own - 1)
        fisher[:, own:, own:] += self.stiffness
        fisher[:, 0, 0] += 1e-30
        return gradient, fisher


def _combined(coefficients: Array, parts: Array) -> Array:
    return (coefficients[:, None] @ parts)[:, 0]
