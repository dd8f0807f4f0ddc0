import numpy as np
import pytest

import ift
from ift import priors

SIZE = 200
SPACE, K = ift.RGSpace(SIZE, periodic=True), np.fft.fftfreq(SIZE, 1 / SIZE)


def nearly_white(k):
    return 1 / (1 + (k / 45) ** 2) / SIZE


def observed(size, seed):
    rng = np.random.default_rng(seed)
    return size * ift.Covariance(SPACE, nearly_white).sample(rng).values + rng.normal(size=SIZE)


def exact_peak(d, spread):
    """The unknowns of the amplitude and the noise at the peak of their marginal posterior."""
    a, b = np.meshgrid(np.linspace(-1, 6, 351), np.linspace(-3, 1, 101))
    variance = np.exp(spread * a)[..., None] * SIZE * nearly_white(K)
    variance += (0.3 * d.std() * np.exp(2 * b)[..., None]) ** 2
    energy = np.sum(np.abs(np.fft.fft(d)) ** 2 / SIZE / variance + np.log(variance), -1)
    best = np.argmin(energy + a**2 + b**2)
    return a.flat[best], b.flat[best]


def fitted(d, spread, **options):
    amplitude = priors.LogNormal("a", 1, spread)
    s = priors.GaussianField("s", SPACE, lambda k: amplitude * nearly_white(k))
    return ift.infer(s, ift.GaussianLikelihood(d), samples=32, **{"rng": 0} | options)


@pytest.mark.parametrize(("size", "spread"), [(50, 2), (1000, 4), (0, 2)])
def test_a_signal_far_above_its_prior_is_not_taken_for_noise_nor_noise_for_one(size, spread):
    d = observed(size, 0)
    posterior, (a, b) = fitted(d, spread), exact_peak(d, spread)
    assert posterior.converged and posterior.sample_count == 32
    assert (posterior.noise < 0.5 * d.std()) == (size > 0)
    if size:
        assert posterior.centre["a"].values == pytest.approx(a, abs=0.1)
    assert posterior.centre["noise"].values == pytest.approx(b, abs=0.5)


def test_a_noise_too_small_to_measure_stays_with_its_prior():
    d = observed(50, 0)
    for seed in range(2):
        found = fitted(d, 8, rng=seed).centre["noise"].values
        assert found == pytest.approx(exact_peak(d, 8)[1], abs=0.5)


def test_the_second_search_resumes(tmp_path):
    d, path = observed(1000, 0), tmp_path / "fit.npz"
    unbroken = fitted(d, 4)
    with pytest.warns(ift.ConvergenceWarning):
        fitted(d, 4, checkpoint=path, max_iterations=unbroken.diagnostics.iterations - 1)
    assert np.array_equal(fitted(d, 4, checkpoint=path, rng=None).mean.values, unbroken.mean.values)


def test_an_unknown_of_the_model_is_not_tied_to_the_noise_by_its_name():
    with pytest.raises(ValueError, match="rename"):
        ift.infer(priors.Normal("noise") * np.ones(3), ift.GaussianLikelihood([1, 2, 4]))
