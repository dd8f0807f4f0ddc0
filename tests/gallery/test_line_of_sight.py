import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.ndimage import map_coordinates
from scipy.special import erf

import ift
from ift.testing import check_operator, random_field

BOX = ift.RGSpace((6, 9), (0.5, 0.2), origin=(-1, 2))


@given(st.integers(1, 4), st.booleans(), st.integers(0, 10**6))
def test_it_is_the_exact_integral_of_the_interpolated_field(ndim, periodic, seed):
    rng = np.random.default_rng(seed)
    shape, distances = rng.integers(1, 7, ndim), rng.uniform(0.1, 2, ndim)
    space = ift.RGSpace(shape, distances, origin=rng.normal(size=ndim), periodic=periodic)
    starts = space.uniform_positions(rng.uniform(-2, 3, (5, ndim)))
    ends = space.uniform_positions(rng.random((5, ndim)))
    field, R = random_field(space, rng), ift.LineOfSight(space, starts, ends)

    t = (np.arange(20_000)[:, None, None] + 0.5) / 20_000
    cells = ((starts + t * (ends - starts) - space.origin) / distances).T
    values = map_coordinates(
        field.values, cells - 0.5, order=1, mode="grid-wrap" if periodic else "nearest"
    )
    inside = periodic | ((cells.T >= 0) & (shape >= cells.T)).all(axis=-1).T
    lengths = np.linalg.norm(ends - starts, axis=1)
    assert_allclose(R(field).values / lengths, (values * inside).mean(axis=1), atol=1e-4)
    assert R.sparse.min() >= 0
    check_operator(R)


@pytest.mark.parametrize(
    ("start", "end", "length"),
    [
        ((-1, 2), (2, 3.8), np.hypot(3, 1.8)),
        ((0, -1e9), (0, 1e9), 1.8),
        ((2, 0), (2, 9), 1.8),
        ((-1, 3.8), (2, 3.8), 3),
        ((2.001, 0), (2.001, 9), 0),
        ((0, 3), (0, 3), 0),
        ((0, 5), (0, 7), 0),
        ((0, 3), (0, 3 + 1e-12), 1e-12),
    ],
)
def test_a_constant_gives_the_length_inside_the_box(start, end, length):
    R = ift.LineOfSight(BOX, [start, end, (0, 2)], [end, start, (0, 3)])
    assert_allclose(R(1.0).values, [length, length, 1], rtol=1e-6, atol=1e-15)


def test_a_gaussian_converges_at_second_order_in_3d():
    ends = np.random.default_rng(0).uniform(-1, 1, (50, 3))
    radii = np.linalg.norm(ends, axis=1)
    exact, errors = 0.2 * np.sqrt(np.pi) * erf(radii / 0.4), []
    for cells in (16, 32, 64):
        space = ift.RGSpace((cells,) * 3, 2 / cells, origin=-1)
        blob = np.exp(-sum(x**2 for x in space.coordinates()) / 0.4**2)
        errors.append(abs(ift.LineOfSight(space, (0, 0, 0), ends)(blob).values - exact).max())
    assert errors[0] > 3.5 * errors[1] > 3.5**2 * errors[2]


@pytest.mark.parametrize("sphere", [ift.HPSpace(32), ift.GLSpace(63)], ids=str)
def test_on_the_sphere_lines_are_great_circles(sphere):
    starts, ends = sphere.uniform_positions(np.random.default_rng(0).random((2, 30, 2)))
    R, arc = ift.LineOfSight(sphere, starts, ends), sphere.distance(starts, ends)
    # A linear function of the direction is a sine wave along any great circle.
    exact = (sphere.embed(starts) + sphere.embed(ends)) @ [1, 0.5, -1] * np.tan(arc / 2)
    dipole = (sphere.embed(sphere.positions()) @ [1, 0.5, -1]).reshape(sphere.shape)
    assert_allclose(R(dipole).values, exact, atol=3e-3)
    assert_allclose(R(1.0).values, arc)


def test_many_lines_equal_few_and_a_line_takes_plain_numbers():
    space = ift.RGSpace((300, 300))
    starts, ends = np.random.default_rng(0).random((2, 2500, 2))
    field = random_field(space, 0)
    many, last = (ift.LineOfSight(space, starts[n:], ends[n:])(field).values for n in (0, -3))
    assert_allclose(many[-3:], last)
    assert_allclose(ift.LineOfSight(ift.RGSpace(8), 0, [0.3, 0.9])(2.0).values, [0.6, 1.8])


@pytest.mark.parametrize(
    ("space", "starts", "ends", "message"),
    [
        (BOX, np.zeros((2, 5)), np.ones((2, 5)), r"starts must have shape \(n, 2\)"),
        (BOX, np.zeros((3, 2)), np.ones((4, 2)), "3 starts, but 4 ends"),
        (BOX, (0, 3), [(0, 3), (np.inf, 3)], "1 of 2 ends are not finite.*index 1"),
        (BOX, np.zeros((0, 2)), np.zeros((0, 2)), "no lines"),
        (ift.RGSpace(8, periodic=True), 0, 1e12, "cross more than"),
        (ift.HPSpace(2), (45, 10), (1, 1), "starts have θ outside"),
        (ift.HPSpace(2), (0, 0), (np.pi, 0), "opposite"),
        (ift.ProductSpace(BOX, ift.RGSpace(3)), (0, 3, 0), (1, 3, 1), "OnFactor"),
    ],
)
def test_mistakes_are_named(space, starts, ends, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ift.LineOfSight(space, starts, ends)


def test_lines_that_all_miss_give_a_warning():
    with pytest.warns(UserWarning, match="no line passes"):
        ift.LineOfSight(BOX, (100, 100), (200, 300))
