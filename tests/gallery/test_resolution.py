import numpy as np
import pytest
from examples import SPACES, Interval, covariance

import ift
from ift.inference.posterior import StoredPosterior

LINE = ift.RGSpace(8)
REFINABLE = [name for name in SPACES if name not in ("points", "custom")]


def wiener(positions, spectrum=lambda k: np.exp(-(k**2))):
    def analysis(space):
        R = ift.Interpolation(space, positions)
        N, S = ift.Noise(R.target, 0.3), covariance(space, spectrum)
        return ift.WienerFilter(R, N, S).posterior(np.cos(np.arange(len(positions))))

    return analysis


def stored(space, mean, std, converged=True):
    fields = {"mean": ift.Field(space, mean), "std": ift.Field(space, std)}
    return StoredPosterior(**fields, converged=converged)


@pytest.mark.parametrize("name", REFINABLE)
def test_a_known_change_is_measured_on_every_space(name):
    space = SPACES[name]

    def analysis(grid):
        return stored(grid, 1, 0.5) if grid == space else stored(grid, 1.1, 0.55)

    check = ift.check_resolution(analysis, space)
    fine = check.fine.mean.space
    assert fine.volume == pytest.approx(space.volume)
    for old, new in zip(space.factors, fine.factors, strict=True):
        assert new == old if isinstance(old, ift.DataSpace) else new.size >= 2**old.ndim * old.size
    assert (check.rms, check.largest, check.std_ratio) == pytest.approx((0.2, 0.2, 1.1))
    assert check.passed and "fine enough" in str(check)
    assert np.allclose(check.residual(ift.Field(space, 2.2)), 2)


@pytest.mark.parametrize(
    ("coarse", "enough"),
    [
        (ift.RGSpace(4, 1.0), ift.RGSpace(64, 1 / 16)),
        (ift.HPSpace(1, lmax=0), ift.HPSpace(8)),
        (ift.GLSpace(1), ift.GLSpace(15)),
        (
            ift.ProductSpace(ift.HPSpace(4), ift.RGSpace(3, 1.0)),
            ift.ProductSpace(ift.HPSpace(4), ift.RGSpace(24, 1 / 8)),
        ),
    ],
)
def test_a_coarse_grid_fails_and_a_fine_one_passes(coarse, enough):
    positions = coarse.uniform_positions(np.random.default_rng(0).random((25, coarse.ndim)))
    spectrum = lambda k: 5 * np.exp(-((k / (2 if coarse.ndim == 2 else 1)) ** 2))  # noqa: E731
    bad, good = (ift.check_resolution(wiener(positions, spectrum), s) for s in (coarse, enough))
    assert not bad and "too coarse" in str(bad)
    assert good and good.rms < bad.rms / 5


def test_the_change_falls_at_second_order():
    analysis = wiener(np.random.default_rng(0).random(20))
    first, second = (ift.check_resolution(analysis, ift.RGSpace(n), 3).rms for n in (32, 128))
    assert second < first / 4**1.7


@pytest.mark.parametrize(
    ("fine", "verdict"),
    [
        ((0.4, 1), "too coarse"),
        ((0, 1.4), "too coarse"),
        ((0, 0.7), "too coarse"),
        ((np.repeat(1.5 * (np.arange(100) == 7), 2), 1), "too coarse"),
        ((0.1, 1, False), "not converged"),
    ],
)
def test_each_kind_of_change_fails_the_check(fine, verdict):
    check = ift.check_resolution(
        lambda space: stored(space, *((0, 1) if space.size == 100 else fine)), ift.RGSpace(100)
    )
    assert not check.passed and str(check).startswith(verdict)


def test_the_noise_of_few_samples_is_no_reason_to_fail_a_number():
    level, rng = ift.Unknown("level"), np.random.default_rng(0)

    def analysis(space):
        likelihood = ift.GaussianLikelihood([1.0], 1)
        return ift.infer(level * np.ones(1), likelihood, level, samples=32, rng=rng)

    checks = [ift.check_resolution(analysis, LINE) for _ in range(10)]
    assert all(checks) and sum(not 0.8 < check.std_ratio < 1.25 for check in checks) > 1


def test_several_spaces_and_quantities():
    def analysis(line, sphere):
        number = stored(ift.DataSpace(()), line.size, 4)
        return {"number": number, "sky": stored(sphere, 0, np.arange(sphere.size) >= 0)}

    checks = ift.check_resolution(analysis, [LINE, ift.HPSpace(1)], [LINE, ift.HPSpace(4)])
    assert checks.passed and checks["sky"].fine.mean.space == ift.HPSpace(4)
    checks = ift.check_resolution(analysis, (LINE, ift.HPSpace(1)))
    assert checks["number"].rms == 2 and checks["sky"] and not checks
    assert str(checks).startswith("number: 16 ± 4, too coarse")
    with pytest.raises(TypeError, match="pick one of"):
        ift.plot_resolution(checks)


@pytest.mark.parametrize("name", ["line", "channels×line"])
def test_the_picture_is_labelled(name, tmp_path):
    check = ift.check_resolution(lambda space: stored(space, 1, 1), SPACES[name])
    figure = ift.plot_resolution(check, tmp_path / "check.png", quantity="mass (kg)")
    everything = [axes for panel in figure.axes for axes in (panel, *panel.child_axes)]
    assert all(panel.get_xlabel() and panel.get_ylabel() for panel in figure.axes)
    assert "mass (kg)" in [axes.get_ylabel() for axes in everything]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((lambda space: ift.Field(space, 1), LINE), "must give a posterior.*not Field"),
        ((lambda space: stored(LINE, 0, 1), LINE), "must use the space"),
        ((lambda space: stored(ift.DataSpace(space.shape), 0, 1), LINE), "cannot compare"),
        ((stored(LINE, 0, 1), LINE), "must be a function"),
        ((print, 64), "expected a space"),
        ((print, LINE, 1.5), "whole number"),
        ((print, LINE, ift.RGSpace(4)), "not finer"),
        ((print, Interval(4)), "pass the finer space"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ift.check_resolution(*arguments)
