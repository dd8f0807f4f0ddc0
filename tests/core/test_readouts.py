"""The solvers' sparse matrices, bins and random numbers, against dense algebra and plain loops."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import ift
from ift import runtime
from ift.solvers.draws import random_normals, random_signs
from ift.solvers.readout import Selection
from ift.spaces.bins import Bins

SPACES = [ift.RGSpace((3, 5), (0.3, 2.0)), ift.GLSpace(3), ift.DataSpace(7)]
KINDS = ["mask", "diagonal", "noise", "whiten", "multiple", "matrix"]


def link(kind, space, rng):
    values = rng.uniform(0.5, 2, space.shape)
    if kind == "matrix":
        entries = rng.standard_normal((4, space.size))
        return ift.MatrixOperator(csr_array(entries * (entries > 0.3)), space)
    return {
        "mask": lambda: ift.Mask(space, values > 0.9),
        "diagonal": lambda: ift.Diagonal(ift.Field(space, values - 1)),
        "noise": lambda: ift.Noise(space, 3.0),
        "whiten": lambda: ift.Noise(space, values).inverse.sqrt.adjoint,
        "multiple": lambda: -2 * ift.Identity(space),
    }[kind]()


@given(
    st.sampled_from(SPACES),
    st.lists(st.sampled_from(KINDS), min_size=1, max_size=4),
    st.integers(0, 99),
)
def test_the_readout_of_a_chain_is_its_matrix(space, kinds, seed):
    rng, chain, matrix = np.random.default_rng(seed), ift.Identity(space), np.eye(space.size)
    for kind in kinds:
        op = link(kind, chain.target, rng)
        chain, matrix = op @ chain, op.matrix() @ matrix
    readout = (1.5 * chain).readout
    assert isinstance(readout, Selection) or "matrix" in kinds
    assert_allclose(readout.matrix.toarray(), 1.5 * matrix, atol=1e-12)
    assert_allclose(readout.apply(np.eye(space.size)).T, 1.5 * matrix, atol=1e-12)
    assert_allclose(readout.transpose(np.eye(len(matrix))), 1.5 * matrix, atol=1e-12)
    sizes = np.abs(1.5 * matrix)
    assert_allclose(readout.cell_weights(), sizes.T @ sizes.sum(axis=1), atol=1e-12)


def test_a_mask_keeps_a_nan_to_its_own_cell():
    R = ift.Mask(ift.RGSpace(4), [True, False, True, False])
    assert_array_equal(R([1, np.nan, 2, np.nan]).values, [1, 2])
    assert_array_equal(R.adjoint([np.nan, 1]).values, [np.nan, 0, 4, 0])


def test_operators_share_no_array_with_their_callers():
    space, values, flags = ift.RGSpace(4), np.full(4, 2.0), np.ones(4, bool)
    operators = ift.Diagonal(ift.Field(space, values)), ift.Noise(space, values)
    mask, x = ift.Mask(space, flags), np.ones(4)
    values[:], flags[:] = 0, False
    assert_allclose([op(x).values for op in operators], [[2] * 4, [1] * 4])
    assert not np.shares_memory(mask(x).values, x)
    assert_array_equal(mask(x).values, x)


@pytest.mark.parametrize("is_complex", [False, True])
def test_one_sigma_and_an_array_of_it_give_one_evidence(is_complex):
    space = ift.RGSpace(6, periodic=True)
    R = ift.HarmonicTransform(space) if is_complex else ift.Identity(space)
    S, d = ift.Covariance(space, lambda k: 1 / (1 + k**2)), R(np.arange(6.0))
    one, many = (
        ift.WienerFilter(R, ift.Noise(R.target, sigma), S).posterior(d).log_evidence
        for sigma in (0.3, np.full(6, 0.3))
    )
    assert one == pytest.approx(many)


@given(st.lists(st.integers(-3, 3), min_size=1, max_size=20))
def test_bins_against_a_loop(labels):
    labels, values = np.array(labels), np.arange(len(labels)) ** 2.0
    bins = Bins(labels)
    assert_allclose(bins.mean(values), [values[labels == i].mean() for i in sorted(set(labels))])
    assert_array_equal(bins.spread(np.unique(labels)), labels)


@pytest.mark.parametrize("draw", [random_normals, random_signs])
def test_large_draws_are_white_whatever_the_threads(draw, monkeypatch):
    found = []
    for threads in 1, 3:
        monkeypatch.setattr(runtime, "_threads", threads)
        found.append(draw(np.random.default_rng(0), (4, 1 << 18)))
    assert_array_equal(*found)
    assert_allclose(found[0] @ found[0].T / (1 << 18), np.eye(4), atol=0.012)


def test_threads_keep_the_order_hand_on_errors_and_do_not_multiply(monkeypatch):
    monkeypatch.setattr(runtime, "_threads", 3)
    found = runtime.in_threads(lambda job: (job, runtime.threads_for(1 << 30)), range(50))
    assert found == [(job, 1) for job in range(50)]
    with pytest.raises(ZeroDivisionError):
        runtime.in_threads(lambda job: 1 / (job - 40), range(50))
    assert runtime.threads_for(1 << 30) == 3


def test_set_threads_restores_a_pool_that_another_library_has_shrunk():
    from ducc0.misc import resize_thread_pool, thread_pool_size

    before = runtime.threads_for(1 << 30)
    resize_thread_pool(1)
    ift.set_threads(2)
    found = thread_pool_size()
    ift.set_threads(before)
    assert found == 2


@pytest.mark.parametrize("sky", [ift.HPSpace(4), ift.GLSpace(8)])
def test_a_filter_within_some_rings_is_the_whole_filter_there(sky):
    seen = (np.abs(sky.coordinates()[0] - 1) < 0.5) * 1.0
    modes, values = sky.eigenmodes, np.random.default_rng(0).random((2, *sky.shape)) * seen
    power = modes.evaluate([lambda l: 1 / (1 + l**2)])
    found = modes.within(seen.ravel()).filter(power)(values)
    assert_allclose(found, seen * modes.synthesize(power * modes.project(values)), atol=1e-12)


def test_a_table_gives_the_spectrum_of_a_large_grid():
    modes, spectra = ift.RGSpace((400, 500)).eigenmodes, [lambda k: (1 + k**2) ** -2]
    assert_allclose(modes.look_up(spectra, None), modes.evaluate(spectra), rtol=3e-4)


def test_a_covariance_keeps_its_own_copy_of_a_stored_spectrum():
    stored = np.ones(36)
    S = ift.Covariance(ift.HPSpace(2), lambda l: stored)
    stored *= -100
    assert_allclose(S.diagonal().values, 36 / (4 * np.pi))


def test_messages_count_the_cells_that_one_number_stands_for():
    space = ift.RGSpace((3, 4))
    with pytest.raises(ift.SolveError, match=r"12 of 12 entries .* at index \(0, 0\)"):
        _ = (0 * ift.Identity(space)).inverse
    with pytest.raises(ValueError, match="12 of 12 values of σ"):
        ift.Noise(space, -1)
    with pytest.raises(TypeError, match="not a batch"):
        ift.Noise(space, np.broadcast_to(2.0, (5, 3, 4)))
