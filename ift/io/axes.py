"""Named coordinates, and the mapping between dates and numbers."""

from dataclasses import dataclass

import numpy as np

from ift.runtime import Array

_EPOCH = np.datetime64("1970-01-01", "us")
_MONTH = np.timedelta64(1, "M")
_DAY = np.timedelta64(86_400_000_000, "us")


@dataclass(frozen=True)
class Axis:
    """A coordinate. One with the `unit` "day" or "month" stands for dates, counted from 1970."""

    name: str
    unit: str = ""

    @property
    def holds_dates(self) -> bool:
        return self.unit in ("day", "month")

    def shown(self, coordinates: Array) -> Array:
        """The coordinates as the user knows them: datetime64 for dates, else unchanged."""
        if not self.holds_dates:
            return coordinates
        if self.unit == "day":
            return _EPOCH + coordinates * _DAY
        whole = np.floor(coordinates)
        month = whole.astype(int).astype("datetime64[M]")
        start, end = month.astype("datetime64[us]"), (month + _MONTH).astype("datetime64[us]")
        return start + (coordinates - whole) * (end - start)


def date_axis(name: str, dates: Array) -> tuple[Axis, Array]:
    """The axis of these dates, and their coordinates; NaT becomes NaN.

    Firsts of months are counted in months, which makes a monthly series evenly spaced.
    """
    months, missing = dates.astype("datetime64[M]"), np.isnat(dates)
    if np.all((months == dates) | missing):
        return Axis(name, "month"), np.where(missing, np.nan, months.astype(int))
    return Axis(name, "day"), (dates - _EPOCH) / _DAY
