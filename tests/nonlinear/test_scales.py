import numpy as np
import pytest

import ift
from ift import priors
from ift.inference.nonlinear.misfit import misfit_of
from ift.inference.nonlinear.problem import Problem

SPACE, K = ift.RGSpace(400, periodic=True), np.fft.fftfreq(400, 1 / 400)
AMPLITUDE, MEAN = priors.LogNormal("a", 1, 1.5), priors.Normal("mean")


def spectrum(k):
    return (1 + (k / 10) ** 2) ** -2 / 16


S = priors.GaussianField("s", SPACE, spectrum)
WITHOUT_MEAN = priors.GaussianField("s", SPACE, lambda k: AMPLITUDE**2 * spectrum(k) * (k > 0))


@pytest.mark.parametrize(
    ("model", "power"),
    [
        (AMPLITUDE * S, spectrum(K)),
        (AMPLITUDE * (S + MEAN), spectrum(K) + (K == 0)),
        (priors.Normal("s", 0, AMPLITUDE, SPACE), np.full(400, 1 / 400)),
        (WITHOUT_MEAN, spectrum(K) * (K != 0)),
    ],
    ids=["a field", "with its mean", "independent cells", "a spectrum with a zero"],
)
def test_an_amplitude_agrees_with_its_exact_posterior_however_it_is_written(model, power):
    rng = np.random.default_rng(0)
    d = 10 * S.sample(rng).values
    d += 0.1 * rng.normal(size=400) - d.mean()
    found = ift.infer(model, ift.GaussianLikelihood(d, 0.1), AMPLITUDE, samples=300, rng=0)

    z = np.linspace(0, 3, 1201)
    variance = np.exp(3 * z)[:, None] * 400 * power + 0.01
    energy = np.sum(np.abs(np.fft.fft(d)) ** 2 / 400 / variance + np.log(variance), 1) + z**2
    weights, values = np.exp((energy.min() - energy) / 2), np.exp(1.5 * z)
    mean = np.average(values, weights=weights)
    std = np.sqrt(np.average((values - mean) ** 2, weights=weights))
    assert abs(found.mean.values - mean) < 0.5 * std
    assert found.std.values == pytest.approx(std, 0.2)


@pytest.mark.parametrize(
    ("model", "count"),
    [
        (np.exp(S * priors.Uniform("u", 0, 3) + MEAN), 1),
        (AMPLITUDE * priors.LogNormal("b", 2, 1) * S, 2),
        (AMPLITUDE * np.exp(S), 0),
        (S * (1 + AMPLITUDE * (K > 0)), 0),
        (priors.Normal("signed", 1, 3) * S, 1),
        (np.exp(priors.Uniform("signed", -3, 1) * S + MEAN), 1),
        ((AMPLITUDE * S) ** 2, 1),
    ],
)
def test_only_a_number_that_a_field_can_undo_is_a_scale(model, count):
    with np.errstate(all="ignore"):
        problem = Problem(misfit_of(model, ift.GaussianLikelihood(np.zeros(400), 1.0)), model)
    assert len(problem.scales) == count
    points = np.random.default_rng(0).normal(size=(2, problem.size))
    moved = problem.scales.changed(points, np.ones(count))
    assert problem.predict(moved) == pytest.approx(problem.predict(points), rel=1e-3)


@pytest.mark.parametrize("method", ["geovi", "map"])
def test_heavy_tails_find_data_that_are_far_from_the_start(method):
    x, slope = np.linspace(0, 1, 30), priors.Normal("slope", 0, 1e4)
    d = 5000 * x + 3 + np.random.default_rng(0).normal(0, 0.01, 30)
    d[[3, 20, 29]] += [1e5, 40, -900]
    model, likelihood = slope * x + priors.Normal("b", 0, 1e4), ift.StudentTLikelihood(d, 0.01)
    found = ift.infer(model, likelihood, slope, method=method, rng=0)
    assert abs(found.mean.values - 5000) < 3 * found.std.values < 0.03
