"""Priors, as operators from named standard normal unknowns to the quantity itself.

Without a space, a prior describes one number; with one, independent cells. A parameter may be a
number, an array, a field or another prior.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ift.field import Field
from ift.inference.spectrum_model import SpectrumModel
from ift.operators import Covariance, MatrixOperator, Operator
from ift.operators.pointwise import Elementwise
from ift.operators.stationary import BandPower, StationaryField
from ift.operators.unknowns import SCALAR, Unknown
from ift.runtime import Array
from ift.spaces import DataSpace, Space
from ift.spaces.arrays import describe_bad
from ift.spaces.spectrum import checked_spectrum, one_per_factor

type Parameter = ArrayLike | Field | Operator
type SpectrumFunction = Callable[[Array], Any]

_LEAST_POWER = 1e-200


def Normal(name: str, mean: Parameter = 0, std: Parameter = 1, space: Space = SCALAR) -> Operator:
    """A normal distribution."""
    return Unknown(name, space) * _positive(std, "std") + mean


def LogNormal(name: str, median: Parameter, spread: Parameter, space: Space = SCALAR) -> Operator:
    """A positive quantity whose logarithm has the standard deviation `spread`."""
    logarithm: Any = Unknown(name, space) * _positive(spread, "spread")
    return np.exp(logarithm) * _positive(median, "median")


def Uniform(name: str, low: Parameter, high: Parameter, space: Space = SCALAR) -> Operator:
    """Evenly likely between two limits."""
    limits: Any = (high, low)
    return special.ndtr(Unknown(name, space)) * _positive(np.subtract(*limits), "high − low") + low


def InverseGamma(name: str, alpha: float, scale: Parameter, space: Space = SCALAR) -> Operator:
    """The density ∝ x^(−alpha − 1) exp(−scale / x): a power law above a low cut-off."""
    _positive(alpha, "alpha")

    def quantile(white: Array) -> Array:
        # Each tail is computed from its own small probability, which keeps its digits.
        tail = special.ndtr(-np.abs(white))
        high = white > 0
        gamma = np.empty(np.shape(white))
        gamma[high] = special.gammaincinv(alpha, tail[high])
        gamma[~high] = special.gammainccinv(alpha, tail[~high])
        return 1 / gamma

    def slope(x: Array, white: Array) -> Array:
        log_density = -(alpha + 1) * np.log(x) - 1 / x - special.gammaln(alpha)
        return np.exp(-(white**2) / 2 - log_density) / np.sqrt(2 * np.pi)

    return Elementwise(quantile, [slope], [Unknown(name, space)]) * _positive(scale, "scale")


def GaussianField(
    name: str, space: Space, spectrum: SpectrumFunction | Sequence[SpectrumFunction]
) -> Operator:
    """A stationary field of mean 0. `spectrum` is that of `ift.Covariance`, and may hold priors."""
    spectra = one_per_factor(spectrum, len(space.factors))
    is_known = not any(isinstance(function(np.ones(1)), Operator) for function in spectra)
    modes = Covariance(space, spectra).waves.modes if is_known else space.modes()
    bands = []
    for function, wavenumbers in zip(spectra, modes.wavenumbers, strict=True):
        k, index = np.unique(wavenumbers, return_inverse=True)
        with np.errstate(divide="ignore"):
            power: Any = function(k)
            if not isinstance(power, Operator):
                power = checked_spectrum(function)(k)
            else:
                # Where the power is 0, its logarithm would have no derivative.
                power = power + _LEAST_POWER
            log_power = np.log(power * np.ones(len(k)))
        bands.append(BandPower(index.reshape(wavenumbers.shape), k, log_power))
    return StationaryField(name, space, modes, bands)


def Matern(
    name: str,
    space: Space,
    std: Parameter,
    length: Parameter | Sequence[Parameter],
    smoothness: Parameter = 1.5,
) -> Operator:
    """A field of mean 0 with the Matérn kernel; on a product, with one `length` for each factor."""
    lengths = length if isinstance(length, list | tuple) else [length] * len(space.factors)
    if len(lengths) != len(space.factors):
        raise ValueError(f"the space has {len(space.factors)} factors, so it needs as many lengths")
    stds = [_positive(std, "std")] + [1] * (len(lengths) - 1)
    nu = _positive(smoothness, "smoothness")
    spectra = [
        partial(_matern_spectrum, factor, own_std, _positive(own_length, "length"), nu)
        for factor, own_std, own_length in zip(space.factors, stds, lengths, strict=True)
    ]
    return GaussianField(name, space, spectra)


def CorrelatedField(
    name: str,
    space: Space,
    std: float = 1.0,
    *,
    mean: Parameter | None = None,
    roughness: float = 3.0,
) -> Operator:
    """A field whose smooth spectrum is inferred, under the prior of `ift.CriticalFilter`.

    `std` is a guess of its size, which may be off by a factor of ten. Unless it is given, the
    `mean` is inferred too, as the unknown "`name`.mean", with a prior about 3 `std` wide round 0.
    """
    variance = _positive(std, "std") ** 2
    model = SpectrumModel.around(space, variance, _positive(roughness, "roughness"))
    bands = []
    for factor, (curve, own) in enumerate(zip(model.curves, model.bands, strict=True)):
        # Without peaks, ln P is linear in the curve's parameters.
        power = curve.power(curve.prior_mean, own.k)
        slopes = curve.derivatives(curve.prior_mean, own.k) / power
        whitened = np.linalg.solve(np.linalg.cholesky(curve.prior_precision), slopes)
        label = f"{name}.spectrum{factor if len(space.factors) > 1 else ''}"
        shape = MatrixOperator(whitened.T) @ Unknown(label, DataSpace(curve.size))
        bands.append(BandPower(own.index, own.k, shape + np.log(power)))
    if mean is None:
        mean = Normal(f"{name}.mean", 0, np.sqrt(model.offset_variance))
    return StationaryField(name, space, model.modes, bands) + mean


def _matern_spectrum(space: Space, std: Any, length: Any, nu: Any, k: Array) -> Any:
    if isinstance(space, DataSpace):
        return std**2 * np.ones(k.shape)
    half, squared_reach = space.ndim / 2, length**2 / (2 * nu)
    gammas = np.exp(special.gammaln(nu + half) - special.gammaln(nu))
    fall = (1 + squared_reach * (space.radians_per_wavenumber * k) ** 2) ** -(nu + half)
    return std**2 * gammas * (4 * np.pi * squared_reach) ** half * fall


def _positive(parameter: Any, name: str) -> Any:
    if isinstance(parameter, Operator):
        return parameter
    values = np.asarray(parameter, float)
    bad = ~(np.isfinite(values) & (values > 0))
    if bad.any() and not values.ndim:
        raise ValueError(f"{name} must be positive and finite, not {parameter}")
    if bad.any():
        raise ValueError(describe_bad(bad, values, f"values of {name} are not positive and finite"))
    return parameter if isinstance(parameter, Field) else values[()]
