"""A point between cell centres, as weights on the cells round it.

The weights interpolate smooth functions, so a response that blurs over a few cells turns them into
its own image at that position. They are those of kriging with a Gaussian kernel, which on a grid
comes close to sinc interpolation and needs nothing of the space but offsets.
"""

import numpy as np

from ift.runtime import Array
from ift.spaces import Space
from ift.spaces.arrays import chunks

# In cells.
_REACH, _KERNEL_WIDTH = 3.0, 1.8
_NUGGET = 1e-9


def moved_inside(space: Space, positions: Array, offsets: Array) -> Array:
    """The positions after these steps, which stop at the edges."""
    return space.moved(positions, np.clip(offsets, *space.margins(positions)))


def interpolating_weights(space: Space, positions: Array) -> tuple[Array, Array]:
    """Cells (n, size), and weights (n, 1 + ndim, size) for a unit flux and its slope by offset."""
    unit = _KERNEL_WIDTH * space.resolution
    patches = space.patches(positions, (_REACH if space.ndim < 3 else 2) * space.resolution)
    cells = patches.take(np.arange(space.size).reshape(space.shape))
    offsets = np.stack(np.broadcast_arrays(*patches.offsets), axis=-1) / unit
    offsets = offsets.reshape(*cells.shape, space.ndim)
    weights = np.empty((len(cells), 1 + space.ndim, patches.size))
    for some in chunks(len(cells), patches.size**2):
        weights[some] = _kriged(offsets[some], patches.is_lattice)
    weights[:, 1:] /= unit
    return cells, weights


def _kriged(offsets: Array, are_alike: bool) -> Array:
    """Patches that `are_alike` share one matrix."""
    near = np.exp(-np.sum(offsets**2, axis=-1, keepdims=True) / 2)
    sides = np.concatenate([near, near * offsets, near * 0 + 1], axis=-1)
    if are_alike:
        solved = np.linalg.solve(_kernel(offsets[0]), np.hstack(list(sides)))
        solved = solved.reshape(len(solved), len(sides), -1).swapaxes(0, 1)
    else:
        solved = np.linalg.solve(_kernel(offsets), sides)
    weights, constant = solved[..., :-1], solved[..., -1:]
    # Flux is conserved exactly: the weights sum to 1, and their slopes to 0.
    missing = np.eye(1, weights.shape[-1]) - weights.sum(axis=1)
    return (weights + constant * missing[:, None] / constant.sum(axis=1)[:, None]).swapaxes(1, 2)


def _kernel(offsets: Array) -> Array:
    squares = np.sum(offsets**2, axis=-1, keepdims=True)
    gaps = squares + squares.mT - 2 * offsets @ offsets.mT
    return np.exp(-gaps / 2) + _NUGGET * np.eye(gaps.shape[-1])
