"""What `ift.read` returns: measured values, where they lie, and how to write maps like them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np

from ift.field import Field
from ift.io.axes import Axis
from ift.operators import Interpolation, LinearOperator, Mask, Noise
from ift.runtime import Array
from ift.spaces import Space
from ift.spaces.arrays import require_positive

if TYPE_CHECKING:
    from astropy.wcs import WCS


class Form(Protocol):
    """The format and layout of an input file, in which results can be written."""

    @property
    def suffix(self) -> str: ...

    def write(self, field: Field, path: Path, name: str, unit: str) -> None:
        """Write one unbatched real field, as the quantity `name` in `unit`."""

    def locate(self, index: tuple[int, ...]) -> str:
        """Where `values[index]` is in the file, for messages."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Dataset:
    """Values from a file, with NaN for those that are missing or masked.

    A map's `values` lie on `pixels`; a table's lie at `positions`, whose columns are in array
    order. `space` is where the signal is sought: by default the pixels, or a grid round the points.
    """

    source: str
    space: Space
    values: Array
    form: Form
    pixels: Space | None = None
    positions: Array | None = None
    sigma: Array | None = None
    axes: tuple[Axis, ...] = ()
    quantity: str = "value"
    unit: str = ""
    frame: str = ""
    wcs: WCS | None = None

    def __repr__(self) -> str:
        return f"Dataset({self.source}: {self.quantity!r}, {self.seen.sum()} data, {self.space})"

    @cached_property
    def seen(self) -> Array:
        """Which of `values` are data."""
        return np.isfinite(self.values)

    @property
    def field(self) -> Field:
        """A map's values as a field."""
        if self.pixels is None:
            raise ValueError(f"{self.source} holds points, not a map: use .positions and .values")
        return Field(self.pixels, self.values)

    @cached_property
    def response(self) -> LinearOperator:
        """The operator from a field on `space` to the data."""
        if not self.seen.any():
            raise ValueError(f"{self.source} has no data: every value is missing or masked")
        if self.positions is not None:
            return Interpolation(self.space, self.positions[self.seen])
        if self.space == self.field.space:
            return Mask(self.space, self.seen)
        centres = [coordinate[self.seen] for coordinate in self.field.space.coordinates()]
        return Interpolation(self.space, np.stack(centres, axis=-1))

    @property
    def data(self) -> Field:
        """The values that are seen, on `response.target`."""
        return Field(self.response.target, self.values[self.seen])

    @property
    def noise(self) -> Noise | None:
        """The noise covariance of `data`, or None if no sigma was given."""
        return None if self.sigma is None else Noise(self.response.target, self.sigma[self.seen])

    def masked(self, keep: Array) -> Dataset:
        """Without the values where `keep` is zero or NaN."""
        return replace(self, values=np.where(np.nan_to_num(keep) != 0, self.values, np.nan))

    def with_sigma(self, sigma: float | Array) -> Dataset:
        """With this standard deviation of the noise, which must be positive wherever data are."""
        if np.ndim(sigma) == 0:
            require_positive(sigma, "sigma")
        sigma = np.broadcast_to(np.asarray(sigma, dtype=float), self.values.shape)
        if (bad := self.seen & ~(np.isfinite(sigma) & (sigma > 0))).any():
            raise ValueError(
                f"sigma must be positive and finite, but is not for {bad.sum()} of the data in "
                f"{self.source}; {self._first(bad, sigma)}. Correct them, or leave them out with "
                "a mask"
            )
        return replace(self, sigma=sigma)

    def refuse(self, bad: Array, values: Array, what: str) -> None:
        """Raise if any of `values`, one for each of the file's, is `bad`, and say where."""
        if bad.any():
            raise ValueError(f"{self.source}: {bad.sum()} {what}; {self._first(bad, values)}")

    def _first(self, bad: Array, values: Array) -> str:
        first = tuple(map(int, np.argwhere(bad)[0]))
        return f"the first is {values[first]:g}, at {self.form.locate(first)}"
