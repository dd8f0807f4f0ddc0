"""Products of spaces, such as sphere × energy."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from ift.runtime import Array
from ift.spaces.arrays import ArrayMap, along, outer
from ift.spaces.base import Space
from ift.spaces.modes import Modes, ProductModes
from ift.spaces.spectrum import Profile
from ift.spaces.stencils import Stencil, product_stencil


class ProductSpace(Space):
    """The axes of several spaces, one after the other. Products of products are flattened."""

    def __init__(self, *spaces: Space) -> None:
        if not spaces or not all(isinstance(space, Space) for space in spaces):
            raise TypeError(f"ProductSpace takes one or more spaces, not {spaces!r}")
        self._factors = sum((space.factors for space in spaces), ())
        self.shape = sum((space.shape for space in spaces), ())
        self.is_complex = any(space.is_complex for space in spaces)

    @property
    def factors(self) -> tuple[Space, ...]:
        return self._factors

    @property
    def ndim(self) -> int:
        return sum(factor.ndim for factor in self.factors)

    @cached_property
    def weights(self) -> Array:
        return np.broadcast_to(outer(factor.cell_volume for factor in self.factors), self.shape)

    def coordinates(self) -> tuple[Array, ...]:
        return tuple(
            np.broadcast_to(axis.reshape(axis.shape + (1,) * axes_after(self, index)), self.shape)
            for index, factor in enumerate(self.factors)
            for axis in factor.coordinates()
        )

    def distance(self, a: Array, b: Array) -> Array:
        parts = zip(self.factors, self._split(a), self._split(b), strict=True)
        return reduce(np.hypot, (factor.distance(x, y) for factor, x, y in parts))

    def offsets(self, centres: Array, positions: Array) -> Array:
        return self._by_factor("offsets", centres, positions)

    def moved(self, centres: Array, offsets: Array) -> Array:
        return self._by_factor("moved", centres, offsets)

    def embed(self, positions: Array) -> Array:
        return self._by_factor("embed", positions)

    def uniform_positions(self, unit: Array) -> Array:
        return self._by_factor("uniform_positions", unit)

    def _by_factor(self, method: str, *positions: Array) -> Array:
        parts = zip(self.factors, *map(self._split, positions), strict=True)
        return np.concatenate([getattr(factor, method)(*own) for factor, *own in parts], axis=-1)

    @cached_property
    def harmonic(self) -> Space:
        return ProductSpace(*(factor.harmonic for factor in self.factors))

    def to_harmonic(self, values: Array) -> Array:
        return self._through([factor.to_harmonic for factor in self.factors], values)

    def from_harmonic(self, coefficients: Array) -> Array:
        maps = [factor.from_harmonic for factor in self.factors]
        return self._through(maps, coefficients, self.harmonic)

    def analyse(self, values: Array) -> Array:
        return self._through([factor.analyse for factor in self.factors], values)

    @cached_property
    def eigenmodes(self) -> Modes:
        return ProductModes([factor.eigenmodes for factor in self.factors])

    def modes(self, *profiles: Profile) -> Modes:
        if not profiles:
            return ProductModes([factor.modes() for factor in self.factors])
        return ProductModes([f.modes(p) for f, p in zip(self.factors, profiles, strict=True)])

    def stencil(self, positions: Array) -> Stencil:
        parts = zip(self.factors, self._split(positions), strict=True)
        return product_stencil(factor.stencil(part) for factor, part in parts)

    def resample(self, values: Array, target: Space) -> Array:
        if len(target.factors) != len(self.factors):
            raise ValueError(f"cannot resample {self} to {target}: their factors do not pair up")
        maps: list[Callable[[Array], Array]] = [
            np.asarray if old == new else partial(old.resample, target=new)
            for old, new in zip(self.factors, target.factors, strict=True)
        ]
        return self._through(maps, values)

    def refined(self, factor: int) -> ProductSpace:
        """With every factor refined that can be."""
        return ProductSpace(*(part.refined(factor) for part in self.factors))

    def parameters(self) -> dict[str, Any]:
        return {"factors": self.factors}

    def __repr__(self) -> str:
        return f"ProductSpace({', '.join(map(repr, self.factors))})"

    def _through(self, maps: Sequence[ArrayMap], values: Array, on: Space | None = None) -> Array:
        """Apply one map to each factor of an array that lies `on` this space or another."""
        for index, function in enumerate(maps):
            space = on or self
            values = along(
                function, values, len(space.factors[index].shape), axes_after(space, index)
            )
        return values

    def _split(self, positions: Array) -> list[Array]:
        return np.split(positions, np.cumsum([f.ndim for f in self.factors])[:-1], axis=-1)


def axes_after(space: Space, index: int) -> int:
    """How many array axes follow those of one factor."""
    return sum(len(factor.shape) for factor in space.factors[index + 1 :])


def factor_index(space: Space, factor: int | Space) -> int:
    """The place of a factor that is given by its number or as a space."""
    factors = space.factors
    if isinstance(factor, Space):
        if factors.count(factor) != 1:
            raise ValueError(f"{factor} is not exactly one factor of {space}; give its number")
        return factors.index(factor)
    if not -len(factors) <= factor < len(factors):
        raise ValueError(f"there is no factor {factor} in {space}")
    return factor % len(factors)


def with_factor(space: Space, index: int, *replacement: Space) -> Space:
    """The space with one factor replaced, or left out."""
    factors = (*space.factors[:index], *replacement, *space.factors[index + 1 :])
    return factors[0] if len(factors) == 1 else ProductSpace(*factors)
