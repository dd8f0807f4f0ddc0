"""UVFITS: visibilities in FITS random groups (AIPS Memo 117)."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from ift.io.fitsfile import keyword, open_fits, stated_unit
from ift.io.uvtables import frequency_offsets, phase_centre, rows_of_source
from ift.io.visibilities import Visibilities
from ift.runtime import Array

MAX_SAMPLES = 20_000_000
"""Of rows times channels times IFs."""
# The codes on the STOKES axis from which I follows: I itself, RR and LL, or XX and YY.
_TOTAL_INTENSITY = ((1,), (-1, -2), (-5, -6))
_UNITS = {"JY": "Jy", "JY/BEAM": "Jy", "UNCALIB": ""}


def read_uvfits(
    path: str | os.PathLike[str],
    *,
    fov: Any = None,
    shape: int | Sequence[int] | None = None,
    source: str | int | None = None,
) -> Visibilities:
    """Stokes I from every channel and IF of a UVFITS file, without what is flagged.

    `fov` is the side of the image, such as "60mas", and `shape` its pixels; by default they follow
    from the baselines. `source` is a name or a number, for a file with several.
    """
    path = Path(path)
    if path.is_dir():
        raise ValueError(
            f"{path} is a folder, not UVFITS. For a Measurement Set, run CASA's exportuvfits"
        )
    with open_fits(path) as hdus:
        hdu = hdus[0]
        if not isinstance(hdu, fits.GroupsHDU):
            raise ValueError(f"{path} is not UVFITS: {_what_else(hdus)}")
        if not hdu.header["GCOUNT"]:
            raise ValueError(f"{path} holds no visibilities")
        axes = _axes(hdu.header, path)
        numbers = _parameter(hdu, "SOURCE")
        rows, entry = rows_of_source(hdus, numbers, source, path)
        rows = rows & _is_cross_correlation(hdu)
        if not rows.any():
            raise ValueError(f"{path} holds only autocorrelations, which say nothing of an image")
        values, weights = _stokes_i(hdu, axes, rows, path)
        frequencies = _frequencies(hdus, axes, rows, entry, path)
        seconds = [_parameter(hdu, name) for name in ("UU", "VV", "WW")]
        if seconds[0] is None or seconds[1] is None:
            raise ValueError(f"{path} lacks the baselines: it has no parameters UU and VV")
        if any(name.upper().endswith("NCP") for name in hdu.parnames):
            raise ValueError(f"{path} has baselines in the NCP projection: convert them to SIN")
        # Baselines are stored in light-seconds.
        uvw = np.stack(
            [
                frequencies * (0 if s is None else s[rows, None, None]) + 0 * weights
                for s in seconds
            ],
            -1,
        )
        centre = phase_centre(hdus, axes, entry, path)
        unit = stated_unit(hdu.header)
        name = str(hdu.header.get("OBJECT") or "") if entry is None else str(entry["SOURCE"])

    used = (weights > 0) & np.isfinite(uvw).all(axis=-1) & uvw[..., :2].any(axis=-1)
    if not used.any():
        cause = "have no baseline" if weights.any() else "are flagged"
        raise ValueError(
            f"all {weights.size:,} Stokes I samples in {path} {cause}, so there is nothing to image"
            + (
                ": each has a weight that is not positive, or a value that is not finite"
                * (not weights.any())
            )
        )
    return Visibilities(
        source=str(path),
        name=name.strip(),
        uvw=uvw[used],
        visibilities=values[used],
        sigma=weights[used] ** -0.5,
        frequency=float(np.average(np.broadcast_to(frequencies, used.shape), weights=weights)),
        left_out=int(used.size - used.sum()),
        centre=centre,
        flux_unit=_UNITS.get(unit.upper(), unit),
        fov=fov,
        shape=shape,
    )


def _what_else(hdus: fits.HDUList) -> str:
    names = {hdu.name for hdu in hdus}
    if names & {"UV_DATA", "AIPS UV"}:
        return "its visibilities are in a table, as in FITS-IDI. Export them as random groups"
    return "it has no random groups. For an image, use ift.read or `ift reconstruct`"


def _axes(header: fits.Header, path: Path) -> dict[str, int]:
    """The FITS number of each axis, by its type."""
    axes = {}
    for number in range(2, header["NAXIS"] + 1):
        kind = keyword(header, f"CTYPE{number}").split("-")[0]
        axes[kind] = number
        if kind not in ("COMPLEX", "STOKES", "FREQ", "IF") and header[f"NAXIS{number}"] > 1:
            raise ValueError(f"{path} has an axis {kind!r} that UVFITS does not define")
    if missing := [kind for kind in ("COMPLEX", "STOKES", "FREQ") if kind not in axes]:
        raise ValueError(f"{path} is not UVFITS: it has no {missing[0]} axis")
    if header[f"NAXIS{axes['COMPLEX']}"] not in (2, 3):
        raise ValueError(f"{path} holds compressed visibilities: export them uncompressed")
    return axes


def _axis_values(header: fits.Header, number: int) -> Array:
    steps = np.arange(1, header[f"NAXIS{number}"] + 1) - header.get(f"CRPIX{number}", 1)
    return header.get(f"CRVAL{number}", 0) + steps * header.get(f"CDELT{number}", 1)


def _parameter(hdu: fits.GroupsHDU, name: str) -> Array | None:
    """A random parameter. One that is stored twice, for precision, is the sum of the two."""
    found = [i for i, stored in enumerate(hdu.parnames) if stored.upper().split("-")[0] == name]
    return np.sum([hdu.data.par(i) for i in found], axis=0, dtype=float) if found else None


def _is_cross_correlation(hdu: fits.GroupsHDU) -> Array:
    first, second, code = (_parameter(hdu, n) for n in ("ANTENNA1", "ANTENNA2", "BASELINE"))
    if first is not None and second is not None:
        return first != second
    if code is None:
        return np.ones(len(hdu.data), bool)
    # The code is 256 a + b, or 2048 a + b + 65536 in large arrays; its fraction is the subarray.
    code = np.floor(code)
    return np.not_equal(
        *np.where(code > 65536, np.divmod(code - 65536, 2048), np.divmod(code, 256))
    )


def _stokes_i(hdu: Any, axes: dict[str, int], rows: Array, path: Path) -> tuple[Array, Array]:
    """Values and weights 1/σ² of shape (rows, IFs, channels), with weight 0 where there is none."""
    codes = np.round(_axis_values(hdu.header, axes["STOKES"]))
    hands = next((h for c in _TOTAL_INTENSITY if len(h := np.flatnonzero(np.isin(codes, c)))), None)
    if hands is None:
        raise ValueError(f"{path} has no total intensity: none of I, RR, LL, XX and YY")
    stored = hdu.data.data
    order = [stored.ndim + 1 - axes[k] for k in ("IF", "FREQ", "STOKES", "COMPLEX") if k in axes]
    stored = np.moveaxis(stored, order, range(-len(order), 0))
    stored = stored.reshape(len(stored), -1, *stored.shape[-3:])
    if (count := int(rows.sum()) * stored.shape[1] * stored.shape[2]) > MAX_SAMPLES:
        raise ValueError(
            f"{path} has {count:,} samples, and the limit is {MAX_SAMPLES:,}: average its channels"
        )
    total: Any = 0j
    variance, present = 0.0, 0
    for hand in hands:
        parts = stored[rows, :, :, hand].astype(float)
        weight = parts[..., 2] if parts.shape[-1] == 3 else np.ones(parts.shape[:-1])
        good = (weight > 0) & np.isfinite(parts).all(axis=-1)
        total = total + np.where(good, parts[..., 0], 0) + 1j * np.where(good, parts[..., 1], 0)
        variance = variance + good / np.where(good, weight, 1)
        present = present + good
    # The plain mean of the hands, in which polarisation cancels; or the one that is left.
    return total / np.maximum(present, 1), present**2 / np.where(present, variance, 1)


def _frequencies(
    hdus: fits.HDUList, axes: dict[str, int], rows: Array, entry: Any, path: Path
) -> Array:
    """In hertz, in an array that broadcasts to (rows, IFs, channels)."""
    header, axis = hdus[0].header, axes["FREQ"]
    bands = header[f"NAXIS{axes['IF']}"] if "IF" in axes else 1
    setups = _parameter(hdus[0], "FREQSEL")
    reference, step = header.get(f"CRVAL{axis}", 0), header.get(f"CDELT{axis}", 1)
    offsets, widths = frequency_offsets(
        hdus, None if setups is None else setups[rows], bands, step, entry, path
    )
    channels = np.arange(1, header[f"NAXIS{axis}"] + 1) - header.get(f"CRPIX{axis}", 1)
    frequencies = reference + offsets[..., None] + widths[..., None] * channels
    if not np.all(frequencies > 0):
        raise ValueError(f"{path} gives a frequency of {frequencies.min():g} Hz")
    return frequencies
