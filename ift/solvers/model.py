"""The linear Gaussian model d = B s + n, as the solvers see it.

Signals and data are real rows of a batch, volume weights are gone, and the data are in units of
their noise. The signal's covariance matrix is C, and the data's is K = B C Bᵀ + 1.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ift.runtime import Array
from ift.solvers.draws import random_normals
from ift.solvers.ordering import Groups
from ift.solvers.prior import Prior, Waves
from ift.solvers.response import Response
from ift.spaces.devices import full_at
from ift.spaces.reductions import largest, least

SINGLE_PRECISION_RANGE = 3000.0
"""Up to this ratio of a datum to its noise, single precision resolves that noise amply."""


@dataclass
class Lessons:
    """What solves have found out about the data, which a fit keeps as it changes the model."""

    groups: Groups | None = None
    """The data's neighbours."""
    filters_drag: bool = False


@dataclass(frozen=True)
class Model:
    """A prior and a response. Noise that is not white brings its own covariance in place of 1."""

    prior: Prior
    response: Response
    noise: Prior | None = None
    home: Array | None = None
    """Any array on the device where the solves are set up and run; by default, the host."""
    lessons: Lessons = field(default_factory=Lessons)

    @property
    def can_look_up(self) -> bool:
        """Whether entries of K can be had from a table of the kernel."""
        waves = self.prior.waves
        return bool(waves and waves.modes.has_kernel_table and self.response.rows is not None)

    @cached_property
    def waves(self) -> Waves | None:
        """The prior at home, if it is stationary."""
        return self.prior.waves and self.prior.waves.at(self.home)

    @cached_property
    def flat(self) -> Array:
        """One row: the data of a signal that is 1 everywhere."""
        return self.response.apply(full_at(self.home, (1, self.prior.size), 1))

    @cached_property
    def uniform_weight(self) -> float | None:
        """The weight of every cell, if each datum reads one cell and all cells are seen alike."""
        stencils = self.response.stencils
        if stencils is None or not stencils.is_exact:
            return None
        if stencils.rows.width != 1 or self.response.size < self.prior.size:
            return None
        weights = stencils.rows.cell_weights(self.home)
        weight = largest(weights)
        return weight if weight - least(weights) <= 1e-12 * weight else None

    def data_covariance(self, data: Array) -> tuple[Array, Array]:
        """K d, and the signal C Bᵀ d that is found on the way."""
        signal = self.prior.apply(self.response.transpose(data))
        noise = self.noise.apply(data) if self.noise else data
        return self.response.apply(signal) + noise, signal

    def simulated(self, signal: Array, rng: np.random.Generator) -> Array:
        """Noisy data of each row of `signal`."""
        count = signal.shape[0]
        if self.noise:
            return self.response.apply(signal) + self.noise.sample(count, rng, signal)
        noise = random_normals(rng, (count, self.response.size), signal)
        return self.response.apply(signal) + noise
