import numpy as np
import pytest
from examples import (
    SPACES,
    covariance,
    dense_posterior,
    power_law,
    relative_error,
    smooth,
    unit_covariance,
    with_holes,
)
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import ift


def simulate(R, N, S, seed=0):
    rng = np.random.default_rng(seed)
    return R(S.sample(rng)) + N.sample(rng)


def masked(space, share=0.6):
    rng = np.random.default_rng(1)
    R = ift.Mask(space, rng.random(space.shape) < share)
    return R, ift.Noise(R.target, rng.uniform(0.05, 0.3, R.target.shape))


def formula(R, N, S, d, **options):
    D = (S.inverse + R.adjoint @ N.inverse @ R).invert(**options)
    return D(R.adjoint(N.inverse(d))), D


def std_error(found, exact):
    return np.sqrt(np.mean((found.values / exact - 1) ** 2))


def assert_matches_dense_algebra(R, N, S, method):
    d = simulate(R, N, S)
    mean, std, evidence = dense_posterior(R, N, S, d)
    posterior = ift.WienerFilter(R, N, S, method=method).posterior(d, rng=0)
    is_exact = method in ("auto", "dense", "harmonic")
    assert relative_error(posterior.mean, mean) < (1e-8 if is_exact else 1e-3)
    assert std_error(posterior.std, std) < (1e-7 if is_exact else 0.05)
    assert posterior.log_evidence == pytest.approx(evidence, abs=1e-4)
    assert relative_error(formula(R, N, S, d, method=method)[0], mean) < 1e-3


@pytest.mark.parametrize("method", ["auto", "dense", "data", "latent"])
@pytest.mark.parametrize("space", SPACES.values(), ids=SPACES)
def test_every_route_agrees_with_dense_algebra_on_every_space(space, method):
    assert_matches_dense_algebra(*masked(space), covariance(space), method)


@pytest.mark.parametrize("method", ["harmonic", "dense", "data", "latent"])
@pytest.mark.parametrize(
    "spectrum", [smooth, lambda k: 1.0 * ((k > 0) & (k < 3))], ids=["full", "singular"]
)
@pytest.mark.parametrize("blurred", [False, True])
def test_every_route_on_an_evenly_seen_torus(blurred, spectrum, method):
    space = SPACES["torus"]
    R = (
        ift.Convolution(space, [[0.1, 0.5, 0], [0, 1, 0.3], [0, 0, 0.2]])
        if blurred
        else ift.Identity(space)
    )
    assert_matches_dense_algebra(R, ift.Noise(space, 0.2), ift.Covariance(space, spectrum), method)


def responses(space):
    rng, blur = (
        np.random.default_rng(2),
        ift.Convolution(space, lambda r: np.exp(-((r / 0.1) ** 2))),
    )
    mask, H = masked(space)[0], ift.HarmonicTransform(space)
    return {
        "points": ift.Interpolation(space, rng.uniform(0, 0.7, (150, 2))),
        "psf": 2 * mask @ blur,
        "exposure": blur @ ift.Diagonal(ift.Field(space, rng.uniform(0.5, 1, space.shape))),
        "matrix": ift.MatrixOperator(rng.standard_normal((30, space.size)) / 10, space),
        "visibilities": ift.Mask(H.target, rng.random(space.shape) < 0.3) @ H,
    }


@pytest.mark.parametrize("method", ["dense", "data", "latent"])
@pytest.mark.parametrize("name", responses(SPACES["image"]))
def test_every_kind_of_response(name, method):
    R = responses(SPACES["image"])[name]
    assert_matches_dense_algebra(R, ift.Noise(R.target, 0.1), covariance(R.domain), method)


@pytest.mark.parametrize("method", ["dense", "data"])
def test_priors_and_noise_that_are_built_from_parts(method):
    space = SPACES["line"]
    S, short = covariance(space), ift.Covariance(space, lambda k: 0.01 * smooth(k / 3))
    taper = ift.Diagonal(ift.Field(space, np.linspace(0.5, 2, 40)))
    R, N = masked(space)
    for prior in (3 * S, S + short, taper @ S @ taper.adjoint):
        assert_matches_dense_algebra(R, N, prior, method)
    assert_matches_dense_algebra(R, N + R @ short @ R.adjoint, S, method)


def test_the_formula_with_several_data_sets_and_with_any_positive_term():
    space = SPACES["healpix"]
    S, (R, N), j = covariance(space), masked(space), ift.testing.random_field(space, 0)
    beam = ift.Convolution(space, transfer=smooth)
    A = S.sqrt
    for M in (R.adjoint @ N.inverse @ R + 4 * beam.adjoint @ beam, ift.Identity(space), beam):
        middle = np.linalg.inv(np.eye(A.domain.size) + (A.adjoint @ M @ A).matrix())
        expected = A.matrix() @ middle @ A.adjoint(j).values
        assert relative_error((M + S.inverse).inverse(j), expected) < 1e-6


@pytest.mark.parametrize("cell", [1 / 128, 1 / 512])
@pytest.mark.parametrize("length", [1.5, 4, 64])
@pytest.mark.parametrize(
    ("spectrum", "expected"),
    [
        (lambda k: (1 + k**2) ** -2, (0.5908, 0.5962)),
        (lambda k: 10 * (1 + 100 * k**2) ** -2, (0.1581, 0.4356)),
    ],
)
def test_the_two_references_hold_on_any_box(spectrum, expected, length, cell):
    space = ift.RGSpace(round(length / cell), cell)
    R = ift.Interpolation(space, [[0.25], [0.5], [1.0]])
    wiener = ift.WienerFilter(R, ift.Noise(R.target, 0.5**0.5), ift.Covariance(space, spectrum))
    posterior = wiener.posterior([1, -1, 0.5])
    assert_allclose([R(posterior.mean).values[0], R(posterior.std).values[0]], expected, atol=0.005)


def large_problems():
    rng, image, sky = np.random.default_rng(3), ift.RGSpace((80, 72)), ift.HPSpace(24)
    holes = ift.Mask(image, with_holes(image, rng))
    blur = ift.Convolution(image, lambda r: np.exp(-0.5 * (r / 0.02) ** 2))
    return {
        "holes": (holes, 0.05, power_law(4)),
        "weak": (holes, 3.0, power_law(3.5)),
        "peaked": (holes, 0.5, lambda k: np.exp(-0.5 * ((k - 10) / 2) ** 2)),
        "uneven": (holes, 10 ** rng.uniform(-2, 0, holes.target.size), power_law(3)),
        "points": (ift.Interpolation(image, rng.beta(1, 2, (4100, 2))), 0.1, power_law(4)),
        "psf": (holes @ blur, 0.1, power_law(3)),
        "sky": (ift.Mask(sky, abs(np.cos(sky.coordinates()[0])) > 0.35), 0.2, power_law(3.5)),
    }


@pytest.mark.parametrize("name", large_problems())
def test_problems_past_the_dense_route(name):
    R, sigma, spectrum = large_problems()[name]
    N, S = ift.Noise(R.target, sigma), unit_covariance(R.domain, spectrum)
    d, wiener = simulate(R, N, S), ift.WienerFilter(R, N, S)
    assert type(wiener.solver.route("variance")).__name__ == "DataRoute"
    exact = ift.WienerFilter(R, N, S, method="dense").posterior(d)
    posterior = wiener.posterior(d, rng=0)
    for mean in (posterior.mean, formula(R, N, S, d)[0]):
        assert relative_error(mean, exact.mean) < 1e-3
        assert np.sqrt(np.mean(((mean - exact.mean) / exact.std).values ** 2)) < 0.02
    assert std_error(posterior.std, exact.std.values) < 0.05
    assert wiener.solver.solve(wiener.measurement.whitened(d)).iterations < 70
    probed = ift.WienerFilter(R, N, S, method="data").posterior(d, rng=0)
    assert abs(probed.log_evidence - exact.log_evidence) < 4 * probed.log_evidence_error
    assert probed.log_evidence_error < 0.1 * np.sqrt(R.target.size)


@pytest.mark.parametrize("tolerance", [1e-2, 1e-5, 1e-8])
def test_the_tolerance_bounds_the_error_of_the_mean(tolerance):
    space = ift.RGSpace((32, 32))
    (R, N), S = masked(space), covariance(space)
    d = simulate(R, N, S)
    for method in ("data", "latent"):
        mean = ift.WienerFilter(R, N, S, tolerance=tolerance, method=method)(d)
        assert relative_error(mean, ift.WienerFilter(R, N, S, method="dense")(d)) < tolerance


def test_samples_follow_the_posterior_and_the_seed():
    space = SPACES["line"]
    (R, N), S = masked(space), covariance(space)
    d, wiener = simulate(R, N, S), ift.WienerFilter(R, N, S, method="data")
    samples = wiener.posterior(d, rng=5).samples(3000).values
    mean, D = formula(R, N, S, d, method="dense")
    kernel = D.matrix() / space.weights
    assert (
        np.abs((samples.mean(axis=0) - mean.values) / np.sqrt(kernel.diagonal() / 3000)).max() < 4
    )
    assert relative_error(np.cov(samples.T), kernel) < 0.08
    other_order = wiener.posterior(d, rng=5)
    assert other_order.std.values.min() > 0
    assert_allclose(other_order.samples(3000), samples)


@given(gain=st.floats(1e-9, 1e9), stretch=st.floats(1e-6, 1e6), level=st.floats(-1e3, 1e3))
def test_units_and_the_prior_mean_only_rescale_and_shift_the_answer(gain, stretch, level):
    def posterior(gain, stretch, level):
        space = ift.RGSpace(50, stretch / 50)
        R = ift.Interpolation(space, np.linspace(0.1, 0.8, 9) * stretch)
        S = ift.Covariance(space, lambda k: gain**2 * stretch * smooth(k * stretch))
        wiener = ift.WienerFilter(R, ift.Noise(R.target, 0.2 * gain), S, mean=gain * level)
        return wiener.posterior(gain * (level + np.sin(np.arange(9))))

    plain, scaled = posterior(1, 1, 0), posterior(gain, stretch, level)
    assert_allclose(scaled.mean.values / gain - level, plain.mean.values, atol=1e-6)
    assert_allclose(scaled.std.values / gain, plain.std.values, rtol=1e-6)
    assert scaled.log_evidence + 9 * np.log(gain) == pytest.approx(plain.log_evidence, abs=1e-5)


def test_a_batch_of_data_gives_a_batch_of_posteriors():
    space = SPACES["image"]
    (R, N), S = masked(space), covariance(space)
    wiener, batch = ift.WienerFilter(R, N, S), R(S.sample(0, 3))
    posterior = wiener.posterior(batch)
    assert_allclose(posterior.mean[2], wiener(batch[2]), atol=1e-10)
    assert posterior.log_evidence[2] == pytest.approx(wiener.posterior(batch[2]).log_evidence)
    assert posterior.samples(4).batch_shape == (4, 3)
    assert_allclose(posterior.spectrum(np.array([0.3, 7.0])), smooth(np.array([0.3, 7.0])))


@pytest.mark.parametrize("method", ["dense", "data", "latent"])
def test_zero_data_give_zero_and_no_data_give_the_prior(method):
    space = SPACES["line"]
    S = covariance(space)
    for share in (0.6, 0):
        R, N = masked(space, share)
        posterior = ift.WienerFilter(R, N, S, method=method).posterior(np.zeros(R.target.shape), 0)
        assert not posterior.mean.values.any()
    assert std_error(posterior.std, np.sqrt(S.diagonal().values)) < 0.05
    assert posterior.log_evidence == 0


def test_failures_raise():
    space = SPACES["line"]
    (R, N), S = masked(space), covariance(space)
    with pytest.raises(ValueError, match=r"1 of .* data are not finite"):
        ift.WienerFilter(R, N, S)(np.r_[np.nan, np.zeros(R.target.size - 1)])
    with pytest.raises(ValueError, match="response's target"):
        ift.WienerFilter(R, ift.Noise(space, 1), S)
    with pytest.raises(ValueError, match="periodic grid"):
        ift.WienerFilter(R, N, S, method="harmonic")
    twice = ift.Interpolation(space, [0.5, 0.5])
    with pytest.raises(ift.SolveError, match="singular to rounding"):
        ift.WienerFilter(twice, ift.Noise(twice.target, 1e-10), S)([0, 1])


def test_very_precise_data():
    space = ift.RGSpace(128)
    S, R = covariance(space), ift.Interpolation(space, np.random.default_rng(0).random(500))
    N = ift.Noise(R.target, 3e-6)
    d = simulate(R, N, S)
    posterior = ift.WienerFilter(R, N, S).posterior(d, 0)
    assert np.std(((formula(R, N, S, d)[0] - posterior.mean) / posterior.std).values) < 0.1

    R = ift.Mask(space, np.arange(128) % 3 == 0)
    std = ift.WienerFilter(R, ift.Noise(R.target, 1e-8), S).posterior(R(0.0), 0).std
    assert std_error(R(std), 1e-8) < 0.05


def test_a_modulated_singular_prior_and_a_dense_noise_matrix():
    space, rng = SPACES["healpix"], np.random.default_rng(0)
    E, (R, N) = ift.Diagonal(ift.Field(space, rng.uniform(1, 2, space.shape))), masked(space)
    assert_matches_dense_algebra(R, N, E @ covariance(space) @ E, "auto")
    correlated = ift.MatrixOperator(N.matrix() + 0.01)
    assert_matches_dense_algebra(R, correlated, covariance(space), "auto")


def test_a_solve_that_drags_on_is_finished_densely():
    space = ift.RGSpace((41, 37), (0.02, 0.03))
    R, S = ift.Convolution(space, lambda r: np.exp(-((r / 0.05) ** 2))), covariance(space)
    N = ift.Noise(space, 1e-4)
    wiener, d = ift.WienerFilter(R, N, S), simulate(R, N, S)
    assert wiener.solver.solve(wiener.measurement.whitened(d)).iterations == 0
    assert relative_error(wiener(d), dense_posterior(R, N, S, d)[0]) < 1e-3
