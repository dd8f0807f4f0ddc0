"""Opening a FITS file, and finding the extension that holds the data."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning

# Lookup tables of a distorted WCS, which are stored as images.
DISTORTION_TABLES = ("WCSDVARR", "D2IMARR")


@contextmanager
def open_fits(path: Path) -> Iterator[fits.HDUList]:
    """The file's HDUs, with images left unscaled. A damaged file raises ValueError."""
    with path.open("rb") as file, warnings.catch_warnings():
        # Real headers break the standard in ways that do no harm.
        warnings.simplefilter("ignore", AstropyWarning)
        warnings.filterwarnings("error", "File may have been truncated", AstropyWarning)
        try:
            with fits.open(file, do_not_scale_image_data=True, lazy_load_hdus=False) as hdus:
                yield hdus
        except Exception as error:
            # On damaged files astropy raises almost anything; our own refusals name the file.
            if isinstance(error, MemoryError) or (
                isinstance(error, ValueError) and str(path) in str(error)
            ):
                raise
            raise ValueError(f"{path} is not a FITS file, or is damaged or cut short") from error


def is_image(hdu: Any) -> bool:
    return bool(hdu.is_image and hdu.shape and all(hdu.shape))


def is_healpix(hdu: Any) -> bool:
    if not isinstance(hdu, fits.BinTableHDU) or hdu.is_image:
        return False
    header = hdu.header
    return keyword(header, "PIXTYPE") == "HEALPIX" or ("NSIDE" in header and "ORDERING" in header)


def keyword(header: fits.Header, name: str) -> str:
    """A header value as text in capitals; empty if it is absent."""
    return str(header.get(name) or "").strip().upper()


def stated_unit(header: fits.Header) -> str:
    return str(header.get("BUNIT") or "").strip()


def choose_hdu(hdus: fits.HDUList, wanted: str | int | None, path: Path) -> int:
    """The index of an image or HEALPix map, given as a number, as NAME or as "NAME,VERSION".

    By default it is the primary image, the only map, or the only one named SCI.
    """
    maps = [
        index
        for index, hdu in enumerate(hdus)
        if (is_image(hdu) and hdu.name not in DISTORTION_TABLES) or is_healpix(hdu)
    ]
    if not maps:
        raise ValueError(f"{path} {_why_no_map(hdus)}")
    if wanted is None:
        science = [index for index in maps if hdus[index].name == "SCI"]
        matches = [0] if 0 in maps else science or maps
    else:
        label = str(wanted).upper().replace(" ", "")
        matches = [index for index in maps if label in _labels(hdus[index], index)]
    if len(matches) == 1:
        return matches[0]
    choices = ", ".join(f"{index} ({hdus[index].name},{hdus[index].ver})" for index in maps)
    problem = "has several images" if matches else f"has no image or map in HDU {wanted!r}"
    raise ValueError(f"{path} {problem}: choose with --hdu among {choices}")


def _labels(hdu: Any, index: int) -> tuple[str, ...]:
    name = hdu.name.upper().replace(" ", "")
    return str(index), name, f"{name},{hdu.ver}"


def _why_no_map(hdus: fits.HDUList) -> str:
    if isinstance(hdus[0], fits.GroupsHDU):
        return "holds visibilities (random groups), not an image or a HEALPix map"
    if any(isinstance(hdu, fits.BinTableHDU | fits.TableHDU) for hdu in hdus):
        return "holds a table that is not a HEALPix map, and no image; save tables as CSV"
    return "has a header but no pixels"
