"""Counts that have been read: their checks, and the response that predicts them."""

from dataclasses import dataclass, replace

import numpy as np

from ift.field import Field
from ift.io.dataset import Dataset
from ift.operators import Diagonal, Exposure, Integration, LinearOperator, Mask
from ift.runtime import Array


@dataclass(frozen=True)
class Census:
    """`counts`, which `response` predicts from a density. `dataset` has the density as counted."""

    dataset: Dataset
    response: LinearOperator
    counts: Field
    of_individuals: bool = False
    """Whether each row was one individual, and the counts are those of a grid's cells."""


def census_of_map(dataset: Dataset, exposure: float | Array) -> Census:
    pixels = dataset.field.space
    sums = Exposure(pixels, 1.0) if dataset.space == pixels else Integration(dataset.space, pixels)
    return checked_census(dataset, sums, exposure)


def checked_census(dataset: Dataset, sums: LinearOperator, exposure: float | Array) -> Census:
    """The counts that were seen, where `sums` gives those expected under an exposure of 1."""
    counts, exposure = dataset.values, np.broadcast_to(exposure, dataset.values.shape)
    seen = dataset.seen & ~np.isnan(exposure)
    whole = (counts >= 0) & (counts == np.round(counts))
    dataset.refuse(seen & ~whole, counts, "counts are negative or fractional")
    usable = np.isfinite(exposure) & (exposure >= 0)
    dataset.refuse(seen & ~usable, exposure, "exposures are negative or infinite")
    dataset.refuse(seen & (exposure == 0) & (counts > 0), counts, "counts have an exposure of 0")
    seen = seen & (exposure > 0)
    if not seen.any():
        raise ValueError(f"{dataset.source} has no counts that are exposed and not masked")

    keep = Mask(sums.target, seen)
    response = Diagonal(Field(keep.target, exposure[seen])) @ keep @ sums
    density = np.full(counts.shape, np.nan)
    density[seen] = counts[seen] / response(1.0).values
    shown = replace(dataset, values=density, sigma=None, quantity="density", unit="")
    return Census(shown, response, Field(keep.target, counts[seen]))
