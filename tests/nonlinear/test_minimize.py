import inspect

import numpy as np
import pytest
from examples import SPACES, covariance, relative_error

import ift
from demos import lognormal_map as demo


def test_the_hand_written_filter_is_short_and_knows_no_arrays():
    source = inspect.getsource(demo.lognormal_map)
    assert len(source.splitlines()) <= 25
    assert ".values" not in source and ".weights" not in source


@pytest.mark.parametrize("space", [ift.RGSpace(50), ift.RGSpace((12, 14)), ift.HPSpace(4)])
def test_the_hand_written_filter_finds_the_mode(space):
    spectrum = demo.SURVEYS["image"][1]
    (R, S, counts, level), _ = demo.observe(space, spectrum, np.random.default_rng(0))
    density = demo.lognormal_map(R, S, counts, level)
    # At the mode, s = S ρ R†(counts / expected − 1).
    stationary = S(density * R.adjoint(counts / R(density) - 1))
    assert relative_error(np.log(density / level), stationary) < 1e-3
    rho = level * np.exp(ift.priors.GaussianField("s", space, spectrum))
    posterior = ift.infer(R @ rho, ift.PoissonLikelihood(counts), method="map", samples=4, rng=0)
    assert relative_error(rho(posterior.centre), density) < 1e-3


def test_the_demo_recovers_its_densities(tmp_path, capsys):
    demo.main(tmp_path)
    errors = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    assert len(errors) == len(list(tmp_path.glob("*.png"))) == 3
    assert max(errors) < 0.3


@pytest.mark.parametrize("name", ["circle", "gauss-legendre"])
def test_an_energy_in_the_signal_itself_gives_the_wiener_filter(name):
    space, rng = SPACES[name], np.random.default_rng(0)
    S, R = covariance(space), ift.Mask(space, rng.random(space.shape) < 0.7)
    N = ift.Noise(R.target, 0.2)
    d = R(S.sample(rng)) + N.sample(rng)
    curvature = S.inverse + R.adjoint @ N.inverse @ R

    def energy(s):
        pull, misfit = S.inverse(s), R(s) - d
        value = (s.vdot(pull) + misfit.vdot(N.inverse(misfit))) / 2
        return value, pull + R.adjoint(N.inverse(misfit)), curvature

    found = ift.minimize(energy, ift.Field(space, 0))
    assert found.converged
    assert relative_error(found, ift.WienerFilter(R, N, S)(d)) < 1e-3


def exponential_energy(x, sign=1):
    rate = np.exp(x)
    return (rate - 1e6 * x).integrate(), sign * (rate - 1e6), ift.Diagonal(rate)


def test_a_step_that_overflows_is_shortened():
    found = ift.minimize(exponential_energy, ift.Field(SPACES["line"], -5.0))
    assert found.converged
    np.testing.assert_allclose(found.values, np.log(1e6), 1e-7)


def test_a_wrong_gradient_is_reported():
    with pytest.warns(ift.ConvergenceWarning, match="check the gradient"):
        found = ift.minimize(lambda x: exponential_energy(x, -1), ift.Field(SPACES["line"], 10.0))
    assert not found.converged
