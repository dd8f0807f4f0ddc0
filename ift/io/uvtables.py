"""The tables of a UVFITS file that say which source a row sees, and at which frequencies."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from astropy.io import fits

from ift.io.fitsfile import keyword
from ift.runtime import Array


class PhaseCentre(NamedTuple):
    """In degrees. `frame` and `equinox` are FITS's RADESYS and EQUINOX."""

    ra: float
    dec: float
    frame: str
    equinox: float


def rows_of_source(
    hdus: fits.HDUList, numbers: Array | None, wanted: str | int | None, path: Path
) -> tuple[Array, Any]:
    """Which rows see the `wanted` source, and its entry in the source table if there is one."""
    table = _table(hdus, "AIPS SU")
    entries = {} if table is None else {int(entry["ID. NO."]): entry for entry in table}
    if numbers is None:
        # A table of several sources cannot say which of them was split off; the header does.
        entries = entries if len(entries) == 1 else {}
        numbers = np.full(hdus[0].header["GCOUNT"], next(iter(entries), 1))
    present = np.unique(numbers).astype(int).tolist()
    if len(present) > 1 and not set(present) <= set(entries):
        raise ValueError(f"{path} holds several sources, but no table (AIPS SU) of their positions")
    names = {
        number: str(
            entries[number]["SOURCE"] if number in entries else hdus[0].header.get("OBJECT")
        )
        for number in present
    }
    chosen = present
    if wanted is not None:
        label = str(wanted).strip().upper()
        chosen = [number for number in present if names[number].strip().upper() == label]
        chosen = chosen or [number for number in present if str(number) == label]
    if len(chosen) != 1:
        problem = "several sources" if chosen else f"no source {wanted!r}"
        listed = ", ".join(f"{number} ({name.strip()})" for number, name in names.items())
        raise ValueError(f"{path} holds {problem}: choose with --source among {listed}")
    return numbers == chosen[0], entries.get(chosen[0])


def phase_centre(hdus: fits.HDUList, axes: dict[str, int], entry: Any, path: Path) -> PhaseCentre:
    header = hdus[0].header
    ra, dec = (header.get(f"CRVAL{axes.get(k)}", header.get(f"OBS{k}")) for k in ("RA", "DEC"))
    epoch = header.get("EQUINOX", header.get("EPOCH"))
    if entry is not None:
        ra, dec, epoch = entry["RAEPO"], entry["DECEPO"], _column(entry, "EPOCH", epoch)
    if ra is None or dec is None or not (np.isfinite(ra) and abs(dec) <= 90):
        raise ValueError(f"{path} gives no right ascension and declination for its phase centre")
    year = re.search(r"\d{4}(\.\d*)?", str(epoch))
    equinox = float(year[0]) if year else 2000.0
    frame = keyword(header, "RADESYS")
    if frame not in ("ICRS", "FK4", "FK5"):
        # Radio positions that are called J2000 are tied to the ICRS, which is 20 mas from FK5.
        frame = "FK4" if equinox < 1984 else "ICRS" if equinox == 2000 else "FK5"
    return PhaseCentre(float(ra) % 360, float(dec), frame, equinox)


def frequency_offsets(
    hdus: fits.HDUList, setups: Array | None, bands: int, step: float, entry: Any, path: Path
) -> tuple[Array, Array]:
    """Each IF's offset from the reference frequency and its signed channel width, by row."""
    table = _table(hdus, "AIPS FQ")
    of_source = np.ravel(_column(entry, "FREQOFF", 0.0))[:bands]
    if table is None:
        if bands > 1:
            raise ValueError(
                f"{path} has {bands} IFs, but no table (AIPS FQ) of their frequencies: it may be "
                "cut short"
            )
        return of_source[None], np.full((1, 1), step)
    offsets, widths = (table[name].reshape(len(table), -1) for name in ("IF FREQ", "CH WIDTH"))
    widths = _signed_widths(table, widths, step)
    index = np.zeros(1, int)
    if setups is not None and len(table) > 1:
        matches = setups[:, None] == table["FRQSEL"]
        if not matches.any(axis=1).all():
            raise ValueError(f"{path} uses a frequency set-up that its table AIPS FQ lacks")
        index = matches.argmax(axis=1)
    if offsets.shape[1] != bands:
        raise ValueError(f"{path} has {bands} IFs, but its table AIPS FQ has {offsets.shape[1]}")
    return offsets[index].astype(float) + of_source, widths[index].astype(float)


def _signed_widths(table: Any, widths: Array, step: float) -> Array:
    """Negative where an IF's channels fall. `step` is the header's, and so the first IF's."""
    if widths.size == 1:
        # The header says the same with more digits, and always with the sign.
        return np.full((1, 1), step)
    if "SIDEBAND" not in table.names:
        return widths
    is_lower = table["SIDEBAND"].reshape(widths.shape) < 0
    # CASA copies the receiver's sideband, whatever the order of the channels.
    rises_in_lower = is_lower[0, 0] and widths[0, 0] > 0 and step > 0
    return widths if rises_in_lower else np.where(is_lower, -np.abs(widths), widths)


def _table(hdus: fits.HDUList, name: str) -> Any:
    return hdus[name].data if name in hdus and len(hdus[name].data) else None


def _column(entry: Any, name: str, default: Any) -> Any:
    return entry[name] if entry is not None and name in entry.array.names else default
