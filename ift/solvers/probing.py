"""Diagonals and traces of matrices that are known only by their action."""

import numpy as np

from ift.runtime import Array
from ift.solvers.draws import random_signs
from ift.spaces.arrays import ArrayMap, chunks, unit_vectors


def probe_rows(rows: slice, size: int, count: int, rng: np.random.Generator) -> Array:
    """Some of `count` rows z with Σ z zᵀ = 1: exactly if that reaches `size`, else on average."""
    if count >= size:
        return unit_vectors(rows, size)
    return random_signs(rng, (rows.stop - rows.start, size)) / np.sqrt(count)


def probe_diagonal(apply: ArrayMap, size: int, count: int, rng: np.random.Generator) -> Array:
    """The diagonal from `count` probes."""
    batches = (probe_rows(rows, size, count, rng) for rows in chunks(min(count, size), size))
    return sum((np.sum(probes * apply(probes), axis=0) for probes in batches), np.zeros(size))
