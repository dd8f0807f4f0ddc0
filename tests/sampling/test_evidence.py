"""Evidences and posteriors against closed forms, for every strategy."""

import numpy as np
import pytest
from sampling import problems
from sampling.problems import Problem, log_normal
from scipy import special, stats

from ift import ConvergenceWarning

METHODS = ["auto", "ellipsoidal", "slice", "metropolis", "uniform"]
STEP = Problem("step", lambda x: np.log(np.where(x[:, 0] < 0.2, 5, 1)), 2, 0, 1, np.log(1.8))
SLIVER = Problem("sliver", lambda x: np.where(x[:, 0] < 0.01, 0, -np.inf), 2, 0, 1, np.log(0.01))
STAIRS = Problem(
    "stairs", lambda x: np.floor(6 * x[:, 0]), 2, 0, 1, np.log(np.expm1(6) / np.expm1(1) / 6)
)
HALF_NORMAL = Problem(
    "half", lambda x: np.where(x[:, 0] > 0, log_normal(x, 0, 1), -np.inf), 2, -5, 5, np.log(0.005)
)
FAINT = Problem("faint", lambda x: log_normal(x, 0, 1) - 1e9, 2, -5, 5, np.log(0.01) - 1e9)
CIRCLE = Problem("circle", lambda x: 10 * np.cos(x[:, 0]), 1, 0, 2 * np.pi, np.log(special.i0(10)))


def assert_right(problem, result):
    assert result.converged
    assert abs(problem.pull(result)) < 4
    assert abs(problem.pull(result.dead)) < 4


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "problem",
    [problems.gaussian(1), problems.gaussian(3), STEP, SLIVER, STAIRS, HALF_NORMAL, FAINT],
    ids=lambda problem: problem.name,
)
def test_every_strategy_gives_the_evidence(problem, method):
    result = problem.run(1, method=method, n_live=300)
    assert_right(problem, result)
    assert len(result.modes) == 1
    assert result.log_z_error < 0.03
    assert result.dead.log_z_error < 0.2


@pytest.mark.parametrize("method", ["auto", "slice"])
@pytest.mark.parametrize(("radius", "outside"), [(0.03, 0), (0.004, -np.inf)])
def test_a_peak_that_only_a_few_prior_draws_hit(method, radius, outside):
    def disc(x):
        return np.where(np.linalg.norm(x - 0.5, axis=1) < radius, 12, outside)

    log_z = np.logaddexp(outside, 12 + np.log(np.pi * radius**2))
    problem = Problem("disc", disc, 2, 0, 1, log_z)
    result = problem.run(0, method=method, n_live=100)
    assert abs(problem.pull(result)) < 4
    assert result.log_z_error < 0.03


@pytest.mark.parametrize("method", METHODS)
def test_a_periodic_peak_on_the_seam_is_one_mode(method):
    result = CIRCLE.run(2, method=method, periodic=[0])
    assert_right(CIRCLE, result)
    (mode,) = result.modes
    assert np.cos(mode.mean[0]) > 0.999
    assert mode.std[0] == pytest.approx(stats.vonmises(10).std(), rel=0.08)


def test_the_same_peak_is_two_modes_when_not_periodic():
    assert len(CIRCLE.run(2).modes) == 2


def test_a_torus_with_a_peak_in_its_corner():
    torus = Problem(
        "torus",
        lambda x: 300 * np.cos(x).sum(axis=1) - 600,
        2,
        0,
        2 * np.pi,
        2 * np.log(special.i0e(300)),
    )
    result = torus.run(3, periodic=[0, 1])
    assert_right(torus, result)
    assert len(result.modes) == 1


@pytest.mark.parametrize("method", METHODS)
def test_posterior_of_a_correlated_gaussian(method):
    covariance = np.array([[0.5, 0.45], [0.45, 0.5]])
    normal = stats.multivariate_normal([1, -1], covariance)
    problem = Problem("tilted", normal.logpdf, 2, -5, 5, np.log(0.01))
    result = problem.run(4, method=method)
    assert result.weights.sum() == pytest.approx(1)
    tolerance = 4 / np.sqrt(result.effective_size)
    np.testing.assert_allclose(result.mean, [1, -1], atol=tolerance * np.sqrt(0.5))
    np.testing.assert_allclose(result.covariance, covariance, rtol=tolerance * np.sqrt(2))
    samples = result.equal_weight_samples(300, rng=0)
    assert stats.kstest(samples[:, 0], stats.norm(1, np.sqrt(0.5)).cdf).pvalue > 0.001


@pytest.mark.parametrize(
    "problem",
    [problems.shells(2), problems.shells(10), problems.shells(20), problems.rosenbrock(2)],
    ids=lambda problem: problem.name,
)
def test_curved_problems_with_defaults(problem):
    result = problem.run(5)
    assert abs(problem.pull(result)) < 3
    assert len(result.modes) == (2 if "Shells" in problem.name else 1)


def test_rosenbrock_in_ten_dimensions():
    problem = problems.rosenbrock(10)
    result = problem.run(5)
    assert abs(problem.pull(result)) < 3
    assert result.log_z_error < 0.1


@pytest.mark.parametrize(("method", "n_live"), [("auto", 100), ("slice", 60)])
def test_error_bars_hold(method, n_live):
    problem = problems.gaussian(2, width=0.3)
    results = [
        problem.run(seed, method=method, n_live=n_live, precision=0.05) for seed in range(60)
    ]
    for pulls in ([problem.pull(r) for r in results], [problem.pull(r.dead) for r in results]):
        assert abs(np.mean(pulls)) < 0.4
        assert 0.7 < np.std(pulls) < 1.3
    assert stats.kstest([r.insertion_p_value for r in results], "uniform").pvalue > 0.001


def test_without_refinement_chains_fall_back_on_the_dead_points():
    problem = problems.gaussian(4, width=0.1)
    result = problem.run(6, method="slice", n_live=200, precision=None)
    assert (result.log_z, result.log_z_error) == pytest.approx(
        (result.dead.log_z, result.dead.log_z_error)
    )
    assert_right(problem, result)


def test_precision_sets_the_error():
    problem = problems.rosenbrock(2)
    result = problem.run(7, precision=0.004)
    assert result.log_z_error <= 0.004
    assert_right(problem, result)


def test_a_constant_likelihood_is_exact():
    result = Problem("flat", lambda x: np.full(len(x), 3.0), 3, 0, 1, 3).run(0, n_live=50)
    assert result.log_z == pytest.approx(3, abs=1e-9)
    assert len(result.modes) == 1


def test_parameters_of_very_different_scales():
    widths = np.array([1e-8, 1e-4, 0.05])
    problem = Problem("needle", lambda x: log_normal(x, 0.5, widths), 3, 0, 1, 0)
    result = problem.run(8, n_live=200)
    assert_right(problem, result)
    np.testing.assert_allclose(result.std, widths, rtol=0.1)
    assert len(result.modes) == 1


@pytest.mark.parametrize("interval", [1, 30])
def test_any_reclustering_interval(interval):
    problem = problems.gaussian(2, width=0.5)
    result = problem.run(9, method="ellipsoidal", n_live=60, recluster_every=interval)
    assert_right(problem, result)
    assert result.dead.live_counts[: result.n_iterations].min() == 61 - interval


def test_uniform_says_that_it_cannot_finish_a_sharp_problem():
    with pytest.warns(ConvergenceWarning, match="method='uniform' accepts under 1 in"):
        result = problems.gaussian(3, width=0.001).run(0, method="uniform", n_live=50)
    assert not result.converged


def test_the_insertion_test_catches_a_bound_that_is_too_small(monkeypatch):
    from ift.sampling import ellipsoids

    def shrunk(points, enclose=ellipsoids.enclose):
        centre, axes = enclose(points)
        return ellipsoids.Ellipsoid(centre, 0.7 * axes)

    monkeypatch.setattr(ellipsoids, "enclose", shrunk)
    assert problems.gaussian(3, width=0.1).run(0, method="ellipsoidal").insertion_p_value < 1e-4
