"""Evidences and error bars against brute force, nested sampling and simulations."""

import numpy as np
import pytest
from scipy.linalg import cho_factor, cho_solve
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from simulated import Survey, completeness, gaussians, pixels, scored

import ift

SHAPE = (28, 30)
PRIORS = {"amplitude": (0.5, 4.0), "radius": (1.5, 3.0)}


def brute_force(data, precision, seen, centre, log_amplitudes=False):
    """ln(Z / Z₀) and the mean and std of (x, y, A, R), by the midpoint rule on whole images."""
    steps = (np.arange(25) - 12) / 4
    middles = [(np.arange(n) + 0.5) / n for n in (60, 10)]
    amplitudes = 0.5 * 8 ** middles[0] if log_amplitudes else 0.5 + 3.5 * middles[0]
    axes = centre[0] + steps, centre[1] + steps, amplitudes, 1.5 + 1.5 * middles[1]
    x, y, r = (axis.reshape(-1, 1) for axis in np.meshgrid(*axes[:2], axes[3], indexing="ij"))
    rows, columns = np.nonzero(seen)
    templates = np.exp(-0.5 * ((columns - x) ** 2 + (rows - y) ** 2) / r**2)
    weighted = templates @ precision
    match, norm = (
        v.reshape(25, 25, 1, 10) for v in (weighted @ data[seen], np.sum(weighted * templates, 1))
    )
    log_l = amplitudes[:, None] * match - 0.5 * amplitudes[:, None] ** 2 * norm
    weights = np.exp(log_l - logsumexp(log_l))
    grids = np.meshgrid(*axes, indexing="ij")
    means = [np.sum(weights * grid) for grid in grids]
    stds = [np.sqrt(np.sum(weights * (g - m) ** 2)) for g, m in zip(grids, means, strict=True)]
    return logsumexp(log_l) - np.log(600 * 16 * data.size), np.array(means), np.array(stds)


def assert_agrees(row, reference, tolerance):
    log_bayes, means, stds = reference
    names = "x", "y", "amplitude", "radius"
    assert row["log_bayes"] == pytest.approx(log_bayes, abs=tolerance)
    assert (np.abs([row[name] for name in names] - means) < 0.25 * stds).all()
    assert [row[f"{name}_error"] for name in names] == pytest.approx(stds, rel=0.2)


@pytest.mark.parametrize("method", ["auto", "nested"])
@pytest.mark.parametrize("log_amplitudes", [False, True])
def test_a_noise_map_with_holes_matches_brute_force(method, log_amplitudes):
    rng = np.random.default_rng(3)
    sigma, seen = rng.uniform(0.7, 1.4, SHAPE), rng.random(SHAPE) > 0.1
    data = gaussians(SHAPE, [(15.3, 13.6, 2.0, 2.2)]) + sigma * rng.standard_normal(SHAPE)
    priors = PRIORS | ({"amplitude": ift.LogUniform(0.5, 4)} if log_amplitudes else {})
    detector = ift.SourceDetector(pixels(*SHAPE), sigma, mask=seen, method=method, **priors)
    reference = brute_force(data, np.diag(sigma[seen] ** -2), seen, (15.3, 13.6), log_amplitudes)
    assert_agrees(detector.posterior(data, rng=0).catalog[0], reference, 0.15)


def test_a_correlated_background_matches_its_dense_inverse():
    rng, space = np.random.default_rng(4), pixels(*SHAPE)
    N = ift.Noise(space, 0.6) + ift.Covariance(space, lambda k: 300 * (1 + (25 * k) ** 2) ** -2)
    seen = np.ones(SHAPE, bool)
    seen[10:13, 17:24] = False
    data = gaussians(SHAPE, [(14.3, 13.6, 3.5, 1.8)]) + N.sample(rng).values
    covariance = N.matrix()[np.ix_(seen.ravel(), seen.ravel())]
    detector = ift.SourceDetector(space, N, mask=seen, expected_count=1, **PRIORS)
    reference = brute_force(data, np.linalg.inv(covariance), seen, (14.3, 13.6))
    assert_agrees(detector.posterior(data).catalog[0], reference, 0.3)
    none = multivariate_normal(cov=covariance).logpdf(data[seen])
    assert detector.one_source(data).log_z_none == pytest.approx(none, abs=0.05)


def test_a_steep_background_gives_every_row_its_exact_signal_to_noise():
    space, shape = pixels(56, 56), (56, 56)
    N = 2 * (
        ift.Noise(space, 0.2) + ift.Covariance(space, lambda k: 5e6 / (1 + (200 * k) ** 2) ** 2)
    )
    data = gaussians(shape, [(15, 14, 18, 2), (1, 42, 18, 1.8)]) + N.sample(2).values
    detector = ift.SourceDetector(space, N, amplitude=(2, 20), radius=(1.5, 4), min_probability=0.2)
    table, factor = detector.posterior(data).catalog, cho_factor(N.matrix())
    assert len(table) >= 2
    for row in table:
        template = gaussians(shape, [(row["x"], row["y"], 1, row["radius"])]).ravel()
        weighted = cho_solve(factor, template)
        exact = weighted @ data.ravel() / np.sqrt(weighted @ template)
        assert row["snr"] == pytest.approx(exact, abs=0.4)


def test_a_blend_matches_nested_sampling_of_both_sources():
    priors = {"amplitude": (0.5, 8.0), "radius": (1.0, 5.0)}
    truth = [(12.0, 14.0, 3.5, 2.2), (17.5, 14.5, 2.2, 2.0)]
    data = gaussians(SHAPE, truth) + np.random.default_rng(5).standard_normal(SHAPE)
    y, x = (axis.ravel() for axis in np.indices(SHAPE))

    def log_likelihood(parameters):
        x0, y0, a, r = parameters.reshape(len(parameters), -1, 4, 1).transpose(2, 0, 1, 3)
        model = np.sum(a * np.exp(-0.5 * ((x - x0) ** 2 + (y - y0) ** 2) / r**2), axis=1)
        return model @ data.ravel() - 0.5 * np.sum(model**2, axis=1)

    def run(*boxes):
        low, high = np.transpose(
            [end for box in boxes for end in (box, (11, 17), *priors.values())]
        )
        result = ift.nested_sample(
            log_likelihood,
            lambda u: low + u * (high - low),
            len(low),
            vectorized=True,
            n_live=200,
            precision=0.05,
            rng=0,
        )
        return result, result.log_z + sum(np.log(np.ptp(box) * 6 / data.size) for box in boxes)

    (both, log_two), (_, log_one) = run((9, 14.5), (14.5, 21)), run((9, 21))
    table = (
        ift.SourceDetector(pixels(*SHAPE), 1.0, expected_count=2, **priors).posterior(data).catalog
    )
    table.sort("x")
    assert len(table) == 2
    assert min(table["log_bayes"]) == pytest.approx(log_two - log_one, abs=0.5)
    assert (np.abs(table["x"] - both.mean[::4]) < 0.4 * both.std[::4]).all()
    assert table["x_error"].value == pytest.approx(both.std[::4], rel=0.25)


def test_auto_agrees_with_nested_sampling_on_faint_and_blended_sources():
    survey = Survey(256, 40)
    image, _ = survey.draw(0)
    auto, nested = (
        survey.detector(method=method, min_probability=0.1).posterior(image, rng=0).catalog
        for method in ("auto", "nested")
    )
    distances = np.hypot(
        auto["x"][:, None] - nested["x"].value, auto["y"][:, None] - nested["y"].value
    )
    paired = distances.min(axis=1) < 1.5
    auto, nested = auto[paired], nested[distances.argmin(axis=1)[paired]]
    assert paired.mean() > 0.9
    differences = auto["log_bayes"] - nested["log_bayes"]
    assert abs(np.mean(differences)) < 0.05 and np.std(differences) < 0.12
    assert np.median(auto["flux_error"] / nested["flux_error"]) == pytest.approx(1, abs=0.04)


def test_probabilities_and_error_bars_hold():
    survey = Survey(1024, 250)
    result = scored(survey, range(100, 121))
    assert result.total >= 5000
    for _, stated, real, allowed in result.bins():
        assert abs(real - stated) < allowed
    assert ((result.coverage() > 0.63) & (result.coverage() < 0.73)).all()
    assert result.expected_count == pytest.approx(result.total / 21, rel=0.07)


def test_most_sources_of_a_crowded_field_are_found():
    result = scored(Survey(256, 125, amplitude=(1.0, 12.0)), [100])
    assert completeness(result.log_bayes, result.real, result.total) > 0.85


def _amplitude_error(image):
    steps, (y, x) = np.linspace(-4, 4, 17), np.indices((50, 70))
    x0, y0, r = (
        v.reshape(-1, 1) for v in np.meshgrid(43.86 + steps / 6, 22.9 + steps / 6, 3.33 + steps / 8)
    )
    templates = np.exp(-0.5 * ((x.ravel() - x0) ** 2 + (y.ravel() - y0) ** 2) / r**2)
    a = np.linspace(7.5, 12.5, 51)[:, None]
    log_l = (a * (templates @ image[:50, :70].ravel()) - a**2 * np.sum(templates**2, 1) / 2) / 4
    return np.sqrt(np.cov(a[:, 0], aweights=np.exp(log_l - log_l.max()).sum(axis=1), ddof=0))


def test_one_source_in_the_published_image(data_folder):
    image = np.load(data_folder / "toy/eight_sources.npy")
    detector = ift.SourceDetector(pixels(200, 200), 2.0, amplitude=(1, 12.5), radius=(2, 9))
    model = detector.one_source(image)
    run = model.sample(rng=0)
    assert model.log_z_none == pytest.approx(-85150.711, abs=1e-3)
    assert run.log_z == pytest.approx(-84735.279, abs=3 * run.log_z_error)
    assert run.names == ["x", "y", "amplitude", "radius"]
    # The amplitude's error comes from a grid over all four parameters.
    stds = np.array([0.161, 0.160, _amplitude_error(image), 0.112])
    assert (np.abs(run.mean - [43.862, 22.903, 9.972, 3.330]) < 0.1 * stds).all()
    assert run.std == pytest.approx(stds, rel=0.07)


def test_one_source_on_the_sphere_has_the_catalogue_s_evidence():
    space = ift.HPSpace(8)
    data = ift.SourceModel(space)([1.0, 2.0, 5.0, 0.2]) + np.random.default_rng(0).normal(size=768)
    detector = ift.SourceDetector(space, 1.0, amplitude=(1, 8), radius=(0.15, 0.3))
    model = detector.one_source(data)
    log_bayes = model.sample(rng=0, n_live=150, precision=0.05).log_z - model.log_z_none
    assert detector.posterior(data).catalog["log_bayes"][0] == pytest.approx(log_bayes, abs=0.2)
