"""Dates as people and spreadsheets write them."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

from ift.io.numbers import plain

_ISO = "ISO 8601"
_DAYS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d/%m/%y", "%m/%d/%y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y"),
)
_TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_MONTHS = ("%Y-%m", "%Y/%m", "%m/%Y", "%b %Y", "%B %Y", "%b-%Y")
_FORMATS = (_ISO, *(day + time for day in _DAYS for time in _TIMES), *_MONTHS)

_MONTH_NAME = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE_START = re.compile(
    rf"\d{{1,4}}[-/]\d|\d+\.\d+\.\d|(\d\d?[ -])?{_MONTH_NAME}[ -]\d", re.IGNORECASE
)
_COMPACT_DATE = re.compile(r"(18|19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")


def looks_like_date(cell: str) -> bool:
    return _DATE_START.match(cell) is not None


def are_compact_dates(cells: Sequence[str]) -> bool:
    """Whether every cell is like 20240131, which as a number would jump at each month's end."""
    return all(_COMPACT_DATE.fullmatch(cell) for cell in cells)


def parse_date(cell: str, date_format: str) -> datetime | None:
    """The moment that `cell` spells in this format, in UTC if it names a zone; or None."""
    cell = plain(cell)
    try:
        if date_format == _ISO:
            moment = datetime.fromisoformat(cell)
        else:
            moment = datetime.strptime(cell, date_format)
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except ValueError, OverflowError, re.error:
        return None


def fitting_formats(cell: str) -> list[str]:
    """The formats under which `cell` is a date: two for 01/02/2024."""
    if parse_date(cell, _ISO):
        return [_ISO]
    return [date_format for date_format in _FORMATS if parse_date(cell, date_format)]
