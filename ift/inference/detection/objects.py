"""From measured components to the objects that a catalogue lists."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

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

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))


def object_labels(sources: Sources, rows: Array, by_peaks: bool) -> Array:
    """Equal labels for components of one object.

    Concentric components always are one. With `by_peaks` so are those that no dip divides.
    """
    pairs = overlapping(sources, rows, None, 3.0)
    own, other = pairs.first, pairs.second
    positions, widths = sources.positions(rows), sources.widths(rows)
    distances = sources.space.distance(positions[own], positions[other])
    joined = _are_concentric(sources, rows[own], rows[other])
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


def concentric(sources: Sources, rows: Array) -> Array:
    """Which rows share their centre with another."""
    own, other = overlapping(sources, rows, None, _CONCENTRIC)[:2]
    return np.isin(np.arange(len(rows)), own[_are_concentric(sources, rows[own], rows[other])])


def summed(sources: Sources, rows: Array, labels: Array) -> Array:
    """One source for each label 0, 1, ..., with the centre, peak and flux of its components."""
    ndim, result = sources.space.ndim, np.empty((labels.max(initial=-1) + 1, rows.shape[1]))
    powers = np.abs(sources.amplitudes(rows) * sources.fluxes(rows))
    order = np.argsort(-powers, kind="stable")
    for members in by_size(labels[order], order):
        parts, whole = rows[members], rows[members[:, 0]]
        shifts = sources.space.offsets(sources.positions(parts[:, :1]), sources.positions(parts))
        centre = np.einsum("nk,nki->ni", powers[members], shifts) / powers[members].sum(1)[:, None]
        peak = _value(sources, parts, centre[:, None] - shifts).sum(axis=1)
        whole[:, ndim] *= peak / _value(sources, whole, 0 * centre)
        whole[:, :ndim] = sources.space.moved(whole[:, :ndim], centre)
        flux = sources.fluxes(parts).sum(axis=1)
        whole[:, ndim + 1] *= np.abs(flux / sources.fluxes(whole)) ** (1 / ndim)
        result[labels[members[:, 0]]] = whole
    return result


def roughly_measured(sources: Sources, rows: Array, snr: Array, flags: Array) -> Measured:
    """Rows with the errors and the evidence of isolated Gaussian sources of this signal-to-noise.

    The components of one object trade light freely, so their own errors say nothing of the sum.
    """
    ndim, widths = sources.space.ndim, sources.widths(rows)
    mean = np.column_stack([rows, sources.fluxes(rows)])
    errors = np.full(mean.shape, 2.0)
    errors[:, :ndim] = np.sqrt(2) * widths[:, None]
    errors[:, [ndim, -1]] = np.sqrt(1 + ndim / 2) * mean[:, [ndim, -1]]
    errors[:, ndim + 1] = np.sqrt(2 / ndim) * mean[:, ndim + 1]
    covariance = (errors / snr[:, None])[..., None] ** 2 * np.eye(mean.shape[1])
    log_bayes = snr**2 / 2 + np.log((widths / snr) ** ndim / (snr**2 * sources.space.volume))
    return Measured(mean, covariance, snr * np.sign(mean[:, ndim]), log_bayes, flags)


def _are_concentric(sources: Sources, a: Array, b: Array) -> Array:
    distances = sources.space.distance(sources.positions(a), sources.positions(b))
    return distances < _CONCENTRIC * np.minimum(sources.widths(a), sources.widths(b))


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
