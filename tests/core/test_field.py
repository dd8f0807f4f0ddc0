import healpy
import numpy as np
import pytest
from examples import SPACES, covariance, relative_error, smooth
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import ift
from ift.testing import random_field


def test_arithmetic_and_ufuncs_stay_on_the_space():
    space = SPACES["image"]
    a, b = random_field(space, 0), random_field(space, 1)
    result = np.exp(a) * 2 - b / np.float64(3) + np.ones(space.shape) * abs(a) ** 0.5
    assert result.space == space
    assert_allclose(result.values, np.exp(a.values) * 2 - b.values / 3 + abs(a.values) ** 0.5)
    assert (a > 0).values.dtype == bool
    assert np.max(a) == a.values.max()


def test_arithmetic_in_place_spares_the_users_array():
    values = np.ones(4)
    field = ift.Field(ift.RGSpace(4), values)
    field += 1
    assert_allclose(field, 2)
    assert_allclose(values, 1)
    np.square(field, out=field)
    assert_allclose(field, 4)


def test_mismatches_name_both_sides():
    with pytest.raises(ValueError, match=r"expected RGSpace.*found DataSpace"):
        ift.Field(ift.RGSpace(4), 1) + ift.Field(ift.DataSpace(4), 1)
    with pytest.raises(ValueError, match=r"\(3, 2\) do not fit"):
        ift.Field(ift.RGSpace((2, 3)), np.zeros((3, 2)))
    with pytest.raises(ValueError, match="masked"):
        ift.Field(ift.RGSpace(2), np.ma.array([1, 2], mask=[0, 1]))


def test_products_and_integrals_carry_the_volumes():
    sphere = ift.GLSpace(4)
    z = ift.Field(sphere, np.cos(sphere.coordinates()[0]))
    assert z.vdot(z) == pytest.approx(4 * np.pi / 3)
    assert (1j * z).vdot(z) == pytest.approx(-4j * np.pi / 3)
    assert z.norm() ** 2 == pytest.approx((z * z).integrate())


def test_integrating_out_one_factor():
    sphere, line = ift.GLSpace(4), ift.RGSpace(10, 0.2)
    space = ift.ProductSpace(sphere, line)
    theta, _, x = space.coordinates()
    field = ift.Field(space, [np.cos(theta) ** 2 * x] * 2)
    assert field.integrate(sphere).space == line
    assert_allclose(field.integrate(0)[1], 4 * np.pi / 3 * line.coordinates()[0])
    assert_allclose(field.integrate(1)[0], 2 * np.cos(sphere.coordinates()[0]) ** 2)
    assert_allclose(field.integrate(), [8 * np.pi / 3] * 2)


def test_a_batch_has_members():
    batch = covariance(SPACES["image"]).sample(0, 5)
    assert len(batch) == 5 and batch[1:3].batch_shape == (2,)
    assert_allclose(batch.norm(), [member.norm() for member in batch])
    with pytest.raises(TypeError, match="batch"):
        batch[0][0]


@pytest.mark.parametrize(
    "space",
    [
        ift.RGSpace(64, 0.05, periodic=True),
        ift.RGSpace((48, 40), 0.1, periodic=True),
        ift.GLSpace(12),
    ],
)
def test_samples_have_the_spectrum_that_made_them(space):
    spectrum = covariance(space).sample(0, 1500).power_spectrum()
    assert_allclose(spectrum.power.mean(axis=0), smooth(spectrum.k), rtol=0.12)


def test_the_spectrum_on_the_sphere_is_healpys():
    field = covariance(ift.HPSpace(8)).sample(0)
    assert_allclose(field.power_spectrum().power, healpy.anafast(field.values), rtol=1e-8)


def test_each_factor_of_a_product_has_a_spectrum():
    line, sphere = ift.RGSpace(16, periodic=True), ift.GLSpace(5)
    along_line, on_sphere = (
        covariance(ift.ProductSpace(line, sphere)).sample(0, 600).power_spectrum()
    )
    for spectrum, other in [(along_line, sphere), (on_sphere, line)]:
        expected = smooth(spectrum.k) * covariance(other).diagonal().values.mean()
        assert_allclose(spectrum.power.mean(axis=0), expected, rtol=0.1)


def test_smoothing_damps_a_wave_and_keeps_a_constant_up_to_open_edges():
    circle = ift.RGSpace(128, periodic=True)
    wave = ift.Field(circle, np.sin(6 * np.pi * circle.coordinates()[0]))
    assert_allclose(wave.smooth(0.05), wave * np.exp(-0.5 * (6 * np.pi * 0.05) ** 2), atol=1e-8)
    for name in ["image", "healpix", "sphere×energy"]:
        assert_allclose(ift.Field(SPACES[name], 3).smooth(0.3), 3)


@given(old=st.integers(2, 40), new=st.integers(1, 40), periodic=st.booleans())
def test_resampling_keeps_the_integral(old, new, periodic):
    field = random_field(ift.RGSpace((old, 3), periodic=periodic), old)
    moved = field.resample(ift.RGSpace((new, 5), periodic=periodic))
    assert moved.integrate() == pytest.approx(field.integrate(), abs=1e-12)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (ift.RGSpace(40), ift.RGSpace(97)),
        (ift.RGSpace((64, 64)), ift.RGSpace((32, 41))),
        (ift.HPSpace(8), ift.HPSpace(16)),
        (ift.HPSpace(32), ift.HPSpace(16)),
        (ift.HPSpace(8), ift.GLSpace(10)),
        tuple(ift.ProductSpace(ift.GLSpace(n), ift.RGSpace(5 * n)) for n in (4, 6)),
    ],
)
def test_resampling_keeps_a_smooth_field(old, new):
    def field(space):
        return ift.Field(space, 2 + np.cos(space.coordinates()[0]))

    assert relative_error(field(old).resample(new), field(new)) < 1e-3


def test_resampling_to_another_box_is_refused():
    with pytest.raises(ValueError, match="same box"):
        ift.Field(ift.RGSpace(8), 1).resample(ift.RGSpace(8, 1.0))


def test_a_tabulated_spectrum_follows_power_laws():
    spectrum = ift.Spectrum([0, 1, 100], [3, 1, 1e-4])
    assert_allclose(spectrum([0, 0.5, 10, 100, 1e3]), [3, 2, 1e-2, 1e-4, 1e-4])
