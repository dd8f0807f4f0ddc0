import pickle

import healpy
import numpy as np
import pytest
from examples import SPACES, Interval
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import ift

every_space = pytest.mark.parametrize("space", SPACES.values(), ids=SPACES)


@every_space
def test_a_space_describes_its_cells(space):
    assert space.weights.shape == space.shape
    assert_allclose(space.weights.sum(), space.volume)
    assert space.positions().shape == (space.size, space.ndim)
    assert all(axis.shape == space.shape for axis in space.coordinates())


@every_space
def test_spaces_are_immutable_values(space):
    twin = pickle.loads(pickle.dumps(space))
    assert twin == space and hash(twin) == hash(space)
    assert sum(space == other for other in SPACES.values()) == 1
    with pytest.raises(AttributeError, match="immutable"):
        space.shape = (3,)


def test_a_subclass_is_equal_by_its_attributes_whatever_it_has_cached():
    used = Interval(5)
    ift.Covariance(used, lambda k: 1.0)
    assert used == Interval(5) != Interval(6)


def test_cell_centres_follow_the_convention():
    y, x = ift.RGSpace((2, 3), (0.5, 2.0), origin=(1, -1)).coordinates()
    assert_allclose(y[:, 0], [1.25, 1.75])
    assert_allclose(x[0], [0, 2, 4])
    assert ift.RGSpace((5, 7)).volume == pytest.approx(1)


def test_healpix_is_healpys():
    space = ift.HPSpace(8)
    assert space.lmax == 23
    assert_allclose(space.coordinates(), healpy.pix2ang(8, np.arange(space.size)), atol=1e-12)
    values = np.random.default_rng(0).standard_normal(space.size)
    alm = space.harmonic.to_alm(ift.HarmonicTransform(space)(values))
    assert_allclose(alm, healpy.map2alm(values, iter=0), atol=1e-12)
    assert_allclose(
        space.from_harmonic(space.harmonic.from_alm(alm)), healpy.alm2map(alm, 8), atol=1e-10
    )


def test_distances_wrap_only_where_the_space_does():
    assert SPACES["cylinder"].distance([0.1, 0.1], [0.9, 0.9]) == pytest.approx(np.hypot(0.8, 0.2))
    assert ift.HPSpace(1).distance([np.pi / 2, 0.1], [np.pi / 2, 6.2]) == pytest.approx(
        2 * np.pi - 6.1
    )


@given(size=st.integers(48, 80), centre=st.floats(-1, 1), origin=st.floats(-7, -5))
def test_the_fourier_transform_of_a_gaussian_is_the_textbook_one(size, centre, origin):
    space = ift.RGSpace(2 * size, 6 / size, origin=origin)
    (x,), (k,) = space.coordinates(), space.harmonic.coordinates()
    found = ift.HarmonicTransform(space)(np.exp(-np.pi * (x - centre) ** 2))
    assert_allclose(found, np.exp(-np.pi * k**2 - 2j * np.pi * k * centre), atol=1e-9)


@pytest.mark.parametrize("name", ["image", "gauss-legendre", "healpix", "circle×sphere", "custom"])
def test_the_inverse_transform_restores_a_band_limited_field(name):
    H = ift.HarmonicTransform(SPACES[name])
    field = H.adjoint(H(ift.testing.random_field(H.domain, 0)))
    assert_allclose(H.inverse(H(field)), field, atol=1e-4)
    if name != "healpix":
        assert H(field).norm() == pytest.approx(field.norm())


def test_the_inverse_fourier_transform_keeps_a_complex_field():
    H = ift.HarmonicTransform(SPACES["line"])
    wave = np.exp(3j * H.domain.coordinates()[0])
    assert_allclose(H.inverse(H(wave)), wave)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ift.RGSpace(0), "at least 1"),
        (lambda: ift.RGSpace(2.5), "whole numbers"),
        (lambda: ift.RGSpace((3, 4), (1, 2, 3)), "each of the 2 axes"),
        (lambda: ift.RGSpace(3, -1), "positive"),
        (lambda: ift.RGSpace(3, np.nan), "finite"),
        (lambda: ift.HPSpace(0), "at least 1"),
        (lambda: ift.ProductSpace(3), "spaces"),
    ],
)
def test_impossible_spaces_are_refused(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
