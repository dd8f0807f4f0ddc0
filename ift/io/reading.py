"""`ift.read`: one entry for tables, images and sky maps, with their masks and errors."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ift.io.arrays import read_npy
from ift.io.columns import choose_columns
from ift.io.dataset import Dataset
from ift.io.fitsfile import choose_hdu, is_healpix, open_fits
from ift.io.gridding import resampled
from ift.io.healpix import HealpixForm, read_healpix
from ift.io.image import ImageForm, read_image
from ift.io.points import read_points
from ift.io.table import TextTable
from ift.runtime import Array
from ift.spaces import HPSpace, RGSpace

# A number, an array, a file, "FILE[PART]", or a column or HDU of the data's own file.
type Companion = float | Array | str | os.PathLike[str]

_FITS_NAME = re.compile(r".*\.(fits?|fts|fz|uvfits)(\.(gz|bz2))?", re.IGNORECASE)
_NOT_READ = {
    ".uvfits": "holds visibilities, not an image: use `ift resolve`, or ift.read_uvfits",
    ".npz": "is an archive of arrays: ift.load opens results; save other arrays as .npy",
    **dict.fromkeys([".xlsx", ".xls", ".ods"], "is a spreadsheet: save it as 'CSV UTF-8'"),
}


def read(
    path: str | os.PathLike[str],
    *,
    x: str | int | Sequence[str | int] = (),
    value: str | int | None = None,
    sigma: Companion | None = None,
    mask: Companion | None = None,
    shape: int | Sequence[int] | None = None,
    hdu: str | int | None = None,
    missing: float | Sequence[float] = (),
    decimal: str | None = None,
    date_format: str | None = None,
) -> Dataset:
    """Read a table, a FITS image or cube, a HEALPix map or a .npy array.

    `x` and `value` choose columns, and `hdu` a FITS extension. `sigma` (the noise level) and `mask`
    (non-zero keeps a value) are each a number, an array, a file, or a column or HDU of this file.
    `shape` gives the cells of `.space` in array order, along its longest axis, or as an nside.
    `missing` are values that stand for no data. `decimal` and `date_format` settle doubtful tables.
    """
    path = existing(Path(path))
    x = [x] if isinstance(x, str | int) else x
    shape = [int(shape)] if isinstance(shape, int | np.integer) else shape
    table = None
    if is_map_file(path):
        refuse_options(path, x=x, decimal=decimal, date_format=date_format)
        dataset = read_map(path, hdu=hdu, value=value)
        dataset = dataset if shape is None else _regridded(dataset, shape)
    else:
        refuse_options(path, hdu=hdu)
        table = TextTable(path, decimal=decimal, date_format=date_format)
        in_use = [name for name in (sigma, mask) if isinstance(name, str) and table.has(name)]
        columns = choose_columns(table, x, value, in_use)
        _check_shape(shape, len(columns.x) or 1)
        dataset = read_points(table, columns, shape)
        if sigma is None and columns.sigma is not None:
            sigma = table.names[columns.sigma]

    for marker in np.atleast_1d(missing):
        dataset = dataset.masked(~np.isclose(dataset.values, marker, rtol=1e-7, atol=0))
    if mask is not None:
        dataset = dataset.masked(np.asarray(read_beside(mask, dataset, path, table)))
    if sigma is not None:
        dataset = dataset.with_sigma(read_beside(sigma, dataset, path, table))
    return dataset


def is_map_file(path: Path) -> bool:
    """Whether the name is that of a FITS or .npy file; anything else is taken for a table."""
    return bool(_FITS_NAME.fullmatch(path.name)) or path.suffix.lower() == ".npy"


def read_map(
    path: Path, *, hdu: str | int | None = None, value: str | int | None = None
) -> Dataset:
    """An image, cube or HEALPix map, on its own pixels."""
    if path.suffix.lower() == ".npy":
        refuse_options(path, hdu=hdu, value=value)
        return read_npy(path)
    with open_fits(path) as hdus:
        index = choose_hdu(hdus, hdu, path)
        if is_healpix(hdus[index]):
            return read_healpix(hdus[index], value, str(path))
        refuse_options(path, value=value)
        return read_image(hdus, index, f"{path}[{index}]" if index else str(path))


def file_and_part(name: str) -> tuple[Path, str | None]:
    """From FILE or FILE[PART], where a part is an HDU or a column."""
    if not Path(name).is_file() and (match := re.fullmatch(r"(.+)\[(.+)\]", name)):
        return Path(match[1]), match[2]
    return Path(name), None


def read_beside(
    companion: Companion, dataset: Dataset, path: Path, table: TextTable | None = None
) -> float | Array:
    """A number, or one for each of the values that were read from `path`: a mask, errors, etc."""
    if not isinstance(companion, str | os.PathLike):
        return companion if np.ndim(companion) == 0 else _fitted(companion, "the array", dataset)
    name = os.fspath(companion)
    if table is not None and isinstance(companion, str) and table.has(name):
        return table.numbers(table.find(name))
    file, part = file_and_part(name)
    if not file.is_file():
        has_parts = table is not None or _FITS_NAME.fullmatch(path.name)
        if not has_parts or is_map_file(file) or file.suffix.lower() in (".csv", ".txt"):
            existing(file)
        if table is not None:
            table.find(name)
        file, part = path, name

    if not is_map_file(file):
        other = TextTable(file)
        index = choose_columns(other, (), part).value if part or len(other.names) > 1 else 0
        return _fitted(other.numbers(index), name, dataset)
    on_sphere = isinstance(dataset.pixels, HPSpace)
    found = read_map(file, value=part) if on_sphere else read_map(file, hdu=part)
    if on_sphere != isinstance(found.pixels, HPSpace):
        raise ValueError(f"{name} and {dataset.source} must both be HEALPix FITS maps, or neither")
    if len({found.frame, dataset.frame} - {""}) > 1:
        raise ValueError(
            f"{name} is in {found.frame} coordinates, but {dataset.source} in {dataset.frame} ones"
        )
    return _fitted(found.values, name, dataset)


def _fitted(values: Companion, name: str, dataset: Dataset) -> Array:
    array = np.asarray(values, dtype=float)
    if array.shape != dataset.values.shape:
        raise ValueError(
            f"{name} has the shape {array.shape}, but {dataset.source} has {dataset.values.shape}"
        )
    return array


def _regridded(dataset: Dataset, shape: Sequence[int]) -> Dataset:
    _check_shape(shape, dataset.values.ndim)
    if isinstance(dataset.form, HealpixForm):
        return replace(dataset, space=dataset.form.space_of(shape[0], "--shape"))
    assert isinstance(dataset.pixels, RGSpace)
    grid = resampled(dataset.pixels, shape)
    if isinstance(dataset.form, ImageForm):
        # A grid that cannot be written is refused now, before any work is done on it.
        dataset.form.header_for(grid.shape)
    return replace(dataset, space=grid)


def _check_shape(shape: Sequence[int] | None, ndim: int) -> None:
    if shape is not None and (len(shape) not in (1, ndim) or min(shape) < 2):
        raise ValueError(
            f"--shape takes one number, or one for each axis (here {ndim}), and each is at least 2"
        )


def existing(path: Path) -> Path:
    if not path.is_file():
        problem = "is a folder, not a file" if path.is_dir() else "does not exist"
        raise FileNotFoundError(f"{path} {problem}")
    if reason := _NOT_READ.get(path.suffix.lower()):
        raise ValueError(f"{path} {reason}")
    return path


def refuse_options(path: Path, **options: object) -> None:
    for name, option in options.items():
        if option not in (None, (), []):
            raise ValueError(f"--{name.replace('_', '-')} does not apply to a file like {path}")
