"""The linear Gaussian model d = B s + n, as the solvers see it.

Signals and data are real rows of a batch, volume weights are gone, and the data are in units of
their noise. The signal's covariance matrix is C, and the data's is K = B C Bᵀ + 1.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ift.runtime import Array
from ift.solvers.ordering import Groups
from ift.solvers.probing import probe_diagonal
from ift.solvers.sparse import sparse_maps
from ift.spaces import Space
from ift.spaces.arrays import ArrayMap, flattened, outer
from ift.spaces.modes import Modes
from ift.spaces.spectrum import Profile

if TYPE_CHECKING:
    from scipy.sparse import csr_array

SINGLE_PRECISION_RANGE = 3000.0
"""Up to this ratio of a datum to its noise, single precision resolves that noise amply."""


@dataclass(frozen=True)
class Waves:
    """A stationary covariance, Y diag(power) Yᵀ, on arrays of the space's shape."""

    modes: Modes
    power: Array

    @cached_property
    def filter(self) -> ArrayMap:
        return self.modes.filter(self.power)

    @cached_property
    def amplitude(self) -> Array:
        return np.sqrt(self.power)

    def color(self, white: Array) -> Array:
        return self.modes.synthesize(self.amplitude * white)

    def color_transpose(self, values: Array) -> Array:
        return self.amplitude * self.modes.project(values)

    def variance(self) -> Array:
        return self.modes.variance(self.power)

    def resolved_wavenumbers(self, weight: float) -> list[float]:
        """For each factor, the rms |k| of the waves that data of this `weight` per cell measure."""
        modes = self.modes
        gain = weight * modes.cells_per_volume * self.power
        measured = (
            gain / (1 + gain) * (1 if modes.mean_square is None else modes.mean_square) + 1e-300
        )
        squares = (modes.spread(k**2, factor) for factor, k in enumerate(modes.wavenumbers))
        return [float(np.sqrt(np.average(square, weights=measured))) or 1.0 for square in squares]

    def on_eigenmodes(self, space: Space, spectra: Sequence[Profile]) -> Waves:
        """The same `spectra` on the space's eigenmodes."""
        modes = space.eigenmodes
        if modes is self.modes:
            return self
        # No one wave of the box holds more than all the variance, however high P(0) may be.
        most = np.mean(self.variance()) * space.volume
        return Waves(modes, np.minimum(modes.evaluate(spectra), most))

    def with_offset(self, variance: float) -> Waves:
        """Plus an unknown constant of this variance, which lives in the waves of k = 0."""
        constant = outer(k == 0 for k in self.modes.wavenumbers)
        power = variance / (np.mean(self.modes.variance(constant)) or np.inf)
        return Waves(self.modes, self.power + power * constant)

    def __mul__(self, factor: float) -> Waves:
        return Waves(self.modes, factor * self.power)


@dataclass(frozen=True)
class Prior:
    """A covariance matrix C = A Aᵀ, with A acting on `latent_size` white numbers."""

    size: int
    latent_size: int
    apply: ArrayMap
    color: ArrayMap
    color_transpose: ArrayMap
    variance: Callable[[], Array] | None = None
    terms: tuple[Waves, ...] = ()
    """Stationary covariances whose sum is C, if it is of that kind."""
    nearby: Callable[[], Waves] | None = None
    """A covariance close to C that is diagonal in the space's eigenmodes."""

    @classmethod
    def of_waves(cls, waves: Waves, nearby: Callable[[], Waves] | None) -> Prior:
        cells = waves.modes.cells
        return cls(
            math.prod(cells),
            waves.modes.size,
            flattened(lambda values: waves.filter(values), cells),
            flattened(waves.color, waves.modes.shape),
            flattened(waves.color_transpose, cells),
            lambda: np.broadcast_to(waves.variance(), cells).ravel(),
            (waves,),
            nearby,
        )

    @property
    def waves(self) -> Waves | None:
        return self.terms[0] if len(self.terms) == 1 else None

    @property
    def has_kernel_table(self) -> bool:
        return self.waves is not None and self.waves.modes.has_kernel_table

    def diagonal(self) -> Array:
        """The exact variance of each cell, at the cost of a product for each if need be."""
        if self.variance:
            return self.variance()
        return probe_diagonal(self.apply, self.size, self.size, np.random.default_rng())

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        return self.color(rng.standard_normal((count, self.latent_size)))


@dataclass(frozen=True)
class Stencils:
    """A response that blurs the signal, and then reads a few cells for each datum."""

    rows: csr_array
    gains: Callable[[Modes], Array] | None = None
    """The blur's squared gain on each wave, if there is a blur."""
    is_exact: bool = True
    """Whether that is the whole truth, and not only close to it."""
    groups: list[Groups] = field(default_factory=list)
    """The data's neighbours, once they are found; kept through changes of prior and noise."""

    def __mul__(self, factors: Array | float) -> Stencils:
        rows = self.rows.copy()
        rows.data *= np.repeat(np.broadcast_to(factors, rows.shape[0]), np.diff(rows.indptr))
        return replace(self, rows=rows)

    def blurred(self, waves: Waves) -> Waves:
        return Waves(waves.modes, waves.power * self.gains(waves.modes)) if self.gains else waves

    def cell_weights(self) -> Array:
        """The weight of the data, shared out among the cells that they read."""
        sizes = abs(self.rows)
        return sizes.T @ sizes.sum(axis=1)


@dataclass(frozen=True)
class Response:
    """The matrix B, which gives `size` data."""

    size: int
    apply: ArrayMap
    transpose: ArrayMap
    stencils: Stencils | None = None

    @classmethod
    def of_rows(cls, rows: csr_array) -> Response:
        return cls(rows.shape[0], *sparse_maps(rows), Stencils(rows))

    @property
    def rows(self) -> csr_array | None:
        """B itself, if it is sparse."""
        return self.stencils.rows if self.stencils and self.stencils.gains is None else None

    @cached_property
    def uniform_weight(self) -> float | None:
        """The weight of every cell, if each datum reads one cell and all cells are seen alike."""
        if self.stencils is None or not self.stencils.is_exact:
            return None
        rows = self.stencils.rows
        if rows.nnz < rows.shape[1] or np.diff(rows.indptr).max() > 1:
            return None
        weight = np.bincount(rows.indices, rows.data**2, rows.shape[1])
        return float(weight[0]) if np.ptp(weight) <= 1e-12 * weight[0] else None

    def data_behind(self, source: Array) -> Array:
        """Data d with Bᵀ d = `source` if no two data share a cell, and otherwise a rough guess."""
        if self.stencils is None or self.rows is None:
            return np.zeros((len(source), self.size))
        sizes = abs(self.rows)
        overlap = sizes @ sizes.sum(axis=0)
        return self.apply(source) / np.where(overlap > 0, overlap, 1)

    def learn_from(self, other: Response) -> None:
        """Take over the neighbours of a response whose data lie in the same places."""
        if self.stencils and other.stencils:
            self.stencils.groups[:] = other.stencils.groups

    def scaled(self, factors: Array) -> Response:
        """With each datum multiplied by its factor."""
        return Response(
            self.size,
            lambda signal: factors * self.apply(signal),
            lambda data: self.transpose(factors * data),
            self.stencils and self.stencils * factors,
        )


@dataclass(frozen=True)
class Model:
    """A prior and a response. Noise that is not white brings its own covariance in place of 1."""

    prior: Prior
    response: Response
    noise: Prior | None = None

    def data_covariance(self, data: Array) -> tuple[Array, Array]:
        """K d, and the signal C Bᵀ d that is found on the way."""
        signal = self.prior.apply(self.response.transpose(data))
        noise = self.noise.apply(data) if self.noise else data
        return self.response.apply(signal) + noise, signal

    @cached_property
    def single(self) -> tuple[Model, float] | None:
        """This model in single precision, and the unit of its signal, if that loses nothing."""
        waves, rows = self.prior.waves, self.response.rows
        if waves is None or rows is None or self.noise or waves.modes.mean_square is None:
            return None
        unit = math.sqrt(waves.variance())
        if not 1e-12 < unit * np.abs(rows.data).max(initial=0) < SINGLE_PRECISION_RANGE:
            return None
        power = waves.power / waves.power.max()
        # Numbers near the bottom of the range are slow to compute with.
        power = np.where(power > 1e-20, waves.power / unit**2, 0).astype(np.float32)
        response = Response.of_rows((rows * unit).astype(np.float32))
        return Model(Prior.of_waves(Waves(waves.modes, power), None), response), unit

    def sample_noise(self, count: int, rng: np.random.Generator) -> Array:
        if self.noise:
            return self.noise.sample(count, rng)
        return rng.standard_normal((count, self.response.size))
