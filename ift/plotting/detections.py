"""The data with a catalogue drawn on them, and what is left of the data without its sources."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec

from ift.field import Field
from ift.plotting.lines import line_panel
from ift.plotting.maps import map_panels
from ift.plotting.panel import Measured, Panel
from ift.spaces import RGSpace, Space
from ift.spaces.sphere import Sphere

_SURE = 0.9
_COLOURS = "#00e05a", "#ff9d00"
_MOST_PIXELS = 2048


def detection_panels(found: Any, data: Measured | None = None) -> list[Panel]:
    """For a result with `catalog`, `model` and `residual`. Green is over 90% probable."""
    catalog, residual, space = found.catalog, _binned(found.residual), found.residual.space
    image = _binned(found.model) + residual
    title = f"{len(catalog)} source{'s' * (len(catalog) != 1)}"
    if space.ndim == 1:
        return [_on_line(image, found.model, catalog, title), line_panel(residual, "Residual")]
    some = residual.values
    noise = 1.5 * float(np.nanmedian(np.abs(some))) if np.isfinite(some).any() else 0.0
    noise = noise or float(np.nanmax(np.abs(image.values))) / 100 or 1.0
    style: dict[str, Any] = {
        "colours": "gray",
        "norm": Normalize(-3 * noise, 9 * noise),
    }
    panels = map_panels(image, title, data, **style)
    if space.ndim == 2:
        panels = [with_markers(panels[0], space, catalog)]
    return panels + map_panels(residual, "Residual", data, **style)


def _binned(field: Field) -> Field:
    """A large image in coarser cells, which no picture could tell apart, and which save memory."""
    space = field.space
    if not isinstance(space, RGSpace) or space.ndim != 2 or min(space.shape) <= _MOST_PIXELS:
        return field
    step = -(-min(space.shape) // _MOST_PIXELS)
    rows, columns = (size // step for size in space.shape)
    blocks = field.values[: rows * step, : columns * step].reshape(rows, step, columns, step)
    coarse = RGSpace((rows, columns), np.multiply(space.distances, step), origin=space.origin)
    return Field(coarse, blocks.mean(axis=(1, 3)))


def with_markers(panel: Panel, space: Space, catalog: Any) -> Panel:
    def draw(figure: Figure, place: SubplotSpec) -> Axes:
        axes = panel(figure, place)
        first, last = (np.asarray(catalog[name]) for name in space.coordinate_names)
        colours = np.where(catalog["probability"] > _SURE, *_COLOURS).tolist()
        if not len(catalog):
            return axes
        if isinstance(space, Sphere):
            from healpy.projector import MollweideProj

            x, y = MollweideProj(flipconv="astro").ang2xy(first, last)
            axes.scatter(x, y, 70, facecolors="none", edgecolors=colours, linewidths=0.8)
            return axes
        smallest = max(6 * space.resolution, np.ptp(axes.get_xlim()) / 200)
        sizes = np.maximum(5 * np.asarray(catalog["radius"]), smallest)
        circles = EllipseCollection(
            sizes,
            sizes,
            0,
            units="xy",
            offsets=np.column_stack([last, first]),
            offset_transform=axes.transData,
            facecolors="none",
            edgecolors=colours,
            linewidths=0.7,
        )
        axes.add_collection(circles, autolim=False)
        return axes

    return draw


def _on_line(values: Field, model: Field, catalog: Any, title: str) -> Panel:
    def draw(figure: Figure, place: SubplotSpec) -> Axes:
        axes = line_panel(model, title)(figure, place)
        axes.plot(values.space.coordinates()[0], values.values, "0.7", lw=0.5, zorder=0)
        for x, chance in zip(catalog["x"], catalog["probability"], strict=True):
            axes.axvline(x, 0.95, 1, color=_COLOURS[int(chance <= _SURE)])
        return axes

    return draw
