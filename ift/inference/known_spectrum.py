"""A covariance that the user gives, in the place of one that is inferred."""

from dataclasses import dataclass
from functools import cached_property

from ift.inference.posterior import Spectra, as_spectra
from ift.inference.spectrum_model import SpectrumModel
from ift.operators import Covariance, LinearOperator
from ift.runtime import Array
from ift.solvers.prior import Prior
from ift.spaces import Spectrum
from ift.spaces.spectrum import table_wavenumbers


@dataclass(frozen=True)
class KnownSpectrum(SpectrumModel):
    """A model without parameters: `covariance`, plus an offset."""

    covariance: Covariance

    @classmethod
    def of(cls, S: LinearOperator, offset_variance: float) -> KnownSpectrum:
        if not isinstance(S, Covariance):
            raise TypeError("S must be an ift.Covariance; for other priors, use ift.infer")
        return cls(S.domain, S.waves.modes, (), (), offset_variance, S)

    def prior(self, parameters: Array) -> Prior:
        return self._prior

    @cached_property
    def _prior(self) -> Prior:
        S, offset = self.covariance, self.offset_variance
        waves, nearby = S.waves.at(self.home), S.nearby(self.home)
        return Prior.of_waves(waves.with_offset(offset), nearby.with_offset(offset).at)

    def spectra(self, parameters: Array, covariance: Array) -> Spectra:
        return spectra_of(self.covariance)


def spectra_of(S: LinearOperator) -> Spectra:
    """The spectra of a `Covariance` as tables, or None for any other operator."""
    if not isinstance(S, Covariance):
        return None
    wavenumbers = map(table_wavenumbers, S.waves.modes.wavenumbers)
    tables = [Spectrum(k, f(k), function=f) for f, k in zip(S.spectra, wavenumbers, strict=True)]
    return as_spectra(tables)
