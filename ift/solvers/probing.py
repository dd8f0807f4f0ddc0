"""Diagonals and traces of matrices that are known only by their action."""

from collections.abc import Iterator

import numpy as np

from ift.runtime import Array
from ift.spaces.arrays import ArrayMap, chunks, unit_vectors


def random_signs(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    return 2.0 * rng.integers(0, 2, shape, np.int8) - 1


def probe_batches(size: int, count: int, rng: np.random.Generator) -> Iterator[Array]:
    """Batches of rows z with Σ z zᵀ = 1: exactly if `count` reaches `size`, else on average."""
    for rows in chunks(min(count, size), size):
        if count >= size:
            yield unit_vectors(rows, size)
        else:
            yield random_signs(rng, (rows.stop - rows.start, size)) / np.sqrt(count)


def probe_diagonal(apply: ArrayMap, size: int, count: int, rng: np.random.Generator) -> Array:
    """The diagonal from `count` probes."""
    sums = (np.sum(probes * apply(probes), axis=0) for probes in probe_batches(size, count, rng))
    return sum(sums, np.zeros(size))
