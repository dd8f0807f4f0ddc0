"""A stationary Gaussian field as a function of white unknowns and of those in its spectrum."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ift.field import Field
from ift.operators.base import Operator
from ift.operators.linear import LinearOperator
from ift.operators.unknowns import Unknown, on_common_domain
from ift.runtime import Array
from ift.solvers.prior import Waves
from ift.spaces import DataSpace, Space
from ift.spaces.devices import on_host, placed
from ift.spaces.modes import Modes


class BandPower(NamedTuple):
    """The spectrum of one factor: the band of each wave, each band's |k|, and its ln power."""

    of_wave: Array
    k: Array
    log_power: Operator | Array


class StationaryField(Operator):
    """Y √P ξ, with ξ the unknown called `name`, and P the product of the factors' spectra."""

    def __init__(self, name: str, space: Space, modes: Modes, bands: Sequence[BandPower]) -> None:
        self.name, self.modes, self.bands = name, modes, bands
        spectra = {i: b.log_power for i, b in enumerate(bands) if isinstance(b.log_power, Operator)}
        white = Unknown(name, DataSpace(modes.shape))
        self.white, *pooled = on_common_domain(white, *spectra.values())
        self.spectra = dict(zip(spectra, pooled, strict=True))
        super().__init__(self.white.domain, space)

    @on_host
    def apply(self, x: Array) -> Array:
        logs = {factor: op.apply(x) for factor, op in self.spectra.items()}
        return self.modes.synthesize(self.amplitude(logs) * self.white.apply(x))

    def jacobian(self, x: Field) -> FieldJacobian:
        return FieldJacobian(self, x.to_host())

    def linearize(self, x: Field | ArrayLike) -> tuple[Field, LinearOperator]:
        x = self.accept(x)
        jacobian = self.jacobian(x)
        values = self.modes.synthesize(jacobian.coefficients)
        return Field(self.target, placed(values, x.values)), jacobian

    def amplitude(self, logs: dict[int, Array]) -> Array:
        """√P on every wave, given the ln power of the factors where it is unknown."""
        roots = (np.exp(logs.get(i, b.log_power) / 2) for i, b in enumerate(self.bands))
        first, *others = (self.on_waves(root, i) for i, root in enumerate(roots))
        return math.prod(others, start=first)

    def on_waves(self, per_band: Array, factor: int) -> Array:
        """Values in one factor's bands, as an array that broadcasts to the waves."""
        shape = [n if i == factor else 1 for i, b in enumerate(self.bands) for n in b.of_wave.shape]
        return per_band.take(self.bands[factor].of_wave, -1).reshape(*per_band.shape[:-1], *shape)

    def in_bands(self, per_wave: Array, factor: int) -> Array:
        """The transpose of `on_waves`."""
        sizes, bands = [b.of_wave.size for b in self.bands], self.bands[factor]
        rows = per_wave.reshape(-1, *sizes)
        if len(sizes) > 1:
            rows = rows.sum(tuple(i + 1 for i in range(len(sizes)) if i != factor))
        sums = [np.bincount(bands.of_wave.ravel(), row, len(bands.k)) for row in rows]
        return np.reshape(sums, (*per_wave.shape[: -len(self.modes.shape)], len(bands.k)))


class FieldJacobian(LinearOperator):
    """The derivative of a `StationaryField`. Solvers read its `waves`."""

    def __init__(self, field: StationaryField, x: Field) -> None:
        super().__init__(field.domain, field.target)
        white, self._white = field.white.linearize(x)
        spectra = {factor: op.linearize(x) for factor, op in field.spectra.items()}
        self._slopes = {factor: slope for factor, (_, slope) in spectra.items()}
        self._amplitude = field.amplitude({i: value.values for i, (value, _) in spectra.items()})
        self.field, self.coefficients = field, self._amplitude * white.values

    @cached_property
    def waves(self) -> Waves:
        return Waves(self.field.modes, self._amplitude**2)

    @on_host
    def apply(self, x: Array) -> Array:
        change = self._amplitude * self._white.apply(x)
        for factor, slope in self._slopes.items():
            change += self.coefficients * self.field.on_waves(slope.apply(x) / 2, factor)
        return self.field.modes.synthesize(change)

    @on_host
    def apply_transpose(self, y: Array) -> Array:
        overlaps = self.field.modes.project(y)
        x = self._white.pull_back(self._amplitude * overlaps)
        for factor, slope in self._slopes.items():
            x = x + slope.pull_back(self.field.in_bands(self.coefficients * overlaps, factor) / 2)
        return x
