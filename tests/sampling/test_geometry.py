"""Bounds, proposals and clusters on their own."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from ift.sampling.ellipsoids import Ellipsoid, Union, enclose
from ift.sampling.geometry import Cube, components, nearest
from ift.sampling.mixture import Mixture, fit

seeds = st.integers(0, 2**32)


def radii(ellipsoid, points):
    return np.linalg.norm(np.linalg.solve(ellipsoid.axes, (points - ellipsoid.centre).T), axis=0)


@given(seeds, st.integers(1, 8))
def test_an_ellipsoid_holds_its_points_and_nearly_all_their_region(seed, ndim):
    rng = np.random.default_rng(seed)
    axes = np.linalg.qr(rng.normal(size=(ndim, ndim)))[0] * 10 ** rng.uniform(-5, -1, ndim)
    region = Ellipsoid(np.full(ndim, 0.5), axes)
    points = Union([region], Cube(ndim)).draw(2200, rng)
    fitted = enclose(points[:200])
    assert radii(fitted, points[:200]).max() <= 1
    assert np.mean(radii(fitted, points[200:]) <= 1) > 0.97
    assert fitted.log_volume < region.log_volume + 0.3 * ndim + 0.3


@pytest.mark.parametrize(("middle", "periodic"), [(0.5, ()), (0.0, (0,))])
def test_overlapping_discs_are_sampled_evenly(middle, periodic):
    radius, cube = 0.2, Cube(2, periodic)
    discs = [Ellipsoid(np.array([middle + x, 0.5]), radius * np.eye(2)) for x in (-0.1, 0.1)]
    union, attempts = Union(discs, cube), 100_000
    points = union.draw(attempts, np.random.default_rng(0))
    lens = radius**2 * (2 * np.pi / 3 - np.sqrt(3) / 2)
    area = 2 * np.pi * radius**2 - lens
    distances = [np.linalg.norm(cube.offsets(points, disc.centre), axis=1) for disc in discs]
    assert np.mean(np.maximum(*distances) < radius) == pytest.approx(lens / area, rel=0.025)
    assert np.exp(-union.log_density(points)).sum() / attempts == pytest.approx(area, rel=0.01)


@given(seeds, st.integers(1, 3), st.booleans())
def test_a_mixture_draws_from_the_density_that_it_states(seed, ndim, periodic):
    rng = np.random.default_rng(seed)
    cube = Cube(ndim, (0,) if periodic else ())
    samples = rng.normal(0.1, 0.15, (300, ndim))
    mixture = Mixture(fit(samples, np.full(300, 1 / 300), 4), cube)
    points = mixture.draw(20_000, rng)
    terms = np.exp(-mixture.log_density(points[(points < 0.25).all(axis=1)])) / 20_000
    assert abs(terms.sum() - 0.25**ndim) < 5 * np.linalg.norm(terms)


@given(seeds, st.integers(1, 60), st.integers(0, 80))
def test_components_agree_with_scipy(seed, size, edges):
    first, second = np.random.default_rng(seed).integers(size, size=(2, edges))
    graph = coo_array((np.ones(edges), (first, second)), shape=(size, size))
    expected = connected_components(graph, directed=False)[1]
    np.testing.assert_array_equal(components(size, first, second), expected)


@given(seeds, st.integers(1, 12), st.integers(1, 5))
def test_nearest_agrees_with_all_distances(seed, ndim, count):
    points, references = np.random.default_rng(seed).random((2, 40, ndim))
    distances, indices = nearest(points, references, count)
    table = cdist(points, references)
    np.testing.assert_array_equal(indices, np.argsort(table)[:, :count])
    np.testing.assert_allclose(distances, np.sort(table)[:, :count])
