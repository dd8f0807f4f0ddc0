"""Patches, offsets and filter banks against distances to every cell; detection on each space."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ift

SPACES = {
    "line": ift.RGSpace(900),
    "ring": ift.RGSpace(700, periodic=True),
    "image": ift.RGSpace((70, 96), (0.5, 0.4), origin=(3.0, -8.0)),
    "cylinder": ift.RGSpace((60, 75), 2.0, periodic=(False, True)),
    "cube": ift.RGSpace((30, 32, 34), 1.0),
    "healpix": ift.HPSpace(24),
    "gauss-legendre": ift.GLSpace(47),
    "product": ift.ProductSpace(ift.RGSpace(48, 1.0), ift.RGSpace(56, 1.0, periodic=True)),
}
each_space = pytest.mark.parametrize("space", SPACES.values(), ids=SPACES)


def bell(space, position, radius):
    distance = space.distance(space.positions(), position).reshape(space.shape)
    return np.exp(-0.5 * (distance / radius) ** 2)


@each_space
@given(seed=st.integers(0, 1000))
def test_offsets_have_the_distance_and_lead_back(space, seed):
    a, b = space.uniform_positions(np.random.default_rng(seed).random((2, 20, space.ndim)))
    offsets = space.offsets(a, b)
    assert np.allclose(np.linalg.norm(offsets, axis=1), space.distance(a, b))
    assert np.allclose(space.distance(space.moved(a, offsets), b), 0, atol=1e-7)
    assert (
        np.linalg.norm(space.embed(a) - space.embed(b), axis=1) <= space.distance(a, b) + 1e-12
    ).all()


@each_space
@given(seed=st.integers(0, 1000))
def test_the_source_model_is_a_function_of_distance(space, seed):
    rng = np.random.default_rng(seed)
    position = space.uniform_positions(rng.random(space.ndim))
    radius = space.resolution * rng.uniform(0.8, 1.8)
    field = ift.SourceModel(space)([*position, 3.0, radius])
    assert np.allclose(field.values, 3 * bell(space, position, radius), atol=1e-6)


@each_space
def test_filter_banks_sum_under_their_kernel(space):
    rng, radius = np.random.default_rng(0), 2.5 * space.resolution
    values = rng.standard_normal(space.shape)
    bank = space.filter_bank(
        [lambda o: np.exp(-0.5 * sum(x**2 for x in o) / radius**2)], 4.5 * radius
    )
    sums = bank(values)[0].ravel()
    for cell in [0, space.size - 1, *rng.integers(space.size, size=5)]:
        kernel = bell(space, space.positions()[cell], radius)
        assert abs(sums[cell] - np.sum(kernel * values)) < 0.02 * np.linalg.norm(kernel)


def test_the_tiles_of_a_large_grid_leave_no_seams():
    from scipy.ndimage import correlate

    space = ift.RGSpace((300, 530), 1.0, periodic=(True, False))
    values = np.random.default_rng(0).standard_normal(space.shape)
    bank = space.filter_bank([lambda o: o[0] + 3 * o[1] + 0.5], 2.0)
    y, x = np.mgrid[-2:3, -2:3]
    expected = correlate(np.pad(values, ((0, 0), (2, 2))), y + 3 * x + 0.5, mode="wrap")[:, 2:-2]
    assert len(bank.tiles) > 4
    assert np.allclose(bank(values)[0], expected, atol=1e-3)


@each_space
def test_the_same_code_finds_sources_on_every_space(space):
    rng, cell = np.random.default_rng(1), space.resolution
    # On the sphere the first lies by the pole, and on a periodic axis across the seam.
    corners = np.array([[0.004], [0.4], [0.75]]) * np.ones(space.ndim)
    corners[0, :-1] = 0.15 if space.ndim == 3 else corners[0, :-1]
    positions = space.uniform_positions(corners)
    data = sum(12 * bell(space, at, 2 * cell) for at in positions) + rng.normal(size=space.shape)
    found = ift.SourceDetector(
        space, 1.0, amplitude=(3, 30), radius=(1.3 * cell, 3 * cell)
    ).posterior(data)
    table = found.catalog
    assert len(table) == 3
    estimates = np.column_stack([table[name] for name in space.coordinate_names])
    assert space.distance(estimates[:, None], positions).min(axis=0).max() < 1.5 * cell
    assert (np.abs(table["amplitude"] - 12) < 4 * table["amplitude_error"]).all()
    assert np.std(found.residual.values) == pytest.approx(1, abs=0.07)


def test_the_jacobian_matches_the_closed_form():
    space = ift.RGSpace((30, 40), 0.5)
    y, x = space.coordinates()
    value, jacobian = ift.SourceModel(space).linearize([7.0, 11.0, 2.0, 1.5])
    squares = (y - 7) ** 2 + (x - 11) ** 2
    slopes = [(y - 7) / 1.5**2, (x - 11) / 1.5**2, 1 / 2, squares / 1.5**3]
    for step, slope in zip(np.eye(4), slopes, strict=True):
        assert np.allclose(jacobian(step).values, slope * value.values, atol=1e-7)
    change = np.array([0.3, -1, 2, 0.5])
    assert value.vdot(jacobian(change)) == pytest.approx(jacobian.adjoint(value).values @ change)
