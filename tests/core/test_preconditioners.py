"""The parts that make solves quick, each against dense algebra."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

import ift
from ift.solvers.neighbours import NeighbourFactor
from ift.solvers.ordering import grouped
from ift.solvers.readout import Readout
from ift.solvers.working import WorkingModel

quick = settings(max_examples=30, deadline=None, derandomize=True)


def spectrum(k):
    return 0.03 * (1 + (k / 3) ** 2) ** -2


def filter_for(R, sigma, scale=1.0, **options):
    S = ift.Covariance(R.domain, lambda k: scale**2 * spectrum(k))
    return ift.WienerFilter(R, ift.Noise(R.target, scale * sigma), S, **options)


def holed(space):
    y, x = space.coordinates()
    return ift.Mask(space, np.hypot(y - 0.4, x - 0.6) > 0.2)


@quick
@given(st.integers(1, 700), st.integers(1, 4), st.booleans(), st.integers(0, 99))
def test_each_point_has_one_group_and_only_earlier_neighbours(size, ndim, has_ties, seed):
    rng = np.random.default_rng(seed)
    points = rng.integers(0, 3, (size, ndim)) * 1.0 if has_ties else rng.random((size, ndim))
    members, own = grouped(points, rng.lognormal(0, 3, size), 10)
    turn = np.full(size + 1, -1)
    turn[members[:, -own:]] = np.arange(len(members))[:, None]
    owned = members[:, -own:]
    assert np.array_equal(np.sort(owned[owned < size]), np.arange(size))
    is_earlier = turn[members[:, :-own]] < np.arange(len(members))[:, None]
    assert np.all(is_earlier | (members[:, :-own] == size))
    assert all(len(set(row[row < size])) == np.sum(row < size) for row in members)


@pytest.mark.parametrize(("count", "condition"), [(25, 1 + 1e-4), (600, 3)])
def test_the_factor_whitens_the_data(count, condition):
    """Exactly so while every datum can see all the earlier ones."""
    R = ift.Interpolation(ift.RGSpace((40, 50)), np.random.default_rng(0).random((count, 2)))
    model = filter_for(R, 0.2).solver.model
    factor, unit = NeighbourFactor(model), np.eye(count)
    L, K = factor.apply(unit).T, model.data_covariance(unit)[0]
    assert np.linalg.cond(L @ K @ L.T) < condition
    np.testing.assert_allclose(factor.transpose(unit), L, atol=1e-6)
    np.testing.assert_allclose(factor.squared(1e-60 * unit) * 1e60, L.T @ L, atol=1e-5)
    assert factor.log_det == pytest.approx(np.linalg.slogdet(L)[1], abs=1e-4)


@quick
@given(st.integers(1, 30), st.floats(0, 1), st.booleans(), st.integers(0, 99))
def test_masks_act_like_their_matrices(size, share, is_shuffled, seed):
    rng = np.random.default_rng(seed)
    matrix = np.diag(rng.standard_normal(size))[rng.random(size) <= share]
    matrix = rng.permutation(matrix) if is_shuffled else matrix
    readout = Readout.of(csr_array(matrix))
    x, y = rng.standard_normal((2, size)), rng.standard_normal((2, len(matrix)))
    np.testing.assert_allclose(readout.apply(x), x @ matrix.T)
    np.testing.assert_allclose(readout.transpose(y), y @ matrix)


@pytest.mark.parametrize(
    "space",
    [
        ift.RGSpace((9, 14), periodic=(True, False)),
        ift.RGSpace((8, 11), periodic=True),
        ift.ProductSpace(ift.RGSpace((5, 6)), ift.RGSpace(7, periodic=True)),
        ift.HPSpace(4),
        ift.GLSpace(9),
    ],
    ids=repr,
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_filter_that_skips_empty_waves_is_the_same_filter(space, dtype):
    values = np.random.default_rng(0).standard_normal((2, *space.shape))
    for modes in space.modes(), space.eigenmodes:
        power = modes.evaluate([lambda k: (k < 2.6) / (1 + k)] * len(space.factors))
        found = modes.filter(power, dtype)(values)
        expected = modes.synthesize(power * modes.project(values))
        assert found.dtype == dtype
        assert np.abs(found - expected).max() < 100 * np.finfo(dtype).eps * np.abs(expected).max()


@pytest.mark.parametrize("scale", [1e-30, 1.0, 1e30])
@pytest.mark.parametrize("sigma", [1e-4, 5e-4, 1.0])
def test_single_precision_keeps_the_tolerance_in_any_units(scale, sigma):
    R = holed(ift.RGSpace((41, 40)))
    wiener = filter_for(R, sigma, scale)
    assert WorkingModel.fits_single_precision(wiener.solver.model) == (sigma > 1e-4)
    data = R(wiener.S.sample(0)) + ift.Noise(R.target, scale * sigma).sample(1)
    exact = filter_for(R, sigma, scale, method="dense")(data)
    assert (wiener(data) - exact).norm() < 1e-3 * exact.norm()


@pytest.mark.parametrize("coverage", ["holes", "points"])
def test_steps_stay_level_as_the_resolution_rises(coverage):
    positions, steps = np.random.default_rng(0).random((3000, 2)), []
    for size in 64, 256:
        space = ift.RGSpace((size, size))
        R = holed(space) if coverage == "holes" else ift.Interpolation(space, positions)
        # Smaller cells are noisier, so that the sky is seen equally well.
        wiener = filter_for(R, 0.1 * size / 64 if coverage == "holes" else 0.1)
        model, rng = wiener.solver.model, np.random.default_rng(1)
        data = model.simulated(model.prior.sample(1, rng), rng)
        steps.append(wiener.solver.solve(data).iterations)
    assert 0 < steps[1] <= 1.5 * steps[0]


def test_the_dense_route_rescues_precise_data_on_a_very_smooth_field():
    space = ift.RGSpace((56, 56))
    R = ift.Mask(space, np.random.default_rng(0).random(space.shape) < 0.7)
    S, N = ift.Covariance(space, lambda k: 0.075 * np.exp(-(k**2) / 4)), ift.Noise(R.target, 1e-4)
    data = R(S.sample(0)) + N.sample(1)
    found, exact = (
        ift.WienerFilter(R, N, S, method=m).posterior(data, 0) for m in ("auto", "dense")
    )
    assert (found.mean - exact.mean).norm() < 1e-3 * exact.mean.norm()
    assert (found.samples(10) - exact.mean).values.std() < 2 * exact.std.values.max()


@pytest.mark.parametrize("exposure", [0.0, 1e-40])
def test_a_blind_response_leaves_the_prior(exposure):
    R = ift.Exposure(ift.RGSpace((48, 48)), exposure)
    wiener = filter_for(R, 1.0)
    posterior = wiener.posterior(np.ones(R.target.shape), 0)
    expected = wiener.S(R.adjoint(1.0))
    assert (posterior.mean - expected).norm() <= 1e-3 * expected.norm()
    assert np.allclose(posterior.std.values**2, wiener.S.diagonal().values, rtol=0.25)
