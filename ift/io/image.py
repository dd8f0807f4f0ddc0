"""FITS images and cubes."""

import re
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS

from ift.field import Field
from ift.io.arrays import ArrayForm, image_dataset
from ift.io.dataset import Dataset
from ift.io.fitsfile import DISTORTION_TABLES, keyword, stated_unit
from ift.io.limits import check_cells
from ift.runtime import Array

# These describe the input's pixel values or its place in its file, and would be wrong in a result.
_STALE = (
    *("BZERO", "BSCALE", "BLANK", "BUNIT", "DATAMIN", "DATAMAX", "CHECKSUM", "DATASUM"),
    *("EXTNAME", "EXTVER", "EXTLEVEL", "INHERIT", "NEXTEND"),
)


@dataclass(frozen=True, eq=False)
class ImageForm(ArrayForm):
    """A FITS image with the input's header, and with its `shape`, axes of length 1 included."""

    header: fits.Header
    shape: tuple[int, ...]
    distortions: tuple[fits.ImageHDU, ...] = ()
    suffix = ".fits"

    def write(self, field: Field, path: Path, name: str, unit: str) -> None:
        shape, header = self.header_for(field.space.shape)
        if unit:
            header["BUNIT"] = unit
        image = fits.PrimaryHDU(field.values.astype(float).reshape(shape), header)
        fits.HDUList([image, *self.distortions]).writeto(path, output_verify="silentfix+ignore")

    def header_for(self, grid_shape: tuple[int, ...]) -> tuple[list[int], fits.Header]:
        """The shape and header in the file of a grid that covers the image with other cells."""
        shape, header = list(self.shape), self.header.copy()
        kept = [axis for axis, length in enumerate(shape) if length > 1] or [len(shape) - 1]
        for axis, length in zip(kept, grid_shape, strict=True):
            if length != shape[axis]:
                if self.distortions or "A_ORDER" in header or "AMDX1" in header:
                    raise ValueError("an image with a distorted WCS must keep its own shape")
                _scale_pixels(header, len(shape) - axis, shape[axis] / length)
                shape[axis] = length
        return shape, header


def read_image(hdus: fits.HDUList, index: int, source: str) -> Dataset:
    """The image in an HDU of `open_fits`, in physical values."""
    hdu = hdus[index]
    check_cells(hdu.shape, source)
    header = _reusable(hdu.header)
    distortions = tuple(other.copy() for other in hdus if other.name in DISTORTION_TABLES)
    return image_dataset(
        physical_values(hdu.data, hdu.header),
        source=source,
        form=ImageForm(header, tuple(hdu.shape), distortions),
        unit=stated_unit(hdu.header),
        wcs=sky_wcs(hdus, index, source),
    )


def physical_values(raw: Array, header: fits.Header) -> Array:
    """Scaled here, since astropy scales 16 bits in float32, and ignores BLANK if unsigned."""
    integers = raw.dtype.kind in "iu"
    # Unsigned 64-bit pixels are stored with an offset of 2⁶³.
    values = raw.astype(np.longdouble if integers and raw.itemsize == 8 else float)
    values *= header.get("BSCALE", 1)
    values += header.get("BZERO", 0)
    if integers and isinstance(header.get("BLANK"), int):
        values[raw == header["BLANK"]] = np.nan
    return values.astype(float, copy=False)


def _reusable(original: fits.Header) -> fits.Header:
    """The cards that are valid and still true of a result."""
    header = fits.Header()
    for card in original.copy(strip=True).cards:
        try:
            card.verify("silentfix+exception")
        except fits.VerifyError, ValueError:
            continue
        if card.keyword not in _STALE and re.fullmatch(r"[\w .-]*", card.keyword):
            header.append(card, end=True)
    return header


def sky_wcs(hdus: fits.HDUList, index: int, source: str) -> WCS | None:
    """The WCS of the last two array axes, if these are the sky's."""
    header, shape = hdus[index].header, hdus[index].shape
    projected = all(re.match(r".{4}-\w{3}", keyword(header, f"CTYPE{axis}")) for axis in (1, 2))
    if not projected or len(shape) < 2 or min(shape[-2:]) == 1:
        return None
    try:
        wcs = WCS(header, hdus, naxis=2)
    except ValueError, KeyError, MemoryError:
        # wcslib reports some faulty headers as MemoryError.
        warnings.warn(f"{source} has a faulty WCS, so positions are in pixels", stacklevel=2)
        return None
    return wcs if wcs.has_celestial else None


def _scale_pixels(header: fits.Header, axis: int, factor: float) -> None:
    """Make the pixels along a FITS axis `factor` times as wide, keeping the image's edges."""
    for version in {match[1] for key in header if (match := re.fullmatch(r"CTYPE\d(\w?)", key))}:
        reference = f"CRPIX{axis}{version}"
        header[reference] = (header.get(reference, 0.0) - 0.5) / factor + 0.5
        matrix = [key for key in header if re.fullmatch(rf"(CD|PC)\d_\d{version}", key)]
        if not matrix:
            step = f"CDELT{axis}{version}"
            header[step] = header.get(step, 1.0) * factor
            continue
        if any(key.startswith("PC") for key in matrix):
            header.setdefault(f"PC{axis}_{axis}{version}", 1.0)
        for key in list(header):
            if re.fullmatch(rf"(CD|PC)\d_{axis}{version}", key):
                header[key] *= factor
