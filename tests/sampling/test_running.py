"""Caps, workers, checkpoints, and bad input."""

from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from sampling import problems

import ift
from ift.storage import write_arrays

PROBLEM = problems.gaussian(2, width=0.3)


def assert_same(one, other):
    assert (one.log_z, one.log_z_error, one.n_calls) == (
        other.log_z,
        other.log_z_error,
        other.n_calls,
    )
    np.testing.assert_array_equal(one.samples, other.samples)


def reseeding(x):
    np.random.seed(0)  # noqa: NPY002
    return PROBLEM.log_likelihood(x)


def test_plain_and_batched_functions_give_the_same_run():
    assert_same(PROBLEM.run(0, n_live=100), PROBLEM.run(0, n_live=100, vectorized=False))


def test_plain_functions_of_one_parameter_may_return_scalars_or_arrays():
    result = ift.nested_sample(lambda x: -0.5 * x**2, lambda u: 10 * u[0] - 5, 1, rng=0)
    assert abs(result.log_z - np.log(np.sqrt(2 * np.pi) / 10)) < 4 * result.log_z_error


def test_the_result_does_not_depend_on_the_workers():
    problem, options = (
        replace(PROBLEM, log_likelihood=reseeding),
        {"n_live": 50, "vectorized": False},
    )
    alone = problem.run(1, **options)
    with ThreadPoolExecutor(1) as one:
        assert_same(alone, problem.run(1, executor=one, **options))
    with ProcessPoolExecutor(2) as two:
        assert_same(alone, problem.run(1, executor=two, **options))


def test_a_prior_transform_may_overwrite_its_input():
    def in_place(cube):
        cube *= 10
        cube -= 5
        return cube

    result = ift.nested_sample(
        PROBLEM.log_likelihood, in_place, 2, vectorized=True, n_live=100, rng=0
    )
    assert_same(result, PROBLEM.run(0, n_live=100))


class Counted:
    def __init__(self, on_call=lambda calls: None):
        self.calls, self.on_call = 0, on_call

    def __call__(self, x):
        self.calls += len(x)
        self.on_call(self.calls)
        return PROBLEM.log_likelihood(x)


@pytest.mark.parametrize("method", ["auto", "slice", "metropolis"])
@pytest.mark.parametrize("progress", [0.4, 0.97])
def test_a_killed_run_resumes_to_the_same_result(tmp_path, method, progress):
    options = {"n_live": 50, "method": method}
    unbroken = PROBLEM.run(2, **options)
    path, at_death = tmp_path / "run.npz", tmp_path / "killed.npz"

    def kill(calls):
        if calls > progress * unbroken.n_calls:
            at_death.write_bytes(path.read_bytes())  # A real kill leaves no time to write more.
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        doomed = replace(PROBLEM, log_likelihood=Counted(kill))
        doomed.run(2, checkpoint=path, checkpoint_every=0.002, **options)
    counted = Counted()
    assert_same(
        unbroken, replace(PROBLEM, log_likelihood=counted).run(None, checkpoint=path, **options)
    )
    assert counted.calls < (1.3 - progress) * unbroken.n_calls
    assert_same(unbroken, PROBLEM.run(2, checkpoint=at_death, **options))


@pytest.mark.parametrize("cap", [{"max_calls": 900}, {"max_iterations": 170}])
def test_a_capped_run_says_so_and_can_go_on(tmp_path, cap):
    options = {"n_live": 100, "checkpoint": tmp_path / "run.npz"}
    counted = Counted()
    with pytest.warns(ift.ConvergenceWarning, match=next(iter(cap))):
        result = replace(PROBLEM, log_likelihood=counted).run(3, **options, **cap)
    assert not result.converged
    assert counted.calls == result.n_calls <= cap.get("max_calls", np.inf)
    assert result.n_iterations <= cap.get("max_iterations", np.inf)
    assert_same(PROBLEM.run(3, **options), PROBLEM.run(3, n_live=100))


def test_a_checkpoint_of_another_run_is_refused_and_kept(tmp_path):
    path = tmp_path / "run.npz"
    first = PROBLEM.run(0, n_live=50, checkpoint=path)
    with pytest.raises(ValueError, match="n_live=50, not 60"):
        PROBLEM.run(0, n_live=60, checkpoint=path)
    with pytest.raises(ValueError, match="likelihood or the prior has changed"):
        problems.gaussian(2).run(0, n_live=50, checkpoint=path)
    assert_same(first, PROBLEM.run(0, n_live=50, checkpoint=path))
    write_arrays(path, "field", {}, {})
    with pytest.raises(ValueError, match="not a checkpoint"):
        PROBLEM.run(0, checkpoint=path)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_an_invalid_likelihood_prints_the_parameters(value):
    problem = problems.Problem("bad", lambda x: np.where(x[:, 0] > 0.9, value, 0), 2, 0, 1, 0)
    with pytest.raises(
        ValueError, match=rf"returned {value} at the parameters \[0\.9\d+, 0\.\d+\]"
    ):
        problem.run(0)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: np.full(len(x), -np.inf), "-inf at all"),
        (lambda x: x.sum(), r"log_likelihood returned shape \(\).*vectorized=True"),
    ],
)
def test_useless_likelihoods_are_named(function, message):
    with pytest.raises(ValueError, match=message):
        replace(PROBLEM, log_likelihood=function).run(0, n_live=50)


@pytest.mark.parametrize(
    "option",
    [
        {"method": "new"},
        {"n_live": 5},
        {"n_live": 100.5},
        {"periodic": [2]},
        {"periodic": [True, False]},
        {"periodic": 0},
        {"precision": 0},
        {"tolerance": np.nan},
        {"max_calls": 10},
        {"max_iterations": 0},
        {"recluster_every": 400},
        {"steps": 0},
        {"names": ["a"]},
    ],
    ids=str,
)
def test_a_bad_setting_is_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        PROBLEM.run(0, **option)
