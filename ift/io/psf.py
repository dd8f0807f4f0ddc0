"""The blur of an instrument, from its width or from an image of a point."""

import os
import warnings

import numpy as np
from scipy.sparse import csr_array

from ift.io.dataset import Dataset
from ift.io.reading import Companion, read
from ift.operators import Convolution, LinearOperator, MatrixOperator
from ift.runtime import Array
from ift.spaces import HPSpace

_SIGMA_PER_FWHM = 1 / np.sqrt(8 * np.log(2))
# A measured PSF may dip below zero by this share of its peak.
_PSF_NOISE = 0.02
# Under this σ, in pixels, a beam rings if it is cut off at the harmonics of a HEALPix map.
_NARROW_BEAM = 1.2


def read_psf(psf: Companion, dataset: Dataset) -> LinearOperator:
    space = dataset.space
    if not isinstance(psf, str | os.PathLike) and np.ndim(psf) == 0:
        sigma = float(psf) * _SIGMA_PER_FWHM
        widest = 180 if isinstance(space, HPSpace) else max(space.shape)
        if not 0 < sigma <= widest * _SIGMA_PER_FWHM:
            raise ValueError(f"the FWHM of the PSF must be above 0 and at most {widest}, not {psf}")
        sigma = np.radians(sigma) if isinstance(space, HPSpace) else sigma
        if isinstance(space, HPSpace) and sigma < _NARROW_BEAM * space.resolution:
            return _narrow_beam(space, sigma)
        return Convolution(space, lambda r: np.exp(-((r / sigma) ** 2) / 2))
    if isinstance(space, HPSpace):
        raise ValueError("for a HEALPix map, give the PSF as its FWHM in degrees")
    if not isinstance(psf, str | os.PathLike):
        return Convolution(space, _psf_weights(np.asarray(psf, float), space.ndim, "the PSF"))
    image = read(psf)
    if image.pixels is None or isinstance(image.pixels, HPSpace):
        raise ValueError(f"{image.source} is not an image, which the PSF must be")
    if image.wcs is not None and dataset.wcs is not None:
        from astropy.wcs.utils import proj_plane_pixel_scales

        own, needed = (3600 * proj_plane_pixel_scales(part.wcs) for part in (image, dataset))
        if not np.allclose(own, needed, rtol=0.02):
            raise ValueError(
                f"{image.source} has pixels of {own[0]:.4g}″ × {own[1]:.4g}″, but the counts have "
                f"{needed[0]:.4g}″ × {needed[1]:.4g}″: rebin the PSF"
            )
    return Convolution(space, _psf_weights(image.values, space.ndim, image.source))


def _narrow_beam(space: HPSpace, sigma: float) -> LinearOperator:
    """A Gaussian as weights on the pixels nearby, which are positive and conserve flux."""
    pairs = space.cell_tree.sparse_distance_matrix(
        space.cell_tree, 4 * sigma, output_type="ndarray"
    )
    weights = np.exp(-((pairs["v"] / sigma) ** 2) / 2)
    weights /= np.bincount(pairs["j"], weights)[pairs["j"]]
    return MatrixOperator(csr_array((weights, (pairs["i"], pairs["j"]))), space, space)


def _psf_weights(values: Array, ndim: int, source: str) -> Array:
    """Weights of odd size that sum to 1. The centre of `values` is at (size − 1) / 2."""
    from scipy.ndimage import center_of_mass, shift

    if values.ndim != ndim:
        raise ValueError(f"{source} has {values.ndim} axes, but the counts have {ndim}")
    if not np.isfinite(values).all():
        raise ValueError(f"{source} has {np.sum(~np.isfinite(values))} missing or infinite values")
    if values.max() <= 0 or values.min() < -_PSF_NOISE * values.max():
        raise ValueError(
            f"{source} must be positive, but runs from {values.min():g} to {values.max():g}"
        )
    if (is_even := 1 - np.array(values.shape) % 2).any():
        # Sharing each weight between two pixels would widen the PSF.
        padded = np.pad(values, [(0, extra) for extra in is_even])
        values = shift(padded, is_even / 2, order=5, mode="grid-constant")
    values = np.maximum(values, 0)
    core = np.maximum(values - values.max() / 4, 0)
    offset = np.linalg.norm(center_of_mass(core) - (np.array(values.shape) - 1) / 2)
    if offset > 0.3:
        warnings.warn(
            f"the core of {source} lies {offset:.1f} pixels from the middle of its image, which is "
            "taken for its centre, so positions shift by as much",
            stacklevel=4,
        )
    return values / values.sum()
