"""Power spectra: checking a user's function, and tables of measured or inferred power."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ift.runtime import Array
from ift.spaces.devices import namespace
from ift.spaces.reductions import least

type Profile = Callable[[Array], Any]
"""A function of wavenumber or of distance, which takes an array."""

_ROUNDING = 1e-12


def evaluate(profile: Profile, at: Array, what: str = "function", symbol: str = "k") -> Array:
    """The values of `profile`, which must be real and finite."""
    with np.errstate(all="ignore"):
        try:
            values = np.asarray(profile(at))
        except IndexError:
            # A table of multipoles, as in `lambda l: cl[l]`, needs them as whole numbers.
            if (at != np.round(at)).any():
                raise
            values = np.asarray(profile(at.astype(int)))
    if np.iscomplexobj(values) or values.shape not in ((), at.shape):
        raise ValueError(f"the {what} must return one real number for each {symbol} it is given")
    values = values.astype(float, copy=False) if values.ndim else np.full(at.shape, values, float)
    if not np.isfinite(values).all():
        _refuse(~np.isfinite(values), values, at, f"the {what} must be finite", symbol)
    return values


def checked_spectrum(spectrum: Profile) -> Profile:
    """The same spectrum, with rounding errors forgiven and impossible values refused."""

    def power_at(k: Array) -> Array:
        power = evaluate(spectrum, k, "spectrum")
        if least(power) >= 0:
            return power.copy()
        allowance = max(_ROUNDING * power.max(), np.finfo(float).eps * (power.max() <= 0))
        _refuse(power < -allowance, power, k, "the spectrum must not be negative", "k")
        return np.maximum(power, 0.0)

    return power_at


def _refuse(bad: Array, values: Array, at: Array, rule: str, symbol: str) -> None:
    if bad.any():
        first = np.argmin(np.where(bad, at, np.inf))
        raise ValueError(f"{rule}, but it is {values.flat[first]} at {symbol} = {at.flat[first]:g}")


class Spectrum:
    """Power against wavenumber: a table, with an optional 68% band, that can be called at any k.

    Between rows it follows a power law (a straight line where k or the power is 0); beyond them it
    keeps the end values. If the exact `function` is known, calls go to that instead.
    """

    def __init__(
        self,
        k: Array,
        power: Array,
        lower: Array | None = None,
        upper: Array | None = None,
        *,
        function: Profile | None = None,
    ) -> None:
        self.k, self.power = np.asarray(k, float), np.asarray(power, float)
        if self.k.ndim != 1 or self.power.shape[-1:] != self.k.shape or not self.k.size:
            raise ValueError(f"k has shape {self.k.shape}, but power has {self.power.shape}")
        if not (np.diff(self.k) > 0).all() or self.k[0] < 0:
            raise ValueError("the wavenumbers of a spectrum must rise, from 0 or more")
        self.lower, self.upper = lower, upper
        self._function = function

    def __call__(self, k: Array | float) -> Array:
        k = np.asarray(k, float)
        if self._function is not None:
            return self._function(k)
        k = np.clip(k, self.k[0], self.k[-1])
        right = np.minimum(np.searchsorted(self.k, k, side="right"), self.k.size - 1)
        left = np.maximum(right - 1, 0)
        k0, k1, p0, p1 = self.k[left], self.k[right], self.power[..., left], self.power[..., right]
        with np.errstate(all="ignore"):
            power_law = p0 * (p1 / p0) ** (np.log(k / k0) / np.log(k1 / k0))
            line = p0 + (p1 - p0) * np.nan_to_num((k - k0) / (k1 - k0))
        return np.where((k0 > 0) & (k1 > k0) & (p0 > 0) & (p1 > 0), power_law, line)

    def __repr__(self) -> str:
        return f"Spectrum({self.k.size} rows, k from {self.k[0]:g} to {self.k[-1]:g})"


def band_averages(k: Array, edges: ArrayLike | None) -> Any:
    """A sparse matrix whose columns average over the wavenumbers in each band that has any.

    Without `edges` the bands are as wide as the lowest wavenumber.
    """
    from scipy.sparse import csr_array

    labels: Array
    if edges is None:
        inside, labels = np.arange(k.size), np.round(k / lowest_wavenumber(k) + 1e-6)
    else:
        labels = np.digitize(k, np.asarray(edges, float))
        inside = np.flatnonzero((labels > 0) & (labels < np.size(edges)))
    _, band, counts = np.unique(labels[inside], return_inverse=True, return_counts=True)
    return csr_array((1 / counts[band], (inside, band)), (k.size, counts.size))


def lowest_wavenumber(wavenumbers: Array) -> float:
    """The least that is not 0, which is also the step between waves; or 1 if all are 0."""
    lowest = least(namespace(wavenumbers).where(wavenumbers > 0, wavenumbers, np.inf))
    return lowest if lowest < np.inf else 1.0


def one_per_factor(profiles: Any, count: int) -> tuple[Profile, ...]:
    """A function of |k|, or a list of them, as a tuple that fits a space of `count` factors."""
    profiles = tuple(profiles) if isinstance(profiles, list | tuple) else (profiles,)
    if not all(map(callable, profiles)):
        raise TypeError("expected a function of |k| or ℓ; for a table, use ift.Spectrum(k, power)")
    if len(profiles) != count:
        raise ValueError(
            f"the space has {count} factors, so it needs as many functions, not {len(profiles)}"
        )
    return profiles


def table_wavenumbers(wavenumbers: Array, rows: int = 200) -> Array:
    """Wavenumbers at which to tabulate a spectrum: 0, then evenly in ln k over the given range."""
    highest = wavenumbers.max()
    if highest == 0:
        return np.zeros(1)
    return np.union1d([0], np.geomspace(lowest_wavenumber(wavenumbers), highest, rows))
