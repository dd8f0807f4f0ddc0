"""A stationary background under even noise, on windows round the sources.

Nearby data shield a source from those farther off, so a small window knows its t†N⁻¹t as well as
the whole space does. The window's own waves then make N⁻¹ diagonal, except at an edge of the data.
"""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from ift.inference.detection.sources import Sources
from ift.inference.wiener import WienerFilter
from ift.operators import Covariance, Mask, Noise
from ift.runtime import Array
from ift.spaces import Space
from ift.spaces.patches import MirroredFilter, Patches

DATA_TOLERANCE, PROBE_TOLERANCE = 1e-5, 2e-2

_LOUD = 1e4
_MARGINS = (2, 4, 8, 16, 32)
_NORM_ERROR = 0.01


def solved(wiener: WienerFilter, data: Array, tolerance: float) -> Array:
    """N⁻¹ applied to rows of data that are in units of their white noise."""
    # For data far above the noise, the solver holds the error of N⁻¹d itself to the tolerance.
    sizes = np.sqrt(np.mean(data**2, axis=1, keepdims=True)) / _LOUD
    result, some = np.zeros(data.shape), sizes[:, 0] > 0
    if some.any():
        solution = wiener.solver.route("mean").solve(data[some] / sizes[some], tolerance)
        result[some] = solution.x * sizes[some]
    return result


class Window:
    """Unit white noise plus a background, on a lattice that has no data round it."""

    def __init__(self, lattice: Space, spectrum: Callable[[Array], Array]) -> None:
        self._covariance = Covariance(lattice, spectrum)
        waves = self._covariance.nearby()
        self.mirrored = MirroredFilter(1 / (1 + waves.power * waves.modes.cells_per_volume))
        """N⁻¹ for templates that keep clear of the sides, and close to it for others."""

    def solve(self, templates: Array) -> Array:
        """The exact N⁻¹ applied to templates of shape (..., size)."""
        rows = templates.reshape(-1, templates.shape[-1])
        return solved(self._filter, rows, PROBE_TOLERANCE).reshape(templates.shape)

    @cached_property
    def _filter(self) -> WienerFilter:
        lattice = self._covariance.domain
        R = Mask(lattice, np.ones(lattice.shape, bool))
        return WienerFilter(R, Noise(R.target, 1.0), self._covariance, method="data")


class Windows:
    """The windows of a space, for a spectrum in units of the white noise."""

    def __init__(self, space: Space, spectrum: Callable[[Array], Array]) -> None:
        self._space, self._spectrum = space, spectrum
        self._known: dict[Space, Window] = {}

    def of(self, patches: Patches) -> Window | None:
        """The window with the cells of these patches, if they are small boxes."""
        if (lattice := patches.lattice()) is None:
            return None
        if lattice not in self._known:
            self._known[lattice] = Window(lattice, self._spectrum)
        return self._known[lattice]

    def gain(self, sources: Sources, row: Array) -> float:
        """t†N⁻¹t / t†t for a source of this shape that is far from the edges."""
        patches, template = self._in_the_middle(sources, row, float(sources.reaches(row, 1e-6)))
        field = np.zeros(self._space.shape)
        patches.add(template, field)
        return float(np.vdot(field, self._interior(field)) / np.vdot(field, field))

    def margin(self, sources: Sources, row: Array) -> float:
        """How far past a source a window must reach to get t†N⁻¹t right; infinite if none can."""
        gain = None
        for margin in self._space.resolution * np.array(_MARGINS):
            patches, template = self._in_the_middle(sources, row, sources.reaches(row) + margin)
            if (window := self.of(patches)) is None:
                break
            gain = gain or self.gain(sources, row)
            norms = [np.vdot(template, f(template)) for f in (window.mirrored, window.solve)]
            if np.allclose(norms, gain * np.vdot(template, template), _NORM_ERROR, 0):
                return float(margin)
        return math.inf

    def _in_the_middle(self, sources: Sources, row: Array, reach: float) -> tuple[Patches, Array]:
        space = self._space
        cell = np.ravel_multi_index(tuple(np.array(space.shape)[:, None] // 2), space.shape)
        patches = space.patches(space.cell_positions(cell), reach)
        shift = np.zeros((1, 1, space.ndim))
        return patches, sources.templates(patches, shift, sources.shapes(row[None, None]))[0]

    @cached_property
    def _interior(self) -> Callable[[Array], Array]:
        """N⁻¹ on the whole space, for fields that keep far from its edges."""
        modes = self._space.eigenmodes
        density = modes.cells_per_volume
        return modes.filter(1 / density / (1 + density * modes.evaluate([self._spectrum])))
