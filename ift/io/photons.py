"""An image or a sky map of photon counts, with its exposure, PSF and background."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ift.field import Field
from ift.io.counts import census_of_map
from ift.io.dataset import Dataset
from ift.io.psf import read_psf
from ift.io.reading import Companion, is_map_file, read, read_beside
from ift.operators import Exposure, LinearOperator
from ift.spaces import HPSpace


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
    bad = dataset.seen & ((backgrounds < 0) | np.isinf(backgrounds))
    dataset.refuse(bad, backgrounds, "backgrounds are negative or infinite")
    # Counts of the background alone say nothing about the sky.
    useful = dataset.seen & ~np.isnan(backgrounds) & ((exposures != 0) | (backgrounds == 0))
    seen = census_of_map(dataset.masked(useful), exposures).dataset.seen

    response: LinearOperator = Exposure(dataset.space, np.where(seen, exposures, 0))
    if psf is not None:
        response = response @ read_psf(psf, dataset)
    counts, known = (
        Field(response.target, np.where(seen, x, 0)) for x in (dataset.values, backgrounds)
    )
    shown = replace(dataset.masked(seen), quantity="counts", unit="")
    return PhotonMap(shown, response, counts, known, _flux_unit(exposure))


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
