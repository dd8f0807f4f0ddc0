"""Solves and estimators give NumPy's results on a device, and iterate there."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ift
from ift.spaces import reductions
from ift.spaces.devices import namespace, to_host

IMAGE, TORUS = ift.RGSpace((44, 48)), ift.RGSpace((44, 48), periodic=True)


def spectrum(k):
    return 0.03 * (1 + (k / 3) ** 2) ** -2


def holed(space):
    y, x = space.coordinates()
    return ift.Mask(space, np.hypot(y - 0.4, x - 0.6) > 0.2)


def points(count):
    return ift.Interpolation(IMAGE, np.random.default_rng(0).random((count, 2)))


def psf(r):
    return np.exp(-0.5 * (r / 0.03) ** 2)


PROBLEMS = {
    "harmonic": lambda: (ift.Identity(TORUS), 0.3, "harmonic"),
    "dense": lambda: (points(60), 0.3, "dense"),
    "latent": lambda: (holed(IMAGE), 1.0, "latent"),
    "even": lambda: (
        ift.Mask(TORUS, np.random.default_rng(0).random(TORUS.shape) < 0.97),
        0.5,
        "auto",
    ),
    "local means": lambda: (holed(IMAGE), 0.3, "data"),
    "levels": lambda: (ift.Identity(IMAGE), 10 ** (IMAGE.coordinates()[0] - 1), "data"),
    "blur": lambda: (holed(IMAGE) @ ift.Convolution(IMAGE, psf), 0.3, "data"),
    "neighbours": lambda: (points(500), 0.01, "data"),
}


def simulated(name):
    R, sigma, method = PROBLEMS[name]()
    N, S = ift.Noise(R.target, sigma), ift.Covariance(R.domain, spectrum)
    return R, N, S, method, R(S.sample(0)) + N.sample(1)


def distance(found, expected):
    return np.linalg.norm(found - expected.values) / np.linalg.norm(expected.values)


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_wiener_filter_agrees_with_dense_algebra_on_the_host(name, send, fetch):
    R, N, S, method, data = simulated(name)
    exact = ift.WienerFilter(R, N, S, mean=0.2, method="dense").posterior(data, 0)
    wiener = ift.WienerFilter(R, N, S, mean=0.2, method=method)
    found = wiener.posterior(send(data), 0)
    assert distance(fetch(found.mean.values), exact.mean) < 1e-3
    assert distance(fetch(found.std.values), exact.std) < 0.05
    assert distance(fetch(found.samples(2, 5).values), wiener.posterior(data).samples(2, 5)) < 0.01
    assert abs(found.log_evidence - exact.log_evidence) <= 4 * found.log_evidence_error + 1e-6


@pytest.mark.parametrize("name", [name for name in PROBLEMS if name != "dense"])
def test_a_second_solve_moves_only_a_few_numbers_at_a_time(name, send, fetch, transfers):
    R, N, S, method, data = simulated(name)
    wiener, there = ift.WienerFilter(R, N, S, method=method), ift.Field(R.target, send(data))
    D = (S.inverse + R.adjoint @ N.inverse @ R).invert(method=method)
    for _ in range(2):
        transfers.clear()
        means = wiener(there), D(R.adjoint(N.inverse(there)))
    assert max(transfers, default=0) <= 1
    for mean in means:
        assert distance(fetch(mean.values), wiener(data)) < 2e-3


def test_any_inverse_solves_on_the_device(send, fetch):
    space = ift.RGSpace((6, 8))
    S, x = ift.Covariance(space, spectrum), np.random.default_rng(0).random(space.shape)
    for A in S, ift.HarmonicTransform(space) @ (S + ift.Identity(space)):
        assert_allclose(fetch(A.inverse(A(send(x))).values), x, atol=1e-4)


def fits():
    R, N, S, _, data = simulated("local means")
    rng, exposure = np.random.default_rng(2), ift.Exposure(IMAGE, 5 * IMAGE.size)
    density = np.exp(S.sample(0))
    yield ift.CriticalFilter(R, N), data
    yield ift.LogNormalFilter(R, N, S), R(density) + N.sample(1)
    counts = rng.poisson(exposure(density).values)
    yield ift.D3POLight(exposure, S, dispersion=0), counts
    yield ift.D3POLight(exposure), counts


@pytest.mark.parametrize(
    ("estimator", "data"), list(fits()), ids=["critical", "log", "known", "counts"]
)
def test_a_fit_gives_the_result_of_the_host(estimator, data, send, fetch, tmp_path):
    found, expected = estimator.posterior(send(data), 0), estimator.posterior(data, 0)
    assert np.abs((fetch(found.mean.values) - expected.mean) / expected.std).values.max() < 0.05
    assert distance(fetch(found.std.values), expected.std) < 0.02
    assert found.log_evidence == pytest.approx(expected.log_evidence, abs=0.5)
    assert fetch(found.samples(2).values).shape == (2, *IMAGE.shape)
    ift.save(found, tmp_path / "result.npz")
    assert_allclose(ift.load(tmp_path / "result.npz").mean.values, fetch(found.mean.values))
    assert len(ift.plot(found, tmp_path / "result.png").axes) >= 3


def test_a_fit_fetches_no_map_but_its_data(send, transfers, monkeypatch):
    estimator, counts = list(fits())[-1]
    there = send(counts * 1.0)
    xp, bincount = namespace(there), lambda *x: send(np.bincount(*map(to_host, x)))
    # A GPU's library sums by label itself. For the stand-in, such copies are not counted.
    monkeypatch.setattr(xp, "bincount", getattr(xp, "bincount", bincount), raising=False)
    monkeypatch.setattr(reductions, "_SAMPLE_SIZE", 100)
    assert estimator.posterior(there, 0).std.values.device == there.device
    assert [size for size in transfers.fetched if size >= IMAGE.size] == [IMAGE.size]


def test_the_sphere_goes_through_the_host(send, fetch):
    sky = ift.HPSpace(8)
    R, S = ift.Mask(sky, sky.coordinates()[0] < 2), ift.Covariance(sky, spectrum)
    wiener = ift.WienerFilter(R, ift.Noise(R.target, 0.1), S, method="data")
    data = R(S.sample(0))
    assert distance(fetch(wiener(send(data)).values), wiener(data)) < 1e-3


def test_resolve_takes_noise_from_a_device(send):
    space, rng = ift.RGSpace((8, 8), origin=-0.5), np.random.default_rng(0)
    R, sigma = ift.Interferometer(space, rng.uniform(-2, 2, (60, 2))), rng.uniform(0.04, 0.06, 60)
    data = R(1.0) + ift.Noise(R.target, sigma).sample(1)
    found, expected = (
        ift.Resolve(R, ift.Noise(R.target, given), points=False)(data)
        for given in (send(sigma), sigma)
    )
    assert_allclose(found.values, expected.values)


def test_estimators_of_the_host_take_data_from_a_device(send):
    space = ift.RGSpace((16, 16), 1.0)
    data = ift.SourceModel(space)([8.0, 8.0, 6.0, 1.5]) + ift.Noise(space, 1.0).sample(0)
    detector = ift.SourceDetector(space, 1.0, amplitude=(1, 10), radius=(1, 2))
    level = ift.priors.Normal("level", 0, 1) * ift.Field(space, 1.0)
    for fit in (
        lambda d: detector.posterior(d, 0),
        lambda d: ift.infer(level, ift.GaussianLikelihood(ift.Field(space, d), 1.0), rng=0),
    ):
        assert_allclose(fit(send(data)).mean.values, fit(data.values).mean.values)
