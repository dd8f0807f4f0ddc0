"""Flat coordinates about a point of the sphere: arcs towards growing θ and growing φ."""

import numpy as np

from ift.runtime import Array


def frame(positions: Array) -> tuple[Array, Array, Array]:
    """The unit vectors outwards, along θ and along φ."""
    (sin_t, sin_p), (cos_t, cos_p) = (np.moveaxis(f(positions), -1, 0) for f in (np.sin, np.cos))
    return (
        np.stack([sin_t * cos_p, sin_t * sin_p, cos_t], axis=-1),
        np.stack([cos_t * cos_p, cos_t * sin_p, -sin_t], axis=-1),
        np.stack([-sin_p, cos_p, 0 * sin_p], axis=-1),
    )


def offsets(centres: Array, positions: Array) -> Array:
    directions = frame(positions)[0]
    along, south, east = (np.sum(axis * directions, axis=-1) for axis in frame(centres))
    angle, bearing = np.arctan2(np.hypot(south, east), along), np.arctan2(east, south)
    return np.stack([angle * np.cos(bearing), angle * np.sin(bearing)], axis=-1)


def moved(centres: Array, steps: Array) -> Array:
    outwards, south, east = frame(centres)
    angle = np.linalg.norm(steps, axis=-1, keepdims=True)
    across = np.sinc(angle / np.pi) * (steps[..., :1] * south + steps[..., 1:] * east)
    x, y, z = np.moveaxis(np.cos(angle) * outwards + across, -1, 0)
    return np.stack([np.arctan2(np.hypot(x, y), z), np.arctan2(y, x) % (2 * np.pi)], axis=-1)
