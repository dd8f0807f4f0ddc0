"""The linear Gaussian model d = B s + n, as the solvers see it.

Signals and data are real rows of a batch, volume weights are gone, and the data are in units of
their noise. The signal's covariance matrix is C, and the data's is K = B C Bᵀ + 1.
"""

from dataclasses import dataclass, field

import numpy as np

from ift.runtime import Array
from ift.solvers.ordering import Groups
from ift.solvers.prior import Prior
from ift.solvers.response import Response
from ift.spaces.devices import placed

SINGLE_PRECISION_RANGE = 3000.0
"""Up to this ratio of a datum to its noise, single precision resolves that noise amply."""


@dataclass
class Lessons:
    """What solves have found out about the data, which a fit keeps as it changes the model."""

    groups: Groups | None = None
    """The data's neighbours."""
    local_means_drag: bool = False


@dataclass(frozen=True)
class Model:
    """A prior and a response. Noise that is not white brings its own covariance in place of 1."""

    prior: Prior
    response: Response
    noise: Prior | None = None
    home: Array | None = None
    """Any array on the device where the solves are to run; by default they run on the host."""
    lessons: Lessons = field(default_factory=Lessons)

    @property
    def can_look_up(self) -> bool:
        """Whether entries of K can be had from a table of the kernel."""
        waves = self.prior.waves
        return bool(waves and waves.modes.has_kernel_table and self.response.rows is not None)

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
        noise = rng.standard_normal((count, self.response.size))
        return self.response.apply(signal) + placed(noise, signal)
