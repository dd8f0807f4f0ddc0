"""D³PO-light: a log-normal density from counts."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ift.field import Field
from ift.inference.likelihoods import NegativeBinomialLikelihood, PoissonLikelihood, checked_counts
from ift.inference.lognormal import Errors, LogNormalEstimator, Rest
from ift.inference.lognormal_posterior import LogNormalPosterior
from ift.inference.marginal import Marginal, UnknownNoise
from ift.operators import LinearOperator, Mask, Noise
from ift.runtime import Array, Seed
from ift.spaces.arrays import describe_bad, flat
from ift.spaces.devices import namespace
from ift.spaces.reductions import average, largest, total

_LEAST_EXPECTED = 1e-12


class D3POLight(LogNormalEstimator):
    """Infers a density ρ from counts of mean λ = R ρ, where ln ρ has the covariance S.

    The counts have the variance λ + `dispersion`·λ². By default that is inferred, under a prior
    that leaves it negligible unless the counts scatter more than Poisson's and the field explain.
    Without `S` the spectrum of ln ρ is inferred, and without `mean` its mean. Other `options` are
    those of `CriticalFilter`.
    """

    def __init__(
        self,
        R: LinearOperator,
        S: LinearOperator | None = None,
        *,
        mean: Field | ArrayLike | None = None,
        dispersion: float | None = None,
        **options: Any,
    ) -> None:
        super().__init__(R, S, mean, options)
        if dispersion is not None and not 0 <= dispersion < np.inf:
            raise ValueError(f"dispersion must be 0 or more, and finite, not {dispersion}")
        self._dispersion, self._exposure = dispersion, R(1.0).values
        # A convolution leaves rounding errors where there should be zeros.
        least = _LEAST_EXPECTED * np.abs(self._exposure).max(initial=0)
        if np.iscomplexobj(self._exposure) or (self._exposure < -least).any():
            raise ValueError("the response must turn a positive density into counts of 0 or more")
        self._seen = Mask(R.target, self._exposure > least)

    def posterior(self, d: Field | ArrayLike, rng: Seed = None) -> LogNormalPosterior:
        counts, R = self._exposed(d), self._seen @ self.R
        level = max(counts.values.sum(), 0.5) / self._exposure.sum()
        return self._fit_counts(R, counts, level, np.random.default_rng(rng), self.home_of(d))[1]

    def _exposed(self, d: Field | ArrayLike, background: Array | float = 0.0) -> Field:
        """The counts that can tell something about the density."""
        every = checked_counts(self.one_data_set(d))
        unexposed = (every.values > 0) & ~self._seen.seen & (background == 0)
        if unexposed.any():
            what = "data hold counts although their exposure is 0"
            raise ValueError(describe_bad(unexposed, every.values, what))
        if not self._seen.seen.any():
            raise ValueError("there are no data: the exposure is 0 everywhere")
        return self._seen(every)

    def _fit_counts(
        self,
        R: LinearOperator,
        counts: Field,
        level: float,
        rng: np.random.Generator,
        home: Array | None,
        rest: Rest | None = None,
    ) -> tuple[Marginal, LogNormalPosterior]:
        point, posterior = self._settle(R, counts, level, rng, home, rest)
        dispersion = self._dispersion
        if dispersion is None:
            dispersion = self._typical_dispersion(counts) * np.exp(point.parameters[-1])
        posterior.dispersion = float(dispersion)

        def correction() -> float:
            """Trades the Gaussian likelihood of the linearised data for that of the counts."""
            gaussian = point.size * (point.misfit**2 + np.log(2 * np.pi)) / 2 + point.log_scale
            # The counts were judged at the mean of ρ, and the prior at the mean of ln ρ.
            pull = point.solver.model.response.transpose(point.residual)
            shift = total(pull * flat(posterior.log.std.values) ** 2) / 2
            expected = point.measurement.R(1.0).values + (rest.expected if rest else 0)
            likelihood = (
                NegativeBinomialLikelihood(counts, dispersion)
                if dispersion
                else PoissonLikelihood(counts)
            )
            return gaussian - shift - likelihood.energies(expected).sum()

        posterior.evidence_correction = correction
        return point, posterior

    def _errors(self, data: Field, expected: Field, level: float) -> Errors:
        xp = namespace(expected.values)
        rate = xp.maximum(expected.values, _LEAST_EXPECTED * largest(expected.values))
        N = Noise(data.space, xp.sqrt(rate * (1 + (self._dispersion or 0) * rate)))
        if self._dispersion is not None:
            return Errors(N, None)
        return Errors(N, UnknownNoise(1.0, self._typical_dispersion(data) * rate, spread=4.0))

    @staticmethod
    def _typical_dispersion(counts: Field) -> float:
        """The centre of its prior, which adds 2% to the variance of a typical count."""
        return 0.02 / (1 + average(counts.values))
