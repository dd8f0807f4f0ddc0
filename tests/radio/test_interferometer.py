import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ift


def direct_matrix(space, uv):
    return np.exp(-2j * np.pi * uv @ space.positions().T) * space.weights.ravel()


@given(st.lists(st.integers(1, 9), min_size=1, max_size=3), st.integers(0, 2**32))
def test_it_is_the_direct_fourier_sum_on_any_grid(shape, seed):
    rng, ndim = np.random.default_rng(seed), len(shape)
    space = ift.RGSpace(shape, rng.uniform(0.1, 2, ndim), origin=rng.normal(0, 5, ndim))
    uv, (beam, sky) = rng.normal(0, 3, (20, ndim)), rng.random((2, *shape))
    R, matrix = ift.Interferometer(space, uv, beam), direct_matrix(space, uv) * beam.ravel()
    assert R(sky).values == pytest.approx(matrix @ sky.ravel(), rel=1e-9, abs=1e-10)

    weights = rng.random(20)
    normal = (matrix.conj().T @ (weights * (matrix @ sky.ravel()))).real
    assert R.normal_map(weights)(sky).ravel() == pytest.approx(normal, rel=1e-9, abs=1e-10)


def test_it_keeps_the_contract_of_operators():
    rng, space = np.random.default_rng(0), ift.RGSpace((12, 7), (0.3, 0.2), origin=-1)
    R = ift.Interferometer(space, rng.normal(size=(30, 2)), rng.random(space.shape))
    ift.testing.check_operator(R)


def test_a_gaussian_has_its_analytic_visibilities_about_any_centre():
    space, uv = ift.RGSpace((64, 80), 1e-9, origin=1e-6), np.array([[3e7, -2e7], [0, 5e7]])
    place, centre = 1e-6 + np.array([30e-9, 45e-9]), 1e-6 + np.array([32e-9, 40e-9])
    sky = np.exp(-(space.distance(space.positions(), place) ** 2) / 32e-18) / (32e-18 * np.pi)
    expected = np.exp(-2j * np.pi * uv @ (place - centre) - 32e-18 * np.pi**2 * (uv**2).sum(1))
    found = ift.Interferometer(space, uv, centre=centre)(sky.reshape(space.shape))
    assert found.values == pytest.approx(expected, rel=1e-6)


def test_the_image_of_a_point_between_cells_has_its_visibilities():
    rng, space = np.random.default_rng(1), ift.RGSpace((32, 32))
    R = ift.Interferometer(space, rng.uniform(-0.25 * 32, 0.25 * 32, (200, 2)))
    positions = np.vstack([rng.uniform(0.3, 0.7, (8, 2)), [[0.5, 0.05], [0.97, 0.9]]])
    found = R(R.point_images(positions).toarray().reshape(10, 32, 32)).values
    errors = np.abs(found - np.exp(-2j * np.pi * positions @ R.uv.T))
    assert errors[:8].max() < 1e-6
    assert errors.max() < 1e-4


def test_a_point_is_seen_through_the_beam_at_its_own_place_even_near_a_cut():
    rng, space = np.random.default_rng(1), ift.RGSpace((48, 48), origin=-0.5)
    squares, place = np.sum(np.square(space.coordinates()), axis=0), np.array([[0.03, 0.31]])
    R = ift.Interferometer(
        space, rng.uniform(-12, 12, (200, 2)), np.exp(-squares) * (squares < 0.2)
    )
    found = R(R.point_images(place).toarray().reshape(48, 48)).values
    assert np.abs(found - np.exp(-np.sum(place**2) - 2j * np.pi * R.uv @ place[0])).max() < 1e-3


@pytest.mark.parametrize(
    ("uv", "beam", "message"),
    [
        (np.ones((2, 5)), 1, r"shape \(n, 2\)"),
        (np.ones((0, 2)), 1, "n ≥ 1"),
        ([[1, 2], [np.nan, 0]], 1, "not finite"),
        ([[1, 2]], -1, "nowhere negative"),
    ],
)
def test_bad_input_is_named(uv, beam, message):
    with pytest.raises(ValueError, match=message):
        ift.Interferometer(ift.RGSpace((4, 4)), uv, beam)
