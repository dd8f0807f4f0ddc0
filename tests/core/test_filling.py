"""The preconditioner that fills holes, against dense algebra."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ift
from ift.solvers.coverage import Coverage
from ift.solvers.filling import Filling
from ift.solvers.working import WorkingModel

pytestmark = pytest.mark.filterwarnings("error")


def covariance(space, slope=4):
    shapes = [lambda k: (1 + (k / 3) ** 2) ** (-slope / 2)] * len(space.factors)
    variance = ift.Covariance(space, shapes).diagonal().values.flat[0]
    return ift.Covariance(space, [lambda k: shapes[0](k) / variance, *shapes[1:]])


def holed(space, radius=0.2):
    return ift.Mask(space, sum((x - 0.45) ** 2 for x in space.coordinates()) >= radius**2)


def eigenvalues(R, sigma, S):
    """Of the preconditioner times K."""
    model = ift.WienerFilter(R, ift.Noise(R.target, sigma), S).solver.model
    working, identity = WorkingModel(model, np.float64), np.eye(R.target.size)
    matrix = working.pick(Filling(Coverage.of(working)).precondition(working.fill(identity)))
    np.testing.assert_allclose(matrix, matrix.T, atol=1e-9 * np.abs(matrix).max())
    root = np.linalg.cholesky(model.data_covariance(identity)[0])
    return np.linalg.eigvalsh(root.T @ matrix @ root)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.floats(-2.5, 1), st.floats(2, 6), st.floats(0, 0.4), st.floats(0.05, 1), st.booleans())
def test_on_a_torus_it_is_an_upper_bound(level, slope, radius, share, has_two_weights):
    space, rng = ift.RGSpace((14, 22), periodic=True), np.random.default_rng(0)
    y, x = space.coordinates()
    R = ift.Mask(space, (np.hypot(y - 0.5, x - 0.5) >= radius) & (rng.random(x.shape) < share))
    sigma = 10**level * (1 + 4 * has_two_weights * (np.arange(R.target.size) % 2))
    assert eigenvalues(R, sigma, covariance(space, slope))[0] > 1 - 1e-6


def test_on_a_full_torus_it_is_exact():
    space = ift.RGSpace((14, 22), periodic=True)
    np.testing.assert_allclose(eigenvalues(ift.Identity(space), 0.1, covariance(space)), 1)


GRID = ift.RGSpace((30, 32))
RESPONSES = {
    "a hole": lambda: holed(GRID),
    "a line": lambda: holed(ift.RGSpace(500), 0.05),
    "a cube": lambda: holed(ift.RGSpace((9, 10, 11)), 0.3),
    "long cells": lambda: holed(ift.RGSpace((8, 120))),
    "a slow size": lambda: holed(ift.RGSpace((20, 47))),
    "a cylinder": lambda: holed(ift.RGSpace((41, 24), periodic=(False, True))),
    "a product": lambda: holed(ift.ProductSpace(ift.RGSpace(20), ift.RGSpace(43))),
    "data of no weight": lambda: ift.Exposure(GRID, GRID.size * (GRID.coordinates()[0] < 0.7)),
    "a blur": lambda: holed(GRID) @ ift.Convolution(GRID, np.outer([1, 2, 1], [1, 2, 1]) / 16),
    "points": lambda: ift.Interpolation(GRID, np.random.default_rng(0).random((900, 2))),
}


@pytest.mark.parametrize("name", RESPONSES)
def test_it_leaves_a_small_condition_number(name):
    R = RESPONSES[name]()
    found = eigenvalues(R, 0.3, covariance(R.domain, 3))
    assert found[0] > 0.2
    assert found[-1] < 15


def test_a_strong_signal_round_holes_takes_few_steps():
    space = ift.RGSpace((256, 256), periodic=True)
    R, S = holed(space, 0.1), covariance(space)
    N = ift.Noise(R.target, 0.05)
    solver = ift.WienerFilter(R, N, S).solver
    found = solver.solve((R(S.sample(0)) + N.sample(1)).values[None] / 0.05)
    assert found.iterations < 20
    assert solver.model.lessons.groups is None


@pytest.mark.parametrize("tolerance", [0.3, 0.1, 0.03, 0.01, 1e-3, 1e-5])
@pytest.mark.parametrize("periodic", [False, True])
def test_a_first_step_that_settles_all_but_the_hole_ends_no_solve(tolerance, periodic):
    space = ift.RGSpace((44, 44), periodic=periodic)
    R, S = holed(space, 0.3), covariance(space, 3)
    N = ift.Noise(R.target, 0.5)
    data = R(S.sample(0)) + N.sample(1)
    found = ift.WienerFilter(R, N, S, method="data", tolerance=tolerance)(data)
    exact = ift.WienerFilter(R, N, S, method="dense")(data)
    assert (found - exact).norm() < tolerance * exact.norm()


@pytest.mark.parametrize(
    ("shape", "offset", "sigma", "tolerance"),
    [((45, 45), 1e4, 30.0, 1e-3), ((45, 45), 100, 3.0, 1e-3), (2000, 100, 3.0, 1e-2)],
)
def test_a_small_residual_does_not_hide_a_wrong_level(shape, offset, sigma, tolerance):
    space = ift.RGSpace(shape)
    S = ift.Covariance(space, lambda k: 1 / (1 + (k / 4) ** 2) + offset * (k == 0))
    R = ift.Interpolation(space, np.random.default_rng(0).random((1200, space.ndim)))
    N = ift.Noise(R.target, sigma)
    data = R(S.sample(1, 12)) + N.sample(2, 12)
    found = ift.WienerFilter(R, N, S, tolerance=tolerance)(data)
    exact = ift.WienerFilter(R, N, S, method="dense")(data)
    assert np.all((found - exact).norm() < tolerance * exact.norm())


def test_a_band_limited_signal_takes_few_steps():
    space = ift.RGSpace((32, 15), periodic=True)
    S, R = ift.Covariance(space, lambda k: 0.004 * (k <= 9.3)), ift.Identity(space)
    sigma = 0.01 * np.exp(0.7 * np.sin(2 * np.pi * space.coordinates()[0]))
    wiener = ift.WienerFilter(R, N := ift.Noise(space, sigma), S, method="data")
    data = wiener.measurement.whitened(S.sample(0) + N.sample(1))
    assert wiener.solver.solve(data).iterations < 30
