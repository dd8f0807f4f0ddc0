"""The points as a table, in the source detector's form."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ift.inference.detection.catalog import SourceFlag, catalog_table
from ift.inference.photons.optics import Optics
from ift.inference.photons.point_posterior import PointPosterior
from ift.runtime import Array

if TYPE_CHECKING:
    from astropy.table import Table

# A point is incomplete if it gives less than this share of the counts that it would nearby.
_COMPLETE = 0.9


def point_table(points: PointPosterior, min_probability: float, wcs: Any) -> Table:
    found, belief, optics = points.found, points.belief, points.optics
    gains = optics.gain[optics.space.nearest_cells(found.positions)]
    is_cut = gains < _COMPLETE * _best_gains_near(optics, found.positions)
    measured = {"flux": (belief.flux, belief.error)}
    measured["counts"] = (gains * belief.flux, gains * belief.error)
    table = catalog_table(
        optics.space,
        found.positions,
        found.covariances,
        measured,
        snr=found.snr,
        log_bayes=belief.log_odds - np.log(points.population.count),
        probability=belief.probability,
        flags=SourceFlag.BLENDED * found.is_blended + SourceFlag.INCOMPLETE * is_cut,
        wcs=wcs,
    )
    table.meta |= {"expected_count": points.population.count, "psf_width": float(optics.width)}
    return table[table["probability"] >= min_probability]


def _best_gains_near(optics: Optics, positions: Array) -> Array:
    if not len(positions):
        return np.zeros(0)
    patches = optics.space.patches(positions, 2 * optics.width)
    return patches.take(optics.gain.reshape(optics.space.shape)).max(axis=1)
