"""The picture of a radio image, with the visibilities behind it."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, PowerNorm
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec

from ift.field import Field
from ift.plotting.lines import spectrum_panel
from ift.plotting.maps import map_panels
from ift.plotting.panel import Panel, literal
from ift.runtime import Array

_MOST_DOTS = 20_000


def radio_panels(posterior: Any, visibilities: Any) -> list[Panel]:
    """For `compose`: the posterior of `ift.Resolve` on what `ift.read_uvfits` gave."""
    image, unit = visibilities.image, visibilities.flux_unit
    dirty, per_beam = image.field, replace(image, unit=unit and f"{unit}/beam")
    shown = slice(None, None, -(-len(visibilities.uvw) // _MOST_DOTS))
    uv, data = visibilities.uvw[shown, :2], visibilities.visibilities[shown]
    return [
        *map_panels(dirty, "Dirty image", per_beam, norm=Normalize(*_limits(dirty))),
        *map_panels(posterior.mean, "Posterior mean", image, norm=_stretch(posterior.mean)),
        *map_panels(
            posterior.std,
            "Standard deviation",
            image,
            colours="magma",
            norm=_stretch(posterior.std),
        ),
        _coverage_panel(uv),
        _amplitude_panel(uv, data, posterior.residuals.values[shown], unit),
        spectrum_panel(posterior.spectrum, "Power spectrum of ln brightness", image.space, image),
    ]


def _limits(field: Field) -> tuple[float, float]:
    return field.values.min(), field.values.max()


def _stretch(field: Field) -> Normalize:
    """A square root, which shows faint emission beside a bright core."""
    return PowerNorm(0.5, 0, field.values.max())


def _coverage_panel(uv: Array) -> Panel:
    def draw(figure: Figure, place: SubplotSpec) -> Axes:
        axes = figure.add_subplot(place)
        axes.plot(*np.vstack([uv, -uv]).T, ".", ms=1, rasterized=True)
        axes.set(title="Baselines", xlabel="u (wavelengths)", ylabel="v (wavelengths)", aspect=1)
        axes.locator_params(nbins=5)
        axes.invert_xaxis()
        return axes

    return draw


def _amplitude_panel(uv: Array, data: Array, residuals: Array, unit: str) -> Panel:
    def draw(figure: Figure, place: SubplotSpec) -> Axes:
        axes = figure.add_subplot(place)
        for label, values in (("data", data), ("residuals", residuals)):
            axes.plot(np.hypot(*uv.T), np.abs(values), ".", ms=1, label=label, rasterized=True)
        axes.set(title="Visibilities", xlabel="baseline (wavelengths)", yscale="log")
        axes.set_ylabel(literal(f"amplitude ({unit})" if unit else "amplitude"))
        axes.legend(loc="upper right", markerscale=8)
        return axes

    return draw
