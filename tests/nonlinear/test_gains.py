"""A number times a field. The field integrates out, so a quadrature gives the exact posterior."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp, ndtr, ndtri

import ift
from ift import priors
from ift.inference.nonlinear.signs import FoldedFactor, NormalFactor, Unfolding, UniformFactor

CELLS, SIGMA = 400, 0.1
SPACE, K = ift.RGSpace(CELLS, periodic=True), np.fft.fftfreq(CELLS, 1 / CELLS)
Z = np.linspace(-8, 8, 4001)


def spectrum(k):
    return (1 + (k / 10) ** 2) ** -2 / 16


S = priors.GaussianField("s", SPACE, spectrum)


def data_for(gain, offset=0):
    rng = np.random.default_rng(0)
    return gain * (S.sample(rng).values + offset) + SIGMA * rng.normal(size=CELLS)


def exact(gains, d, offset):
    """The probability of each gain, the evidence, and the field's mean and variance for each."""
    prior = CELLS * spectrum(K)
    variance = gains[:, None] ** 2 * prior + SIGMA**2
    misfit = np.fft.fft(d, norm="ortho") - np.outer(gains * offset * CELLS**0.5, K == 0)
    energies = np.sum(np.abs(misfit) ** 2 / variance + np.log(2 * np.pi * variance), 1) + Z**2
    total = logsumexp(-energies / 2)
    means = np.fft.ifft(gains[:, None] * prior / variance * misfit, norm="ortho").real
    spread = np.mean(prior * SIGMA**2 / variance, 1, keepdims=True)
    evidence = total + np.log((Z[1] - Z[0]) / np.sqrt(2 * np.pi))
    return np.exp(-energies / 2 - total), evidence, means, spread


@pytest.mark.parametrize(
    ("gain", "gains", "truth", "offset"),
    [
        (priors.Normal("g", 1, 0.3), 1 + 0.3 * Z, 1.5, 0),
        (priors.Normal("g", 1, 3), 1 + 3 * Z, 10, 0),
        (priors.Normal("g"), Z, 2, 0),
        (priors.Uniform("g", -3, 1), 4 * ndtr(Z) - 3, 2, 0),
        (priors.LogNormal("g", 1, 1), np.exp(Z), 3, 1),
        (priors.Normal("g"), Z, -3, 10),
    ],
    ids=["near 1", "mostly positive", "either sign", "uniform", "an offset", "a measured sign"],
)
def test_a_gain_and_its_field_agree_with_the_exact_posterior(gain, gains, truth, offset):
    d, model = data_for(truth, offset), gain * (S + offset)
    found = ift.infer(model, ift.GaussianLikelihood(d, SIGMA), samples=300, rng=0)
    weights, evidence, means, spread = exact(gains, d, offset)

    column = gains[:, None]
    for signal, centres, variances in [
        (gain, column, 0),
        (np.abs(gain), np.abs(column), 0),
        (S, means, spread),
        (model, column * (means + offset), column**2 * spread),
    ]:
        mean, part = weights @ centres, found.of(signal)
        std = np.sqrt(weights @ ((centres - mean) ** 2 + variances))
        assert np.max(np.abs(part.mean.values - mean) / std) < 0.5
        assert np.mean(part.std.values / std) == pytest.approx(1, 0.15)
    assert found.log_evidence == pytest.approx(evidence, abs=0.3)
    assert found.diagnostics.iterations < 20


def test_the_start_the_centre_and_new_samples_are_in_the_models_own_unknowns(tmp_path):
    gain, d = priors.Normal("g", 0.2), data_for(2)
    likelihood, options = ift.GaussianLikelihood(d, SIGMA), {"samples": 20, "rng": 0}
    options |= {"start": {"g": -2.0}, "checkpoint": tmp_path / "fit.npz"}
    found = ift.infer(gain * S, likelihood, **options)
    assert np.std((gain * S)(found.centre).values - d) < SIGMA
    assert np.all(np.std(found.samples(8, rng=0).values - d, axis=1) < 1.3 * SIGMA)
    assert set(np.sign(found.of(gain).samples(20, rng=0).values)) == {-1, 1}
    assert ift.infer(gain * S, likelihood, **options).mean.values == pytest.approx(
        found.mean.values
    )


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.sampled_from([NormalFactor, UniformFactor]), st.floats(-3, 3))
def test_folding_keeps_the_prior(kind, root):
    count = 4000
    factor = FoldedFactor(kind(0, np.array([1]), root))
    unfolding = Unfolding(ift.DataSpace(2), [factor])
    quantiles = (np.arange(count) + 0.5) / count
    rows = np.column_stack([ndtri(quantiles), np.ones(count)])
    chances = (np.arange(count)[:, None] * (5**0.5 - 1) / 2) % 1
    signed = unfolding.with_signs(rows, chances)
    assert np.sort(ndtr(signed[:, 0])) == pytest.approx(quantiles, abs=0.003)
    assert factor.signed.at(signed[:, 0]) * signed[:, 1] == pytest.approx(factor.at(rows[:, 0]))
    assert unfolding.folded(signed[700]) == pytest.approx(rows[700], abs=0.01)
