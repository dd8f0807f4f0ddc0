"""HEALPix maps in FITS tables."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import healpy
import numpy as np
from astropy.io import fits

from ift.field import Field
from ift.io.dataset import Dataset
from ift.io.fitsfile import keyword
from ift.io.limits import check_cells
from ift.io.table import find_column
from ift.runtime import Array
from ift.spaces import HPSpace

_FRAMES = {"G": "Galactic", "GAL": "Galactic", "GALACTIC": "Galactic"}
_FRAMES |= dict.fromkeys(["E", "ECL", "ECLIPTIC"], "ecliptic")
_FRAMES |= dict.fromkeys(["C", "Q", "CEL", "CELESTIAL", "EQUATORIAL", "ICRS"], "equatorial")


@dataclass(frozen=True)
class HealpixForm:
    """A full-sky map in the input's order and coordinate system."""

    nside: int
    nested: bool = False
    coordinate_system: str = ""
    suffix = ".fits"

    def write(self, field: Field, path: Path, name: str, unit: str) -> None:
        values = np.where(np.isnan(field.values), healpy.UNSEEN, field.values)
        if self.nested:
            values = healpy.reorder(values, r2n=True)
        column = fits.Column(name.upper(), "D", unit=unit or None, array=values)
        table = fits.BinTableHDU.from_columns([column])
        table.header.update(
            PIXTYPE="HEALPIX",
            ORDERING="NESTED" if self.nested else "RING",
            NSIDE=healpy.npix2nside(values.size),
            FIRSTPIX=0,
            LASTPIX=values.size - 1,
            INDXSCHM="IMPLICIT",
            OBJECT="FULLSKY",
        )
        if self.coordinate_system:
            table.header["COORDSYS"] = self.coordinate_system
        table.writeto(path)

    def locate(self, index: tuple[int, ...]) -> str:
        return f"pixel {healpy.ring2nest(self.nside, index[0]) if self.nested else index[0]}"

    def space_of(self, nside: int, source: str) -> HPSpace:
        """The sphere of this resolution, if a map in this order can have it."""
        check_cells([12, nside, nside], source)
        if not healpy.isnsideok(nside, nest=self.nested):
            raise ValueError(f"{source}: {nside} is no valid NSIDE (a power of 2, if NESTED)")
        return HPSpace(nside)


def read_healpix(hdu: Any, column: str | int | None, source: str) -> Dataset:
    """One column of a map, by default the first, in RING order."""
    header, names = hdu.header, hdu.columns.names
    ordering, scheme = keyword(header, "ORDERING"), keyword(header, "INDXSCHM")
    if ordering not in ("RING", "NEST", "NESTED"):
        raise ValueError(f"{source}: ORDERING must be RING or NESTED, not {ordering or 'absent'}")
    if scheme not in ("", "IMPLICIT", "EXPLICIT"):
        raise ValueError(f"{source}: INDXSCHM must be IMPLICIT or EXPLICIT, not {scheme}")
    if not isinstance(nside := header.get("NSIDE"), int):
        raise ValueError(f"{source}: the header has no whole number NSIDE")
    form = HealpixForm(nside, ordering != "RING", keyword(header, "COORDSYS"))
    sphere = form.space_of(nside, source)

    explicit = scheme == "EXPLICIT" or (not scheme and keyword(header, "OBJECT") == "PARTIAL")
    index = int(explicit) if column is None else find_column(column, names, source)
    if index >= len(names) or hdu.data.field(index).dtype.kind not in "biuf":
        raise ValueError(f"{source}: column {index + 1} must hold the map's real numbers")
    values = _seen_values(hdu, index)
    if explicit:
        values = _on_full_sky(hdu.data.field(0).ravel(), values, sphere.size, source)
    elif values.size != sphere.size:
        raise ValueError(
            f"{source} has {values.size} values, but NSIDE = {nside} needs {sphere.size}"
        )
    unit = (hdu.columns[index].unit or "").strip()
    return Dataset(
        source=source,
        space=sphere,
        pixels=sphere,
        values=healpy.reorder(values, n2r=True) if form.nested else values,
        form=form,
        quantity=names[index],
        unit="" if unit.lower() == "unknown" else unit,
        frame=_FRAMES.get(form.coordinate_system, ""),
    )


def _seen_values(hdu: Any, index: int) -> Array:
    """A column as floats, with NaN for UNSEEN, even where float32 has rounded it."""
    values = hdu.data.field(index).astype(float).ravel()
    column = hdu.columns[index]
    bad = healpy.mask_bad(values) | np.isinf(values)
    if isinstance(marker := hdu.header.get("BAD_DATA"), int | float):
        bad |= np.isclose(values, marker, rtol=1e-6, atol=0)
    if isinstance(column.null, int):
        bad |= values == column.null * (column.bscale or 1) + (column.bzero or 0)
    values[bad] = np.nan
    return values


def _on_full_sky(pixels: Array, values: Array, size: int, source: str) -> Array:
    valid = np.all((pixels >= 0) & (pixels < size) & (pixels == np.round(pixels)))
    if not valid or len(np.unique(pixels)) != len(values):
        raise ValueError(
            f"{source}: the first column of a partial map must name one pixel from 0 to "
            f"{size - 1} for each value, and none twice"
        )
    sky = np.full(size, np.nan)
    sky[pixels.astype(np.int64)] = values
    return sky
