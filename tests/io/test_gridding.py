import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ift
from ift.io.gridding import grid_for

seeds = st.integers(0, 2**32)


@given(seeds, st.integers(1, 3), st.integers(5, 300), st.floats(-6, 6), st.floats(-1e4, 1e4))
def test_the_grid_holds_the_points_in_any_units(seed, ndim, count, log_scale, offset):
    rng = np.random.default_rng(seed)
    points = rng.random((count, ndim)) * rng.uniform(0.2, 1, ndim)
    scale = 10**log_scale
    grid, moved = grid_for(points), grid_for((points + offset) * scale)
    assert np.all((grid.origin < points) & (points < np.add(grid.origin, grid.lengths)))
    assert len(set(grid.distances)) == 1
    assert moved.shape == grid.shape
    np.testing.assert_allclose(np.divide(moved.origin, scale) - offset, grid.origin, atol=1e-8)


@given(seeds, st.floats(1e-3, 1e3), st.floats(-1e6, 1e6))
def test_an_even_series_with_gaps_lies_on_cell_centres(seed, step, start):
    rng = np.random.default_rng(seed)
    index = rng.permutation(np.setdiff1d(np.arange(60), rng.integers(1, 59, 12)))
    times = start + step * index
    grid = grid_for(times[:, None])
    assert grid.shape == (60,)
    np.testing.assert_allclose(grid.coordinates()[0][index], times, rtol=0, atol=1e-5 * step)


def test_a_table_of_grid_points_keeps_its_grid():
    grid = ift.RGSpace((5, 8), (2.0, 3.0), origin=(10.0, -4.0))
    assert grid_for(grid.positions()[3:]) == grid


def test_tight_clusters_do_not_make_a_huge_grid():
    rng = np.random.default_rng(0)
    points = np.repeat(rng.random((50, 2)), 2, axis=0) + 1e-9 * rng.random((100, 2))
    assert grid_for(points).size < 1.05 * 2**17


def test_clusters_far_apart_are_still_resolved():
    times = np.random.default_rng(0).random((2, 80)) + np.array([[0], [1000]])
    assert grid_for(times.reshape(-1, 1)).distances[0] < 1 / 80


@pytest.mark.parametrize(("shape", "expected"), [([40], (22, 40)), ([7, 9], (7, 9))])
def test_a_given_shape_is_kept(shape, expected):
    assert grid_for(np.array([[0, 0], [1, 2.0]]), shape).shape == expected
