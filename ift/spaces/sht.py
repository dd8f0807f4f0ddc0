"""The only caller of ducc0's spherical transforms, on real coefficients.

Coefficients follow healpy's order, m by m: the real a_ℓ0, and then √2 Re a_ℓm and √2 Im a_ℓm in
turn. So they belong to real orthonormal functions, and their scalar product is the plain sum.
"""

from typing import Any

import numpy as np
from ducc0 import healpix, misc, sht

from ift.runtime import Array, threads_for
from ift.spaces.arrays import ArrayMap

type Rings = dict[str, Any]

# A pixel costs about this many times more to transform than a cell of a grid.
_COST = 4


def healpix_rings(nside: int) -> Rings:
    return healpix.Healpix_Base(nside, "RING").sht_info()


def gauss_legendre_rings(count: int, width: int) -> Rings:
    return {
        "theta": misc.GL_thetas(count),
        "phi0": np.zeros(count),
        "nphi": np.full(count, width, np.uint64),
        "ringstart": width * np.arange(count, dtype=np.uint64),
    }


def gauss_legendre_weights(count: int, width: int) -> Array:
    """The solid angle of one pixel in each ring."""
    return misc.GL_weights(count, width)


def to_alm(coefficients: Array, lmax: int) -> Array:
    """healpy's complex a_ℓm, from real coefficients."""
    pairs = np.ascontiguousarray(coefficients[..., lmax + 1 :] * np.sqrt(0.5)).view(complex)
    return np.concatenate([coefficients[..., : lmax + 1], pairs], axis=-1)


def from_alm(alm: Array, lmax: int) -> Array:
    """Real coefficients, from healpy's complex a_ℓm."""
    pairs = np.ascontiguousarray(alm[..., lmax + 1 :] * np.sqrt(2), complex).view(float)
    return np.concatenate([alm[..., : lmax + 1].real, pairs], axis=-1)


def synthesis(coefficients: Array, lmax: int, rings: Rings) -> Array:
    """Σ a Y on the pixels, for coefficients of shape (batch, (lmax + 1)²)."""
    alm = to_alm(coefficients, lmax)[:, None]
    threads = threads_for(_COST * coefficients.size)
    return sht.synthesis(alm=alm, lmax=lmax, spin=0, nthreads=threads, **rings)[:, 0]


def synthesis_transpose(values: Array, lmax: int, rings: Rings) -> Array:
    """Σ s Y over the pixels, for values of shape (batch, pixels)."""
    threads = threads_for(_COST * values.size)
    alm = sht.adjoint_synthesis(map=values[:, None], lmax=lmax, spin=0, nthreads=threads, **rings)
    return from_alm(alm[:, 0], lmax)


def rings_with(weights: Array, rings: Rings) -> Rings:
    """Those in which some pixel has a weight."""
    has_some = np.add.reduceat(weights.ravel(), rings["ringstart"].astype(np.intp)) > 0
    return {name: values[has_some] for name, values in rings.items()}


def filter_by(gains: Array, lmax: int, rings: Rings, pixels: int) -> ArrayMap:
    """`synthesis` of `gains` times `synthesis_transpose`, in their precision. They depend on ℓ.

    Of so many `pixels`, any that lie in none of the rings count as 0, and are left at 0.
    """
    per_alm = np.concatenate([gains[: lmax + 1], gains[lmax + 1 :: 2]])

    def apply(values: Array) -> Array:
        maps = np.asarray(values, gains.dtype).reshape(-1, 1, pixels)
        options = {"lmax": lmax, "spin": 0, "nthreads": threads_for(_COST * maps.size), **rings}
        alm = sht.adjoint_synthesis(map=maps, **options)
        alm *= per_alm
        filtered = sht.synthesis(alm=alm, map=np.zeros(maps.shape, maps.dtype), **options)
        return filtered.reshape(values.shape)

    return apply
