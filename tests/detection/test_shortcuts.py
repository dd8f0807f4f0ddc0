"""Each shortcut against the long way: windows, separable fits, binned filters and companions."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import cho_factor, cho_solve
from simulated import BACKGROUNDS, SIGMA, gaussians, pixels

import ift
from ift.inference.detection import Gaussian, fitting
from ift.inference.detection.likelihood import LocalLikelihood
from ift.inference.detection.noise import Kind
from ift.inference.detection.noise_input import noise_on
from ift.inference.detection.population import Population
from ift.inference.detection.ranges import Uniform
from ift.inference.detection.scenes import Residual
from ift.inference.detection.screen import Screen
from ift.inference.detection.sensitivity import Sensitivity


@pytest.mark.parametrize("name", ["Correlated", "Steep", "Beam"])
def test_windows_give_the_dense_norm_round_a_source_and_in_a_corner(name):
    survey, shape = BACKGROUNDS[name]._replace(side=48), (48, 48)
    space = pixels(*shape)
    N = ift.Noise(space, SIGMA) + survey.background()
    population = Population(space, Gaussian(), Uniform(1, 9), Uniform(1.5, 2.5))
    noise, factor = noise_on(space, N, np.ones(shape, bool)), cho_factor(N.matrix())
    rows = np.array([[24.3, 23.1, 5, 2], [0.4, 25, 5, 2], [46, 46.5, 5, 2]])
    reaches = np.full(3, 10.0)
    kinds = [kind for *_, kind in noise.kinds(population, rows[:, :2], 10.0)]
    assert kinds == [Kind.INTERIOR, Kind.EDGE]
    moves = np.array([[0, 0, 2], [0.7, -0.5, 1.6], [-0.6, 0.4, 2.4]])

    def norms(scenes):
        trials = np.repeat(moves[None], len(scenes.members), axis=0)
        found = scenes.local.sums(population, trials[..., :2], [trials[..., 2]])[1]
        return zip(scenes.members[:, 0], found, strict=True)

    residual = Residual(population, noise, np.zeros(shape))
    for batch in residual.on_scenes(norms, rows, reaches, [np.arange(3)[:, None]], True):
        for index, found in batch:
            y, x = rows[index, :2]
            moved = [gaussians(shape, [(x + dx, y + dy, 1, r)]).ravel() for dy, dx, r in moves]
            exact = [SIGMA**2 * t @ cho_solve(factor, t) for t in moved]
            assert found == pytest.approx(exact, rel=0.015)


@settings(max_examples=20, derandomize=True)
@given(st.integers(1, 3), st.integers(1, 3), st.integers(0, 2), st.integers(0, 999))
def test_separable_fits_equal_fits_cell_by_cell(ndim, members, columns, seed):
    rng, space = np.random.default_rng(seed), ift.RGSpace((20,) * ndim, (1.0, 0.8, 1.3)[:ndim])
    population = Population(space, Gaussian(), Uniform(0, 9), ift.LogUniform(1, 3))
    patches = space.patches(rng.uniform(0, 16, (2, ndim)), 5.0)
    data = rng.standard_normal((2, patches.size))
    even = LocalLikelihood.independent(patches, data, rng.uniform(0.5, 2, (2, 1)))
    even = even.with_columns(0.1 * rng.standard_normal((2, columns, patches.size)), 1)
    by_cell = replace(even, weights=even.weights * np.ones(patches.size))
    points, amplitudes = rng.random((2, members, ndim + 1)), rng.uniform(1, 9, (2, members))
    quick, slow = (fitting.evaluate(population, x, points, amplitudes) for x in (even, by_cell))
    for name in "log_likelihood", "gradient", "curvature":
        expected = getattr(slow, name)
        assert np.allclose(getattr(quick, name), expected, 0, 1e-4 * np.abs(expected).max())


@settings(max_examples=15, derandomize=True)
@given(st.floats(25, 75), st.floats(25, 75), st.sampled_from([1.5, 2.5, 5.0]), st.booleans())
def test_the_screen_finds_the_top_of_a_source_between_binned_cells(x, y, radius, periodic):
    space = ift.RGSpace((101, 102), 1.0, origin=-0.5, periodic=periodic)
    image = gaussians(space.shape, [(x, y, 3, radius)])
    population = Population(space, Gaussian(), Uniform(1, 9), Uniform(radius, radius))
    noise = noise_on(space, 1.0, np.ones(space.shape, bool))
    screen = Screen(population, noise, Sensitivity(population, noise))
    peaks = screen.distinct(screen.peaks(noise.weighted(image)))
    assert peaks.rows[:, :2] == pytest.approx(np.array([[y, x]]), abs=0.05)
    assert peaks.snr[0] == pytest.approx(np.linalg.norm(image), rel=0.035)


@settings(max_examples=5, derandomize=True)
@given(st.integers(1, 200))
def test_the_screen_finds_the_same_peaks_wherever_its_transforms_are_cut(start):
    image, places = np.random.default_rng(0).standard_normal((60, 1500)) + 0.3, []
    for first in 0, start:
        space = ift.RGSpace((60, 1500 - first), 1.0, origin=(0, first))
        population = Population(space, Gaussian(), Uniform(1, 9), Uniform(2, 2))
        noise = noise_on(space, 1.0, np.ones(space.shape, bool))
        screen = Screen(population, noise, Sensitivity(population, noise))
        x = screen.peaks(noise.weighted(image[:, first:])).rows[:, 1]
        places.append(np.sort(x[x > 220]))
    assert len(places[0]) > 500
    assert places[1] == pytest.approx(places[0], abs=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_a_row_is_averaged_over_one_source_and_two(seed):
    cells, radius, count = np.arange(60.0), 3.0, 1.5
    data = 6 * np.exp(-0.5 * ((cells - 30) / radius) ** 2)
    data += np.random.default_rng(seed).standard_normal(60)
    detector = ift.SourceDetector(
        pixels(60), 1.0, amplitude=(0.5, 10), radius=radius, expected_count=count
    )
    (row,) = detector.posterior(data).catalog

    # Every pair of (position, amplitude) on a grid; the row is the brighter of the two.
    x, a = (v.ravel() for v in np.meshgrid(np.arange(20, 40, 0.4), np.arange(0.6, 10, 0.2)))
    light = a[:, None] * np.exp(-0.5 * ((cells - x[:, None]) / radius) ** 2)
    odds = np.exp(light @ data - 0.5 * np.sum(light**2, axis=1)) * count / 60 * 0.4 * 0.2 / 9.5
    fainter = np.heaviside(a[:, None] - a, 0.5)
    weights = odds * (1 + (fainter * np.exp(-light @ light.T)) @ odds)
    for name, values in {"x": x, "amplitude": a}.items():
        mean = np.average(values, weights=weights)
        std = np.sqrt(np.cov(values, aweights=weights, ddof=0))
        assert row[name] == pytest.approx(mean, abs=0.1 * std)
        assert row[f"{name}_error"] == pytest.approx(std, rel=0.08)
