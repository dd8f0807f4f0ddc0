"""Random numbers for the solvers. A seed gives the same ones on the host and on any device."""

import math
from collections.abc import Callable

import numpy as np

from ift.runtime import Array, in_threads
from ift.spaces.arrays import slices
from ift.spaces.devices import as_dtype, placed

# Each block of a larger array has a stream of its own, so that threads can share the work.
_BLOCK = 1 << 18


def random_normals(
    rng: np.random.Generator, shape: tuple[int, ...], home: Array | None = None
) -> Array:
    if math.prod(shape) <= _BLOCK:
        return placed(rng.standard_normal(shape), home)
    return _in_blocks(rng, shape, home, np.float32, lambda rng, n: rng.standard_normal(n, "f4"))


def random_signs(
    rng: np.random.Generator, shape: tuple[int, ...], home: Array | None = None
) -> Array:
    return _in_blocks(rng, shape, home, np.int8, lambda rng, n: 2 * rng.integers(0, 2, n, "i1") - 1)


def _in_blocks(
    rng: np.random.Generator,
    shape: tuple[int, ...],
    home: Array | None,
    dtype: type,
    draw: Callable[[np.random.Generator, int], Array],
) -> Array:
    """Doubles at `home`, which travel there as the smaller `dtype`."""
    numbers: Array = np.empty(math.prod(shape), dtype)
    blocks = list(slices(len(numbers), _BLOCK))
    seeds = rng.integers(2**63, size=len(blocks)) if len(blocks) > 1 else [rng] * len(blocks)

    def fill(index: int) -> None:
        part = numbers[blocks[index]]
        part[:] = draw(np.random.default_rng(seeds[index]), len(part))

    in_threads(fill, range(len(blocks)))
    return as_dtype(placed(numbers.reshape(shape), home), float)
