"""Sets of points without geometry."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from ift.runtime import Array
from ift.spaces.arrays import as_shape
from ift.spaces.base import Space
from ift.spaces.modes import HarmonicModes, Modes, PairCovariance


class DataSpace(Space):
    """Points of unit weight, for data and latent variables. It is its own harmonic partner."""

    def __init__(self, shape: int | Iterable[int], is_complex: bool = False) -> None:
        self.shape = as_shape(shape, least=0)
        self.is_complex = bool(is_complex)

    @property
    def harmonic(self) -> Space:
        return self

    @cached_property
    def wavenumbers(self) -> Array:
        """All 0: points are unrelated, and a spectrum gives each the variance P(0)."""
        return np.zeros(self.shape)

    def to_harmonic(self, values: Array) -> Array:
        return values

    def from_harmonic(self, coefficients: Array) -> Array:
        return coefficients

    @cached_property
    def eigenmodes(self) -> Modes:
        return _Points(self, mean_square=1 / self.size)

    def parameters(self) -> dict[str, Any]:
        return {"shape": self.shape, "is_complex": self.is_complex}

    def __repr__(self) -> str:
        return f"DataSpace({self.shape}{', is_complex=True' * self.is_complex})"


class _Points(HarmonicModes):
    """Each point is a wave of its own, and far from all the others."""

    has_points = True

    def points(self, cells: Array) -> list[Array]:
        return [1e6 * cells[..., None]]

    def pair_covariance(self, power: Array) -> PairCovariance:
        return lambda at: lambda a, b: np.where(at[a] == at[b], power.ravel()[at[a]], 0)
