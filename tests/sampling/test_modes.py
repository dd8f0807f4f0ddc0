"""Modes and their local evidences."""

import numpy as np
import pytest
from sampling import problems
from sampling.problems import Problem, log_normal


@pytest.mark.parametrize("method", ["auto", "ellipsoidal", "slice", "metropolis", "uniform"])
def test_every_strategy_gives_local_evidences(method):
    def log_likelihood(x):
        return np.logaddexp(log_normal(x, 0.25, 0.05), log_normal(x, 0.75, 0.04) - 1)

    result = Problem("pair", log_likelihood, 2, 0, 1, 0).run(0, method=method)
    for mode, log_z in zip(result.modes, [0, -1], strict=True):
        assert abs(mode.log_z - log_z) < 4 * mode.log_z_error < 0.2


@pytest.mark.parametrize("method", ["auto", "ellipsoidal", "slice", "metropolis"])
def test_a_broad_and_a_narrow_mode_share_the_evidence(method):
    result = problems.BROAD_AND_NARROW.run(
        0, method=method, n_live=1000 if method != "auto" else None
    )
    broad, narrow = sorted(result.modes, key=lambda mode: mode.mean[0])
    for mode, centre, width in [(broad, 0.3, 0.05), (narrow, 0.7, 0.005)]:
        assert abs(mode.log_z + np.log(2)) < 4 * mode.log_z_error < 0.4
        np.testing.assert_allclose(mode.mean, centre, atol=0.2 * width)
        np.testing.assert_allclose(mode.std, width, rtol=0.15)
    assert broad.probability + narrow.probability == pytest.approx(1)


def test_eggbox_has_eighteen_modes():
    result = problems.EGGBOX.run(1)
    assert len({tuple(np.round(mode.mean / (2 * np.pi))) for mode in result.modes}) == 18
    assert len(result.modes) == 18
    for mode in result.modes:
        assert abs(mode.log_z - problems.eggbox_local_log_z(mode.mean)) < 4 * mode.log_z_error
    log_zs = [mode.log_z for mode in result.modes]
    assert log_zs == sorted(log_zs, reverse=True)
    assert np.logaddexp.reduce(log_zs) == pytest.approx(result.log_z)


def test_a_mode_that_dies_early_keeps_its_evidence_and_its_dead_points():
    def log_likelihood(x):
        return np.logaddexp(log_normal(x, 0.25, 0.02), log_normal(x, 0.75, 0.02) - 20)

    result = Problem("weak", log_likelihood, 2, 0, 1, 0).run(2)
    strong, weak = result.modes
    assert abs(strong.log_z) < 4 * strong.log_z_error
    assert abs(weak.log_z + 20) < 4 * weak.log_z_error < 0.5
    dead = result.dead
    close = np.linalg.norm(dead.samples - 0.75, axis=1) < 0.1
    assert close.sum() > 5
    assert (dead.modes[close] == 1).all()


def test_modes_that_differ_only_in_a_narrow_parameter():
    def log_likelihood(x):
        pair = [log_normal(x, [centre, 0.5], np.array([1e-5, 0.1])) for centre in (0.5, 0.5002)]
        return np.logaddexp(*pair)

    result = Problem("twins", log_likelihood, 2, 0, 1, np.log(2)).run(3)
    assert len(result.modes) == 2
    assert all(abs(mode.log_z) < 4 * mode.log_z_error for mode in result.modes)


def test_each_of_two_thin_rings_is_one_mode():
    radii, width = np.array([0.2, 0.3]), 3e-4

    def log_likelihood(x):
        misses = np.linalg.norm(x - 0.5, axis=1)[:, None] - radii
        return -0.5 * np.min(misses**2, axis=1) / width**2

    log_zs = np.log((2 * np.pi) ** 1.5 * radii * width)
    result = Problem("rings", log_likelihood, 2, 0, 1, np.logaddexp(*log_zs)).run(0)
    for mode, log_z in zip(result.modes, log_zs[::-1], strict=True):
        assert abs(mode.log_z - log_z) < 4 * mode.log_z_error
        np.testing.assert_allclose(mode.mean, 0.5, atol=0.03)
    assert set(result.dead.modes) == {0, 1}


def test_separate_plateaus_are_separate_modes():
    def log_likelihood(x):
        return np.where((x[:, 0] < 0.1) | (x[:, 0] > 0.7), 0, -np.inf)

    result = Problem("islands", log_likelihood, 2, 0, 1, np.log(0.4)).run(4)
    for mode, area in zip(result.modes, [0.3, 0.1], strict=True):
        assert abs(mode.log_z - np.log(area)) < 4 * mode.log_z_error


@pytest.mark.parametrize("seed", [0, 1])
def test_a_narrow_source_is_found_among_weak_broad_ones(seed):
    problem = problems.one_source()
    result = problem.run(seed)
    assert abs(problem.pull(result)) < 3
    np.testing.assert_allclose(result.modes[0].mean[:2], [43.71, 22.91], atol=0.6)
    assert any(np.hypot(*(mode.mean[:2] - [34.12, 162.54])) < 3 for mode in result.modes)
