"""`ift.plot`: choosing the panels for a thing."""

import os
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ift.field import Field
from ift.inference import Posterior
from ift.inference.resolution import ResolutionCheck, ResolutionChecks
from ift.plotting.detections import detection_panels
from ift.plotting.layout import completed, compose
from ift.plotting.lines import coefficient_panel, line_panel, spectrum_panel
from ift.plotting.maps import colour_range, map_panels, point_panels
from ift.plotting.panel import Measured, Panel, relabelled
from ift.plotting.photons import photon_panels
from ift.plotting.resolution import plot_resolution
from ift.sampling import NestedResult
from ift.spaces import HarmonicSpace, Space, Spectrum

_MOST_MEMBERS = 4


def plot(
    thing: Any,
    path: str | os.PathLike[str] | None = None,
    *,
    data: Measured | None = None,
    truth: Field | None = None,
    title: str | None = None,
    **options: Any,
) -> Figure:
    """Draw a Field, Posterior, Spectrum, Dataset, NestedResult or resolution check.

    The figure is returned. With `path` it is saved; without, it is pyplot's, for `plt.show()`.
    `data`, from `ift.read`, adds the measurements, names, units and sky coordinates. `truth` is
    drawn beside a posterior. `options` are `kind=` and others for a NestedResult, and `quantity=`
    and `axes=` for a resolution check.
    """
    truth = None if truth is None else truth.to_host()
    if isinstance(thing, NestedResult):
        from ift.plotting.nested import plot_nested

        return completed(plot_nested(thing, is_shown=path is None, **options), path, title)
    if isinstance(thing, ResolutionCheck | ResolutionChecks):
        if data is not None:
            options = {"quantity": data.quantity, "axes": [a.name for a in data.axes]} | options
        return plot_resolution(thing, path, truth=truth, title=title, **options)  # type: ignore[arg-type]
    if options:
        raise TypeError(
            f"plot got options that a {type(thing).__name__} does not take: {', '.join(options)}"
        )
    if isinstance(thing, Posterior) and hasattr(thing, "diffuse") and hasattr(thing, "expected"):
        spectra = _spectrum_panels(thing.spectrum, thing.mean.space, relabelled(data, "ln flux"))
        return compose(photon_panels(thing, data, truth) + spectra, path, title=title)
    if isinstance(thing, Posterior) and hasattr(thing, "model") and hasattr(thing, "catalog"):
        return compose(detection_panels(thing, data), path, title=title)
    if isinstance(thing, Posterior):
        return compose(posterior_panels(thing, data, truth), path, title=title)
    return compose(_panels(thing, data), path, title=title)


def posterior_panels(
    posterior: Posterior, data: Measured | None = None, truth: Field | None = None
) -> list[Panel]:
    """The truth and the data if given, the mean, its standard deviation and the spectrum."""
    mean, std, space = posterior.mean.to_host(), posterior.std.to_host(), posterior.mean.space
    if space.ndim == 1:
        panels = [line_panel(mean, "Posterior", data, std, truth)]
    else:
        norm = colour_range(mean.values)
        panels = [] if truth is None else map_panels(truth, "Truth", data, norm=norm)
        panels += [] if data is None else _data_panels(data, norm)
        panels += map_panels(mean, "Posterior mean", data, norm=norm)
        panels += map_panels(std, "Standard deviation", data, colours="magma")
        if (relative := getattr(posterior, "relative_uncertainty", None)) is not None:
            cut = Field(space, np.minimum(relative.to_host().values, 1))
            labels = relabelled(data, "std / mean")
            panels += map_panels(cut, "Relative uncertainty, cut at 1", labels, colours="magma")
    return panels + _spectrum_panels(posterior.spectrum, space, data)


def _panels(thing: Any, data: Measured | None) -> list[Panel]:
    if isinstance(thing, Field):
        thing.require_members()
        return _field_panels(thing.to_host(), "", data)
    if isinstance(thing, Measured):
        return _data_panels(thing)
    spectra = thing if isinstance(thing, tuple) else (thing,)
    if spectra and all(isinstance(spectrum, Spectrum) for spectrum in spectra):
        return _spectrum_panels(spectra, None if data is None else data.space, data)
    raise TypeError(
        "plot takes a Field, Posterior, Spectrum, Dataset, NestedResult or resolution check, "
        f"not {type(thing).__name__}"
    )


def _field_panels(field: Field, title: str, data: Measured | None) -> list[Panel]:
    space = field.space
    harmonic = isinstance(space, HarmonicSpace)
    if np.iscomplexobj(field.values) and not harmonic:
        parts = {"Real part": field.real, "Imaginary part": field.imag}
    elif space.ndim == 1 and not harmonic:
        return [line_panel(field, title, data)]
    elif field.batch_shape:
        members = field.values.reshape(-1, *space.shape)[:_MOST_MEMBERS]
        parts = {f"Member {i}": Field(space, member) for i, member in enumerate(members)}
    elif isinstance(space, HarmonicSpace):
        return [coefficient_panel(space.wavenumbers, field.values, title)]
    else:
        return map_panels(field, title or "Field", data)
    return [
        panel
        for name, part in parts.items()
        for panel in _field_panels(part, f"{title} {name}".strip(), data)
    ]


def _data_panels(data: Measured, norm: Any = None) -> list[Panel]:
    if data.space.ndim == 1:
        return [line_panel(None, "Data", data)]
    if data.pixels is None:
        return point_panels(data, "Data", norm)
    return map_panels(Field(data.pixels, data.values), "Data", data, norm=norm)


def _spectrum_panels(spectra: Any, space: Space | None, data: Measured | None) -> list[Panel]:
    if spectra is None:
        return []
    spectra = spectra if isinstance(spectra, tuple) else (spectra,)
    factors = space.factors if space is not None else [None] * len(spectra)
    suffix = " of factor {}" if len(spectra) > 1 else ""
    return [
        spectrum_panel(spectrum, "Power spectrum" + suffix.format(index), factor, data)
        for index, (spectrum, factor) in enumerate(zip(spectra, factors, strict=True))
    ]
