"""Turns what the search found into measured, flagged and distinct rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ift.inference.detection.candidates import Candidates
from ift.inference.detection.catalog import SourceFlag
from ift.inference.detection.measure import Integrate, measure
from ift.inference.detection.neighbours import overlapping, strongest_locally, touched
from ift.inference.detection.objects import Measured, object_labels, roughly_measured, summed
from ift.inference.detection.scenes import Residual
from ift.inference.detection.search import BLENDED, Search
from ift.runtime import Array

_SAME_PLACE = 0.6


class Listing(NamedTuple):
    objects: Measured
    """The rows of the catalogue."""
    components: Measured
    """The sources of the model: composite objects in their parts, and none with a companion."""
    owners: Array
    """The object of each component."""


def listing(
    residual: Residual,
    search: Search,
    log_density: float,
    least_log_odds: float,
    by_peaks: bool,
    integrate: Integrate,
) -> Listing:
    """Every object whose rough odds reach `least_log_odds`."""
    population, accepted = residual.population, search.accepted
    count, labels = len(accepted.rows), search.labels
    doubtful = search.doubtful.take(search.doubtful.log_evidence + log_density > least_log_odds)
    is_part = np.bincount(labels)[labels] > 1
    found = Candidates.joined([accepted, doubtful])
    everyone = object_labels(population, found.rows, by_peaks)
    wanted = np.r_[~is_part, ~np.isin(everyone[count:], everyone[:count])]

    parts, owners = accepted.rows[is_part], np.unique(labels[is_part], return_inverse=True)[1]
    composites, pieces = _composites(residual, search, parts, owners)
    singles = listed = composites[:0]
    if wanted.any():
        # A hidden companion shares its host's peak, so `by_peaks` it is part of the same row.
        singles, listed = measure(
            residual, found, count, wanted, log_density, integrate, not by_peaks
        )
        # A doubtful candidate may be another's double, or a second try at an accepted source.
        is_accepted = np.flatnonzero(wanted) < count
        pairs = overlapping(population, singles.rows, None, _SAME_PLACE)
        strength = np.where(is_accepted, np.inf, singles.log_bayes)
        distinct = is_accepted | strongest_locally(pairs, strength)
        singles, listed = singles[distinct], listed[distinct]

    objects = Measured.joined([composites, listed])
    objects.flags[_incomplete(residual, objects.rows)] |= SourceFlag.INCOMPLETE
    objects.flags[touched(population, objects.rows, search.unsettled, _SAME_PLACE)] |= (
        SourceFlag.UNSETTLED
    )
    own_rows = len(composites.snr) + np.arange(len(singles.snr))
    return Listing(objects, Measured.joined([pieces, singles]), np.r_[owners, own_rows])


def _composites(
    residual: Residual, search: Search, parts: Array, owners: Array
) -> tuple[Measured, Measured]:
    """The objects that consist of several components, and these components as they were fitted."""
    population = residual.population
    rows = summed(population, parts, owners)
    squares = [
        np.sum(stamp**2 * patches.take(residual.noise.weights))
        for row in rows
        for patches, stamp in population.stamps(row[None], 1e-3)
    ]
    snr = np.sqrt(squares * search.sensitivity.gain(population.shapes(rows)[0]))
    flags = np.full(len(rows), SourceFlag.COMPOSITE.value)
    limits = population.amplitude.low, population.amplitude.high
    flags[owners[np.abs(population.amplitudes(parts)) >= max(map(abs, limits))]] |= (
        SourceFlag.AT_LIMIT
    )
    pairs = overlapping(population, rows, search.accepted.rows, BLENDED)
    flags[np.bincount(pairs.first, minlength=len(rows)) > np.bincount(owners)] |= SourceFlag.BLENDED
    whole = roughly_measured(population, rows, snr, flags)
    pieces = roughly_measured(population, parts, snr[owners], flags[owners])
    return whole, replace(pieces, log_bayes=whole.log_bayes[owners])


def _incomplete(residual: Residual, rows: Array) -> Array:
    """Whether an edge or a missing cell lies within two widths."""
    population, seen = residual.population, residual.noise.seen
    space, positions, reach = (
        population.space,
        population.positions(rows),
        2 * population.widths(rows),
    )
    least, most = space.margins(positions)
    result = np.minimum(-least, most).min(axis=1) < reach
    for some, size in () if seen.all() else population.batches(reach):
        patches = space.patches(positions[some], size)
        squares = np.reshape(sum(offset**2 for offset in patches.offsets), (len(some), -1))
        result[some] |= (~patches.take(seen) & (squares < reach[some, None] ** 2)).any(axis=1)
    return result
