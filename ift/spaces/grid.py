"""Regular grids in any dimension, and their Fourier partners."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ift.runtime import Array
from ift.spaces import fft, grid_blur, padding
from ift.spaces.arrays import as_shape, conjugate, describe_bad, last_axes, length_of, outer
from ift.spaces.axis import Axis
from ift.spaces.base import HarmonicSpace, Space
from ift.spaces.devices import Constant
from ift.spaces.filter_bank import FilterBank, GridFilterBank, Kernel
from ift.spaces.grid_modes import GridModes, MirroredModes
from ift.spaces.lines import along_lines
from ift.spaces.modes import Blur, Modes
from ift.spaces.patches import GridPatches, Patches
from ift.spaces.spectrum import Profile
from ift.spaces.stencils import Stencil, box_overlaps, linear_stencil, product_stencil


class RGSpace(Space):
    """A regular grid, whose cell i has its centre at `origin + (i + ½) · distance`.

    Each argument takes one value, or one per axis. The default is the open unit box.
    """

    def __init__(
        self,
        shape: int | Iterable[int],
        distances: float | Iterable[float] | None = None,
        *,
        origin: float | Iterable[float] = 0.0,
        periodic: bool | Iterable[bool] = False,
    ) -> None:
        self.shape = as_shape(shape)
        if not self.shape:
            raise ValueError("a grid needs at least one axis")
        if distances is None:
            distances = [1 / size for size in self.shape]
        self.distances: tuple[float, ...] = self._per_axis(distances, float, "distances")
        self.origin: tuple[float, ...] = self._per_axis(origin, float, "origin")
        self.periodic: tuple[bool, ...] = self._per_axis(periodic, bool, "periodic")
        if min(self.distances) <= 0:
            raise ValueError(f"distances must be positive, not {self.distances}")

    @property
    def lengths(self) -> tuple[float, ...]:
        """The sides of the box."""
        return tuple(n * d for n, d in zip(self.shape, self.distances, strict=True))

    @cached_property
    def weights(self) -> Array:
        return np.broadcast_to(math.prod(self.distances), self.shape)

    def coordinates(self) -> tuple[Array, ...]:
        axes = zip(self.origin, self.shape, self.distances, strict=True)
        centres = (start + (np.arange(size) + 0.5) * step for start, size, step in axes)
        return tuple(np.meshgrid(*centres, indexing="ij"))

    def distance(self, a: Array, b: Array) -> Array:
        return np.linalg.norm(self.offsets(a, b), axis=-1)

    def cell_positions(self, cells: Array) -> Array:
        index = np.stack(np.unravel_index(cells, self.shape), axis=-1)
        return self.origin + (index + 0.5) * self.distances

    def offsets(self, centres: Array, positions: Array) -> Array:
        offset = np.subtract(positions, centres)
        return offset - np.round(offset / self.lengths) * self.periodic * self.lengths

    def moved(self, centres: Array, offsets: Array) -> Array:
        ends = centres + offsets
        return ends - np.floor((ends - self.origin) / self.lengths) * self.periodic * self.lengths

    def margins(self, positions: Array) -> tuple[Array, Array]:
        start, endless = self.origin - positions, np.where(self.periodic, np.inf, 0)
        return start - endless, start + self.lengths + endless

    def embed(self, positions: Array) -> Array:
        radii = np.array(self.lengths) / (2 * np.pi)
        cosines, sines = radii * np.cos(positions / radii), radii * np.sin(positions / radii)
        first = np.where(self.periodic, cosines, positions)
        return np.concatenate([first, sines[..., list(self.periodic)]], axis=-1)

    def uniform_positions(self, unit: Array) -> Array:
        return self.origin + unit * self.lengths

    def patches(self, centres: Array, reach: float) -> Patches:
        return GridPatches(self, centres, reach)

    def filter_bank(self, kernels: Sequence[Kernel], reach: float) -> FilterBank:
        return GridFilterBank(self, kernels, reach)

    @cached_property
    def harmonic(self) -> FourierSpace:
        return FourierSpace(self)

    def to_harmonic(self, values: Array) -> Array:
        return fft.fourier(values, last_axes(self.ndim)) * self._phases.like(values)

    def from_harmonic(self, coefficients: Array) -> Array:
        shifted = coefficients * conjugate(self._phases.like(coefficients))
        shifted *= self.size / self.volume / self.volume
        return fft.fourier(shifted, last_axes(self.ndim), forward=False)

    @cached_property
    def eigenmodes(self) -> Modes:
        if all(self.periodic):
            return GridModes(self._axes)
        return MirroredModes(self._axes, self._is_open)

    def modes(self, *profiles: Profile) -> Modes:
        if all(self.periodic):
            return self.eigenmodes
        if not profiles:
            return GridModes(padding.doubled(self._axes, self._is_open))
        return GridModes(padding.padded(self._axes, self._is_open, *profiles))

    def blur_by_kernel(self, kernel: Profile | Array) -> Blur:
        return grid_blur.blur(kernel, self.shape, self.distances, self.periodic)

    def stencil(self, positions: Array) -> Stencil:
        index = (positions - self.origin) / self.distances - 0.5
        centre = (np.array(self.shape) - 1) / 2
        outside = np.abs(index - centre) > centre + 0.5 + 1e-6
        self._refuse_outside(outside, positions, "positions lie")
        return product_stencil(map(linear_stencil, index.T, self.shape, self.periodic, strict=True))

    def overlaps(self, boxes: Array) -> Any:
        corners = (boxes - self.origin) / self.distances
        outside = (corners < -1e-6) | (corners > np.add(self.shape, 1e-6))
        self._refuse_outside(outside[:, 0] | outside[:, 1], boxes, "regions reach")
        return box_overlaps(corners, self.shape)

    def shares_in(self, pixels: Space) -> Any:
        if not isinstance(pixels, RGSpace) or pixels.ndim != self.ndim:
            raise ValueError(f"the pixels over {self} must be a grid with as many axes")
        half = np.array(pixels.distances) / 2
        return self.overlaps(pixels.positions()[:, None] + [-half, half])

    def line_integrals(self, starts: Array, ends: Array) -> Any:
        first, last = ((points - self.origin) / self.distances for points in (starts, ends))
        lengths = np.linalg.norm(ends - starts, axis=1)
        return along_lines(first, last, lengths, self.shape, self.periodic)

    def refined(self, factor: int) -> RGSpace:
        """The same box, with `factor` times as many cells along each axis."""
        shape, distances = np.multiply(self.shape, factor), np.divide(self.distances, factor)
        return RGSpace(shape, distances, origin=self.origin, periodic=self.periodic)

    def resample(self, values: Array, target: Space) -> Array:
        from scipy.interpolate import CubicSpline

        if not (
            isinstance(target, RGSpace)
            and target.ndim == self.ndim
            and np.allclose(target.lengths, self.lengths, rtol=1e-9, atol=0)
            and np.allclose(np.subtract(target.origin, self.origin) / self.lengths, 0)
        ):
            raise ValueError(f"cannot resample {self} to {target}: they must cover the same box")
        for axis in last_axes(self.ndim):
            old, new = self.shape[axis], target.shape[axis]
            # Differences of the running integral are cell means, and always add up to the total.
            mean = values.mean(axis, keepdims=True)
            integral = np.roll(np.cumsum(values - mean, axis), 1, axis) / old
            integral = np.concatenate([integral, np.take(integral, [0], axis)], axis)
            ends = "periodic" if self.periodic[axis] else "not-a-knot"
            spline = CubicSpline(np.linspace(0, 1, old + 1), integral, axis, ends)
            values = mean + new * np.diff(spline(np.linspace(0, 1, new + 1)), axis=axis)
        return values

    def parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("shape", "distances", "origin", "periodic")}

    @property
    def _axes(self) -> list[Axis]:
        return list(map(Axis, self.shape, self.distances, self.shape, strict=True))

    @property
    def _is_open(self) -> list[bool]:
        return [not wraps for wraps in self.periodic]

    @cached_property
    def _phases(self) -> Constant:
        """What the FFT leaves out by putting the first cell at x = 0, times the cell volume."""
        phases = outer(
            axis.distance * np.exp(-2j * np.pi * axis.k * (start + axis.distance / 2))
            for axis, start in zip(self._axes, self.origin, strict=True)
        )
        return Constant(phases)

    def _refuse_outside(self, outside: Array, things: Array, what: str) -> None:
        past_an_edge = outside @ self._is_open
        if past_an_edge.any():
            end = tuple(float(x) for x in np.add(self.origin, self.lengths))
            what += f" outside the box from {self.origin} to {end} (in array order)"
            raise ValueError(describe_bad(past_an_edge, things, what))

    def _per_axis(self, value: Any, kind: type, name: str) -> tuple[Any, ...]:
        values: Array = np.asarray(value, kind)
        if values.shape not in ((), (len(self.shape),)) or not np.isfinite(values).all():
            raise ValueError(
                f"{name} takes one finite value, or one for each of the {len(self.shape)} axes, "
                f"not {value!r}"
            )
        return tuple(np.broadcast_to(values, len(self.shape)).tolist())


class FourierSpace(HarmonicSpace):
    """The complex Fourier coefficients of a grid, in FFT order, with k in cycles per length."""

    is_complex = True

    def __init__(self, grid: RGSpace) -> None:
        self.grid = grid
        self.shape = grid.shape

    @cached_property
    def wavenumbers(self) -> Array:  # type: ignore[override]
        return length_of(map(np.fft.fftfreq, self.shape, self.grid.distances, strict=True))

    @cached_property
    def weights(self) -> Array:
        return np.broadcast_to(1 / self.grid.volume, self.shape)

    @property
    def harmonic(self) -> Space:
        return self.grid

    def coordinates(self) -> tuple[Array, ...]:
        k = map(np.fft.fftfreq, self.shape, self.grid.distances, strict=True)
        return tuple(np.meshgrid(*k, indexing="ij"))

    def parameters(self) -> dict[str, Any]:
        return {"grid": self.grid}
