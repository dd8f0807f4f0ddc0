"""The Poisson likelihood of a point on its stamp, with what could stand in for it set free.

The rate is  rest + F (image + δ·slopes) + α·(image, slopes) + c·neighbours.
α is the light of the same shape that the diffuse field may add, and the neighbours are the images
and slopes of the points next to it. What the prior and the data beyond the stamp say about
x = (F, δ, α, c) is the energy ½ xᵀ `stiffness` x + `tension` · x.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ift.runtime import Array

_MOST_STEPS, _MOST_HALVINGS = 12, 6
_SMALL_GAIN = 0.01
_LARGEST_SHIFT = 0.7


class Optimum(NamedTuple):
    parameters: Array
    """F in counts, δ in widths of the PSF, α and c."""
    energy: Array
    fisher: Array


@dataclass(frozen=True)
class LocalModel:
    """A batch of stamps. `parts` holds the `own` image and slopes, and then the neighbours'."""

    own: int
    counts: Array
    weights: Array
    rest: Array
    floor: Array
    """The rate is kept above this."""
    parts: Array
    stiffness: Array
    tension: Array

    def __getitem__(self, some: Array) -> Self:
        arrays = {name: value[some] for name, value in vars(self).items() if name != "own"}
        return replace(self, **arrays)

    def optima(self, fluxes: Array) -> tuple[Optimum, Optimum]:
        """With the points, by Fisher scoring from these `fluxes`, and without them."""
        count, size = self.tension.shape
        parameters, fisher = np.zeros((count, 2, size)), np.empty((count, 2, size, size))
        parameters[:, 0, 0] = fluxes
        model, active, energy = self, np.arange(count), self._energy(parameters)
        for _ in range(_MOST_STEPS):
            before = energy[active]
            step, fisher[active] = model._step(parameters[active])
            parameters[active], energy[active] = model._descended(parameters[active], before, step)
            goes_on = np.any(before - energy[active] > _SMALL_GAIN, axis=1)
            if not goes_on.any():
                break
            model, active = model[goes_on], active[goes_on]
        best, without = (Optimum(parameters[:, i], energy[:, i], fisher[:, i]) for i in range(2))
        return best, without

    def _descended(self, parameters: Array, energy: Array, step: Array) -> tuple[Array, Array]:
        """Each fit halves its step until its energy falls."""
        is_done, shifts = np.zeros(energy.shape, bool), np.s_[..., 1 : self.own]
        for _ in range(_MOST_HALVINGS):
            trial = parameters + step
            trial[..., 0] = np.maximum(trial[..., 0], 0)
            trial[shifts] = np.clip(trial[shifts], -_LARGEST_SHIFT, _LARGEST_SHIFT)
            found = self._energy(trial)
            is_better = ~is_done & (found < energy + _SMALL_GAIN / 10)
            parameters = np.where(is_better[..., None], trial, parameters)
            energy, step = np.where(is_better, found, energy), step / 2
            if (is_done := is_done | is_better).all():
                break
        return parameters, energy

    def _rate(self, parameters: Array) -> Array:
        """Of shape (n, fits, size), for parameters of shape (n, fits, number)."""
        amounts = parameters[..., self.own :].copy()
        amounts[..., 0] += parameters[..., 0]
        amounts[..., 1 : self.own] += parameters[..., :1] * parameters[..., 1 : self.own]
        return np.maximum(self.rest[:, None] + amounts @ self.parts, self.floor[:, None])

    def _energy(self, parameters: Array) -> Array:
        rate = self._rate(parameters)
        poisson = np.vecdot(self.weights[:, None], rate - self.counts[:, None] * np.log(rate))
        held = parameters @ self.stiffness / 2 + self.tension[:, None]
        return poisson + np.vecdot(parameters, held)

    def _step(self, parameters: Array) -> tuple[Array, Array]:
        """The step of Fisher scoring, and the Fisher matrix."""
        own, rate, size = self.own, self._rate(parameters), parameters.shape[-1]
        precision = self.weights[:, None] / rate * (rate > self.floor[:, None])
        slope = (precision * (rate - self.counts[:, None])) @ self.parts.mT
        curvature = (self.parts[:, None] * precision[:, :, None]) @ self.parts.mT[:, None]
        # How the amount of each part changes with each parameter.
        chain = np.tile(np.eye(size, size - own, -own), (*parameters.shape[:2], 1, 1))
        chain[..., :own, :own] = parameters[..., :1, None] * np.eye(own)
        chain[..., 0, :own] = parameters[..., :own]
        chain[..., 0, 0] = 1
        gradient = (chain @ slope[..., None])[..., 0] + parameters @ self.stiffness
        gradient += self.tension[:, None]
        fisher = chain @ curvature @ chain.mT + self.stiffness[:, None]
        # Without a point F stays 0, and a shift at its limit stays, so that the rest can descend.
        is_free = np.ones(parameters.shape, bool)
        is_free[:, 1, 0] = False
        is_free[..., 1:own] = np.abs(parameters[..., 1:own]) < _LARGEST_SHIFT
        among_free = np.where(is_free[..., None] & is_free[..., None, :], fisher, np.eye(size))
        return -np.linalg.solve(among_free, (gradient * is_free)[..., None])[..., 0], fisher
