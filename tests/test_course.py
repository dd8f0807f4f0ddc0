"""The lessons, run as notebooks. Their solutions hold assertions; these are for their main text."""

import ast
from pathlib import Path

import jupytext
import matplotlib.pyplot as plt
import numpy as np
import pytest
from examples import dense_posterior
from numpy.testing import assert_allclose

import ift
from demos import co2

ROOT = Path(__file__).parents[1]
LESSONS = sorted((ROOT / "demos/course").glob("*.py"))


def volume_weights(density, spike, **_):
    assert density.integrate() == pytest.approx(8, abs=1e-4)
    assert spike.integrate() == pytest.approx(1)


def random_fields(kernel, matern, samples, measured, **_):
    assert_allclose(kernel.values, matern, atol=2e-3)
    assert samples.values.var() == pytest.approx(1.5 * np.pi, rel=0.05)
    assert np.median(measured.power * (1 + (measured.k / 3) ** 2) ** 2) == pytest.approx(1, 0.05)


def wiener_filter(R, N, S, d, m, std, coverage, **_):
    exact_mean, exact_std, _ = dense_posterior(R, N, S, d)
    assert_allclose([m.values, std.values], [exact_mean, exact_std], atol=1e-3)
    assert coverage == pytest.approx(0.683, abs=0.02)


def line_to_sphere(pulls, error_by_day, **_):
    assert pulls.std() == pytest.approx(1, abs=0.15)
    assert error_by_day[3] > max(error_by_day[2], error_by_day[4])


def unknown_spectra(best_knee, price, blind, **_):
    assert 4.5 < best_knee < 8
    assert price < 1.1
    assert blind.noise == pytest.approx(0.3, rel=0.2)


def counts(posterior, truth, difference, **_):
    assert abs(posterior.total - truth.integrate()) < 3 * posterior.total_error
    assert difference < 0.5


def evidence_and_detection(run, log_bayes, p, **_):
    assert abs(run.log_z - log_bayes) < 3 * run.log_z_error
    assert abs(run.mean[0] - 120) < 3 * run.std[0]
    assert np.sum(p > 0.9) > 15


def your_own(sharpened, temperature, readings, plain, robust, **_):
    assert (sharpened.mean - temperature).norm() < (readings - temperature).norm() / 3
    assert robust < plain / 3


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
@pytest.mark.filterwarnings("error::ift.ConvergenceWarning")
def test_a_lesson_runs_cell_by_cell_and_gives_what_it_says(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(plt, "show", draw_and_close)
    cells, names = jupytext.read(path).cells, {}
    headings = [cell.source.split("\n")[0] for cell in cells]
    for number, cell in enumerate(cells):
        if cell.cell_type == "code":
            statements = ast.parse(cell.source).body
            shown = statements.pop() if statements and type(statements[-1]) is ast.Expr else None
            where = f"{path.name}, cell {number}"
            exec(compile(ast.Module(statements, []), where, "exec"), names)
            value = shown and eval(compile(ast.Expression(shown.value), where, "eval"), names)
            assert value is None or "<table" in value._repr_html_()
    assert sum("assert " in cell.source for cell in cells[headings.index("## Solutions") :]) == 3
    globals()[path.stem[2:]](**names)


def draw_and_close():
    for number in plt.get_fignums():
        figure = plt.figure(number)
        figure.draw_without_rendering()
        assert all(axes.get_ylabel() for axes in figure.axes if not hasattr(axes, "wcs"))
        assert figure.axes[-1].get_xlabel()
    plt.close("all")


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_is_listed_and_uses_public_names_only(path):
    assert path.name in (ROOT / "docs/course.md").read_text("utf-8")
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        assert not (isinstance(node, ast.ImportFrom) and node.module.startswith("ift"))
        if isinstance(node, ast.Attribute):
            assert not node.attr.startswith("_") or node.attr == "__init__"
            assert getattr(node.value, "id", "") != "ift" or node.attr in dir(ift)


def test_the_readmes_picture_fills_its_gap(tmp_path):
    def ppm(year):
        return 370 + 1.8 * (year - 2000) + 3 * np.sin(2 * np.pi * year)

    year = np.arange(1992, 2011, 1 / 12) + 1 / 24
    table = np.column_stack([year, year, np.random.default_rng(0).normal(ppm(year), 0.2)])
    np.savetxt(tmp_path / "co2.csv", table, delimiter=",", header="Date,Decimal Date,Average")
    posterior, hidden, _ = co2.main(tmp_path / "co2.csv", tmp_path / "co2.png")
    at = ift.Interpolation(posterior.mean.space, hidden)
    error = abs(at(posterior.mean).values - ppm(hidden))
    assert len(hidden) == 36 and error.max() < 1
    assert (error < 3 * at(posterior.std).values).all()
