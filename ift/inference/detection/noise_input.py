"""From the noise as a user gives it to the class that applies its inverse."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ift.field import Field
from ift.inference.detection.correlated import CorrelatedNoise
from ift.inference.detection.noise import WhiteNoise
from ift.operators import Covariance, Diagonal, LinearOperator
from ift.operators.algebra import Scaled, Sum
from ift.runtime import Array
from ift.spaces import Space, require_same
from ift.spaces.arrays import compact
from ift.spaces.spectrum import evaluate

# Where nothing is known of the noise but a covariance, this share of it is taken to be white.
_WHITE_SHARE = 1e-6
# Noise under a beam has no power on the finest waves, which makes solves crawl. They are given
# this share of the power that a difference of neighbouring cells sees.
_FINEST_SHARE = 1e-3


def noise_on(space: Space, noise: Any, seen: Array, extra: Array | float = 0.0) -> WhiteNoise:
    """The noise that a user gave as σ, a map of σ, or a covariance, plus an `extra` σ."""
    if not isinstance(noise, LinearOperator):
        sigma = noise if np.ndim(noise) == 0 else Field(space, noise).values
        if np.iscomplexobj(sigma) or np.ndim(sigma) > len(space.shape):
            raise ValueError("the noise must be one real σ, a map of σ, or a covariance operator")
        given = compact(np.asarray(sigma, float))
        total = np.asarray(np.hypot(given, extra))
        np.copyto(total, given, where=~(given > 0))  # A bad σ stays bad, and is reported.
        return WhiteNoise(space, total, seen)
    require_same(noise.domain, space, "the noise must lie on the detector's space")
    terms = _terms(noise)
    variance: Any = sum(term.diagonal().values for term in terms if isinstance(term, Diagonal))
    others = [term for term in terms if not isinstance(term, Diagonal)]
    if not others:
        return WhiteNoise(space, np.sqrt(variance + extra**2), seen)
    covariance = Sum(*others) if len(others) > 1 else others[0]
    spectrum = _spectrum_of(covariance)
    if len(others) == len(terms):
        variance = _least_white(covariance, spectrum)
    return CorrelatedNoise(np.sqrt(variance + extra**2), covariance, spectrum, seen)


def _terms(covariance: LinearOperator) -> list[LinearOperator]:
    if isinstance(covariance, Scaled) and isinstance(covariance.inner, Sum):
        return [covariance.factor * term for term in _terms(covariance.inner)]
    return (
        [part for term in covariance.terms for part in _terms(term)]
        if isinstance(covariance, Sum)
        else [covariance]
    )


def _spectrum_of(
    covariance: LinearOperator, factor: float = 1.0
) -> Callable[[Array], Array] | None:
    """The spectrum times `factor`, if the covariance has one."""
    if isinstance(covariance, Scaled):
        return _spectrum_of(covariance.inner, factor * covariance.factor)
    if isinstance(covariance, Covariance) and len(covariance.spectra) == 1:
        return lambda k: factor * evaluate(covariance.spectra[0], k)
    if isinstance(covariance, Sum):
        parts = [part for term in covariance.terms if (part := _spectrum_of(term, factor))]
        if len(parts) == len(covariance.terms):
            return lambda k: np.sum([part(k) for part in parts], axis=0)
    return None


def _least_white(covariance: LinearOperator, spectrum: Callable[[Array], Array] | None) -> float:
    """The white variance that is added to a covariance which has none."""
    least = _WHITE_SHARE * float(np.mean(covariance.diagonal(8, rng=0).values))
    if spectrum is None:
        return least
    modes = covariance.domain.eigenmodes
    power = modes.cells_per_volume * modes.evaluate([spectrum])
    fine = np.average(power, weights=modes.wavenumbers[0] ** 2)
    return max(least, float(_FINEST_SHARE * fine - power.min()))
