"""Several named unknowns, each on a space of its own, as one flat space."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from ift.runtime import Array
from ift.spaces.arrays import batch_of, reshaped
from ift.spaces.base import Space, require_same
from ift.spaces.devices import namespace, to_host


class NamedSpace(Space):
    """The cells of its `parts`, one after the other in the order of their names."""

    def __init__(self, parts: Mapping[str, Space]) -> None:
        self.parts = dict(sorted(parts.items()))
        self.slices: dict[str, slice] = {}
        size = 0
        for name, space in self.parts.items():
            if not isinstance(name, str) or not isinstance(space, Space):
                raise TypeError(f"an unknown has a name and a space, not {name!r} and {space!r}")
            if space.is_complex:
                raise ValueError(f"unknowns are real: write {name!r} as a + 1j * b")
            self.slices[name] = slice(size, size + space.size)
            size += space.size
        self.shape = (size,)

    @cached_property
    def weights(self) -> Array:
        return self.pack({name: space.weights for name, space in self.parts.items()})

    def part(self, values: Array, name: str) -> Array:
        """The values of one unknown, in the shape of its own space."""
        if name not in self.parts:
            raise KeyError(f"there is no unknown {name!r} among {list(self.parts)}")
        return reshaped(values[..., self.slices[name]], values.shape[:-1] + self.parts[name].shape)

    def pack(self, values: Mapping[str, Any]) -> Array:
        """One flat array on the host, from a number, an array or a field for each name."""
        if missing := [name for name in self.parts if name not in values]:
            raise ValueError(f"no values were given for the unknowns {missing}")
        rows = []
        for name, space in self.parts.items():
            array = np.asarray(to_host(values[name]), float)
            array = array if array.ndim else np.full(space.shape, array)
            batch = batch_of(array, space.shape)
            if batch + space.shape != array.shape:
                raise ValueError(f"{name!r} has shape {array.shape}, which does not fit {space}")
            rows.append(array.reshape(*batch, space.size))
        batch = np.broadcast_shapes(*(row.shape[:-1] for row in rows))
        return np.concatenate([np.broadcast_to(r, (*batch, r.shape[-1])) for r in rows], axis=-1)

    def select(self, values: Array, some: NamedSpace) -> Array:
        """The values of `some` of the unknowns."""
        if self | some != self:
            raise ValueError(f"the unknowns {list(some.parts)} are not all in {list(self.parts)}")
        pieces = [values[..., self.slices[name]] for name in some.parts]
        return pieces[0] if len(pieces) == 1 else namespace(values).concat(pieces, axis=-1)

    def __or__(self, other: NamedSpace) -> NamedSpace:
        for name in self.parts.keys() & other.parts.keys():
            require_same(other.parts[name], self.parts[name], f"two unknowns are named {name!r}")
        if other.parts.keys() <= self.parts.keys():
            return self
        return NamedSpace(self.parts | other.parts)

    def parameters(self) -> dict[str, Any]:
        return {"parts": self.parts}
