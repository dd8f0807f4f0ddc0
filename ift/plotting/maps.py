"""Panels with a colour bar: images, slices of cubes, sky maps and scattered points."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, Normalize
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec

from ift.field import Field
from ift.plotting.panel import Measured, Panel, axis_labels, value_label
from ift.plotting.sky import draw_sky
from ift.runtime import Array
from ift.spaces import RGSpace, Space
from ift.spaces.sphere import Sphere

_MOST_ELONGATED = 4


def colour_range(values: Array) -> Normalize:
    """A range that a few extreme cells do not set, unless the rest is flat."""
    finite = np.asarray(values, float)[np.isfinite(values)]
    if not finite.size:
        return Normalize(0, 1)
    low, high = np.percentile(finite, [0.5, 99.5])
    return Normalize(low, high) if high > low else Normalize(finite.min(), finite.max())


def map_panels(
    field: Field,
    title: str,
    data: Measured | None = None,
    *,
    colours: str = "viridis",
    norm: Normalize | None = None,
) -> list[Panel]:
    """One panel for an image or a sphere, and three slices for anything larger."""
    style = _colour_map(colours), norm or colour_range(field.values)
    spheres = [i for i, factor in enumerate(field.space.factors) if isinstance(factor, Sphere)]
    if spheres:
        sphere = field.space.factors[spheres[0]]
        slices = _sky_slices(field, spheres[0])
        return [_sky_panel(sphere, values, title + where, data, *style) for where, values in slices]
    ndim = len(field.space.shape)
    pairs = reversed(list(combinations(range(max(ndim - 3, 0), ndim), 2)))
    return [_image_panel(field, pair, title, data, *style) for pair in pairs]


def point_panels(data: Measured, title: str, norm: Normalize | None = None) -> list[Panel]:
    """Scattered values, seen along each axis in turn."""
    assert data.positions is not None
    seen = np.isfinite(data.values)
    positions, values = data.positions[seen], data.values[seen]
    norm = norm or colour_range(values)
    ndim = positions.shape[1]

    def panel(pair: tuple[int, int]) -> Panel:
        def draw(figure: Figure, place: SubplotSpec) -> Axes:
            axes = figure.add_subplot(place)
            size = float(np.clip(4000 / (len(values) + 1), 1, 40))
            y, x = positions[:, pair].T
            dots = axes.scatter(x, y, size, values, norm=norm, linewidths=0)
            _frame(axes, data.space, pair, data)
            return _finish(axes, dots, title, data)

        return draw

    return [panel(pair) for pair in combinations(range(max(ndim - 3, 0), ndim), 2)][::-1]


def _image_panel(
    field: Field,
    pair: tuple[int, int],
    title: str,
    data: Measured | None,
    colours: Colormap,
    norm: Normalize,
) -> Panel:
    """The slice through the middle of the field along a pair of axes."""
    space = field.space
    index: list[Any] = [slice(None)] * len(space.shape)
    for axis, (edges, label) in enumerate(
        zip(_edges(space), axis_labels(space, data), strict=True)
    ):
        if axis not in pair:
            index[axis] = middle = space.shape[axis] // 2
            title += f", {label} = {edges[middle : middle + 2].mean():.6g}"
    on_sky = data is not None and data.wcs is not None and pair[0] == len(space.shape) - 2

    def draw(figure: Figure, place: SubplotSpec) -> Axes:
        axes: Any = figure.add_subplot(place, projection=data.wcs if data and on_sky else None)
        extent = _frame(axes, space, pair, data)
        picture = field.values[tuple(index)].astype(float)
        image = axes.imshow(
            picture,
            cmap=colours,
            norm=norm,
            origin="lower",
            extent=extent,
            aspect=axes.get_aspect(),
        )
        if data is not None and on_sky:
            _label_sky(axes, data.wcs)
        return _finish(axes, image, title, data)

    return draw


def _label_sky(axes: Any, wcs: Any) -> None:
    names = {"RA": "right ascension", "DEC": "declination"}
    names |= {"GLON": "Galactic longitude", "GLAT": "Galactic latitude"}
    for coordinate, kind in zip(axes.coords, wcs.wcs.ctype, strict=True):
        coordinate.set_axislabel(names.get(kind[:4].rstrip("-"), kind[:4].replace("$", "")))
        coordinate.set_ticklabel(exclude_overlapping=True)


def _frame(
    axes: Axes, space: Space, pair: tuple[int, int], data: Measured | None
) -> tuple[float, ...]:
    """Set the limits, labels and aspect for a pair of array axes, and return the extent."""
    (bottom, top), (left, right) = (_edges(space)[axis][[0, -1]] for axis in pair)
    labels = axis_labels(space, data)
    elongation = abs(np.log((top - bottom) / (right - left)))
    to_scale = len(space.factors) == 1 and elongation < np.log(_MOST_ELONGATED)
    axes.set(xlim=(left, right), ylim=(bottom, top), aspect="equal" if to_scale else "auto")
    axes.set(xlabel=labels[pair[1]], ylabel=labels[pair[0]])
    axes.locator_params(axis="x", nbins=4)
    return left, right, bottom, top


def _edges(space: Space) -> list[Array]:
    """The cell edges along each array axis; spaces other than grids are shown by index."""
    edges = []
    for factor in space.factors:
        grid = factor if isinstance(factor, RGSpace) else RGSpace(factor.shape, 1.0, origin=-0.5)
        for start, step, size in zip(grid.origin, grid.distances, grid.shape, strict=True):
            edges.append(start + step * np.arange(size + 1))
    return edges


def _sky_slices(field: Field, factor: int) -> Iterator[tuple[str, Array]]:
    """The sphere at the first, middle and last cell of the other factors."""
    factors = field.space.factors
    by_factor = field.values.reshape([part.size for part in factors])
    skies = np.moveaxis(by_factor, factor, -1).reshape(-1, factors[factor].size)
    for cell in sorted({0, len(skies) // 2, len(skies) - 1}):
        yield f", slice {cell}" if len(skies) > 1 else "", skies[cell]


def _sky_panel(
    sphere: Space,
    values: Array,
    title: str,
    data: Measured | None,
    colours: Colormap,
    norm: Normalize,
) -> Panel:
    def draw(figure: Figure, place: SubplotSpec) -> Axes:
        axes = figure.add_subplot(place)
        image = draw_sky(axes, sphere, values, data.frame if data else "", colours, norm)
        return _finish(axes, image, title, data)

    return draw


def _colour_map(name: str) -> Colormap:
    return colormaps[name].with_extremes(bad="0.8")


def _finish(axes: Axes, coloured: Any, title: str, data: Measured | None) -> Axes:
    # An inset keeps the bar as tall as the picture, whatever its aspect.
    bar = axes.inset_axes((1.03, 0, 0.04, 1))
    axes.figure.colorbar(coloured, cax=bar, label=value_label(data), extend="both")
    axes.set_title(title)
    return axes
