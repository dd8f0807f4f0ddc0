"""What all panels share: their type, the description of the data, and labels."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Protocol, cast, runtime_checkable

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec

from ift.runtime import Array
from ift.spaces import DataSpace, Space
from ift.text import printable

type Panel = Callable[[Figure, SubplotSpec], Axes]
"""Draws one pair of axes in a place of a figure, and returns them for further drawing."""


@runtime_checkable
class Measured(Protocol):
    """Measured values and the names that go with them, as `ift.read` returns."""

    @property
    def space(self) -> Space: ...
    @property
    def values(self) -> Array: ...
    @property
    def pixels(self) -> Space | None: ...
    @property
    def positions(self) -> Array | None: ...
    @property
    def axes(self) -> Sequence[Any]: ...
    @property
    def quantity(self) -> str: ...
    @property
    def unit(self) -> str: ...
    @property
    def frame(self) -> str: ...
    @property
    def wcs(self) -> Any: ...


def literal(text: str) -> str:
    """Text that matplotlib shows on one line as it is, and does not take for mathematics."""
    text = printable(text)
    return (text if len(text) <= 80 else text[:79] + "…").replace("$", r"\$")


def relabelled(data: Measured | None, quantity: str) -> Measured | None:
    """The same coordinates, for another quantity without a unit."""
    return data and replace(cast(Any, data), quantity=quantity, unit="")


def value_label(data: Measured | None) -> str:
    if data is None:
        return "value"
    return literal(f"{data.quantity} ({data.unit})" if data.unit else data.quantity)


def axis_labels(space: Space, data: Measured | None) -> list[str]:
    """One label for each array axis of a flat space."""
    if data is not None and data.axes:
        return [
            literal(f"{axis.name} ({axis.unit})" if axis.unit == "pixel" else axis.name)
            for axis in data.axes
        ]
    ndim = len(space.shape)
    if isinstance(space, DataSpace):
        return ["index"] if ndim == 1 else [f"index {axis}" for axis in range(ndim)]
    return ["z", "y", "x"][-ndim:] if ndim <= 3 else [f"axis {axis}" for axis in range(ndim)]
