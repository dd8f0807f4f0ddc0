import numpy as np
import pytest
from examples import SPACES, covariance, dense_posterior, relative_error, smooth

import ift
from ift import priors
from ift.inference.nonlinear.entry import METHODS

pytestmark = pytest.mark.filterwarnings("error")
LINE = ift.RGSpace(24, periodic=True)


def linear_problem(space, rng):
    R = ift.Mask(space, rng.random(space.shape) < 0.6)
    S, N = covariance(space), ift.Noise(R.target, 0.3)
    s = priors.GaussianField("s", space, [smooth] * len(space.factors))
    return R, N, S, R(S.sample(rng)) + N.sample(rng), s


@pytest.mark.parametrize(
    ("name", "method"),
    [*zip(["line", "image", "healpix"], METHODS, strict=True), ("sphere×energy", "geovi")],
)
def test_a_linear_model_gives_the_exact_posterior_and_evidence(name, method):
    R, N, S, d, s = linear_problem(SPACES[name], np.random.default_rng(0))
    posterior = ift.infer(R @ s, ift.GaussianLikelihood(d, N), s, method=method, rng=0)
    mean, std, evidence = dense_posterior(R, N, S, d)
    assert posterior.converged
    assert relative_error(posterior.mean, mean) < 1e-6
    assert relative_error(posterior.std, std) < 0.07
    assert posterior.log_evidence == pytest.approx(evidence, abs=1e-6)
    assert relative_error(posterior.samples(300).values.std(axis=0), std) < 0.08


def test_complex_data_and_unknowns_without_names():
    rng, S = np.random.default_rng(0), covariance(LINE)
    R = ift.MatrixOperator(np.fft.fft(np.eye(24))[1:8] / 24, LINE)
    N = ift.Noise(R.target, 0.1)
    d = ift.simulate(R @ S.sqrt, lambda d: ift.GaussianLikelihood(d, N), rng).data
    posterior = ift.infer(R @ S.sqrt, ift.GaussianLikelihood(d, N), S.sqrt, rng=0)
    mean, _, evidence = dense_posterior(R, N, S, d)
    assert relative_error(posterior.mean, mean) < 1e-6
    assert posterior.log_evidence == pytest.approx(evidence, abs=1e-6)
    assert posterior.diagnostics.residuals.space == R.target


def hamiltonian_monte_carlo(energy, size, rng, chains=200, paths=240):
    """Many chains side by side; `energy` gives values and gradients. Keeps the second half."""
    x, kept = 0.1 * rng.standard_normal((chains, size)), []
    value, gradient = energy(x)
    for _ in range(paths):
        step, momentum = rng.uniform(0.01, 0.05, (chains, 1)), rng.standard_normal(x.shape)
        y, p, slope = x, momentum, gradient
        for _ in range(30):
            p = p - step / 2 * slope
            y = y + step * p
            level, slope = energy(y)
            p = p - step / 2 * slope
        rise = level - value + np.sum(p**2 - momentum**2, axis=1) / 2
        go = rise < rng.exponential(size=chains)
        x, gradient = np.where(go[:, None], y, x), np.where(go[:, None], slope, gradient)
        value = np.where(go, level, value)
        kept.append(x)
    return np.concatenate(kept[paths // 2 :])


def against_mcmc(spread, method="geovi", seed=0):
    """Errors in units of MCMC's std, and ratios to it, for ln density and for its amplitude."""
    rng, seen = np.random.default_rng(seed), np.arange(24) % 12 < 9
    spectrum = lambda k: 0.15 * (1 + (k / 3) ** 2) ** -1.5  # noqa: E731
    A = ift.Covariance(LINE, spectrum).sqrt.matrix()
    counts = rng.poisson(5 * np.exp(A @ rng.standard_normal(24)))

    def fields(x):
        return np.exp(spread * x[:, :1]) * (x[:, 1:] @ A.T)

    def energy(x):
        s = fields(x)
        rate = 5 * np.exp(s)
        pull = seen * (rate - counts)
        by_white = np.exp(spread * x[:, :1]) * (pull @ A)
        gradient = np.column_stack([spread * np.sum(pull * s, axis=1), by_white])
        return np.sum(x**2, axis=1) / 2 + (rate - counts * s) @ seen, x + gradient

    with np.errstate(all="ignore"):
        chain = hamiltonian_monte_carlo(energy, 25, rng)
    z = ift.Unknown("z")
    s = priors.GaussianField("s", LINE, lambda k: np.exp(2 * spread * z) * spectrum(k))
    model, likelihood = ift.Mask(LINE, seen) @ (5 * np.exp(s)), ift.PoissonLikelihood(counts[seen])
    posterior = ift.infer(model, likelihood, s, method=method, samples=4000, rng=seed)
    pairs = (posterior, fields(chain)), (posterior.of(z), chain[:, 0])
    return [((p.mean.values - x.mean(0)) / x.std(0), p.std.values / x.std(0)) for p, x in pairs]


@pytest.mark.parametrize("spread", [0.0, 0.7], ids=["known amplitude", "unknown amplitude"])
def test_the_posterior_agrees_with_a_long_mcmc_run(spread):
    (shift, ratio), (scale_shift, scale_ratio) = against_mcmc(spread)
    assert np.abs(shift).max() < 0.15
    assert np.abs(ratio - 1).max() < 0.15
    assert abs(scale_shift) < 0.3
    assert abs(scale_ratio - 1) < 0.25


def test_an_unknown_spectrum_and_noise_agree_with_a_grid_over_both():
    space, rng = ift.RGSpace(400, periodic=True), np.random.default_rng(0)
    d = covariance(space).sample(rng) + 0.3 * rng.standard_normal(400)
    amplitude, sigma = priors.LogNormal("a", 3, 1), priors.LogNormal("sigma", 1, 1)
    s = priors.GaussianField("s", space, lambda k: amplitude * smooth(k))
    posterior = ift.infer(s, ift.GaussianLikelihood(d, sigma), rng=0)

    a, b = np.meshgrid(np.linspace(-4, 2, 121), np.linspace(-1.6, -0.8, 81))
    power = 400 * smooth(np.fft.fftfreq(400, 1 / 400))
    variance = 3 * np.exp(a)[..., None] * power + np.exp(2 * b)[..., None]
    squares = np.abs(np.fft.fft(d.values)) ** 2 / 400
    log_p = -(np.sum(squares / variance + np.log(2 * np.pi * variance), -1) + a**2 + b**2) / 2
    weights = np.exp(log_p - log_p.max())
    evidence = log_p.max() + np.log(weights.sum() * 0.05 * 0.01 / (2 * np.pi))
    assert posterior.log_evidence == pytest.approx(evidence, abs=0.3)
    for name, grid in (("a", a), ("sigma", b)):
        mean, found = np.average(grid, weights=weights), posterior.of(ift.Unknown(name))
        std = np.sqrt(np.average((grid - mean) ** 2, weights=weights))
        assert abs(found.mean.values - mean) < 0.4 * std
        assert found.std.values == pytest.approx(std, 0.2)
    assert (
        posterior.spectrum.lower[3] < smooth(3.0) * 1.5
        and smooth(3.0) < posterior.spectrum.upper[3] * 1.5
    )
    assert posterior.diagnostics.reduced_chi2 == pytest.approx(1, abs=0.05)


def test_units_change_nothing_else():
    unit, rng = 1e-9, np.random.default_rng(0)
    d = covariance(SPACES["line"]).sample(rng) + 0.2 * rng.standard_normal(40)
    plain, scaled = (
        ift.infer(
            priors.CorrelatedField("s", d.space, c),
            ift.GaussianLikelihood(c * d),
            samples=40,
            rng=0,
        )
        for c in (1, unit)
    )
    assert relative_error(scaled.mean / unit, plain.mean) < 1e-5
    assert scaled.noise / unit == pytest.approx(plain.noise, 1e-5)
    # Over all this range, the exact marginal posterior is within 0.2 nats of its peak.
    assert 0.1 < plain.noise < 0.25


@pytest.mark.parametrize(
    ("link", "likelihood"),
    [
        (np.exp, lambda d: ift.NegativeBinomialLikelihood(d, 0.3)),
        (lambda s: 1 / (1 + np.exp(-s)), ift.BernoulliLikelihood),
        (lambda s: s, lambda d: ift.StudentTLikelihood(d, 0.5)),
    ],
    ids=["negative binomial", "bernoulli", "student"],
)
def test_intervals_hold_the_truth(link, likelihood):
    s = priors.Matern("s", ift.RGSpace(100, periodic=True), 1.0, 0.05) + priors.Normal(
        "m", 0.5, 0.5
    )
    found = ift.check_coverage(link(s), likelihood, s, runs=10, samples=100, rng=0)
    assert found.converged == 10
    assert found.within_68 == pytest.approx(0.683, abs=0.06)
    assert found.within_95 == pytest.approx(0.95, abs=0.03)


def test_signal_and_gain_are_told_apart():
    space, rng = ift.RGSpace(64, periodic=True), np.random.default_rng(0)
    signal = 2 + priors.Matern("signal", space, 0.7, 0.1)
    gain = np.exp(priors.Matern("gain", ift.RGSpace(192), 0.2, 0.1))
    scans = ift.Interpolation(space, rng.random(192))
    times = ift.Mask(gain.target, np.ones(192))
    model = (times @ gain) * (scans @ signal)
    d, truth = ift.simulate(model, lambda d: ift.GaussianLikelihood(d, 0.05), rng)
    posterior = ift.infer(model, ift.GaussianLikelihood(d, 0.05), signal, samples=100, rng=0)
    for part in (signal, gain):
        found = posterior.of(part)
        assert np.abs((found.mean - part(truth)) / found.std).values.max() < 3.5
        assert found.std.values.mean() < 0.5 * part.sample(0, 100).values.std()


@pytest.mark.parametrize("method", METHODS)
def test_a_start_far_from_the_data_survives_overflow(method):
    rho = np.exp(priors.Normal("level", 0, 10) + priors.Matern("s", LINE, 1.0, 0.2))
    counts = np.random.default_rng(0).poisson(1e7 * np.exp(np.sin(np.arange(24) * np.pi / 12)))
    posterior = ift.infer(rho, ift.PoissonLikelihood(counts), method=method, samples=100, rng=0)
    assert np.abs((posterior.mean - counts) / np.sqrt(counts)).values.max() < 1
    assert np.mean(posterior.std.values / np.sqrt(counts)) == pytest.approx(1, 0.1)


def census():
    s = priors.CorrelatedField("s", ift.RGSpace(40))
    model = ift.Exposure(s.target, 400.0 * (np.arange(40) % 10 > 2)) @ np.exp(s)
    rate = model({"s": 0, "s.mean": 0, "s.spectrum": 0}) * np.exp(np.sin(np.arange(40) / 3))
    return model, ift.PoissonLikelihood(np.random.default_rng(0).poisson(rate)), s


def test_a_resumed_fit_is_the_unbroken_one(tmp_path):
    model, likelihood, s = census()
    options = {"samples": 20, "rng": 3, "checkpoint": tmp_path / "fit.npz"}
    unbroken = ift.infer(model, likelihood, s, samples=20, rng=3)
    with pytest.warns(ift.ConvergenceWarning, match="did not converge"):
        stop = unbroken.diagnostics.iterations - 2
        assert not ift.infer(model, likelihood, s, max_iterations=stop, **options).converged
    resumed = ift.infer(model, likelihood, s, **options | {"rng": None})
    np.testing.assert_array_equal(resumed.mean.values, unbroken.mean.values)
    with pytest.raises(ValueError, match="other data"):
        ift.infer(model, likelihood.with_data(2 * likelihood.data), s, **options)

    ift.save(resumed, tmp_path / "result.npz")
    np.testing.assert_array_equal(ift.load(tmp_path / "result.npz").std.values, resumed.std.values)
    assert "s.spectrum" in str(resumed.diagnostics)


def test_diagnostics_show_a_noise_level_that_is_too_low():
    R, _, _, d, s = linear_problem(ift.RGSpace(300, periodic=True), np.random.default_rng(0))
    posterior = ift.infer(R @ s, ift.GaussianLikelihood(d, 0.1), samples=20, rng=0)
    assert posterior.diagnostics.reduced_chi2 > 5


def test_mistakes_are_named():
    model, likelihood, _ = census()
    for arguments, options, message in [
        ((model, likelihood), {"method": "nuts"}, "method must be one of"),
        ((model, likelihood), {"start": {"t": 0}}, r"start names \['t'\]"),
        ((model, ift.PoissonLikelihood), {}, "must hold the data"),
        ((model, ift.PoissonLikelihood([1, 2])), {}, "must lie on the model's target"),
        ((model, ift.PoissonLikelihood(np.ones(40))), {}, "where the exposure is 0"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            ift.infer(*arguments, **options)
