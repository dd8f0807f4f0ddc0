"""Adding the points that the diffuse sky cannot explain, and dropping those that it can."""

import numpy as np

from ift.inference.radio.expansion import Expansion
from ift.inference.radio.sky import Sky
from ift.runtime import Array

# In units of the error of the flux, with the diffuse sky and the other points unknown.
_SNR_TO_ADD, _SNR_TO_KEEP = 5.0, 4.5
_CANDIDATES_PER_MAP, MOST_POINTS = 8, 100
_VARIANCE_TOLERANCE = 0.01


def revised_points(here: Expansion, apart: float, probes: Array, enough: float) -> Sky | None:
    """The sky with other points, at least `apart` from each other; None if nothing changes."""
    sky, known = here.sky, len(here.sky.anchors)
    found = _candidates(here, apart)[: MOST_POINTS - known]
    trial = here.at(sky.with_points(np.ones(known, bool), found))
    fluxes, covariance = _fluxes(trial, probes, enough)
    needed = np.where(np.arange(len(fluxes)) < known, _SNR_TO_KEEP, _SNR_TO_ADD)
    kept = _significant(fluxes, covariance, needed)
    if kept[:known].all() and not kept[known:].any():
        return None
    return sky.with_points(kept[:known], found[kept[known:]])


def _candidates(here: Expansion, apart: float) -> Array:
    """The peaks of the residuals, and of the strain on the prior where it has absorbed them."""
    space = here.misfit.R.domain
    cells, free, found = space.positions(), np.ones(space.size, bool), []
    for position in here.sky.positions:
        free &= space.distance(cells, position) > apart
    for score in [here.dirty * here.sky.diffuse, here.dirty] * _CANDIDATES_PER_MAP:
        best = np.argmax(score * free)
        if score[best] * free[best] > 0:
            found.append(best)
            free &= space.distance(cells, cells[best]) > apart
    return cells[found]


def _fluxes(here: Expansion, probes: Array, enough: float) -> tuple[Array, Array]:
    """The posterior mean and covariance of the fluxes' unknowns."""
    first, count = len(here.sky.white), len(here.sky.anchors)
    own = slice(first, first + count)
    # The probes keep the solve going until it has met every direction that the data measure.
    others = np.vstack([-here.gradient, here.information(probes)])
    limits = np.repeat([enough, 0], [len(others), count])
    shares = np.repeat([0, _VARIANCE_TOLERANCE], [len(others), count])
    rows = np.vstack([others, np.eye(count, len(here.gradient), first)])
    x = here.solve(rows, limits, shares).x
    return here.sky.latent[own] + x[0, own], x[len(others) :, own]


def _significant(fluxes: Array, covariance: Array, needed: Array) -> Array:
    """Sets the least significant flux to 0, until all that are left have the `needed` ratio."""
    kept = np.ones(len(fluxes), bool)
    while kept.any():
        margins = fluxes[kept] / np.sqrt(covariance.diagonal()[kept]) - needed[kept]
        if margins.min() >= 0:
            break
        worst = np.flatnonzero(kept)[np.argmin(margins)]
        gain = covariance[:, worst] / covariance[worst, worst]
        fluxes = fluxes - gain * fluxes[worst]
        covariance = covariance - np.outer(gain, covariance[worst])
        kept[worst] = False
    return kept
