"""Which columns of a table are the coordinates, the values and their errors."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ift.io.table import TextTable, folded, listed

_SPACE_NAMES = {
    **dict.fromkeys(["x", "lon", "long", "longitude", "easting"], 0),
    **dict.fromkeys(["y", "lat", "latitude", "northing"], 1),
    "z": 2,
}
_TIME_NAMES = {"t", "time", "date", "datetime", "timestamp", "year", "mjd", "jd"}
_COUNT_NAMES = {"count", "counts", "n", "number", "abundance", "individuals"}
_SIGMA_NAMES = {"sigma", "error", "err", "yerr", "uncertainty"}


class Columns(NamedTuple):
    """Indices of columns. Without `x`, the rows are evenly spaced samples."""

    x: list[int]
    value: int
    sigma: int | None


def choose_columns(
    table: TextTable, x: Sequence[str | int], value: str | int | None, others: Sequence[str] = ()
) -> Columns:
    """The columns that the user named, and the rest where the table leaves no doubt.

    `others` are columns that are already in use, such as a mask.
    """
    axes = [table.find(name) for name in x]
    chosen = [] if value is None else [table.find(value)]
    taken = [*axes, *chosen, *map(table.find, others)]
    if repeated := [table.names[index] for index in taken if taken.count(index) > 1]:
        raise ValueError(f"{table.path}: the column {repeated[0]!r} is given for two purposes")

    free = [i for i in range(len(table.names)) if i not in taken and table.holds_values(i)]
    sigmas = [i for i in free if _word(table, i) in _SIGMA_NAMES]
    free = [i for i in free if i not in sigmas]
    if not axes and len(free) + len(chosen) > 1:
        axes = _likely_axes(table, free, value_is_among=not chosen)
    values = chosen or [i for i in free if i not in axes and not table.holds_dates(i)]
    if len(values) != 1:
        raise _undecided(table, "the values with --value")
    empty = [name for i, name in enumerate(table.names) if table.is_empty(i)]
    if empty and not chosen and _word(table, values[0]) in _SPACE_NAMES:
        # Otherwise "x, y, zinc" without its measurements would pass for a curve y(x).
        raise ValueError(
            f"{table.path}: the column {empty[0]!r} is empty: fill it, or give --value"
        )
    # Beside several measured columns, one called "error" may belong to any of them.
    sure = len(sigmas) == 1 and set(free) <= {*axes, *values}
    return Columns(axes, values[0], sigmas[0] if sure else None)


def count_column(table: TextTable) -> str | None:
    """The column whose name says that it holds counts, if there is one."""
    found = [name for i, name in enumerate(table.names) if _word(table, i) in _COUNT_NAMES]
    if len(found) > 1:
        raise _undecided(table, "the counts with --value")
    return found[0] if found else None


def coordinate_columns(
    table: TextTable, x: Sequence[str | int], others: Sequence[str]
) -> list[int]:
    """The columns `x`, or else those that are named like coordinates and are not among `others`."""
    if x:
        return [table.find(name) for name in ([x] if isinstance(x, str | int) else x)]
    taken = [table.find(name) for name in others if table.has(name)]
    free = [i for i in range(len(table.names)) if i not in taken and table.holds_values(i)]
    if not free:
        raise _undecided(table, "each coordinate with --x")
    return _likely_axes(table, free, value_is_among=False)


def _likely_axes(table: TextTable, free: list[int], *, value_is_among: bool) -> list[int]:
    times = [i for i in free if table.holds_dates(i)] or [
        i for i in free if _word(table, i) in _TIME_NAMES
    ]
    places = [i for i in free if _word(table, i) in _SPACE_NAMES]
    places.sort(key=lambda index: _SPACE_NAMES[_word(table, index)])
    if value_is_among and places and set(free) == {*times, *places}:
        # As in "x, y" and "t, y": the last coordinate is what was measured.
        places.pop()
    if len(times) == 1 and not places:
        return times
    if places and not times:
        return places
    if not times and len(free) == 1 + value_is_among:
        return free[:1]
    raise _undecided(table, "each coordinate with --x, and the values with --value")


def _word(table: TextTable, index: int) -> str:
    """A column's name without a unit in brackets."""
    return re.split(r" ?[(\[]", folded(table.names[index]))[0]


def _undecided(table: TextTable, what: str) -> ValueError:
    return ValueError(f"{table.path} has the columns {listed(table.names)}: choose {what}")
