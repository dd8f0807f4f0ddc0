import numpy as np
import pytest
from examples import SPACES, covariance, power_law, relative_error, unit_covariance
from numpy.testing import assert_allclose

import ift
from benchmarks.critical_calibration import calibrate
from ift.inference.scoring import climb
from ift.runtime import progress_bar


def simulate(S, sigma, seed, share=0.7, level=3.0):
    rng = np.random.default_rng(seed)
    R = ift.Mask(S.domain, rng.random(S.domain.shape) < share)
    N, truth = ift.Noise(R.target, sigma), level + S.sample(rng)
    return R, N, truth, R(truth) + N.sample(rng)


@pytest.mark.parametrize("name", ["shallow", "steep", "peaked"])
def test_error_bars_hold_and_little_is_lost_by_not_knowing_the_spectrum(name):
    held, rmse_ratio = calibrate(ift.RGSpace((28, 28)), name, 20, np.random.default_rng(0))
    assert 0.63 < held < 0.73
    assert rmse_ratio < 1.1


@pytest.mark.parametrize("space", SPACES.values(), ids=SPACES)
def test_the_gradient_is_that_of_the_exact_marginal_posterior_on_every_space(space):
    R, _, _, d = simulate(covariance(space), 0.2, 0)
    point, _ = ift.CriticalFilter(R, method="dense")._start(d, 0)
    if space.factors[0].harmonic.wavenumbers.any():
        peak = ift.inference.spectrum_curve.Peak(0.1, 2.0, 1.0)
        spectrum, parameters = point.spectrum.with_peak(0, peak, point.parameters)
        point = ift.inference.critical.replace(point, spectrum=spectrum, parameters=parameters)
    step = 1e-5 * np.random.default_rng(1).standard_normal(len(point.parameters))
    change = (point.moved(step).log_posterior - point.moved(-step).log_posterior) / 2
    assert change == pytest.approx(point.gradient @ step, rel=1e-4)


@pytest.mark.parametrize("space", SPACES.values(), ids=SPACES)
def test_it_runs_on_every_space(space):
    R, N, truth, d = simulate(covariance(space), 0.1, 0)
    posterior = ift.CriticalFilter(R, N).posterior(d, rng=0)
    assert posterior.converged and np.isfinite(posterior.log_evidence)
    assert 0.5 < np.sqrt(np.mean(((posterior.mean - truth) / posterior.std).values ** 2)) < 1.6
    assert relative_error(posterior.samples(300).values.std(axis=0), posterior.std) < 0.1


def test_the_spectrum_is_a_fixed_point_of_the_band_formula():
    """Enßlin and Frommert's formula, P_b = tr((m m† + D) S_b) / ρ_b, to within the scatter that
    the smoothness prior irons out: that of each band's own modes, and next to none over all bands."""
    space = ift.RGSpace((32, 32), periodic=True)
    R, N, _, d = simulate(unit_covariance(space, power_law(3)), 0.05, 0)
    spectrum = ift.CriticalFilter(R, N, mean=3.0).posterior(d).spectrum
    S = ift.Covariance(space, spectrum)
    D = (S.inverse + R.adjoint @ N.inverse @ R).inverse
    m = D(R.adjoint(N.inverse(d - 3)))
    for low, high in [(3, 6), (6, 10), (10, 16), (0, np.inf)]:
        band = ift.BandProjection(space, low, high)
        whiten = band @ ift.Convolution(space, transfer=lambda k: 1 / spectrum(k))
        found = m.vdot(whiten(m)) + (whiten @ D).trace()
        scatter = np.sqrt(2 / band.mode_count) if low else 0.01
        assert found / band.mode_count == pytest.approx(1, abs=scatter)


def test_spectrum_mean_and_noise_are_recovered_by_the_iterative_route():
    S = unit_covariance(ift.RGSpace((96, 96)), power_law(4))
    R, _, truth, d = simulate(S, 0.25, 0, level=1e4)
    posterior = ift.CriticalFilter(R).posterior(d, rng=0)
    assert posterior.noise == pytest.approx(0.25, rel=0.04)
    spectrum = posterior.spectrum
    measured = (spectrum.k > 2) & (spectrum.k < 25)
    pulls = np.log(spectrum.power / S.spectra[0](spectrum.k)) / np.log(
        spectrum.upper / spectrum.power
    )
    assert np.abs(pulls[measured]).max() < 3.5
    assert 0.65 < np.mean((abs(posterior.mean - truth) < posterior.std).values) < 0.72


def test_the_iterative_route_agrees_with_the_dense_one():
    R, N, _, d = simulate(unit_covariance(ift.RGSpace((32, 32)), power_law(4)), 0.2, 0)
    dense, iterative = (
        ift.CriticalFilter(R, N, method=m).posterior(d, 0) for m in ("dense", "data")
    )
    assert np.sqrt(np.mean(((iterative.mean - dense.mean) / dense.std).values ** 2)) < 0.1
    assert iterative.log_evidence == pytest.approx(dense.log_evidence, abs=1.5)


def test_the_evidence_agrees_with_importance_sampling_over_spectra():
    R, N, _, d = simulate(unit_covariance(ift.RGSpace(64), power_law(3)), 0.2, 0)
    critical = ift.CriticalFilter(R, N, roughness=3, peaks=False)
    peak, _ = climb(critical._start(d, 0)[0], 100, 1e-4, progress_bar("", show=False))
    root = np.linalg.cholesky(np.linalg.inv(peak.rough_curvature))
    white = np.random.default_rng(0).standard_normal((600, len(root)))
    ratios = [peak.moved(root @ z).log_posterior + z @ z / 2 for z in white]
    constants = np.linalg.slogdet(root.T @ peak.prior_precision @ root)[1] - d.space.size * np.log(
        2 * np.pi
    )
    expected = np.logaddexp.reduce(ratios) - np.log(len(white)) + constants / 2
    assert critical.posterior(d).log_evidence == pytest.approx(expected, abs=0.7)


def test_seasons_are_found_and_carried_across_a_gap():
    space, rng = ift.RGSpace(360, 1 / 12), np.random.default_rng(0)
    (years,) = space.coordinates()
    truth = 0.02 * years**2 + 3 * np.sin(2 * np.pi * years) + np.cos(4 * np.pi * years)
    gap = (years > 14) & (years < 17)
    R = ift.Mask(space, ~gap)
    posterior = ift.CriticalFilter(R).posterior(R(truth) + 0.2 * rng.standard_normal(R.target.size))
    assert np.abs(posterior.mean.values - truth)[gap].max() < 0.3


def test_units_only_rescale_the_answer():
    _, _, truth, _ = simulate(unit_covariance(ift.RGSpace(100), power_law(3)), 0.2, 0)
    d = truth.values[::2] + 0.2 * np.random.default_rng(1).standard_normal(50)

    def posterior(gain, stretch):
        R = ift.Mask(ift.RGSpace(100, stretch / 100), np.arange(100) % 2 == 0)
        return ift.CriticalFilter(R).posterior(gain * (d + 7))

    plain, scaled = posterior(1, 1), posterior(1e-12, 3e7)
    assert_allclose(scaled.mean * 1e12, plain.mean.values, rtol=1e-6)
    assert_allclose(scaled.std * 1e12, plain.std.values, rtol=1e-5)
    assert scaled.log_evidence + 50 * np.log(1e-12) == pytest.approx(plain.log_evidence, abs=1e-4)


def test_pure_noise_gives_a_flat_map():
    space = ift.RGSpace(400)
    R, N = ift.Identity(space), ift.Noise(space, 1.0)
    posterior = ift.CriticalFilter(R, N).posterior(2 + N.sample(0))
    assert np.abs(posterior.mean.values - 2).max() < 0.4


def test_a_capped_fit_says_so_and_constant_data_are_refused():
    R, N, _, d = simulate(covariance(ift.RGSpace(200)), 0.01, 0)
    with pytest.warns(ift.ConvergenceWarning):
        assert not ift.CriticalFilter(R, N, max_iterations=0).posterior(d).converged
    with pytest.raises(ValueError, match="do not vary"):
        ift.CriticalFilter(R).posterior(np.full(R.target.shape, 2.0))
