"""Sources as rows of (position..., amplitude, radius, extras...), and the fields they make."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ift.inference.detection.profiles import SourceProfile, as_profile
from ift.inference.detection.psf import Blurred
from ift.runtime import Array
from ift.spaces import Space
from ift.spaces.patches import Patches

CORE_LEVEL = 2e-3
"""A Gaussian holds all but a millionth of its squared signal-to-noise above this level."""

_BATCH_NUMBERS = 1 << 19
_SIZE_STEP = 1.25
_EXACT_LEVEL = 1e-14


@dataclass(frozen=True)
class Sources:
    """Sources of one profile on one space."""

    space: Space
    profile: SourceProfile

    @property
    def names(self) -> list[str]:
        return [*self.space.coordinate_names, "amplitude", "radius", *self.profile.extras]

    def positions(self, rows: Array) -> Array:
        return rows[..., : self.space.ndim]

    def amplitudes(self, rows: Array) -> Array:
        return rows[..., self.space.ndim]

    def shapes(self, rows: Array) -> list[Array]:
        return list(np.moveaxis(rows[..., self.space.ndim + 1 :], -1, 0))

    def widths(self, rows: Array) -> Array:
        return self.profile.width(self.shapes(rows))

    def reaches(self, rows: Array, level: Any = CORE_LEVEL) -> Array:
        return self.profile.reach(self.shapes(rows), level)

    def fluxes(self, rows: Array) -> Array:
        return self.amplitudes(rows) * self.profile.flux(self.shapes(rows), self.space.ndim)

    def templates(self, patches: Any, shifts: Array, shapes: Sequence[Array]) -> Array:
        """Unit sources on each patch, of shape (n, m, size), for `shifts` of shape (n, m, ndim)."""
        evaluate = self.profile.on_lattice if patches.is_lattice else self.profile
        values = evaluate(*arguments(patches.offsets, shifts, shapes))
        return values.reshape(*shifts.shape[:2], -1)

    def batches(self, reaches: Array, depth: float = 1) -> Iterator[tuple[Array, float]]:
        """Indices that share a patch size, in batches that fit the cache, and their reach.

        The size goes by a member's own reach alone, so that no result depends on its batch.
        """
        cell = self.space.resolution
        classes = np.ceil(np.log(np.maximum(reaches / cell, 2.0)) / np.log(_SIZE_STEP))
        for size in np.unique(classes):
            members = np.flatnonzero(classes == size)
            cells = min((2 * _SIZE_STEP**size) ** self.space.ndim, self.space.size)
            count = min(len(members), 1 + int(len(members) * depth * cells / _BATCH_NUMBERS))
            for part in np.array_split(members, count):
                yield part, _SIZE_STEP**size * cell

    def stamps(self, rows: Array, level: Any) -> Iterator[tuple[Patches, Array]]:
        """Each source on a patch that holds it down to `level` times its peak."""
        for members, reach in self.batches(self.reaches(rows, level)):
            some = rows[members, None]
            patches = self.space.patches(self.positions(some[:, 0]), reach)
            unit = self.templates(patches, 0 * self.positions(some), self.shapes(some))[:, 0]
            yield patches, self.amplitudes(some) * unit

    def render(self, rows: Array, level: Any = _EXACT_LEVEL) -> Array:
        """The sum of the sources."""
        values = np.zeros(self.space.shape)
        for patches, stamps in self.stamps(rows, level):
            patches.add(stamps, values)
        return values


def sources_on(space: Space, profile: Any, psf: Any) -> Sources:
    if not isinstance(space, Space):
        raise TypeError(f"sources need a space, not {type(space).__name__}")
    profile = as_profile(profile)
    return Sources(space, profile if psf is None else Blurred(profile, psf, space))


def arguments(
    offsets: Sequence[Array], shifts: Array, shapes: Sequence[Array]
) -> tuple[list[Array], list[Array]]:
    """What a profile takes, broadcast to (patch, template, *cells)."""
    cells = (..., *[None] * (offsets[0].ndim - 1))
    moved = [offset[:, None] - shifts[..., axis][cells] for axis, offset in enumerate(offsets)]
    return moved, [part[cells] for part in shapes]
