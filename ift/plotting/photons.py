"""Photon counts split into diffuse flux and points."""

from typing import Any

import numpy as np
from matplotlib.colors import LogNorm, Normalize, PowerNorm

from ift.field import Field
from ift.plotting.detections import with_markers
from ift.plotting.lines import line_panel
from ift.plotting.maps import colour_range, map_panels
from ift.plotting.panel import Measured, Panel, relabelled
from ift.spaces import Space
from ift.spaces.sphere import Sphere


def photon_panels(found: Any, data: Measured | None, truth: Field | None) -> list[Panel]:
    """The counts with the catalogue, both components and the residuals. `truth` is the diffuse."""
    diffuse, space = found.diffuse, found.mean.space
    cell = "sr" if isinstance(space, Sphere) else "pixel" if data else "unit volume"
    density = relabelled(data, f"counts / exposure / {cell}")
    if space.ndim == 1:
        panels = [line_panel(diffuse.mean, "Diffuse flux", None, diffuse.std, truth)]
        panels += [line_panel(found.points.mean, "Point flux")]
        return panels if data is None else [line_panel(None, "Counts", data), *panels]

    limits = colour_range(diffuse.mean.values)
    norm = LogNorm(limits.vmin, limits.vmax)
    panels = [] if truth is None else map_panels(truth, "True diffuse flux", density, norm=norm)
    panels += map_panels(diffuse.mean, "Diffuse flux", density, norm=norm)
    relative = relabelled(data, "std / mean")
    panels += map_panels(diffuse.relative_uncertainty, "Its uncertainty", relative, colours="magma")
    sky = map_panels(found.mean, "Diffuse and point flux", density, norm=_sky_norm(found, norm))
    counted = _data_panels(found, space, data)
    marked = counted or sky
    if space.ndim == 2 and len(space.factors) == 1:
        catalog = found.catalog.copy()
        catalog["radius"] = np.full(len(catalog), 1.5 * catalog.meta["psf_width"])
        marked[0] = with_markers(marked[0], space, catalog)
    return counted[: len(counted) // 2] + panels + sky + counted[len(counted) // 2 :]


def _data_panels(found: Any, space: Space, data: Measured | None) -> list[Panel]:
    """The counts and the smoothed residuals, if the data are one map of the same cells."""
    if not isinstance(found.expected, Field) or found.expected.space.shape != space.shape:
        return []
    expected, residual = found.expected.values, found.residual.values
    seen = np.where(expected > 0, 1, np.nan)
    counts, count = (expected + residual) * seen, len(found.catalog)
    norm = PowerNorm(0.5, 0, max(np.nanquantile(counts, 0.999), 1))
    title = f"Counts, and {count} point{'s' * (count != 1)}"
    panels = map_panels(Field(space, counts), title, data, colours="gray", norm=norm)

    # Single counts show nothing, so they are summed under a Gaussian as wide as the PSF.
    width = max(found.catalog.meta["psf_width"], 1.5 * space.resolution)
    sums = []
    for values, sigma in ((residual, width), (expected, width / np.sqrt(2))):
        scale, modes = sigma * space.radians_per_wavenumber, space.eigenmodes
        gains = modes.evaluate(
            [lambda k, s=scale: np.exp(-((s * k) ** 2) / 2)] * len(space.factors)
        )
        area = (np.sqrt(2 * np.pi) * sigma) ** space.ndim
        sums.append(area * modes.filter(gains)(values))
    pulls = Field(space, seen * sums[0] / np.sqrt(np.maximum(sums[1], 1e-9)))
    style: dict[str, Any] = {"colours": "RdBu_r", "norm": Normalize(-4, 4)}
    return panels + map_panels(pulls, "Smoothed residuals", relabelled(data, "σ"), **style)


def _sky_norm(found: Any, diffuse: Normalize) -> Normalize:
    return LogNorm(diffuse.vmin, max(diffuse.vmax or 0, found.mean.values.max() / 10))
