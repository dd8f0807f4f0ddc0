import numpy as np
import pytest
from examples import SPACES, covariance, kernel_matrix, relative_error, smooth
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import eval_legendre, gamma

import ift
from ift.testing import random_field


def matern(length, ndim):
    """The spectrum of (1 + r / length) exp(−r / length)."""
    power = 1.5 + ndim / 2
    scale = (2 * np.sqrt(np.pi) * length) ** ndim * gamma(power) / gamma(1.5)
    return lambda k: scale * (1 + (2 * np.pi * length * k) ** 2) ** -power


def column(S, cell):
    spike = np.zeros(S.domain.size)
    spike[cell] = 1
    return S(spike.reshape(S.domain.shape) / S.domain.weights).values.ravel()


@pytest.mark.parametrize("length", [0.15, 1.0, 30.0, 1e4])
@pytest.mark.parametrize(
    "space",
    [
        ift.RGSpace(300),
        ift.RGSpace((33, 33)),
        ift.RGSpace((40, 90), (0.02, 0.015)),
        ift.RGSpace((30, 28, 32)),
    ],
    ids=["line", "odd", "unequal", "cube"],
)
def test_open_grids_give_the_isotropic_kernel_however_long_the_correlation(space, length):
    r = space.distance(space.positions(), space.positions()[3]) / length
    found = column(ift.Covariance(space, matern(length, space.ndim)), 3)
    assert_allclose(found, (1 + r) * np.exp(-r), atol=1e-3)


@given(width=st.floats(0.1, 20), cells=st.integers(40, 3000), unit=st.floats(1e-6, 1e6))
def test_the_kernel_depends_on_neither_cells_nor_units(width, cells, unit):
    space, width = ift.RGSpace(cells, unit / cells), width * unit
    S = ift.Covariance(space, lambda k: width * np.exp(-np.pi * (k * width) ** 2))
    r = np.arange(cells) * unit / cells
    assert_allclose(column(S, 0), np.exp(-np.pi * (r / width) ** 2), atol=5e-4)


def test_a_narrow_line_and_a_sharp_edge_on_an_open_grid():
    space, r = ift.RGSpace(256), np.arange(256) / 256
    line = ift.Covariance(space, lambda k: 10 * np.exp(-np.pi * (20 * (k - 7.3)) ** 2))
    assert_allclose(
        column(line, 0), np.cos(14.6 * np.pi * r) * np.exp(-np.pi * r**2 / 400), atol=1e-3
    )
    assert_allclose(
        column(ift.Covariance(space, lambda k: (k < 5) / 10), 0), np.sinc(10 * r), atol=1e-3
    )


def test_a_periodic_box_sums_over_its_modes():
    space = ift.RGSpace((6, 9), (0.3, 0.2), periodic=True)
    k = space.harmonic.positions()
    waves = np.cos(2 * np.pi * (space.positions() - space.positions()[0]) @ k.T)
    expected = waves @ smooth(np.linalg.norm(k, axis=1)) / space.volume
    assert_allclose(column(covariance(space), 0), expected, atol=1e-12)


@pytest.mark.parametrize("space", [ift.HPSpace(4), ift.HPSpace(4, lmax=5), ift.GLSpace(7)])
def test_the_sphere_follows_the_addition_theorem(space):
    l = np.arange(space.lmax + 1)
    cosine = np.cos(space.distance(space.positions(), space.positions()[20]))
    expected = eval_legendre(l, cosine[:, None]) @ ((2 * l + 1) * smooth(l)) / (4 * np.pi)
    assert_allclose(column(covariance(space), 20), expected, atol=1e-10)


def test_a_product_multiplies_its_factors():
    space = SPACES["sphere×energy"]
    expected = np.kron(*(kernel_matrix(covariance(factor)) for factor in space.factors))
    assert_allclose(kernel_matrix(covariance(space)), expected, atol=1e-12)


@pytest.mark.parametrize("space", SPACES.values(), ids=SPACES)
def test_samples_have_the_covariance(space):
    S = covariance(space)
    samples = S.sample(0, 1000 if space.ndim < 3 else 100).values.reshape(-1, space.size)
    kernel = kernel_matrix(S)
    errors = np.sqrt((np.outer(kernel.diagonal(), kernel.diagonal()) + kernel**2) / len(samples))
    assert np.abs((samples.T @ samples / len(samples) - kernel) / errors).max() < 5.5


@pytest.mark.parametrize("space", SPACES.values(), ids=SPACES)
def test_the_inverse_is_a_true_solve(space):
    S = covariance(space)
    y = S(random_field(space, 0))
    expected = np.linalg.pinv(kernel_matrix(S), 1e-13, hermitian=True) @ y.values.ravel()
    assert relative_error(S(S.inverse(y)), y) < 1e-6
    assert S.inverse(y).vdot(y) == pytest.approx(expected @ y.values.ravel(), rel=1e-5)


@pytest.mark.parametrize(
    "S",
    [
        covariance(ift.HPSpace(4)),
        covariance(ift.GLSpace(5)),
        covariance(SPACES["circle"], lambda k: k < 4),
    ],
)
def test_the_inverse_raises_outside_the_range(S):
    with pytest.raises(ift.SolveError, match="outside the range"):
        S.inverse(random_field(S.domain, 0))


@pytest.mark.parametrize("periodic", [False, True])
def test_rounding_in_a_spectrum_is_forgiven_and_worse_names_the_k(periodic):
    space = ift.RGSpace(16, periodic=periodic)

    def changed_at(place, value):
        return ift.Covariance(space, lambda k: np.where(k == place, value, smooth(k)))

    assert_allclose(changed_at(8, -1e-20).sample(0), changed_at(8, 0).sample(0))
    for value in (-0.1, np.inf, np.nan):
        with pytest.raises(ValueError, match=f"it is {value} at k = 8"):
            changed_at(8, value)
    with pytest.raises(ValueError, match="inf at k = 0"):
        ift.Covariance(space, lambda k: k**-2.0)


def test_an_infinite_variance_on_an_open_grid_is_refused():
    with pytest.raises(ValueError, match="infinite"):
        ift.Covariance(ift.RGSpace(64), lambda k: np.where(k > 0, k**-2.0, 0))


def test_a_product_needs_a_spectrum_for_each_factor():
    with pytest.raises(ValueError, match="2 factors"):
        ift.Covariance(SPACES["sphere×energy"], smooth)


def test_a_long_thin_grid_needs_little_padding():
    S = ift.Covariance(ift.RGSpace((500, 20), 1.0), matern(5000, 2))
    assert S.diagonal().values[0, 0] == pytest.approx(1, abs=1e-3)
    assert S.sqrt.domain.size < 200_000


def test_a_table_of_multipoles_can_be_indexed():
    table, space = smooth(np.arange(12)), ift.HPSpace(4)
    assert_allclose(
        ift.Covariance(space, lambda l: table[l]).sample(0), covariance(space).sample(0)
    )
