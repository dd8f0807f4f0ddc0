"""The unit sphere: HEALPix and Gauss-Legendre pixels, and their spherical harmonics."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ift.runtime import Array
from ift.spaces import sht, tangent
from ift.spaces.arrays import as_shape, batch_of, describe_bad, last_axes, on_both_parts
from ift.spaces.base import HarmonicSpace, Space
from ift.spaces.devices import on_host
from ift.spaces.filter_bank import FilterBank, HarmonicFilterBank, Kernel
from ift.spaces.lines import along_geodesics
from ift.spaces.modes import Blur, Modes
from ift.spaces.spectrum import Profile, evaluate
from ift.spaces.sphere_modes import SphereModes
from ift.spaces.stencils import Stencil, linear_stencil, product_stencil

_HEALPIX_REFINEMENTS = 3


class Sphere(Space):
    """Pixels on rings of equal colatitude. Positions are (θ, φ) in radians."""

    lmax: int
    radians_per_wavenumber = 1.0

    @property
    def ndim(self) -> int:
        return 2

    def coordinates(self) -> tuple[Array, ...]:
        counts = self._rings["nphi"].astype(int)
        ring = np.repeat(np.arange(len(counts)), counts)
        steps = np.arange(self.size) - self._rings["ringstart"].astype(int)[ring]
        phi = self._rings["phi0"][ring] + 2 * np.pi * steps / counts[ring]
        return self._rings["theta"][ring].reshape(self.shape), phi.reshape(self.shape)

    def distance(self, a: Array, b: Array) -> Array:
        a, b = np.asarray(a), np.asarray(b)
        halves = np.sin((a - b) / 2) ** 2
        haversine = halves[..., 0] + np.sin(a[..., 0]) * np.sin(b[..., 0]) * halves[..., 1]
        return 2 * np.arcsin(np.sqrt(np.clip(haversine, 0, 1)))

    @property
    def coordinate_names(self) -> tuple[str, ...]:
        return "theta", "phi"

    def offsets(self, centres: Array, positions: Array) -> Array:
        return tangent.offsets(centres, positions)

    def moved(self, centres: Array, offsets: Array) -> Array:
        return tangent.moved(centres, offsets)

    def embed(self, positions: Array) -> Array:
        return tangent.frame(positions)[0]

    def uniform_positions(self, unit: Array) -> Array:
        return np.stack([np.arccos(1 - 2 * unit[..., 0]), 2 * np.pi * unit[..., 1]], axis=-1)

    def filter_bank(self, kernels: Sequence[Kernel], reach: float) -> FilterBank:
        return HarmonicFilterBank(self, kernels, reach)

    @cached_property
    def harmonic(self) -> LMSpace:
        return LMSpace(self.lmax, self)

    @on_host
    def to_harmonic(self, values: Array) -> Array:
        weighted = self.weighted(values).reshape(-1, self.size)
        flat = on_both_parts(lambda x: sht.synthesis_transpose(x, self.lmax, self._rings), weighted)
        return flat.reshape(batch_of(values, self.shape) + self.harmonic.shape)

    @on_host
    def from_harmonic(self, coefficients: Array) -> Array:
        flat = coefficients.reshape(-1, self.harmonic.size)
        values = on_both_parts(lambda x: sht.synthesis(x, self.lmax, self._rings), flat)
        return values.reshape(coefficients.shape[:-1] + self.shape)

    @cached_property
    def eigenmodes(self) -> Modes:
        return SphereModes(self)

    def blur_by_kernel(self, kernel: Profile | Array) -> Blur:
        if not callable(kernel):
            raise TypeError("on the sphere, give the kernel as a function of angle, or transfer=")
        # Panels shrink towards the centre, so that a beam narrower than a pixel is resolved too.
        edges = np.linspace(0, np.pi, self.lmax + 64)
        edges = np.concatenate([[0], edges[1] * 0.5 ** np.arange(12, 0, -1), edges[1:]])
        nodes, weights = np.polynomial.legendre.leggauss(8)
        angle = (edges[:-1, None] + np.outer(np.diff(edges), nodes + 1) / 2).ravel()
        mass = np.outer(np.diff(edges), weights).ravel() * np.sin(angle)
        mass *= evaluate(kernel, angle, "kernel", "distance")
        if not abs(mass.sum()) > 1e-9 * np.abs(mass).sum():
            raise ValueError("the kernel's integral is 0, so it cannot be scaled to 1")
        transfer = np.empty(self.lmax + 1)
        cosine, older, legendre = np.cos(angle), np.zeros_like(angle), np.ones_like(angle)
        for l in range(self.lmax + 1):
            transfer[l] = mass @ legendre / mass.sum()
            older, legendre = legendre, ((2 * l + 1) * cosine * legendre - l * older) / (l + 1)
        return self.blur_by_transfer(lambda l: transfer)

    def blur_by_transfer(self, *transfers: Profile) -> Blur:
        gains = evaluate(transfers[0], np.arange(self.lmax + 1.0))
        blur = super().blur_by_transfer(lambda l: np.interp(l, range(len(gains)), gains, right=0))
        # HEALPix sums err by up to a few per cent at the poles. Taking from each pixel what a
        # constant would gain there makes constants and total fluxes exact.
        excess = blur.apply(np.ones(self.shape)) - gains[0]
        return blur._replace(
            apply=on_host(lambda values: blur.apply(values) - excess * values),
            transpose=on_host(lambda values: blur.transpose(values) - excess * values),
            in_single_precision=None,
        )

    def stencil(self, positions: Array) -> Stencil:
        _refuse_outside(positions, "positions")
        return self._stencil(positions[:, 0], positions[:, 1])

    def line_integrals(self, starts: Array, ends: Array) -> Any:
        _refuse_outside(starts, "starts")
        _refuse_outside(ends, "ends")
        if (opposite := self.distance(starts, ends) > np.pi - 1e-6).any():
            what = "lines end opposite their start, so that no one arc joins the two"
            raise ValueError(describe_bad(opposite, ends, what))
        return along_geodesics(self, starts, ends)

    def resample(self, values: Array, target: Space) -> Array:
        if not isinstance(target, Sphere):
            raise ValueError(f"cannot resample {self} to {target}: both must be spheres")
        mean = self._mean(values)
        coefficients = self.analyse(values - np.expand_dims(mean, last_axes(len(self.shape))))
        moved = np.zeros(coefficients.shape[:-1] + target.harmonic.shape, coefficients.dtype)
        shared = coefficients[..., self.harmonic.wavenumbers <= target.lmax]
        moved[..., target.harmonic.wavenumbers <= self.lmax] = shared
        result = target.from_harmonic(moved)
        lost = mean - target._mean(result)
        return result + np.expand_dims(lost, last_axes(len(target.shape)))

    def _mean(self, values: Array) -> Array:
        return np.sum(self.weighted(values), last_axes(len(self.shape))) / self.volume

    @cached_property
    def _rings(self) -> sht.Rings:
        raise NotImplementedError

    def _stencil(self, theta: Array, phi: Array) -> Stencil:
        raise NotImplementedError


def _refuse_outside(positions: Array, name: str) -> None:
    outside = (positions[:, 0] < 0) | (positions[:, 0] > np.pi)
    if outside.any():
        what = f"{name} have θ outside [0, π]; they are (colatitude, longitude) in radians"
        raise ValueError(describe_bad(outside, positions, what))


class HPSpace(Sphere):
    """HEALPix pixels in RING order, with harmonics up to `lmax` (by default 3·nside − 1)."""

    def __init__(self, nside: int, lmax: int | None = None) -> None:
        (self.nside,) = as_shape(nside)
        self.lmax = 3 * self.nside - 1 if lmax is None else as_shape(lmax, least=0)[0]
        self.shape = (12 * self.nside**2,)

    @cached_property
    def weights(self) -> Array:
        return np.broadcast_to(4 * np.pi / self.size, self.shape)

    def analyse(self, values: Array) -> Array:
        coefficients = self.to_harmonic(values)
        # Further harmonics than these alias so strongly that refinement would diverge.
        for _ in range(_HEALPIX_REFINEMENTS * (self.lmax <= 4 * self.nside)):
            coefficients += self.to_harmonic(values - self.from_harmonic(coefficients))
        return coefficients

    def modes(self, *profiles: Profile) -> Modes:
        # The usual harmonics are only three quarters as many as the pixels. A real map has power in
        # the rest, and a spectrum that is fitted without room for it goes wild in the gaps.
        if not profiles and self.lmax == 3 * self.nside - 1:
            return HPSpace(self.nside, 4 * self.nside).eigenmodes
        return self.eigenmodes

    def shares_in(self, pixels: Space) -> Any:
        import healpy

        if not self._tiles(pixels):
            raise ValueError(f"the cells of {self} do not tile the pixels of {pixels}")
        cells = healpy.nest2ring(self.nside, np.arange(self.size)).reshape(pixels.size, -1)
        cells = cells[healpy.ring2nest(healpy.npix2nside(pixels.size), np.arange(pixels.size))]
        return Stencil(cells, np.ones(cells.shape), self.size).matrix()

    def resample(self, values: Array, target: Space) -> Array:
        if not self._tiles(target):
            return super().resample(values, target)
        # The means of small pixels are exact, and cannot ring.
        sums = values.reshape(-1, self.size) @ self.shares_in(target).T
        return sums.reshape(*values.shape[:-1], -1) * (target.size / self.size)

    def refined(self, factor: int) -> HPSpace:
        """Pixels of 1 / `factor` the width, and `factor` times as many multipoles."""
        return HPSpace(factor * self.nside, factor * (self.lmax + 1) - 1)

    def _tiles(self, other: Space) -> bool:
        is_coarser = isinstance(other, HPSpace) and other.nside <= self.nside
        return is_coarser and all((space.size // 12).bit_count() == 1 for space in (self, other))

    def parameters(self) -> dict[str, Any]:
        return {"nside": self.nside, "lmax": self.lmax}

    @cached_property
    def _rings(self) -> sht.Rings:
        return sht.healpix_rings(self.nside)

    def _stencil(self, theta: Array, phi: Array) -> Stencil:
        import healpy

        pixels, weights = healpy.get_interp_weights(self.nside, theta, phi % (2 * np.pi))
        return Stencil(pixels.T, weights.T, self.size)


class GLSpace(Sphere):
    """lmax + 1 Gauss-Legendre rings of 2·lmax + 1 pixels, on which the transform is exact."""

    def __init__(self, lmax: int) -> None:
        (self.lmax,) = as_shape(lmax, least=0)
        self.shape = (self.lmax + 1, 2 * self.lmax + 1)

    @cached_property
    def weights(self) -> Array:
        return np.broadcast_to(sht.gauss_legendre_weights(*self.shape)[:, None], self.shape)

    def refined(self, factor: int) -> GLSpace:
        """With `factor` times as many rings."""
        return GLSpace(factor * (self.lmax + 1) - 1)

    def parameters(self) -> dict[str, Any]:
        return {"lmax": self.lmax}

    @cached_property
    def _rings(self) -> sht.Rings:
        return sht.gauss_legendre_rings(*self.shape)

    def _stencil(self, theta: Array, phi: Array) -> Stencil:
        rings, width = self.shape
        ring = np.interp(theta, self._rings["theta"], np.arange(rings))
        column = phi * width / (2 * np.pi)
        return product_stencil(
            map(linear_stencil, (ring, column), self.shape, (False, True), strict=True)
        )


class LMSpace(HarmonicSpace):
    """The (lmax + 1)² coefficients of real spherical harmonics, with coordinates (ℓ, m).

    Negative m marks the imaginary part of healpy's a_ℓm. `pixels` is the space to go back to; it
    plays no part in equality, so spheres with one lmax share their coefficients.
    """

    def __init__(self, lmax: int, pixels: Sphere | None = None) -> None:
        (self.lmax,) = as_shape(lmax, least=0)
        self.shape = ((self.lmax + 1) ** 2,)
        self._pixels = pixels

    @property
    def harmonic(self) -> Space:
        return self._pixels or GLSpace(self.lmax)

    @cached_property
    def wavenumbers(self) -> Array:  # type: ignore[override]
        return self.coordinates()[0]

    def coordinates(self) -> tuple[Array, ...]:
        m, l = np.triu_indices(self.lmax + 1)
        packed = (sht.from_alm(part, self.lmax) for part in (l + 1j * l, m - 1j * m))
        scale = np.where(np.arange(self.size) > self.lmax, np.sqrt(0.5), 1)
        return tuple(np.round(part * scale) for part in packed)

    def to_alm(self, coefficients: Array) -> Array:
        """The complex a_ℓm that healpy takes."""
        return sht.to_alm(np.asarray(coefficients, float), self.lmax)

    def from_alm(self, alm: Array) -> Array:
        """The coefficients that stand for healpy's complex a_ℓm."""
        return sht.from_alm(np.asarray(alm), self.lmax)

    def parameters(self) -> dict[str, Any]:
        return {"lmax": self.lmax}
