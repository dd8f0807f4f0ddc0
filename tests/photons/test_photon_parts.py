import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.optimize import minimize

import ift
from ift.inference.photons.absorption import Absorption
from ift.inference.photons.candidates import Candidates
from ift.inference.photons.local_fit import LocalModel
from ift.inference.photons.observations import Observations
from ift.inference.photons.optics import Optics
from ift.inference.photons.population import Population
from ift.operators.structure import prior_from
from ift.testing import check_operator

GRID = ift.RGSpace((24, 30), 1.0)
BLUR = ift.Convolution(GRID, lambda r: np.exp(-((r / 1.5) ** 2) / 2))
R = ift.Mask(ift.DataSpace(GRID.shape), True) @ ift.Exposure(GRID, 1.0) @ BLUR
OPTICS = Optics(R)


@given(st.floats(6, 18), st.floats(6, 24))
def test_a_point_anywhere_has_the_image_and_slopes_of_the_psf(y, x):
    stamps, images = OPTICS.stamps(np.array([[y, x]]))
    offsets = (GRID.positions()[stamps.index[0]] - [y, x]).T / 1.5
    image = np.exp(-np.sum(offsets**2, axis=0) / 2) / (2 * np.pi * 1.5**2)
    assert np.abs(images[0, 0] - image).max() < 0.004 * image.max()
    assert np.abs(images[0, 1:] * 1.5 / OPTICS.width - offsets * image).max() < 0.03 * image.max()


@given(st.integers(0, 1000))
def test_stamps_of_one_group_share_no_data(seed):
    stamps, _ = OPTICS.stamps(GRID.uniform_positions(np.random.default_rng(seed).random((12, 2))))
    assert sorted(np.concatenate(stamps.groups)) == list(range(12))
    for group in stamps.groups:
        assert np.bincount(stamps.index[group][stamps.inside[group]]).max() == 1


@pytest.mark.parametrize("other", [BLUR, ift.Convolution(GRID, np.ones((3, 3)))])
def test_stacked_observations_are_the_responses_in_turn(other):
    second = ift.Exposure(GRID, 2.0) @ other
    stacked, sky = Observations([R, second]).response, np.random.default_rng(0).random(GRID.shape)
    check_operator(stacked)
    assert np.allclose(stacked(sky).values, np.append(R(sky).values, second(sky).values))


@pytest.mark.parametrize("level", [0.3, 10, 100])
@pytest.mark.parametrize(
    ("space", "width", "place"),
    [(ift.RGSpace(200, 1.0), 2, [90.3]), (GRID, 1.5, [11, 15.2]), (ift.HPSpace(8), 0.18, [1, 2])],
)
def test_the_diffuse_field_takes_up_what_dense_algebra_says(space, width, place, level):
    blur = ift.Convolution(space, lambda r: np.exp(-((r / width) ** 2) / 2))
    optics = Optics(ift.Mask(ift.DataSpace(space.shape), True) @ ift.Exposure(space, 1.0) @ blur)
    length = 8 * width * space.radians_per_wavenumber / (2 * np.pi)
    prior = prior_from(
        ift.Covariance(space, lambda k: (6 * width) ** space.ndim / (1 + (length * k) ** 2) ** 2)
    )
    counts = level * optics.flat / optics.flat.max()
    B = optics.apply(np.eye(space.size)).T * (np.sqrt(counts) / optics.flat)[:, None]
    stamps, images = optics.stamps(np.array([place], float))
    images = stamps.pasted(np.array([0]), images) / np.sqrt(counts)
    solved = np.linalg.solve(np.eye(optics.size) + B @ prior.apply(B).T, images.T).T
    left = np.vecdot(images, solved) / np.vecdot(images, images)
    ratios = Absorption(optics).ratios(prior.nearby(None), counts)[:, space.nearest_cells(place)]
    # The errors of a flux and a position go with the roots, and are then right to 15%.
    assert np.sqrt(left[:2] * (1 + ratios)) == pytest.approx(1, abs=0.15)


@given(st.integers(0, 1000))
def test_the_local_fit_finds_both_optima_of_a_general_minimiser(seed):
    rng, x = np.random.default_rng(seed), np.linspace(-4, 4, 25)
    parts = np.array([np.exp(-(x**2) / 2), x * np.exp(-(x**2) / 2)]) / 7.5
    counts = rng.poisson(20 + 150 * np.exp(-((x - 0.2) ** 2) / 2) / 7.5)
    stiffness, tension = np.diag([1e-30, 1, 3e-3, 1e-2]), np.r_[0, 0, rng.normal(0, 0.02, 2)]

    def energy(p):
        rate = 20 + (p[0] * np.array([1, p[1]]) + p[2:]) @ parts
        return np.sum(rate - counts * np.log(rate)) + p @ (stiffness @ p / 2 + tension)

    arrays = (counts, 1 + 0 * x, 20 + 0 * x, 2 + 0 * x, parts, stiffness, tension)
    optima = LocalModel(2, *(array[None] for array in arrays)).optima(np.zeros(1))
    for optimum, most in zip(optima, (None, 0), strict=True):
        bounds = [(0, most), (-0.7, 0.7), (None, None), (None, None)]
        exact = minimize(energy, np.zeros(4), bounds=bounds, tol=1e-12)
        assert optimum.energy[0] == pytest.approx(exact.fun, abs=0.02)


def gaussian_candidates(best, error):
    found = Candidates.at(np.zeros((len(best), 0)))
    found.best, found.error, found.gain = best, error + 0 * best, (best / error) ** 2 / 2
    found.volume += 3.0
    return found


@given(st.floats(2.5, 12))
def test_the_odds_are_the_integral_of_prior_and_likelihood(snr):
    population = Population.expecting(20, 1e4, np.ones(5), 2)
    slopes = np.arange(1.2, 3.1, 0.2)

    def integrand(flux):
        from scipy.stats import invgamma

        prior = population.counts @ invgamma.pdf(flux, slopes - 1, scale=population.turnover) / 1e4
        return 3 * prior * np.exp(-((flux - snr) ** 2) / 2)

    exact = np.log(quad(integrand, 0, snr + 7, epsrel=1e-3)[0]) + snr**2 / 2
    found = population.belief(gaussian_candidates(np.array([snr]), 1.0)).log_odds[0]
    assert found == pytest.approx(exact, abs=0.02)


@pytest.mark.parametrize("slope", [1.6, 2.4])
def test_the_slope_and_number_of_points_are_inferred(slope):
    rng = np.random.default_rng(1)
    fluxes = 1.5 / rng.gamma(slope - 1, size=3000)
    found = gaussian_candidates(np.abs(fluxes + rng.standard_normal(3000)), 1.0)
    population = Population.expecting(10, 1e5, np.ones(5), 0).fitted(found)
    assert population.slope == pytest.approx(slope, abs=0.15)
    assert population.count == pytest.approx(3000, rel=0.2)
