import numpy as np
import pytest
from examples import SPACES, covariance, kernel_matrix, power_law, unit_covariance
from numpy.testing import assert_allclose
from scipy import stats

import ift
from demos import census as demo


def pulls(posterior, truth):
    return ((posterior.log.mean - np.log(truth)) / posterior.log.std).values


def simulate(S, counts_per_cell, seed, share=1.0):
    rng, space = np.random.default_rng(seed), S.domain
    truth = counts_per_cell * space.size / space.volume * np.exp(S.sample(rng))
    R = ift.Exposure(space, rng.uniform(0.3, 1.5, space.shape) * (rng.random(space.shape) < share))
    return R, truth, rng.poisson(R(truth).values)


def test_the_demo_agrees_at_two_resolutions(tmp_path):
    truth, (coarse, fine) = demo.main(tmp_path)
    assert (tmp_path / "census.png").stat().st_size > 10_000
    change = (fine.log.mean.resample(coarse.mean.space) - coarse.log.mean) / coarse.log.std
    assert np.sqrt(np.mean(change.values**2)) < 0.4
    assert abs(fine.total - coarse.total) < 0.3 * fine.total_error
    assert 0.5 < pulls(fine, truth.resample(fine.mean.space)).std() < 1.5


@pytest.mark.parametrize(
    ("space", "plots"),
    [
        (ift.RGSpace(400), np.add.outer(np.arange(0, 1, 0.02), [0, 0.01])),
        (ift.HPSpace(8), ift.HPSpace(4)),
    ],
    ids=["line", "sphere"],
)
def test_the_demos_function_runs_on_a_line_and_on_the_sphere(space, plots):
    spectrum = unit_covariance(space, power_law(4, 2)).spectra[0]
    truth, counts = demo.simulate(space, plots, spectrum, 3e3, np.random.default_rng(0))
    posterior = demo.density_from(space, plots, counts)
    assert posterior.converged
    assert 0.6 < pulls(posterior, truth).std() < 1.4
    assert abs(posterior.total - truth.integrate()) < 3 * posterior.total_error


@pytest.mark.parametrize("counts_per_cell", [0.5, 5, 200])
def test_the_posterior_agrees_with_a_long_mcmc_run(counts_per_cell):
    space, rng = ift.RGSpace(24), np.random.default_rng(1)
    S = unit_covariance(space, power_law(3, 2))
    R, _, counts = simulate(S, counts_per_cell, 0, share=0.7)
    level = np.log(counts_per_cell * 24)
    posterior = ift.D3POLight(R, S, mean=level, dispersion=0).posterior(counts, 0)

    # Metropolis chains side by side; the proposal's shape changes their speed but not their law.
    prior = stats.multivariate_normal(np.full(24, level), kernel_matrix(S))
    exposure = R(1.0).values

    def log_joint(s):
        return prior.logpdf(s) + stats.poisson.logpmf(counts, exposure * np.exp(s)).sum(axis=-1)

    draws = posterior.log.samples(4000).values
    proposal = stats.multivariate_normal(draws.mean(axis=0), 1.1 * np.cov(draws.T))
    root, chains, kept = np.linalg.cholesky(proposal.cov), draws[:200], []
    height = log_joint(chains)
    for _ in range(2500):
        trial = chains + 0.45 * rng.standard_normal(chains.shape) @ root.T
        trial_height = log_joint(trial)
        moves = np.log(rng.random(200)) < trial_height - height
        chains, height = (
            np.where(moves[:, None], trial, chains),
            np.where(moves, trial_height, height),
        )
        kept.append(chains)
    exact = np.concatenate(kept[500::10])
    assert np.abs((posterior.log.mean.values - exact.mean(axis=0)) / exact.std(axis=0)).max() < 0.1
    assert_allclose(posterior.log.std, exact.std(axis=0), rtol=0.08)
    assert_allclose(posterior.mean, np.exp(exact).mean(axis=0), rtol=0.05)
    assert posterior.total_error == pytest.approx(np.exp(exact).mean(axis=1).std(), rel=0.1)

    points = proposal.rvs(20_000, random_state=rng)
    evidence = np.logaddexp.reduce(log_joint(points) - proposal.logpdf(points)) - np.log(20_000)
    # Ours is the variational bound, which falls short by the divergence of the Gaussian posterior.
    assert evidence - 0.5 < posterior.log_evidence < evidence + 0.05


def test_intervals_hold_with_an_unknown_spectrum():
    S = unit_covariance(ift.RGSpace((24, 24)), power_law(4, 3))
    held = []
    for seed in range(20):
        R, truth, counts = simulate(S, 5, seed, share=0.3)
        held.append(np.mean(abs(pulls(ift.D3POLight(R).posterior(counts, seed), truth)) < 1))
    assert 0.63 < np.mean(held) < 0.73


@pytest.mark.parametrize("space", SPACES.values(), ids=SPACES)
def test_it_runs_on_every_space_and_keeps_the_count(space):
    S = covariance(space)
    R, _, counts = simulate(S / S.diagonal().values.mean(), 20, 0, share=0.8)
    posterior = ift.D3POLight(R).posterior(counts, 0)
    assert posterior.converged
    assert abs(R(posterior.mean).values.sum() - counts.sum()) < np.sqrt(counts.sum())
    assert_allclose(posterior.relative_uncertainty, posterior.std / posterior.mean)


def test_counts_that_scatter_more_than_poisson_still_get_honest_error_bars():
    space, rng = ift.RGSpace(100), np.random.default_rng(0)
    truth = 2e4 * np.exp(unit_covariance(space, power_law(5, 2)).sample(rng))
    R = ift.Integration(space, np.repeat(np.eye(100, dtype=bool), 4, axis=0))
    counts = rng.poisson(R(truth).values * rng.gamma(5, 0.2, 400))
    posterior = ift.D3POLight(R).posterior(counts, 0)
    assert posterior.dispersion == pytest.approx(0.2, rel=0.25)
    assert 0.6 < pulls(posterior, truth).std() < 1.4


def test_a_blurred_image_past_the_dense_route():
    space, rng = ift.RGSpace((48, 48)), np.random.default_rng(0)
    truth = 3 * space.size * np.exp(unit_covariance(space, power_law(4, 3)).sample(rng))
    R = ift.Exposure(space, 1.0) @ ift.Convolution(space, lambda r: np.exp(-0.5 * (r / 0.03) ** 2))
    posterior = ift.D3POLight(R).posterior(rng.poisson(R(truth).values), 0)
    assert posterior.converged
    assert 0.8 < pulls(posterior, truth).std() < 1.2


def test_units_of_area_and_exposure_only_rescale_the_density():
    counts = np.random.default_rng(0).poisson(8 * np.exp(np.sin(np.arange(50) / 5)))
    plain, scaled = (
        ift.D3POLight(ift.Exposure(ift.RGSpace(50, cell), exposure)).posterior(counts, 0)
        for cell, exposure in [(1, 1), (1e-7, 1e12)]
    )
    assert_allclose(scaled.mean * 1e5, plain.mean.values, rtol=1e-5)
    assert scaled.log_evidence == pytest.approx(plain.log_evidence, abs=1e-4)


def test_no_counts_at_all_give_an_upper_limit():
    posterior = ift.D3POLight(ift.Exposure(ift.RGSpace(30), 1.0)).posterior(np.zeros(30), 0)
    assert posterior.converged and 0 < posterior.total < 1.5


@pytest.mark.parametrize(
    ("counts", "message"),
    [([1, -1, 0], "negative"), ([1, 0.5, 0], "fractional"), ([1, 2, 3], "exposure is 0")],
)
def test_impossible_counts_are_named(counts, message):
    with pytest.raises(ValueError, match=message):
        ift.D3POLight(ift.Exposure(ift.RGSpace(3), [1, 1, 0])).posterior(counts)


@pytest.mark.parametrize("knows_noise", [True, False])
@pytest.mark.parametrize("sigma", [0.02, 0.5, 2.0])
def test_the_log_normal_filter_is_calibrated_also_where_data_are_negative(sigma, knows_noise):
    space = ift.RGSpace(200)
    S, held = unit_covariance(space, power_law(3, 5)), []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        R, truth = ift.Mask(space, rng.random(200) < 0.8), np.exp(S.sample(rng))
        N = ift.Noise(R.target, sigma)
        estimator = ift.LogNormalFilter(R, N if knows_noise else None)
        posterior = estimator.posterior(R(truth) + N.sample(rng), seed)
        assert posterior.converged and posterior.samples(3).values.min() > 0
        held.append(np.mean(abs(pulls(posterior, truth)) < 1))
    assert 0.6 < np.mean(held) < 0.76


def test_a_saved_posterior_keeps_its_parts(tmp_path):
    R, _, counts = simulate(unit_covariance(ift.RGSpace(40), power_law(3)), 10, 0)
    posterior = ift.D3POLight(R).posterior(counts, 0)
    ift.save(posterior, tmp_path / "census.npz")
    loaded = ift.load(tmp_path / "census.npz")
    assert_allclose(loaded.log.std, posterior.log.std)
    assert (loaded.total, loaded.total_error) == (posterior.total, posterior.total_error)


@pytest.mark.parametrize("hiding", ["pixels", "beam"])
def test_power_that_the_response_hides_does_not_run_away(hiding):
    space = ift.RGSpace((64, 64), 1 / 128)
    truth = ift.Covariance(space, lambda k: 0.012 * (1 + (k / 6) ** 2) ** -1.7).sample(1)
    if hiding == "pixels":
        R = ift.Integration(space, ift.RGSpace((16, 16), 1 / 32)) * (3 * 128**2)
    else:
        beam = ift.Convolution(space, lambda r: np.exp(-0.5 * (r * 128 / 1.5) ** 2))
        R = ift.Exposure(space, 3 * 128**2) @ beam
    counts = np.random.default_rng(0).poisson(R(np.exp(truth)).values)
    found = ift.D3POLight(R).posterior(counts, 0).log
    assert found.converged
    assert 0.6 < np.mean(np.abs((found.mean - truth).values) < found.std.values) < 0.78
