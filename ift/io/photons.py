"""An image or a sky map of photon counts, with its exposure, PSF and background."""

import os
import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from ift.field import Field
from ift.io.census import read_census
from ift.io.dataset import Dataset
from ift.io.reading import Companion, is_map_file, read, read_beside
from ift.operators import Convolution, Exposure, LinearOperator, MatrixOperator
from ift.runtime import Array
from ift.spaces import HPSpace
from ift.spaces.arrays import describe_bad

_SIGMA_PER_FWHM = 1 / np.sqrt(8 * np.log(2))
# A measured PSF may dip below zero by this share of its peak.
_PSF_NOISE = 0.02
# Under this σ, in pixels, a beam rings if it is cut off at the harmonics of a HEALPix map.
_NARROW_BEAM = 1.2


@dataclass(frozen=True)
class PhotonMap:
    """What `D3PO` needs. Pixels that `dataset` lacks have no exposure, counts or background."""

    dataset: Dataset
    response: LinearOperator
    counts: Field
    background: Field
    flux_unit: str
    """Counts over the unit of the exposure; empty if that is not stated."""

    @property
    def density_unit(self) -> str:
        cell = "sr" if isinstance(self.dataset.space, HPSpace) else "pixel"
        return self.flux_unit and f"{self.flux_unit} {cell}-1"


def read_photons(
    path: str | os.PathLike[str],
    *,
    exposure: Companion | None = None,
    psf: Companion | None = None,
    background: Companion | None = None,
    mask: Companion | None = None,
    hdu: str | int | None = None,
    value: str | int | None = None,
) -> PhotonMap:
    """Read counts for `D3PO`. `mask`, `hdu` and `value` are those of `ift.read`.

    `exposure` multiplies the expected counts, and `background` is added to them. `psf` is an image
    with the same pixels, or a Gaussian's FWHM: in pixels, or in degrees on HEALPix.
    """
    path = Path(path)
    if path.is_file() and not is_map_file(path):
        raise ValueError(
            f"{path} is not a FITS or .npy file; for a table of counts, use ift census"
        )
    dataset = read(path, mask=mask, hdu=hdu, value=value)
    exposures, backgrounds = (
        np.broadcast_to(
            default if it is None else read_beside(it, dataset, path), dataset.space.shape
        )
        for it, default in ((exposure, 1.0), (background, 0.0))
    )
    if (bad := dataset.seen & ((backgrounds < 0) | np.isinf(backgrounds))).any():
        raise ValueError(describe_bad(bad, backgrounds, "backgrounds are negative or infinite"))
    # Counts of the background alone say nothing about the sky.
    useful = dataset.seen & ~np.isnan(backgrounds) & ((exposures != 0) | (backgrounds == 0))
    seen = read_census(path, exposure=exposures, mask=useful, hdu=hdu, value=value).dataset.seen

    response: LinearOperator = Exposure(dataset.space, np.where(seen, exposures, 0))
    if psf is not None:
        response = response @ _blur(psf, dataset)
    counts, known = (
        Field(response.target, np.where(seen, x, 0)) for x in (dataset.values, backgrounds)
    )
    shown = replace(dataset.masked(seen), quantity="counts", unit="")
    return PhotonMap(shown, response, counts, known, _flux_unit(exposure))


def _blur(psf: Companion, dataset: Dataset) -> LinearOperator:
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


def _flux_unit(exposure: Companion | None) -> str:
    from astropy import units

    if exposure is None:
        return "count"
    if not isinstance(exposure, str | os.PathLike) or not is_map_file(Path(exposure)):
        return ""
    try:
        stated = read(exposure).unit
        return (units.count / units.Unit(stated)).to_string("fits") if stated else ""
    except ValueError:
        return ""
