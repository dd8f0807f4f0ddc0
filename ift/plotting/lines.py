"""Panels of curves: fields on a line, harmonic coefficients and power spectra."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec
from matplotlib.ticker import LogLocator

from ift.field import Field
from ift.plotting.panel import Measured, Panel, axis_labels, value_label
from ift.runtime import Array
from ift.spaces import Space, Spectrum
from ift.spaces.sphere import Sphere

_MOST_CURVES = 20


def line_panel(
    field: Field | None,
    title: str,
    data: Measured | None = None,
    std: Field | None = None,
    truth: Field | None = None,
) -> Panel:
    """A field on a line, or a batch of them, with bands of 1 and 2 `std` and the data."""

    def shown(coordinates: Array) -> Array:
        return data.axes[0].shown(coordinates) if data is not None and data.axes else coordinates

    def draw(figure: Figure, place: SubplotSpec) -> Axes:
        axes = figure.add_subplot(place)
        if data is not None:
            x = np.ravel(data.pixels.positions() if data.pixels else np.asarray(data.positions))
            seen = np.isfinite(data.values)
            size = float(np.clip(60 / np.sqrt(seen.sum() + 1), 1, 5))
            axes.plot(shown(x[seen]), data.values[seen], "k.", ms=size, label="data", zorder=3)
            axes.set_xlabel(axis_labels(data.space, data)[0])
        if field is not None:
            x = shown(field.space.coordinates()[0])
            curves = field.values.reshape(-1, field.space.size)[:_MOST_CURVES]
            axes.plot(x, curves.T, lw=1, label=None if std is None else "mean")
            axes.set_xlabel(axis_labels(field.space, data)[0])
        if truth is not None:
            axes.plot(shown(truth.space.coordinates()[0]), truth.values, "C1", lw=1, label="truth")
        if field is not None and std is not None:
            for width, alpha in ((1, 0.35), (2, 0.15)):
                band = field.values - width * std.values, field.values + width * std.values
                axes.fill_between(x, *band, color="C0", alpha=alpha, lw=0, label=f"±{width}σ")
            axes.legend(loc="best" if field.space.size < 10_000 else "upper right")
        if data is not None and data.axes and data.axes[0].holds_dates:
            axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))
        axes.set(title=title, ylabel=value_label(data))
        return axes

    return draw


def coefficient_panel(wavenumbers: Array, values: Array, title: str) -> Panel:
    """The size of each harmonic coefficient against its wavenumber."""

    def draw(figure: Figure, place: SubplotSpec) -> Axes:
        axes = figure.add_subplot(place)
        axes.plot(wavenumbers.ravel(), np.abs(values).ravel(), ".", ms=2, rasterized=True)
        axes.set(title=title, xlabel="wavenumber", ylabel="|coefficient|")
        axes.set_yscale("log" if np.any(values) else "linear")
        return axes

    return draw


def spectrum_panel(
    spectrum: Spectrum, title: str, space: Space | None = None, data: Measured | None = None
) -> Panel:
    """Power against wavenumber on logarithmic axes, with its 68% band."""
    unit = data.axes[-1].unit if data is not None and data.axes else ""
    labels = {"xlabel": f"k (cycles per {unit or 'unit length'})", "ylabel": "power P(k)"}
    if isinstance(space, Sphere):
        labels = {"xlabel": "multipole ℓ", "ylabel": "power $C_\\ell$"}
    elif space is None:
        labels = {"xlabel": "wavenumber k, or multipole ℓ", "ylabel": "power"}

    def draw(figure: Figure, place: SubplotSpec) -> Axes:
        axes = figure.add_subplot(place)
        positive = spectrum.k > 0
        k = spectrum.k[positive]
        power = spectrum.power.reshape(-1, spectrum.k.size)[:_MOST_CURVES, positive]
        axes.plot(k, power.T, lw=1)
        if spectrum.lower is not None and spectrum.upper is not None:
            band = np.asarray(spectrum.lower)[positive], np.asarray(spectrum.upper)[positive]
            axes.fill_between(k, *band, alpha=0.3, lw=0, label="68% band")
            axes.legend(loc="lower left")
        if np.any(power > 0):
            axes.set(xscale="log", yscale="log")
            if k[-1] < 100 * k[0]:
                # Over so short a range matplotlib's own labels overlap.
                axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
                axes.xaxis.set_major_formatter("{x:g}")
                axes.tick_params(axis="x", which="minor", labelbottom=False)
        axes.set(title=title, **labels)
        return axes

    return draw
