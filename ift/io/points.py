"""Tables of values measured at points, and maps written as such tables."""

import csv
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ift.field import Field
from ift.io.axes import Axis, date_axis
from ift.io.columns import Columns
from ift.io.dataset import Dataset
from ift.io.gridding import grid_for
from ift.io.table import TextTable
from ift.runtime import Array

_MOST_AXES = 4


@dataclass(frozen=True, eq=False)
class TableForm:
    """CSV with one row for each cell. `axes` are in array order, and are written in reverse."""

    axes: tuple[Axis, ...]
    lines: Sequence[int] | Array = ()
    suffix = ".csv"

    def write(self, field: Field, path: Path, name: str, unit: str) -> None:
        coordinates = zip(self.axes, field.space.coordinates(), strict=True)
        columns = [_spelled(axis, values.ravel()) for axis, values in coordinates][::-1]
        names = [axis.name for axis in reversed(self.axes)] + [name]
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(map(_inert, names))
            writer.writerows(zip(*columns, field.values.ravel().tolist(), strict=True))

    def locate(self, index: tuple[int, ...]) -> str:
        return f"line {self.lines[index[0]]}"


def read_positions(table: TextTable, columns: Sequence[int]) -> tuple[tuple[Axis, ...], Array]:
    """The axes and the positions, in array order: the first column becomes the last axis."""
    if not columns:
        return (Axis("row"),), np.arange(len(table), dtype=float)[:, None]
    if len(columns) > _MOST_AXES:
        raise ValueError(f"{len(columns)} coordinates were chosen, and the limit is {_MOST_AXES}")
    axes, coordinates = [], []
    for column in reversed(columns):
        name = table.names[column]
        if not table.holds_dates(column):
            axis, values = Axis(name), table.numbers(column)
        elif len(columns) == 1:
            axis, values = date_axis(name, table.dates(column))
        else:
            raise ValueError(
                f"{table.path}: the dates in {name!r} cannot be combined with other coordinates, "
                "because all coordinates must be in one unit"
            )
        axes.append(axis)
        coordinates.append(values)
    return tuple(axes), np.stack(coordinates, axis=-1)


def read_points(table: TextTable, columns: Columns, shape: Sequence[int] | None = None) -> Dataset:
    """The chosen columns, with a grid that holds them; `shape` is in array order."""
    axes, positions = read_positions(table, columns.x)
    values = table.numbers(columns.value)
    placed = np.isfinite(positions).all(axis=1)
    if len(lost := table.lines[~placed & np.isfinite(values)]):
        warnings.warn(
            f"{table.path}: rows without coordinates are left out "
            f"({len(lost)}, the first on line {lost[0]})",
            stacklevel=2,
        )
    for axis, coordinates in zip(axes, positions[placed].T, strict=True):
        if len(np.unique(coordinates)) < 2:
            raise ValueError(f"{table.path}: the coordinate {axis.name!r} needs two or more values")
    return Dataset(
        source=str(table.path),
        space=grid_for(positions[placed], shape),
        values=np.where(placed, values, np.nan),
        positions=positions,
        form=TableForm(axes, table.lines),
        axes=axes,
        quantity=table.names[columns.value],
    )


def _spelled(axis: Axis, coordinates: Array) -> list[str]:
    """Cell centres as text, without the rounding errors of computing them."""
    gaps = np.diff(np.unique(coordinates))
    step = gaps.min() if len(gaps) else 1.0
    if not axis.holds_dates:
        numbers = np.round(coordinates, 7 - int(np.floor(np.log10(step))))
        return [f"{value + 0.0:.15g}" for value in numbers]
    dates = axis.shown(coordinates)
    tolerance = np.diff(axis.shown(np.array([0, step])))[0] / 100
    for unit in ("D", "s", "ms", "us"):
        half = np.timedelta64(1, unit).astype("timedelta64[us]") // 2
        rounded = (dates + half).astype(f"datetime64[{unit}]")
        if np.abs(rounded - dates).max() <= tolerance:
            break
    return np.datetime_as_string(rounded).tolist()


def _inert(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text
