"""Finding the header and the rows in a file of delimited text."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import filterfalse, islice
from pathlib import Path
from typing import NamedTuple

from ift.io.dates import looks_like_date
from ift.io.limits import MAX_TABLE_BYTES
from ift.io.numbers import fitting_marks, is_missing

# The layout is judged from this many rows at the top.
_SAMPLE_ROWS = 1000
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt|mean|average):?", re.IGNORECASE)


class Row(NamedTuple):
    line: int
    cells: list[str]


def is_value(cell: str) -> bool:
    return bool(fitting_marks(cell)) or looks_like_date(cell)


def read_rows(path: Path) -> tuple[list[str], list[Row]]:
    """The column names, and the rows of data with one cell for each name."""
    text = _text_of(path)
    try:
        rows = list(_split(text, _separator_of(text)))
    except csv.Error as error:
        raise ValueError(f"{path} is not a well-formed table: {error}") from error
    columns = _value_columns(list(islice(filterfalse(_is_comment, rows), _SAMPLE_ROWS)))
    written = [row for row in rows if not _is_comment(row, numbers_first=0 in columns)]
    start = next((i for i, row in enumerate(written) if _is_data(row, columns)), None)
    if start is None:
        raise ValueError(f"{path} has no rows of numbers")

    if start > 0:
        header = _header_among(written[:start])
    else:
        header = _header_in_comment(rows[: rows.index(written[0])], written[0])
    body = [row for row in written[:start] if _is_flawed_data(row, header, path)] + written[start:]
    names = _names_for(header, body, path)
    for label in filter(_TOTAL.fullmatch, body[-1].cells):
        if sum(label in row.cells for row in body) == 1:
            raise ValueError(f"{path}, line {body[-1].line}: {label!r} is not data: delete the row")
    return names, body


def _text_of(path: Path) -> str:
    if (size := path.stat().st_size) > MAX_TABLE_BYTES:
        raise ValueError(f"{path} has {size:,} bytes; the limit for tables is {MAX_TABLE_BYTES:,}")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(
            f"{path} is not UTF-8 text. Tables must be saved as 'CSV UTF-8'; "
            "images must be named .fits or .npy"
        ) from error


def _split(text: str, separator: str, *, strict: bool = True) -> Iterator[Row]:
    """The rows that are not empty."""
    if separator == " ":
        text = re.sub(r"[ \t]+$", "", text, flags=re.MULTILINE).replace("\t", " ")
    reader = csv.reader(
        io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict
    )
    for cells in reader:
        if any(cells := [cell.strip() for cell in cells]):
            yield Row(reader.line_num, cells)


def _separator_of(text: str) -> str:
    """Of the separators that split most rows, the one that leaves the largest share of values."""
    shares: dict[str, float] = {}
    for separator in "\t;|, ":
        rows = islice(_split(text, separator, strict=False), _SAMPLE_ROWS)
        sample = [row.cells for row in rows if not _is_comment(row)]
        # Spaces also stand inside dates and names, so they come last.
        if 2 * sum(len(cells) > 1 for cells in sample) > len(sample) and not (
            separator == " " and shares
        ):
            cells = [cell for row in sample for cell in row if cell]
            shares[separator] = sum(map(is_value, cells)) / len(cells)
    return max(shares, key=lambda separator: shares[separator], default=",")


def _is_comment(row: Row, *, numbers_first: bool = False) -> bool:
    """Whether a row starts with a # that is not a spreadsheet's error or, among text, a label."""
    first = row.cells[0]
    if not first.startswith("#") or re.fullmatch(r"#N/A|#[A-Z/0]+[!?]", first):
        return False
    return numbers_first or not re.fullmatch(r"#\w*\d", first)


def _value_columns(rows: Sequence[Row]) -> list[int]:
    """The columns that hold mostly numbers or dates."""
    votes: Counter[int] = Counter()
    for row in rows:
        if any(values := [is_value(cell) for cell in row.cells]):
            for column, cell in enumerate(row.cells):
                votes[column] += 1 if values[column] else 0 if is_missing(cell) else -1
    return [column for column, vote in votes.items() if vote > 0]


def _is_data(row: Row, columns: Sequence[int]) -> bool:
    cells = [row.cells[column] for column in columns if column < len(row.cells)]
    present = [cell for cell in cells if not is_missing(cell)]
    if 2 * len(cells) <= len(columns):
        return False
    return bool(present) and all(map(is_value, present))


def _header_in_comment(comments: Sequence[Row], first: Row) -> Row:
    """The last comment if it names every column, as NumPy's does; else a header without names."""
    if comments:
        line, cells = comments[-1]
        cells = [cells[0].lstrip("# "), *cells[1:]]
        cells = cells[1:] if len(cells) > len(first.cells) and not cells[0] else cells
        if len(cells) == len(first.cells) and not all(map(is_value, cells)):
            return Row(line, cells)
    return Row(first.line, [""] * len(first.cells))


def _header_among(rows: Sequence[Row]) -> Row:
    """The row with the most distinct words: titles, group names and units have fewer."""

    def rank(index: int) -> tuple[int, int, int]:
        row = rows[index]
        words = {cell for cell in row.cells if not is_missing(cell) and not is_value(cell)}
        # Among equals: the last block of adjacent lines, and its first line.
        return len(words), row.line - index, -index

    return rows[max(range(len(rows)), key=rank)]


def _is_flawed_data(row: Row, header: Row, path: Path) -> bool:
    """Whether a row above the first clean one is data, to be judged when its column is read."""
    if row.line <= header.line:
        return False
    if any(map(is_value, row.cells)) or all(map(is_missing, row.cells)):
        return True
    warnings.warn(f"{path}, line {row.line} holds no numbers, and is taken for units", stacklevel=1)
    return False


def _names_for(header: Row, body: Sequence[Row], path: Path) -> list[str]:
    """The names, once it is sure that no row would shift under them."""
    names = list(header.cells)
    while not names[-1] and not any(any(row.cells[len(names) - 1 :]) for row in body):
        names.pop()
    for row in body:
        if len(row.cells) < len(names) or any(row.cells[len(names) :]):
            raise ValueError(
                f"{path}: the header on line {header.line} has {len(names)} names, but line "
                f"{row.line} has {len(row.cells)} fields, so the columns cannot be told apart. "
                "Give the header one name for each field, and delete lines that are not data"
            )
    return [name or f"column {number}" for number, name in enumerate(names, start=1)]
