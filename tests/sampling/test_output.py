"""Storing, exporting and plotting a result."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from sampling import problems

from ift.plotting.nested import plot_nested
from ift.sampling import NestedResult
from ift.storage import read_arrays, write_arrays


@pytest.fixture(scope="module")
def result():
    return problems.BROAD_AND_NARROW.run(0, names=["a", "b"])


def test_a_result_survives_a_file(result, tmp_path):
    write_arrays(tmp_path / "run.npz", "nested", *result.to_arrays())
    loaded = NestedResult.from_arrays(*read_arrays(tmp_path / "run.npz")[1:])
    assert repr([loaded, loaded.modes, loaded.names]) == repr([result, result.modes, result.names])
    assert (loaded.log_z, loaded.dead.log_z) == (result.log_z, result.dead.log_z)
    np.testing.assert_array_equal(loaded.weights, result.weights)
    np.testing.assert_array_equal(loaded.dead.modes, result.dead.modes)


@pytest.mark.parametrize("edge", [-5, 0, 2])
def test_anesthetic_reads_the_export(edge, tmp_path):
    anesthetic = pytest.importorskip("anesthetic")

    def log_likelihood(x):
        return np.where(x[:, 0] > edge, problems.log_normal(x, 0, 1), -np.inf)

    result = problems.Problem("cut", log_likelihood, 2, -5, 5, 0).run(0, names=["a", "b"])
    result.export(tmp_path / "run")
    chains, dead = anesthetic.read_chains(str(tmp_path / "run")), result.dead
    np.testing.assert_array_equal(chains.nlive, dead.live_counts)
    assert chains.logZ() == pytest.approx(dead.log_z, abs=0.02)
    assert chains["a"].mean() == pytest.approx(dead.weights @ dead.samples[:, 0], abs=0.01)


def test_the_live_points_of_any_iteration_can_be_recovered(result):
    dead = result.dead
    for iteration in (0, 17, 250, result.n_iterations):
        assert len(dead.live_at(iteration)) == dead.live_counts[iteration]


@pytest.mark.parametrize(
    ("kind", "parameters", "panels"),
    [
        ("corner", None, 3),
        ("corner", ["b"], 1),
        ("trace", None, 4),
        ("live", None, 6),
        ("live", [1], 6),
    ],
)
def test_plots_have_their_panels_and_labels(result, kind, parameters, panels):
    figure = plot_nested(result, kind, parameters=parameters)
    figure.canvas.draw()
    assert len(figure.axes) == panels
    assert "b" in {
        label for axes in figure.axes for label in (axes.get_xlabel(), axes.get_ylabel())
    }
    plt.close(figure)


def test_an_unknown_plot_or_parameter_is_named(result):
    with pytest.raises(ValueError, match="'pie'"):
        plot_nested(result, "pie")
    with pytest.raises(ValueError, match="no parameter 'c'"):
        plot_nested(result, parameters=["c"])
