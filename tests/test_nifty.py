"""The conversions in docs/nifty.md, against NIFTy itself where that is installed."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ift

nifty = pytest.importorskip("nifty.cl")

SHAPE, DISTANCES = (8, 6), np.array([0.5, 0.25])
CELL, VOLUME = 0.125, 6.0
THEIRS = nifty.RGSpace(SHAPE, tuple(DISTANCES))
OURS = ift.RGSpace(SHAPE, DISTANCES, origin=-DISTANCES / 2, periodic=True)
VALUES = np.random.default_rng(0).standard_normal(SHAPE)
THEIR_FIELD, OUR_FIELD = nifty.makeField(THEIRS, VALUES), ift.Field(OURS, VALUES)


def spectrum(k):
    return (1 + k**2) ** -2.0


def test_scalar_products_and_integrals():
    assert_allclose(OUR_FIELD.vdot(OUR_FIELD), CELL * THEIR_FIELD.s_vdot(THEIR_FIELD))
    assert_allclose(OUR_FIELD.norm(), np.sqrt(CELL) * THEIR_FIELD.norm())
    assert_allclose(OUR_FIELD.integrate(), THEIR_FIELD.s_integrate())


def test_positions_edges_and_adjoints():
    positions = np.array([[0.3, 1.0, 3.7], [0.1, 1.3, 0.6]])
    theirs, ours = nifty.LinearInterpolator(THEIRS, positions), ift.Interpolation(OURS, positions.T)
    data = theirs(THEIR_FIELD)
    assert_allclose(ours(OUR_FIELD).values, data.asnumpy())
    back = theirs.adjoint(data).asnumpy()
    assert_allclose(ours.adjoint(data.asnumpy()).values, back / CELL, atol=1e-12)


@pytest.mark.parametrize(
    ("theirs", "ours", "divisor"),
    [
        (THEIRS, OURS, VOLUME),
        (nifty.HPSpace(4), ift.HPSpace(4, lmax=8), 4 * np.pi),
        (nifty.GLSpace(5), ift.GLSpace(4), 4 * np.pi),
    ],
)
def test_covariances(theirs, ours, divisor):
    harmonic = theirs.get_default_codomain()
    transform = nifty.HarmonicTransformOperator(harmonic, theirs)
    S = transform @ nifty.create_power_operator(harmonic, spectrum) @ transform.adjoint
    values = np.random.default_rng(1).standard_normal(ours.shape)
    expected = S(nifty.makeField(theirs, values.reshape(theirs.shape))).asnumpy()
    found = ift.Covariance(ours, lambda k: spectrum(k) / divisor)(values / ours.weights)
    assert_allclose(found.values.ravel(), expected.ravel(), atol=1e-12)


def test_fourier_transforms_and_measured_spectra():
    coefficients = nifty.FFTOperator(THEIRS)(THEIR_FIELD)
    assert_allclose(ift.HarmonicTransform(OURS)(OUR_FIELD).values, coefficients.asnumpy())
    power = nifty.power_analyze(coefficients).asnumpy()
    assert_allclose(OUR_FIELD.power_spectrum().power[:2], power[:2] / VOLUME)


def test_masks():
    flags = VALUES > 0
    kept = nifty.MaskOperator(nifty.makeField(THEIRS, flags))(THEIR_FIELD)
    assert_allclose(ift.Mask(OURS, ~flags)(OUR_FIELD).values, kept.asnumpy())


def test_log_normal_priors():
    theirs, spread = nifty.LognormalTransform(2.0, 1.0, "a", 0), np.sqrt(np.log(1.25))
    ours = ift.priors.LogNormal("a", 2 * np.exp(-(spread**2) / 2), spread)
    assert_allclose(ours({"a": 0.7}).values, theirs(nifty.full(theirs.domain, 0.7)).asnumpy())
