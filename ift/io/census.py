"""Counts from a file: plots, the positions of individuals, an image or a sky map."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ift.io.columns import coordinate_columns, count_column
from ift.io.counts import Census, census_of_map, checked_census
from ift.io.dataset import Dataset
from ift.io.gridding import lattice, resampled
from ift.io.points import TableForm, read_positions
from ift.io.reading import Companion, is_map_file, read, read_beside, read_map, refuse_options
from ift.io.table import TextTable, listed
from ift.operators import Integration
from ift.runtime import Array
from ift.spaces import RGSpace

_CELLS_PER_PLOT_SIDE = 4
_CELLS_ROUND_PLOTS = (1 << 10, 1 << 16)
_INDIVIDUALS_PER_CELL = 2
_CELLS_FOR_INDIVIDUALS = (1 << 6, 1 << 16)


def read_census(
    path: str | os.PathLike[str],
    *,
    value: str | int | None = None,
    area: float | str | None = None,
    exposure: Companion | None = None,
    window: Sequence[float] | None = None,
    shape: int | Sequence[int] | None = None,
    **reading: Any,
) -> Census:
    """Read counts for `D3POLight`. Options that are not named here are those of `ift.read`.

    A table with counts in `value` lists square plots of `area` by their centres; any other table
    lists individuals. `window` is the region (x low, x high, y low, y high, ...) that individuals
    were sought in, or that is mapped round plots. `exposure` multiplies the expected counts.
    """
    path = Path(path)
    window, shape = (None if x is None else np.ravel(x).tolist() for x in (window, shape))
    if is_map_file(path) or not path.is_file():
        dataset = read(path, value=value, shape=shape, **reading)
        refuse_options(path, area=area, window=window)
        return census_of_map(
            dataset, 1.0 if exposure is None else read_beside(exposure, dataset, path)
        )
    table = TextTable(path, decimal=reading.get("decimal"), date_format=reading.get("date_format"))
    value = count_column(table) if value is None else value
    if value is None and area is None:
        refuse_options(path, **{name: reading.get(name) for name in ("hdu", "mask", "missing")})
        return _from_individuals(table, reading.get("x", ()), exposure, window, shape)

    area = "area" if area is None and table.has("area") else area
    used = [name for name in (value, area, exposure, reading.get("mask")) if isinstance(name, str)]
    reading["x"] = [i + 1 for i in coordinate_columns(table, reading.get("x", ()), used)]
    plots = read(path, value=value, **reading)
    areas = _lattice_area(plots) if area is None else read_beside(area, plots, path, table)
    effort = 1.0 if exposure is None else read_beside(exposure, plots, path, table)
    return _from_plots(plots, areas, effort, window, shape)


def _from_plots(plots: Dataset, areas: Any, exposure: Any, window: Any, shape: Any) -> Census:
    assert plots.positions is not None
    areas = np.broadcast_to(areas, plots.values.shape)
    plots.refuse(plots.seen & ~(np.isfinite(areas) & (areas > 0)), areas, "areas are not positive")
    # Rows without a count get the box of one that has, and are masked later.
    rows = np.where(plots.seen, np.arange(len(areas)), np.argmax(plots.seen))
    ndim = plots.positions.shape[1]
    half = areas[rows, None] ** (1 / ndim) / 2
    boxes = np.stack([plots.positions[rows] - half, plots.positions[rows] + half], axis=1)
    corners = _corners(window, ndim) if window else np.array([boxes.min((0, 1)), boxes.max((0, 1))])

    plots_in_box = np.prod(corners[1] - corners[0]) / np.median(areas[rows])
    per_side = np.ceil((_CELLS_ROUND_PLOTS[0] / plots_in_box) ** (1 / ndim))
    cells = np.clip(per_side, 1, _CELLS_PER_PLOT_SIDE) ** ndim * plots_in_box
    space = _grid(corners, shape, min(cells, max(_CELLS_ROUND_PLOTS[1], 2 * len(rows))))
    return checked_census(replace(plots, space=space), Integration(space, boxes), exposure)


def _from_individuals(table: TextTable, x: Any, exposure: Any, window: Any, shape: Any) -> Census:
    columns = coordinate_columns(table, x, [])
    axes, positions = read_positions(table, columns)
    placed = np.isfinite(positions).all(axis=1)
    if not placed.all():
        raise ValueError(f"{table.path}, line {table.lines[~placed][0]}: a coordinate is missing")
    if window:
        corners = _corners(window, len(axes))
    else:
        low, high = positions.min(axis=0), positions.max(axis=0)
        if (low == high).any():
            raise ValueError(f"{table.path}: the positions span no area, so give --window")
        _refuse_plots(table, columns, positions)
        # The edge of a uniform sample lies one mean spacing beyond its last point.
        corners = np.array([low, high]) + np.outer([-1, 1], (high - low) / (len(positions) - 1))
    effort = (
        read_map(Path(exposure)).values if isinstance(exposure, str | os.PathLike) else exposure
    )
    if np.ndim(effort) not in (0, len(axes)):
        raise ValueError(f"the exposure must be a map of the window, with {len(axes)} axes")
    cells = np.clip(len(positions) / _INDIVIDUALS_PER_CELL, *_CELLS_FOR_INDIVIDUALS)
    pixels = _grid(corners, np.shape(effort) or shape, cells)

    counts = np.histogramdd(positions, pixels.shape, corners.T.tolist())[0]
    if outside := len(positions) - int(counts.sum()):
        warnings.warn(
            f"{outside} individuals lie outside the window and are left out", stacklevel=3
        )
    dataset = Dataset(
        source=str(table.path),
        space=resampled(pixels, shape) if shape and np.ndim(effort) else pixels,
        pixels=pixels,
        values=counts,
        form=_BinnedForm(axes),
        axes=axes,
    )
    return replace(census_of_map(dataset, 1.0 if effort is None else effort), of_individuals=True)


def _refuse_plots(table: TextTable, columns: list[int], positions: Array) -> None:
    """Plots whose counts were not named would each be taken for one individual."""
    others = [n for i, n in enumerate(table.names) if i not in columns and table.holds_values(i)]
    if others and len(np.unique(positions, axis=0)) == len(positions) and lattice(positions):
        raise ValueError(
            f"the rows of {table.path} lie on a lattice, like plots: choose their counts among "
            f"{listed(others)} with --value, or give --window if each row is one individual"
        )


class _BinnedForm(TableForm):
    def locate(self, index: tuple[int, ...]) -> str:
        return f"cell {list(index)}"


def _lattice_area(plots: Dataset) -> float:
    """The area of plots that tile a region, as those on a square lattice are taken to."""
    assert plots.positions is not None
    grid = lattice(np.unique(plots.positions[np.isfinite(plots.positions).all(axis=1)], axis=0))
    if grid is None or np.ptp(grid.distances) > 1e-6 * grid.distances[0]:
        raise ValueError(f"{plots.source}: give the plots' size with --area, a number or a column")
    area = float(np.prod(grid.distances))
    warnings.warn(
        f"the plots are taken to touch, with an area of {area:g}: see --area", stacklevel=3
    )
    return area


def _corners(window: Sequence[float], ndim: int) -> Array:
    """The low and the high corner, in array order."""
    limits = np.asarray(window, float)
    if (
        limits.size != 2 * ndim
        or not np.all(np.isfinite(limits))
        or (limits[::2] >= limits[1::2]).any()
    ):
        raise ValueError(f"--window takes a low and a high limit for each of {ndim} coordinates")
    return limits.reshape(ndim, 2)[::-1].T


def _grid(corners: Array, shape: Sequence[int] | None, cells: float) -> RGSpace:
    """The box with `shape`, or else with about so many `cells` that are nearly square."""
    sides = corners[1] - corners[0]
    if not shape:
        shape = np.maximum(np.round(sides * (cells / np.prod(sides)) ** (1 / len(sides))), 1)
    elif len(shape) not in (1, len(sides)) or min(shape) < 1:
        raise ValueError(f"--shape takes one positive number, or one for each of {len(sides)} axes")
    return resampled(RGSpace([1] * len(sides), sides, origin=corners[0]), list(map(int, shape)))
