import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad

import ift
from ift.inference.photons.candidates import Candidates
from ift.inference.photons.observations import Observations
from ift.inference.photons.optics import Optics
from ift.inference.photons.population import Population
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
