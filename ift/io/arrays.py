"""Plain arrays as images in pixel units, and .npy files."""

from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from ift.field import Field
from ift.io.axes import Axis
from ift.io.dataset import Dataset
from ift.io.limits import check_cells
from ift.runtime import Array
from ift.spaces import RGSpace


@dataclass(frozen=True)
class ArrayForm:
    """A .npy file."""

    suffix = ".npy"

    def write(self, field: Field, path: Path, name: str, unit: str) -> None:
        with path.open("wb") as file:
            np.save(file, field.values, allow_pickle=False)

    def locate(self, index: tuple[int, ...]) -> str:
        return f"pixel {list(index)}"


def pixel_axes(ndim: int, unit: str = "pixel") -> tuple[Axis, ...]:
    """..., z, y, x."""
    names = ["x", "y", "z", *(f"axis {number}" for number in range(4, ndim + 1))]
    return tuple(Axis(name, unit) for name in reversed(names[:ndim]))


def without_infinities(values: Array) -> Array:
    """The same array, in which infinite pixels are now missing."""
    values[np.isinf(values)] = np.nan
    return values


def image_dataset(values: Array, **details: Any) -> Dataset:
    """Floats as an image with pixel centres at 0, 1, ..., without its axes of length 1."""
    values = without_infinities(np.atleast_1d(values.squeeze()))
    pixels = RGSpace(values.shape, 1.0, origin=-0.5)
    return Dataset(
        space=pixels, pixels=pixels, values=values, axes=pixel_axes(values.ndim), **details
    )


def mapped_npy(path: Path) -> Array:
    """The numbers in a .npy file, without reading them."""
    try:
        stored = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, SyntaxError, TokenError) as error:
        raise ValueError(f"{path} is not a .npy file of numbers, or is cut short") from error
    if stored.dtype.kind not in "biuf":
        raise ValueError(f"{path} holds values of type {stored.dtype}, not real numbers")
    if stored.size == 0:
        raise ValueError(f"{path} holds an empty array")
    return stored


def read_npy(path: Path) -> Dataset:
    stored = mapped_npy(path)
    check_cells(stored.shape, path)
    values = np.array(stored, dtype=float, order="C")
    return image_dataset(values, source=str(path), form=ArrayForm())
