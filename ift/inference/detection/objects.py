"""From measured components to the objects that a catalogue lists."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ift.inference.detection.catalog import SourceFlag
from ift.inference.detection.neighbours import overlapping
from ift.inference.detection.scenes import by_size
from ift.inference.detection.sources import Sources
from ift.runtime import Array

_CONCENTRIC, _CORE_RATIO = 0.4, 4.0
_PATH = np.linspace(0, 1, 25)
_LEAST_DIP = 0.3
# A component that gives all but a fifth of the light at its centre is a source, dip or no dip.
_DOMINANT = 5.0


@dataclass(frozen=True)
class Measured:
    """Posterior moments of (position..., amplitude, shape..., flux), and the rest of a row."""

    mean: Array
    covariance: Array
    snr: Array
    log_bayes: Array
    flags: Array

    @property
    def rows(self) -> Array:
        return self.mean[:, :-1]

    def __getitem__(self, chosen: Any) -> Self:
        return type(self)(*(getattr(self, field.name)[chosen] for field in fields(self)))


def object_labels(sources: Sources, rows: Array, by_peaks: bool) -> Array:
    """Equal labels for components of one object.

    Concentric components always are one. With `by_peaks` so are those that no dip divides.
    """
    pairs = overlapping(sources, rows, None, 3.0)
    own, other = pairs.first, pairs.second
    positions, widths = sources.positions(rows), sources.widths(rows)
    distances = sources.space.distance(positions[own], positions[other])
    joined = distances < _CONCENTRIC * np.minimum(widths[own], widths[other])
    if by_peaks and len(own):
        # Peaks within the core of something larger are its structure, as in a saturated star.
        fluxes = np.abs(sources.fluxes(rows))
        inside = (distances < widths[other]) & (widths[other] < _CORE_RATIO * widths[own])
        joined |= inside & (fluxes[other] > fluxes[own])
        light = _light_on_paths(sources, rows, own, other)
        summit = np.maximum.accumulate(light, axis=1)
        rises = (light >= (1 - _LEAST_DIP) * summit).all(axis=1) & (light[:, -1] > light[:, 0])
        rises &= light[:, 0] < _DOMINANT * (
            light[:, 0] - np.abs(_value(sources, rows[own], 0 * positions[own]))
        )
        # Each component goes to one host only, so that a halo does not tie two stars together.
        slope = np.where(rises, (light[:, -1] - light[:, 0]) / (distances + 1e-9 * widths[own]), 0)
        steepest = np.zeros(len(rows))
        np.maximum.at(steepest, own, slope)
        joined |= rises & (slope == steepest[own])
    links = coo_array((np.ones(joined.sum()), (own[joined], other[joined])), (len(rows),) * 2)
    return connected_components(links, directed=False)[1]


def combined(sources: Sources, parts: Measured, labels: Array) -> Measured:
    """One row for each label: the sum of its components, with the radius that gives their flux."""
    order = np.argsort(-parts.log_bayes, kind="stable")
    leaders = order[np.unique(labels[order], return_index=True)[1]]
    whole, ndim = parts[leaders], sources.space.ndim
    for members in by_size(labels[order], order):
        if members.shape[1] == 1:
            continue
        place, mean = labels[members[:, 0]], parts.mean[members]
        rows, amplitudes = mean[..., :-1], sources.amplitudes(mean)
        shifts = sources.space.offsets(sources.positions(rows[:, :1]), sources.positions(rows))
        # The centre is that of the light under the object's own profile, as in a matched fit.
        shares = amplitudes**2 * sources.profile.flux(sources.shapes(rows), ndim)
        shares /= shares.sum(axis=1, keepdims=True)
        centre = np.einsum("nk,nki->ni", shares, shifts)
        heights = _value(sources, rows, centre[:, None] - shifts) / _value(
            sources, rows, 0 * shifts
        )
        result = whole.mean[place]
        result[:, :ndim] = sources.space.moved(result[:, :ndim], centre)
        result[:, ndim], result[:, -1] = np.sum(heights * amplitudes, 1), mean[..., -1].sum(axis=1)
        result[:, ndim + 1] *= np.abs(result[:, -1] / sources.fluxes(result[:, :-1])) ** (1 / ndim)

        slopes = np.repeat(shares[..., None], mean.shape[2], axis=2)
        slopes[..., ndim], slopes[..., -1] = heights, 1
        covariances = parts.covariance[members]
        whole.mean[place] = result
        whole.covariance[place] = np.einsum("nki,nkij,nkj->nij", slopes, covariances, slopes)
        whole.snr[place] = np.sign(result[:, ndim]) * np.linalg.norm(parts.snr[members], axis=1)
        whole.flags[place] = (
            np.bitwise_or.reduce(parts.flags[members], axis=1) | SourceFlag.COMPOSITE
        )
    return whole


def _light_on_paths(sources: Sources, rows: Array, own: Array, other: Array) -> Array:
    """The size of the whole model on the straight way from each `own` to its `other`."""
    space, positions = sources.space, sources.positions(rows)
    path = _PATH[:, None] * space.offsets(positions[own], positions[other])[:, None]
    # Every path is lit by the component where it starts, and by all that overlap that one.
    touching = coo_array((np.ones(len(own)), (own, other)), (len(rows),) * 2).tocsr()[own].tocoo()
    way, lamp = np.r_[np.arange(len(own)), touching.row], np.r_[own, touching.col]
    offsets = path[way] - space.offsets(positions[own[way]], positions[lamp])[:, None]
    light = np.zeros((len(own), len(_PATH)))
    np.add.at(light, way, _value(sources, rows[lamp, None], offsets))
    return np.abs(light)


def _value(sources: Sources, rows: Array, offsets: Array) -> Array:
    profile = sources.profile(list(np.moveaxis(offsets, -1, 0)), sources.shapes(rows))
    return sources.amplitudes(rows) * profile
