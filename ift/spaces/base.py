"""What every space is, and what a new one has to say about itself."""

from __future__ import annotations

import math
from abc import ABCMeta
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ift.display import Displayed, Facts, value_range
from ift.runtime import Array
from ift.spaces.arrays import compact
from ift.spaces.devices import Constant
from ift.spaces.filter_bank import FilterBank, Kernel
from ift.spaces.modes import Blur, HarmonicModes, Modes
from ift.spaces.patches import Patches
from ift.spaces.spectrum import Profile
from ift.spaces.stencils import Stencil

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class _FrozenOnceBuilt(ABCMeta):
    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        space = super().__call__(*args, **kwargs)
        space._built_from = tuple(vars(space))
        return space


class Space(Displayed, metaclass=_FrozenOnceBuilt):
    """A set of cells with volumes.

    A subclass sets `shape` and `weights`; that gives it fields and operators. With `harmonic`,
    `to_harmonic` and `from_harmonic` it also gets covariances and every estimator. Spaces of one
    class are equal when their `parameters()` are.
    """

    shape: tuple[int, ...]
    """The shape of a field's values."""
    is_complex = False
    radians_per_wavenumber = 2 * math.pi
    """The phase that a short wave gains per unit of length and of wavenumber."""
    _built_from: tuple[str, ...] | None = None

    @cached_property
    def weights(self) -> Array:
        """The volume of each cell."""
        return np.broadcast_to(1.0, self.shape)

    @cached_property
    def cell_volume(self) -> Array:
        """The weights as the smallest array that broadcasts to them."""
        return compact(np.broadcast_to(np.asarray(self.weights, float), self.shape))

    def weighted(self, values: Array) -> Array:
        """Values times the volumes of their cells."""
        return values * self._cell_volume.like(values)

    def per_volume(self, values: Array) -> Array:
        """Values over the volumes of their cells."""
        return values / self._cell_volume.like(values)

    @cached_property
    def _cell_volume(self) -> Constant:
        # NumPy is quickest with one number that has no axes.
        return Constant(
            self.cell_volume.squeeze() if self.cell_volume.size == 1 else self.cell_volume
        )

    @property
    def size(self) -> int:
        """The number of cells."""
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        """The number of coordinates of a position."""
        return len(self.shape)

    @property
    def volume(self) -> float:
        """The sum of the weights."""
        return float(self.cell_volume.mean()) * self.size if self.size else 0.0

    @property
    def factors(self) -> tuple[Space, ...]:
        """The spaces whose product this is."""
        return (self,)

    def coordinates(self) -> tuple[Array, ...]:
        """The cell centres: one array of the space's shape for each coordinate."""
        return tuple(np.indices(self.shape, float))

    def positions(self) -> Array:
        """The cell centres as rows, of shape (size, ndim)."""
        return np.stack([axis.ravel() for axis in self.coordinates()], axis=-1)

    def distance(self, a: Array, b: Array) -> Array:
        """The distance between positions, whose last axis holds the coordinates."""
        return np.linalg.norm(np.subtract(a, b), axis=-1)

    @property
    def coordinate_names(self) -> tuple[str, ...]:
        """What a table calls each coordinate."""
        ndim = self.ndim
        return ("z", "y", "x")[-ndim:] if ndim <= 3 else tuple(f"x{i}" for i in range(ndim))

    @property
    def resolution(self) -> float:
        """The side of a typical cell."""
        return float((self.volume / self.size) ** (1 / self.ndim))

    def cell_positions(self, cells: Array) -> Array:
        """The centres of the cells with these flat indices."""
        return self._positions[cells]

    def offsets(self, centres: Array, positions: Array) -> Array:
        """The steps from centres to positions, in flat coordinates; their length is `distance`."""
        return positions - centres

    def moved(self, centres: Array, offsets: Array) -> Array:
        """The positions that have these `offsets` from the centres."""
        return centres + offsets

    def margins(self, positions: Array) -> tuple[Array, Array]:
        """The least and the greatest offsets from positions that stay inside the space."""
        return np.full(positions.shape, -np.inf), np.full(positions.shape, np.inf)

    def embed(self, positions: Array) -> Array:
        """Points in a flat space that keeps short distances, and lengthens none."""
        return positions

    def uniform_positions(self, unit: Array) -> Array:
        """Maps uniform points of the unit cube to positions that are uniform in volume."""
        raise self._lacks("uniform_positions")

    def patches(self, centres: Array, reach: float) -> Patches:
        """The cells near each of the centres."""
        return Patches(self, centres, reach)

    def filter_bank(self, kernels: Sequence[Kernel], reach: float) -> FilterBank:
        """Sums under these kernels, centred on every cell."""
        return FilterBank(self, kernels, reach)

    @cached_property
    def cell_tree(self) -> Any:
        """A k-d tree of the embedded cell centres."""
        from scipy.spatial import KDTree

        return KDTree(self.embed(self._positions), balanced_tree=False)

    @cached_property
    def _positions(self) -> Array:
        return self.positions()

    @property
    def harmonic(self) -> Space:
        """The space of this one's harmonic coefficients."""
        raise self._lacks("harmonic")

    def to_harmonic(self, values: Array) -> Array:
        """The coefficients Σ w φ* s, over orthonormal harmonic functions φ."""
        raise self._lacks("to_harmonic")

    def from_harmonic(self, coefficients: Array) -> Array:
        """The adjoint of `to_harmonic`: the sum of the harmonic functions."""
        raise self._lacks("from_harmonic")

    def analyse(self, values: Array) -> Array:
        """The best coefficients at hand, for spaces whose quadrature is not exact."""
        return self.to_harmonic(values)

    @cached_property
    def eigenmodes(self) -> Modes:
        """The Laplacian's eigenfunctions, in which stationary operators are nearly diagonal."""
        return HarmonicModes(self)

    def modes(self, *profiles: Profile) -> Modes:
        """Waves that represent a function of |k| (one per factor), or any if none is given."""
        return self.eigenmodes

    def blur_by_transfer(self, *transfers: Profile) -> Blur:
        """The convolution that multiplies each harmonic coefficient by a function of |k|."""
        modes = self.modes(*transfers)
        largest = float(np.max(self.cell_volume))
        gains = largest * modes.evaluate(transfers)

        def in_precision(dtype: type) -> Blur:
            smooth = modes.filter(gains, dtype)
            volumes = Constant(np.asarray(self.cell_volume / largest, dtype))
            return Blur(
                lambda values: smooth(volumes.like(values) * values),
                lambda values: volumes.like(values) * smooth(values),
                lambda modes: modes.evaluate(transfers) ** 2,
                lambda: in_precision(np.float32),
            )

        return in_precision(np.float64)

    def blur_by_kernel(self, kernel: Profile | Array) -> Blur:
        """The convolution with a function of distance, or with an array of cell weights."""
        raise self._lacks("blur_by_kernel")

    def stencil(self, positions: Array) -> Stencil:
        """The cells and weights that interpolate at `positions`, of shape (n, ndim)."""
        raise self._lacks("stencil")

    def overlaps(self, boxes: Array) -> csr_array:
        """The share of each cell inside each box, whose two corners have shape (n, 2, ndim)."""
        raise self._lacks("overlaps")

    def shares_in(self, pixels: Space) -> csr_array:
        """The share of each cell inside each cell of another space, such as a detector's."""
        raise self._lacks("shares_in")

    def line_integrals(self, starts: Array, ends: Array) -> csr_array:
        """The weight of each cell in the integral along each line, from `starts` to `ends`."""
        raise TypeError(
            f"lines need a grid or a sphere, not {self}; on one factor of a product, use "
            "ift.OnFactor(space, ift.LineOfSight(factor, starts, ends))"
        )

    def resample(self, values: Array, target: Space) -> Array:
        """Move values to another resolution of the same region, keeping their integral."""
        raise self._lacks("resample")

    def nearest_cells(self, positions: Array) -> Array:
        """The flat index of the cell whose centre is nearest to each position."""
        return self.cell_tree.query(self.embed(positions))[1].astype(np.intp)

    def refined(self, factor: int) -> Space:
        """The space with smaller cells; or itself if it has no such thing, as a set of channels."""
        return self

    def parameters(self) -> dict[str, Any]:
        """What defines this space; by default, the attributes that its constructor set."""
        return {name: getattr(self, name) for name in self._built_from or ()}

    def __setattr__(self, name: str, value: Any) -> None:
        if self._built_from is not None:
            raise AttributeError(f"spaces are immutable: make a new one to change {name}")
        super().__setattr__(name, value)

    def __eq__(self, other: object) -> bool:
        if self is other:
            return True
        if not isinstance(other, Space) or type(self) is not type(other):
            return False
        mine, theirs = self.parameters(), other.parameters()
        return mine.keys() == theirs.keys() and all(_same(mine[key], theirs[key]) for key in mine)

    def __hash__(self) -> int:
        return hash((type(self), self.shape))

    def __repr__(self) -> str:
        shown = (item for item in self.parameters().items() if not isinstance(item[1], np.ndarray))
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in shown)})"

    def _facts(self) -> Facts:
        return {
            "definition": self,
            "cells": f"{self.size:,}, of shape {self.shape}",
            "volume of a cell": value_range(self.cell_volume),
            "total volume": self.volume,
        }

    def _lacks(self, name: str) -> NotImplementedError:
        return NotImplementedError(f"this needs a space that defines `{name}`; {self} does not")


class HarmonicSpace(Space):
    """Real coefficients of orthonormal functions, each with a wavenumber."""

    wavenumbers: Array

    def __init__(self, wavenumbers: Array) -> None:
        self.wavenumbers = np.array(wavenumbers, float)
        self.shape = self.wavenumbers.shape

    def coordinates(self) -> tuple[Array, ...]:
        return (self.wavenumbers,)


def require_same(found: Space, expected: Space, what: str) -> None:
    """Refuse to go on with two spaces that differ."""
    if found != expected:
        raise ValueError(f"{what}: expected {expected}, but found {found}")


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return np.array_equal(a, b)
    return bool(a == b)
