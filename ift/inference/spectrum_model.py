"""An unknown stationary covariance on any space: one spectrum for each factor, and an offset."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
from scipy.linalg import block_diag

from ift.inference.posterior import Spectra, as_spectra
from ift.inference.spectrum_curve import Peak, SpectrumCurve
from ift.runtime import Array
from ift.solvers.draws import random_signs
from ift.solvers.prior import Prior, Waves
from ift.solvers.response import Response
from ift.spaces import Space, Spectrum
from ift.spaces.arrays import outer, reshaped, sum_of_squares
from ift.spaces.bins import Bins
from ift.spaces.devices import namespace
from ift.spaces.modes import Modes
from ift.spaces.spectrum import lowest_wavenumber, table_wavenumbers

_BANDS_PER_STEP = 4
# A wave is hidden if the response passes less than this share of its power, among so many bins.
_HIDDEN, _BINS, _PROBED_CELLS = 0.05, 24, 200_000
# The prior variance of the field's constant part, in units of the variance that is expected.
OFFSET_VARIANCE = 10.0


class Bands(Bins):
    """The waves of one factor, grouped so finely by wavenumber that a group shares its power."""

    def __init__(self, wavenumbers: Array) -> None:
        self.step = lowest_wavenumber(wavenumbers)
        quarters = wavenumbers * (_BANDS_PER_STEP / self.step) + 1e-6
        super().__init__(namespace(quarters).round(quarters))
        self.k = self.mean(wavenumbers)


@dataclass(frozen=True)
class SpectrumModel:
    """Maps parameters, which have a Gaussian prior, to the power in each of `modes`."""

    space: Space
    modes: Modes
    bands: tuple[Bands, ...]
    curves: tuple[SpectrumCurve, ...]
    offset_variance: float
    home: Array | None = field(default=None, kw_only=True)
    """Any array on the device where the values of waves lie. Those of bands are on the host."""

    @classmethod
    def around(
        cls, space: Space, variance: float, roughness: float, home: Array | None = None
    ) -> SpectrumModel:
        """The model whose prior is centred on a field of this `variance`."""
        modes = space.modes()
        bands = tuple(map(Bands, modes.wavenumbers_at(home)))
        curves = tuple(
            SpectrumCurve(band.step, band.k[-1], factor.ndim, roughness)
            for band, factor in zip(bands, space.factors, strict=True)
        )
        unscaled = cls(space, modes, bands, curves, 0.0, home=home)
        found = np.mean(modes.variance(unscaled.power(unscaled.prior_mean)))
        curves = (replace(curves[0], level=np.log(variance / found)), *curves[1:])
        return replace(unscaled, curves=curves, offset_variance=OFFSET_VARIANCE * variance)

    @property
    def prior_mean(self) -> Array:
        return np.concatenate([[], *(curve.prior_mean for curve in self.curves)])

    @property
    def prior_precision(self) -> Array:
        return block_diag(np.eye(0), *(curve.prior_precision for curve in self.curves))

    def with_roughness(self, roughness: float) -> SpectrumModel:
        return replace(self, curves=tuple(replace(c, roughness=roughness) for c in self.curves))

    def held_where_hidden(self, response: Response) -> SpectrumModel:
        """With slopes that are held past the waves that the beam or the pixels let through."""
        count = int(np.clip(_PROBED_CELLS / self.space.size, 1, 8))
        probes = random_signs(np.random.default_rng(0), (count, response.size), self.home)
        seen = reshaped(response.transpose(probes), (count, *self.modes.cells))
        gains, curves = sum_of_squares(self.modes.project(seen)), list(self.curves)
        ones = namespace(gains).ones_like(gains)
        sums = (self.band_sums(self.prior_mean, each) for each in (gains, ones))
        for factor, (bands, found, waves) in enumerate(zip(self.bands, *sums, strict=True)):
            if bands.k[-1] > 0:
                steps = (_BINS * bands.k / bands.k[-1]).astype(int)
                bins = np.unique(steps, return_inverse=True)[1]
                means = np.bincount(bins, found) / np.bincount(bins, waves)
                finest = bands.k[(means >= _HIDDEN * means.max())[bins]].max()
                if finest < bands.k[-1]:
                    curves[factor] = replace(curves[factor], held_from=float(finest))
        return replace(self, curves=tuple(curves))

    def with_peak(self, factor: int, peak: Peak, parameters: Array) -> tuple[SpectrumModel, Array]:
        """The model with one more peak, and `parameters` with room for it."""
        curves = list(self.curves)
        curves[factor] = curves[factor].with_peak(peak)
        return replace(self, curves=tuple(curves)), np.insert(
            parameters, self._ends[factor], [0] * 3
        )

    def power(self, parameters: Array) -> Array:
        return self._waves(parameters).with_offset(self.offset_variance).power

    def prior(self, parameters: Array) -> Prior:
        waves = self._waves(parameters)

        def nearby(home: Array | None) -> Waves:
            spectra = map(
                partial, (c.power for c in self.curves), self._split(parameters), strict=True
            )
            nearest = waves.on_eigenmodes(self.space, list(spectra), home)
            return nearest.with_offset(self.offset_variance)

        return Prior.of_waves(waves.with_offset(self.offset_variance), nearby)

    def band_sums(self, parameters: Array, per_wave: Array) -> list[Array]:
        """The derivative of Σ `per_wave` · power by the power in each band of each factor."""
        if len(self.bands) == 1:
            return [self.bands[0].sum(per_wave)]
        sums, axis = [], 0
        for factor, bands in enumerate(self.bands):
            others = self.power_with(parameters, factor, np.ones(len(bands.k)))
            own = range(axis, axis + len(bands.shape))
            rest = tuple(i for i in range(per_wave.ndim) if i not in own)
            sums.append(bands.sum(namespace(others).sum(per_wave * others, axis=rest)))
            axis = own.stop
        return sums

    def pull_back(self, parameters: Array, band_sums: list[Array]) -> Array:
        """From a gradient by the power in each band to the gradient by the parameters."""
        return np.concatenate(
            [[], *map(np.matmul, self._derivatives(parameters), band_sums, strict=True)]
        )

    def power_derivatives(self, parameters: Array) -> Iterator[Array]:
        """The derivative of the power by each parameter in turn."""
        for factor, rows in enumerate(self._derivatives(parameters)):
            yield from (self.power_with(parameters, factor, row) for row in rows)

    def derivative_products(self, parameters: Array, per_wave: Array) -> Array:
        """Σ `per_wave` · ∂power · ∂power, for each pair of parameters."""
        if len(self.curves) == 1:
            (rows,) = self._derivatives(parameters)
            return (rows * self.bands[0].sum(per_wave)) @ rows.T
        sums = (
            self.band_sums(parameters, per_wave * d) for d in self.power_derivatives(parameters)
        )
        return np.array([self.pull_back(parameters, each) for each in sums])

    def power_with(self, parameters: Array, factor: int, band_power: Array) -> Array:
        """The power without the offset, and with `band_power` in place of one factor's."""
        return outer(
            bands.spread(band_power if index == factor else curve.power(part, bands.k))
            for index, (curve, part, bands) in enumerate(self._parts(parameters))
        )

    def spectra(self, parameters: Array, covariance: Array) -> Spectra:
        """Each factor's spectrum, with the 68% band that the parameters' `covariance` gives it."""
        tables = []
        for (curve, part, bands), end in zip(self._parts(parameters), self._ends, strict=True):
            near_peaks = [p.centre + p.width * np.linspace(-8, 8, 65) for p in curve.peaks]
            k = np.unique(np.concatenate([table_wavenumbers(bands.k), *near_peaks]).clip(0))
            power = curve.power(part, k)
            slopes = curve.derivatives(part, k) / power
            own = slice(end - curve.size, end)
            error = np.exp(np.sqrt(np.sum(slopes * (covariance[own, own] @ slopes), axis=0)))
            function = partial(curve.power, part)
            tables.append(Spectrum(k, power, power / error, power * error, function=function))
        return as_spectra(tables)

    @cached_property
    def _ends(self) -> Array:
        return np.cumsum([curve.size for curve in self.curves], dtype=int)

    def _split(self, parameters: Array) -> list[Array]:
        return np.split(parameters, self._ends)[:-1]

    def _parts(self, parameters: Array) -> Iterator[tuple[SpectrumCurve, Array, Bands]]:
        return zip(self.curves, self._split(parameters), self.bands, strict=True)

    def _waves(self, parameters: Array) -> Waves:
        powers = (b.spread(curve.power(part, b.k)) for curve, part, b in self._parts(parameters))
        return Waves(self.modes, outer(powers))

    def _derivatives(self, parameters: Array) -> list[Array]:
        return [curve.derivatives(part, bands.k) for curve, part, bands in self._parts(parameters)]
