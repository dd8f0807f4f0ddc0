"""What the detector asks of its priors, maps and units."""

from typing import Any

import numpy as np

from ift.field import Field
from ift.inference.detection.population import Population
from ift.spaces import Space

_SMALLEST_WIDTH, _LARGEST_PATCH = 0.25, 1 << 22


def unit_of(given: Any) -> Any:
    """The unit of an astropy Quantity."""
    return getattr(given, "unit", None) if isinstance(given, np.ndarray) else None


def sliceable(given: Any, space: Space) -> Any:
    """A number, or a map of the space that has not been read or copied."""
    if isinstance(given, Field):
        given = given.values
    if not hasattr(given, "shape") or unit_of(given) is not None:
        given = np.asarray(given)
    if given.shape not in ((), space.shape):
        raise ValueError(f"a map of shape {given.shape} does not lie on {space}")
    return given if given.shape else float(given)


def require_one_unit(units: dict[str, Any]) -> None:
    known = {name: unit for name, unit in units.items() if unit is not None}
    if len(set(known.values())) > 1:
        listed = ", ".join(f"{name} in {unit}" for name, unit in known.items())
        raise ValueError(f"the detector converts no units, but was given {listed}")


def check_priors(population: Population) -> None:
    space, radius = population.space, population.radius
    if population.amplitude.low == population.amplitude.high:
        raise ValueError("amplitude needs a range (low, high) with low under high")
    if radius.low <= 0:
        raise ValueError(f"radius must be positive, but starts at {radius.low:g}")
    cell, ends = space.resolution, population.typical(np.array([radius.low, radius.high]))
    smallest = population.profile.sampled_width(population.shapes(ends))[0]
    if smallest < _SMALLEST_WIDTH * cell:
        raise ValueError(
            f"a radius of {radius.low:g} is too small for cells of side {cell:g}. Radii are in the "
            "space's units; for point sources, give psf= with the Gaussian profile"
        )
    largest = population.widths(ends)[1] / cell
    if largest > max(space.shape) or min((8 * largest) ** space.ndim, space.size) > _LARGEST_PATCH:
        raise ValueError(
            f"a radius of {radius.high:g} is too large for {space}. Radii are in the space's "
            f"units, and a source may cover at most {_LARGEST_PATCH:,} cells"
        )
