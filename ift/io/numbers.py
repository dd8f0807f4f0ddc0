"""Numbers as people and spreadsheets write them."""

import math
import re
import unicodedata
from collections.abc import Iterable

_MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "-", "--", "?", "."})


def _number_pattern(mark: str, separators: str) -> re.Pattern[str]:
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:[{separators}][0-9]{{3}})+"
    return re.compile(rf"[+-]?(?:(?:{whole})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)([eE][+-]?[0-9]+)?")


# For each decimal mark, what may stand between thousands.
_THOUSANDS = {".": ", '’", ",": ". '’"}
_PATTERNS = {mark: _number_pattern(mark, others) for mark, others in _THOUSANDS.items()}
_TO_PYTHON = {mark: str.maketrans(mark, ".", others) for mark, others in _THOUSANDS.items()}


def plain(cell: str) -> str:
    """The cell with full-width digits, no-break spaces and typographic minus signs made plain."""
    if cell.isascii():
        return cell
    return unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-")


def is_missing(cell: str) -> bool:
    return cell.casefold() in _MISSING


def parse_numbers(cells: Iterable[str], mark: str) -> list[float]:
    """The cells as numbers with this decimal mark, up to the first that is no finite number."""
    numbers = []
    for cell in map(plain, cells):
        if not _PATTERNS[mark].fullmatch(cell):
            break
        if not math.isfinite(number := float(cell.translate(_TO_PYTHON[mark]))):
            break
        numbers.append(number)
    return numbers


def fitting_marks(cell: str) -> set[str]:
    """The decimal marks under which `cell` is a number: both for 12 and for 1,234."""
    return {mark for mark in _PATTERNS if parse_numbers([cell], mark)}
