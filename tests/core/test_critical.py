from dataclasses import replace

import numpy as np
import pytest
from examples import SPACES, covariance, power_law, relative_error, unit_covariance
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

import ift
from benchmarks.critical_calibration import calibrate
from ift.inference.scoring import climb
from ift.inference.spectrum_curve import Peak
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
    point, _ = ift.CriticalFilter(R, method="dense")._start(d, np.random.default_rng(0))
    if space.factors[0].harmonic.wavenumbers.any():
        peak = Peak(0.1, 2.0, 1.0)
        spectrum, parameters = point.spectrum.with_peak(0, peak, point.parameters)
        point = replace(point, spectrum=spectrum, parameters=parameters)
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
    """Enßlin and Frommert's ½ [tr((m m† + D) S_b) / P_b − ρ_b] = (Tτ)_b, on the spline's bands."""
    space = ift.RGSpace(96, periodic=True)
    R, N, _, d = simulate(unit_covariance(space, power_law(3)), 0.05, 0)
    start, _ = ift.CriticalFilter(R, N, mean=3.0)._start(d, np.random.default_rng(0))
    peak, _ = climb(start, 100, 1e-4, progress_bar("", show=False))
    (curve,), k = peak.spectrum.curves, np.arange(49.0)
    power = curve.power(peak.parameters, k)
    S = ift.Covariance(space, lambda k: curve.power(peak.parameters, k))
    D = (S.inverse + R.adjoint @ N.inverse @ R).inverse
    m = D(R.adjoint(N.inverse(d - 3)))
    bands = [ift.BandProjection(space, low, low + 1) for low in k - 0.5]
    found = np.array([m.vdot(band(m)) + (band @ D).trace() for band in bands])
    excess = (found / power - [band.mode_count for band in bands]) / 2
    smoothness = curve.prior_precision @ (peak.parameters - curve.prior_mean)
    assert np.abs(smoothness).max() > 0.2
    assert_allclose(curve.derivatives(peak.parameters, k) / power @ excess, smoothness, atol=0.05)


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
    peak, _ = climb(
        critical._start(d, np.random.default_rng(0))[0], 100, 1e-4, progress_bar("", show=False)
    )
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


def test_a_precise_sky_with_power_past_lmax_is_filled_soundly():
    space = ift.HPSpace(8)
    truth = ift.Covariance(ift.HPSpace(32), lambda l: (1 + l) ** -3).sample(0).resample(space)
    seen = abs(space.coordinates()[0] - np.pi / 2) > 0.2
    R = ift.Mask(space, seen)
    N = ift.Noise(R.target, 0.003)
    posterior = ift.CriticalFilter(R, N).posterior(R(truth) + N.sample(1), rng=0)
    pulls = ((posterior.mean - truth) / posterior.std).values
    assert 0.6 < pulls[~seen].std() < 1.4 and 0.8 < pulls[seen].std() < 1.2


@pytest.mark.parametrize("sparse", [False, True])
def test_a_response_that_is_blind_to_the_mean(sparse):
    space = ift.RGSpace(63, periodic=True)
    R = ift.Convolution(space, [-0.1, 0.3, -0.2])
    R = ift.MatrixOperator(csr_array(R.matrix().round(9)), space) if sparse else R
    N, truth = ift.Noise(R.target, 0.001), covariance(space).sample(0)
    posterior = ift.CriticalFilter(R, N).posterior(R(truth) + N.sample(1), rng=0)
    assert relative_error(posterior.mean, truth - truth.integrate()) < 0.1


def test_data_that_the_grid_cannot_fit_or_that_share_one_place():
    x = np.random.default_rng(0).random(300)
    R = ift.Interpolation(ift.RGSpace(32), x)
    with pytest.warns(UserWarning, match="misses the data"):
        ift.CriticalFilter(R, ift.Noise(R.target, 1e-3)).posterior(np.sin(30 * x))
    with pytest.raises(ValueError, match="under three places"):
        ift.CriticalFilter(ift.Interpolation(R.domain, [0.3] * 300)).posterior(x)


def test_very_unequal_sides_cost_no_memory():
    space = ift.RGSpace((20, 20), (86400, 0.01), periodic=True)
    field = ift.testing.random_field(space, 0)
    assert field.power_spectrum().k.size <= space.size
    assert ift.CriticalFilter(ift.Identity(space)).posterior(field).converged


def test_noise_is_not_mistaken_for_small_scale_power():
    ratios = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        x, noise = rng.random(80), 0.1 * rng.standard_normal(80)
        critical = ift.CriticalFilter(ift.Interpolation(ift.RGSpace(512), x))
        ratios.append(critical.posterior(np.sin(12 * x) + noise).noise / noise.std())
    # 80 data know their own noise level to 8%.
    assert np.sqrt(np.mean(np.log(ratios) ** 2)) < 0.12
