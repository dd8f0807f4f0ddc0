"""An image that stays in its file, and is read only in the parts that are asked for."""

import os
from copy import copy
from pathlib import Path
from typing import Any, Self

import numpy as np

from ift.io.arrays import mapped_npy, without_infinities
from ift.io.fitsfile import choose_hdu, is_healpix, open_fits, stated_unit
from ift.io.image import physical_values, sky_wcs
from ift.io.reading import existing, file_and_part, is_map_file, refuse_options
from ift.runtime import Array
from ift.spaces import RGSpace


class ImageFile:
    """A FITS or .npy image or cube. `np.asarray(image[:100, :100])` reads just those pixels.

    `space`, `wcs` and `unit` are those of `ift.read`. A slice holds only the file's name, so it is
    cheap to send to a worker, which must see the file under the same path.
    """

    def __init__(self, path: str | os.PathLike[str], hdu: str | int | None = None) -> None:
        path = existing(Path(path))
        self.source, self.unit, self.wcs, self._index = str(path), "", None, None
        if not is_map_file(path):
            raise ValueError(f"{path} is not a FITS or .npy image")
        if path.suffix.lower() == ".npy":
            refuse_options(path, hdu=hdu)
            stored = mapped_npy(path).shape or (1,)
        else:
            with open_fits(path) as hdus:
                self._index = index = choose_hdu(hdus, hdu, path)
                if is_healpix(hdus[index]):
                    raise ValueError(f"{path} is a HEALPix map, which cannot be read in tiles")
                self.source += f"[{index}]" if index else ""
                self.unit = stated_unit(hdus[index].header)
                stored, self.wcs = hdus[index].shape, sky_wcs(hdus, index, self.source)
        self._path, self._stamp = path.absolute(), _stamp(path)
        self._axes = [axis for axis, length in enumerate(stored) if length > 1] or [0]
        self._lines = [range(length) for length in stored]

    @classmethod
    def named(cls, name: str, beside: ImageFile) -> Self:
        """A mask or a map of σ: FILE, FILE[HDU], or an HDU of the file that it lies `beside`."""
        file, part = file_and_part(name)
        if not file.is_file() and not is_map_file(file) and beside._index is not None:
            file, part = beside._path, name
        other = cls(file, part)
        if other.shape != beside.shape:
            raise ValueError(
                f"{name} has the shape {other.shape}, but {beside.source} has {beside.shape}"
            )
        return other

    @property
    def shape(self) -> tuple[int, ...]:
        """Without the file's axes of length 1."""
        return tuple(len(self._lines[axis]) for axis in self._axes)

    @property
    def space(self) -> RGSpace:
        """The pixels, with their centres at 0, 1, … in the whole image."""
        starts = [self._lines[axis].start - 0.5 for axis in self._axes]
        return RGSpace(self.shape, 1.0, origin=starts)

    def __getitem__(self, window: slice | tuple[slice, ...]) -> Self:
        cuts = window if isinstance(window, tuple) else (window,)
        is_plain = all(isinstance(cut, slice) and cut.step in (None, 1) for cut in cuts)
        if not is_plain or len(cuts) > len(self._axes):
            raise IndexError("an ImageFile takes a slice without a step for each of its axes")
        part = copy(self)
        part.wcs, part._lines = None, list(self._lines)
        for axis, cut in zip(self._axes, cuts, strict=False):
            part._lines[axis] = self._lines[axis][cut]
        return part

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if _stamp(self._path) != self._stamp:
            raise ValueError(f"{self._path} has changed since it was opened")
        window = tuple(slice(line.start, line.stop) for line in self._lines)
        if 0 in self.shape:
            values = np.empty(self.shape)
        elif self._index is None:
            values = np.array(mapped_npy(self._path)[window], float)
        else:
            with open_fits(self._path) as hdus:
                hdu = hdus[self._index]
                values = physical_values(hdu.section[window], hdu.header)
        return np.asarray(without_infinities(values).reshape(self.shape), dtype)

    def __repr__(self) -> str:
        return f"ImageFile({self.source}, shape {self.shape})"


def _stamp(path: Path) -> tuple[int, int]:
    """In whole seconds, on which the machines that share a disk agree."""
    status = path.stat()
    return status.st_size, int(status.st_mtime)
