import numpy as np
import pytest
from examples import dense_posterior, relative_error, smooth
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import ift
from demos.weak_lensing import shear
from ift.testing import check_operator, random_field

LINE = ift.RGSpace(12)


@given(st.lists(st.integers(1, 9), min_size=2, max_size=2), st.integers(0, 10**6))
def test_a_periodic_filter_multiplies_numpys_coefficients(shape, seed):
    def gain(ky, kx):
        return np.exp(1j * (0.3 * kx - ky)) / (1 + (kx + 2 * ky) ** 2)

    space = ift.RGSpace(shape, (0.3, 0.1), periodic=True)
    F, field = ift.FourierFilter(space, gain), random_field(space, seed)
    expected = np.fft.ifft2(gain(*space.harmonic.coordinates()) * np.fft.fft2(field.values)).real
    assert_allclose(F(field).values, expected, atol=1e-12)
    check_operator(F)


@pytest.mark.parametrize("periodic", [False, (True, False)])
def test_a_derivative_along_one_axis(periodic):
    space = ift.RGSpace((40, 51), (0.25, 0.2), origin=-5, periodic=periodic)
    y, x = space.coordinates()
    blob = np.exp(-(x**2) - y**2)
    along_x = ift.FourierFilter(space, lambda ky, kx: 2j * np.pi * kx)
    assert_allclose(along_x(blob).values, -2 * x * blob, atol=1e-8)


def test_a_lens_beside_an_open_edge_shears_tangentially_and_does_not_wrap():
    space = ift.RGSpace((64, 80), 0.25)
    y, x = (axis - centre for axis, centre in zip(space.coordinates(), (4, 4), strict=True))
    kappa, z = np.exp(-(x**2 + y**2)), x + 1j * y
    gamma = -((1 - kappa) / abs(z) ** 2 - kappa) * z / z.conj()
    found = shear(space, space.positions())(kappa).values
    assert_allclose(found, np.r_[gamma.real.ravel(), gamma.imag.ravel()], atol=1e-5)


@pytest.mark.parametrize("periodic", [False, True])
@pytest.mark.parametrize("method", ["auto", "data", "latent"])
def test_the_solvers_take_a_directional_filter(periodic, method):
    space = ift.RGSpace((10, 12), periodic=periodic)
    R = ift.FourierFilter(space, lambda ky, kx: 1 / (1 + 1j * (kx + ky)))
    N, S = ift.Noise(space, 0.3), ift.Covariance(space, smooth)
    d = R(S.sample(0)) + N.sample(1)
    posterior = ift.WienerFilter(R, N, S, method=method, tolerance=1e-7).posterior(d, 0)
    mean, std, _ = dense_posterior(R, N, S, d)
    assert relative_error(posterior.mean, mean) < 1e-5
    assert relative_error(posterior.std, std) < (1e-6 if method == "auto" else 0.05)


def test_concatenated_responses_are_one_sparse_matrix():
    parts = [ift.Interpolation(LINE, [0.2, 0.7]), ift.Identity(LINE), ift.LineOfSight(LINE, 0, 1)]
    R = ift.concatenate(parts)
    assert_allclose(R.sparse.toarray(), np.vstack([part.matrix() for part in parts]))
    check_operator(R)
    check_operator(ift.concatenate([ift.HarmonicTransform(LINE)] * 2))


def test_concatenated_models_pool_their_unknowns():
    level, field = ift.Unknown("level"), ift.Unknown("field", LINE)
    model = ift.concatenate([np.exp(level), level * field])
    assert_allclose(model({"level": 2, "field": 3}).values, [np.exp(2)] + [6] * 12)
    check_operator(model)


def test_a_profile_of_plain_coordinates_combines_with_a_field():
    (x,) = LINE.coordinates()
    profile, field = np.exp(-x / ift.Unknown("height")), ift.Unknown("field", LINE)
    for model in (profile * field, field * profile, profile * ift.Field(LINE, 3.0)):
        assert model.target == LINE
        assert_allclose(model({"height": 2, "field": 3}).values, 3 * np.exp(-x / 2))
        check_operator(model)
    with pytest.raises(ValueError, match="cannot combine"):
        field * (ift.Exposure(LINE, 1.0) @ field)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: ift.FourierFilter(LINE, lambda k: k), "conjugate"),
        (lambda: ift.FourierFilter(LINE, lambda k: np.sqrt(4 - k**2)), "not finite"),
        (lambda: ift.FourierFilter(ift.HPSpace(1), abs), "need an RGSpace"),
        (lambda: ift.concatenate([np.ones(3)]), "np.concatenate"),
        (lambda: ift.concatenate([ift.Identity(LINE), ift.HarmonicTransform(LINE)]), "complex"),
        (lambda: ift.concatenate([ift.Identity(LINE), ift.Identity(ift.RGSpace(3))]), "expected"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake()
