"""The picture of a resolution check."""

import os
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec

from ift.field import Field
from ift.inference import Posterior
from ift.inference.resolution import ResolutionCheck
from ift.plotting.layout import compose
from ift.plotting.maps import colour_range, map_panels
from ift.plotting.panel import Panel, axis_labels, literal


def plot_resolution(
    check: ResolutionCheck,
    path: str | os.PathLike[str] | None = None,
    *,
    truth: Field | float | None = None,
    quantity: str = "value",
    axes: Sequence[str] = (),
    title: str | None = None,
) -> Figure:
    """Draw both results of `ift.check_resolution`, their difference, and a simulation's `truth`.

    `quantity` labels the values, and `axes` the coordinates, in array order.
    """
    if not isinstance(check, ResolutionCheck):
        hint = f"; pick one of {list(check)}" if isinstance(check, Mapping) else ""
        raise TypeError(f"a picture shows one result of ift.check_resolution{hint}")
    space = check.change.space
    if axes and len(axes) != len(space.shape):
        raise ValueError(f"{space} has {len(space.shape)} axes, but {len(axes)} labels were given")
    if truth is not None and not isinstance(truth, Field):
        truth = Field(check.fine.mean.space, truth)
    if space.ndim == 0:
        panels = [_number_panel(check, truth, quantity)]
    elif space.ndim == 1:
        across = axis_labels(space, _labels(quantity, axes))[0]
        panels = [_curves_panel(check, truth, quantity, across), _change_panel(check, across)]
    else:
        panels = _map_panels(check, truth, quantity, axes)
    return compose(panels, path, title=title)


def _map_panels(
    check: ResolutionCheck, truth: Field | None, quantity: str, axes: Sequence[str]
) -> list[Panel]:
    coarse, fine = check.coarse, check.fine
    values, sigmas = _labels(quantity, axes), _labels("standard deviations", axes)
    norm = colour_range((fine.mean if truth is None else truth).values)

    def difference(field: Field, title: str, reach: float) -> list[Panel]:
        return map_panels(field, title, sigmas, colours="RdBu_r", norm=Normalize(-reach, reach))

    panels = [] if truth is None else map_panels(truth, "Truth", values, norm=norm)
    for posterior in (fine, coarse):
        panels += map_panels(posterior.mean, f"Mean, {_cells(posterior)}", values, norm=norm)
    if truth is not None:
        panels += difference(check.residual(truth), "Truth − mean", 3)
    panels += map_panels(fine.std, "Standard deviation", values, colours="magma")
    return panels + difference(check.change, "Fine − coarse", 1)


def _curves_panel(check: ResolutionCheck, truth: Field | None, quantity: str, across: str) -> Panel:
    def draw(figure: Figure, place: SubplotSpec) -> Axes:
        axes, fine = figure.add_subplot(place), check.fine
        x, mean = _curve(fine.mean)
        band = mean - fine.std.values, mean + fine.std.values
        axes.fill_between(x, *band, alpha=0.3, lw=0, label="±1σ")
        axes.plot(x, mean, "C0", label=f"mean, {_cells(fine)}")
        axes.plot(*_curve(check.coarse.mean), "k--", lw=1, label=f"mean, {_cells(check.coarse)}")
        if truth is not None:
            axes.plot(*_curve(truth), "C1", lw=1, label="truth")
        axes.set(xlabel=across, ylabel=literal(quantity))
        axes.legend(ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)
        return axes

    return draw


def _change_panel(check: ResolutionCheck, across: str) -> Panel:
    def draw(figure: Figure, place: SubplotSpec) -> Axes:
        axes, reach = figure.add_subplot(place), max(1, 1.05 * check.largest)
        axes.plot(*_curve(check.change))
        axes.set(xlabel=across, ylabel="fine − coarse (standard deviations)", ylim=(-reach, reach))
        return axes

    return draw


def _number_panel(check: ResolutionCheck, truth: Field | None, quantity: str) -> Panel:
    def draw(figure: Figure, place: SubplotSpec) -> Axes:
        axes = figure.add_subplot(place)
        for row, posterior in enumerate((check.coarse, check.fine)):
            axes.errorbar(posterior.mean.values, row, xerr=posterior.std.values, fmt="C0o")
        if truth is not None:
            axes.axvline(truth.values.item(), color="C1", label="truth")
            axes.legend()
        axes.set_yticks([0, 1], ["coarse", "fine"])
        axes.set(xlabel=literal(quantity), ylabel="grid", ylim=(-0.7, 1.7))
        axes.set_title("Mean ± 1σ")
        return axes

    return draw


def _curve(field: Field) -> tuple[Any, Any]:
    return field.space.coordinates()[0], field.values


def _cells(posterior: Posterior) -> str:
    return " × ".join(map(str, posterior.mean.space.shape)) + " cells"


def _labels(quantity: str, axes: Sequence[str]) -> Any:
    """What the panels read of a data set."""
    names = [SimpleNamespace(name=name, unit="") for name in axes]
    return SimpleNamespace(quantity=quantity, unit="", axes=names, frame="", wcs=None)
