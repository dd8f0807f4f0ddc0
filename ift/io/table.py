"""A table whose columns are looked up by name and read as numbers or dates."""

import os
import unicodedata
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ift.io.dates import are_compact_dates, fitting_formats, looks_like_date, parse_date
from ift.io.delimited import is_value, read_rows
from ift.io.numbers import fitting_marks, is_missing, parse_numbers
from ift.runtime import Array

# The kind of a column is judged from this many cells at its top.
_SAMPLE_CELLS = 1000
_TRUTHS = {"true": "1", "yes": "1", "false": "0", "no": "0"}


def folded(name: str) -> str:
    """A name without the differences of letter case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def find_column(wanted: str | int, names: Sequence[str], source: object) -> int:
    """The index of a column given by name, in any letter case, or by its number from 1."""
    wanted = str(wanted)
    matches = [i for i, name in enumerate(names) if name == wanted] or [
        i for i, name in enumerate(names) if folded(name) == folded(wanted)
    ]
    if len(matches) > 1:
        numbers = " or ".join(str(i + 1) for i in matches)
        raise ValueError(f"{source} has several columns {wanted!r}: choose by number, {numbers}")
    if matches:
        return matches[0]
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return int(wanted) - 1
    raise ValueError(f"{source} has no column {wanted!r}; it has {listed(names)}")


def listed(names: Sequence[str], most: int = 20) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more


class TextTable:
    """A CSV or similar file. Only the columns that are asked for need to be clean.

    `decimal` ("." or ",") and `date_format` (as for `strptime`) settle what the file leaves open.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        decimal: str | None = None,
        date_format: str | None = None,
    ) -> None:
        if decimal not in (None, ".", ","):
            raise ValueError(f"the decimal mark is '.' or ',', not {decimal!r}")
        self.path, self._decimal, self._date_format = Path(path), decimal, date_format
        self.names, self._rows = read_rows(self.path)
        self.lines = np.array([row.line for row in self._rows])

    def __len__(self) -> int:
        return len(self._rows)

    def has(self, name: str) -> bool:
        return folded(name) in map(folded, self.names)

    def find(self, column: str | int) -> int:
        """The index of a column, which the other methods take."""
        return find_column(column, self.names, self.path)

    def is_empty(self, index: int) -> bool:
        return not self._sample(index)

    def holds_values(self, index: int) -> bool:
        """Whether the column holds mostly numbers or dates."""
        sample = self._sample(index)
        return 2 * sum(map(is_value, sample)) > len(sample)

    def holds_dates(self, index: int) -> bool:
        if not (sample := self._sample(index)):
            return False
        if self._date_format and parse_date(sample[0], self._date_format):
            return True
        return 2 * sum(map(looks_like_date, sample)) > len(sample) or are_compact_dates(sample)

    def numbers(self, index: int) -> Array:
        """The column as floats, with NaN for missing cells, and 1 and 0 for true and false."""
        cells = self._present(index)
        if all(cell.casefold() in _TRUTHS for cell in cells.values()):
            cells = {row: _TRUTHS[cell.casefold()] for row, cell in cells.items()}
        rows = list(cells)
        readings = {mark: parse_numbers(cells.values(), mark) for mark in self._decimal or ".,"}
        best = max(readings.values(), key=len)
        if len(best) < len(rows):
            row = rows[len(best)]
            problem = "has another decimal mark than expected"
            if not fitting_marks(cells[row]):
                problem = "is not a finite number"
            raise self._error(row, index, f"{problem}: correct it, or leave the cell empty")
        for other in readings.values():
            if len(other) == len(rows) and other != best:
                doubtful = rows[np.argmax(np.not_equal(other, best))]
                best = readings[self._settle_mark(doubtful, index)]
                break
        numbers = np.full(len(self), np.nan)
        numbers[rows] = best
        return numbers

    def dates(self, index: int) -> Array:
        """The column as datetime64, with NaT for missing cells."""
        cells = self._present(index)
        first = next(iter(cells))
        formats = [self._date_format] if self._date_format else fitting_formats(cells[first])
        readings: dict[str, list[Any]] = {date_format: [] for date_format in formats}
        for row, cell in cells.items():
            moments = {date_format: parse_date(cell, date_format) for date_format in readings}
            readings = {key: readings[key] for key, moment in moments.items() if moment}
            if not readings:
                problem = "is not a date like the others" if row != first else "is not a known date"
                raise self._error(row, index, f"{problem}: correct it, or give --date-format")
            for date_format, reading in readings.items():
                reading.append(moments[date_format])
        for row, *choices in zip(cells, *readings.values(), strict=True):
            if len(set(choices)) > 1:
                options = " or ".join(f"--date-format '{key}'" for key in readings)
                raise self._error(
                    row, index, f"may have the day or the month first: give {options}"
                )
        dates = np.full(len(self), np.datetime64("NaT", "us"))
        dates[list(cells)] = next(iter(readings.values()))
        return dates

    def _settle_mark(self, row: int, index: int) -> str:
        """The decimal mark of a column of numbers like 1,234, if the other columns show it."""
        fits = (fitting_marks(cell) for i in range(len(self.names)) for cell in self._sample(i))
        proven = {marks.pop() for marks in fits if len(marks) == 1}
        mark = "," if "," in self._rows[row].cells[index] else "."
        if proven == {mark} or (mark == "." and proven != {","}):
            return mark
        raise self._error(
            row, index, "may hold decimals or thousands: give --decimal ',' or --decimal '.'"
        )

    def _present(self, index: int) -> dict[int, str]:
        cells = enumerate(row.cells[index] for row in self._rows)
        return {row: cell for row, cell in cells if not is_missing(cell)}

    def _sample(self, index: int) -> list[str]:
        cells = (row.cells[index] for row in self._rows)
        return list(islice((cell for cell in cells if not is_missing(cell)), _SAMPLE_CELLS))

    def _error(self, row: int, index: int, problem: str) -> ValueError:
        line, cells = self._rows[row]
        place = f"{self.path}, line {line}, column {self.names[index]!r}"
        return ValueError(f"{place}: {cells[index][:60]!r} {problem}")
