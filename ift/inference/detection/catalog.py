"""The form of a catalogue, for every estimator that lists sources."""

from __future__ import annotations

from collections.abc import Mapping
from enum import IntFlag
from typing import TYPE_CHECKING, Any

import numpy as np

from ift.runtime import Array
from ift.spaces import Space

if TYPE_CHECKING:
    from astropy.table import Table


class SourceFlag(IntFlag):
    """The bits of a catalogue's `flags`."""

    INCOMPLETE = 1
    """Part of the source is masked, or beyond the edge."""
    BLENDED = 2
    """It was fitted together with a neighbour."""
    AT_LIMIT = 4
    """The data ask for an amplitude or a shape outside the prior."""
    COMPOSITE = 8
    """The profile does not fit it, so the row sums several components."""
    UNSETTLED = 16
    """Its fit or its integral did not converge."""


def catalog_table(
    space: Space,
    positions: Array,
    position_covariances: Array,
    measured: Mapping[str, tuple[Array, Array]],
    *,
    snr: Array,
    log_bayes: Array,
    probability: Array,
    flags: Array,
    wcs: Any = None,
) -> Table:
    """A table, best first. `measured` holds the values and errors of amplitude, flux and so on.

    Positions are in array order, and their covariances in the space's local `offsets`.
    """
    from astropy.table import Table

    errors = np.sqrt(np.einsum("nii->in", position_covariances))
    places = dict(zip(space.coordinate_names, zip(positions.T, errors, strict=True), strict=True))
    if "x" in places:
        places = dict(reversed(places.items()))
    sky = (
        {}
        if wcs is None
        else _sky(wcs, positions[:, :-3:-1], position_covariances[:, :-3:-1, :-3:-1])
    )
    table = Table()
    for name, (value, error) in {**places, **sky, **measured}.items():
        table[name], table[f"{name}_error"] = value, error
    table["snr"], table["log_bayes"], table["probability"] = snr, log_bayes, probability
    table["flags"] = np.asarray(flags, np.int16)
    return table[np.argsort(-log_bayes, kind="stable")]


def _sky(wcs: Any, pixels: Array, covariances: Array) -> dict[str, tuple[Any, Any]]:
    """Longitude and latitude in degrees. Both errors are arcs on the sky."""
    from astropy import units

    from ift.spaces import tangent

    def direction(at: Array) -> Array:
        world = np.radians(wcs.all_pix2world(at, 0)) if len(at) else at
        return np.stack([np.pi / 2 - world[:, wcs.wcs.lat], world[:, wcs.wcs.lng]], axis=-1)

    wcs.wcs.set()
    here, step = direction(pixels), 0.01
    slopes = np.stack(
        [tangent.offsets(here, direction(pixels + step * e)) / step for e in np.eye(2)], -1
    )
    errors = np.degrees(np.sqrt(np.einsum("nij,njk,nik->in", slopes, covariances, slopes)))
    names = [
        kind.strip().lower() or default
        for kind, default in ((wcs.wcs.lngtyp, "lon"), (wcs.wcs.lattyp, "lat"))
    ]
    values = np.degrees(here[:, 1]), 90 - np.degrees(here[:, 0])
    return {
        name: (value * units.deg, error * units.deg)
        for name, value, error in zip(names, values, errors[::-1], strict=True)
    }
