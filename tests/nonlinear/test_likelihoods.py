import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import ift

KINDS = {
    "gaussian": (lambda d: ift.GaussianLikelihood(d, 0.4), lambda x: stats.norm(x, 0.4).logpdf),
    "student": (lambda d: ift.StudentTLikelihood(d, 0.4, 5), lambda x: stats.t(5, x, 0.4).logpdf),
    "poisson": (ift.PoissonLikelihood, lambda x: stats.poisson(x).logpmf),
    "negative binomial": (
        lambda d: ift.NegativeBinomialLikelihood(d, 0.5),
        lambda x: stats.nbinom(2, 2 / (2 + x)).logpmf,
    ),
    "bernoulli": (ift.BernoulliLikelihood, lambda x: stats.bernoulli(x).logpmf),
}


@pytest.mark.parametrize("kind", KINDS)
@given(st.floats(0.05, 0.95), st.integers(0, 1000))
def test_energies_are_scipys_and_derivatives_are_right(kind, x, seed):
    make, law = KINDS[kind]
    prediction, step = np.full(20, x), 1e-6
    blank = make(np.zeros(20))
    blank.energies(prediction)
    likelihood = blank.with_data(blank.simulate(prediction, seed))
    np.testing.assert_allclose(-likelihood.energies(prediction), law(x)(likelihood.data.values))
    ends = np.stack([prediction - step, prediction + step])
    slope = np.diff(likelihood.energies(ends), axis=0)[0] / (2 * step)
    np.testing.assert_allclose(likelihood.gradient(prediction), slope, 1e-5, 1e-6)
    stretch = np.diff(likelihood.flattened(ends), axis=0)[0] / (2 * step)
    np.testing.assert_allclose(likelihood.fisher(prediction), stretch**2, 1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_the_fisher_metric_is_the_variance_of_the_gradient(kind):
    prediction = np.full(100_000, 0.7)
    likelihood = KINDS[kind][0](0 * prediction)
    likelihood = likelihood.with_data(likelihood.simulate(prediction, 0))
    assert likelihood.gradient(prediction).var() == pytest.approx(
        likelihood.fisher(prediction)[0], 0.03
    )
    assert abs(likelihood.residuals(prediction).mean()) < 0.015


@pytest.mark.parametrize(
    ("kind", "data", "message"),
    [
        ("poisson", [1, -2, -1], "2 of 3 counts are negative; the first is -2.0 at index 1"),
        ("negative binomial", [1, 0.5], "1 of 2 counts are fractional"),
        ("poisson", [np.nan, 1], "1 of 2 counts are not finite"),
        ("bernoulli", [0, 2], "not 0 or 1"),
        ("gaussian", [np.inf], "not finite"),
    ],
)
def test_impossible_data_are_refused(kind, data, message):
    with pytest.raises(ValueError, match=message):
        KINDS[kind][0](data)
