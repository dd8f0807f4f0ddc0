import numpy as np
import pytest
from examples import SPACES, covariance, kernel_matrix, smooth
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import ift
from ift import priors
from ift.inference.spectrum_model import SpectrumModel
from ift.operators.latent_structure import fields_in
from ift.operators.pointwise import _PARTIALS, Spread
from ift.operators.unknowns import SCALAR, Reshape, Selection
from ift.testing import check_operator

LINE, SKY = SPACES["line"], SPACES["gauss-legendre"]


@pytest.mark.parametrize("ufunc", _PARTIALS, ids=lambda ufunc: ufunc.__name__)
def test_every_function_has_its_derivative(ufunc):
    operands = priors.Uniform("a", 0.2, 1.2, SKY), priors.Uniform("b", 0.2, 1.2)
    check_operator(ufunc(*operands[: ufunc.nin]))


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 4)), min_size=1, max_size=5))
def test_any_expression_has_numpys_value_and_the_right_jacobian(recipe):
    steps = [
        lambda x, y: x + y,
        lambda x, y: y - x,
        lambda x, y: y * x,
        lambda x, y: y / (1 + x**2),
        lambda x, y: np.sin(x) * y,
        lambda x, y: 2 ** np.tanh(x) - y,
    ]
    rng = np.random.default_rng(0)
    a, b, known = (ift.Field(LINE, rng.normal(size=LINE.shape)) for _ in range(3))
    models = [ift.Unknown("b", LINE), ift.Unknown("c"), known, 1.5, known.values]
    values = [b, 0.7, known, 1.5, known.values]
    model, value = ift.Unknown("a", LINE), a
    for step, operand in recipe:
        model, value = steps[step](model, models[operand]), steps[step](value, values[operand])
    np.testing.assert_allclose(model({"a": a, "b": b, "c": 0.7}).values, value.values, atol=1e-12)
    check_operator(model)


def test_operators_without_names_and_with_complex_values():
    S, phase = covariance(LINE), priors.Normal("phase", space=ift.DataSpace(40))
    fourier = ift.MatrixOperator(np.fft.fft(np.eye(40)), LINE)
    check_operator(S @ np.exp(S.sqrt) + S.sqrt)
    check_operator(np.exp(1j * phase) * (fourier @ priors.GaussianField("s", LINE, smooth)))
    check_operator(ift.Pointwise(LINE, np.arctan, lambda x: 1 / (1 + x**2)))
    check_operator(ift.Pointwise(LINE, special.erf) @ ift.Unknown("x", LINE))


def test_a_factor_spreads_over_its_product():
    space = SPACES["channels×line"]
    gain, level = (ift.Unknown(name, f) for name, f in zip("gl", space.factors, strict=True))
    model = gain * ift.Unknown("s", space) + level
    value = model({"g": [1, 2, 3], "s": 2.0, "l": np.arange(16)})
    np.testing.assert_allclose(value.values, np.add.outer([2, 4, 6], np.arange(16)))
    check_operator(model)
    check_operator(Selection(model.domain, gain.domain))
    check_operator(Reshape(space, ift.DataSpace(space.size)))
    for part in (SCALAR, *space.factors):
        check_operator(Spread(part, space))


@pytest.mark.parametrize("name", SPACES)
def test_fields_on_every_space(name):
    space = SPACES[name]
    known = priors.GaussianField("s", space, [smooth] * len(space.factors))
    root = known.linearize({"s": 0})[1].matrix()
    np.testing.assert_allclose(root @ root.T, kernel_matrix(covariance(space)), atol=1e-10)
    std, length = priors.LogNormal("std", 1, 0.3), priors.LogNormal("length", 0.3, 0.3)
    check_operator(priors.Matern("s", space, std, length, priors.Uniform("nu", 1, 3)))
    check_operator(np.tanh(priors.CorrelatedField("s", space) / 100))


def test_the_correlated_field_has_the_critical_filters_prior():
    field, model = priors.CorrelatedField("s", LINE, 2.0), SpectrumModel.around(LINE, 4.0, 3.0)
    spectrum = field.linearize(np.zeros(field.domain.shape))[1]
    _, k, log_power = next(iter(fields_in(spectrum))).bands[0]
    rng = np.random.default_rng(0)
    parameters = rng.multivariate_normal(
        model.prior_mean, np.linalg.inv(model.prior_precision), 4000
    )
    expected = np.log([model.curves[0].power(row, k) for row in parameters])
    found = log_power.sample(rng, 4000).values
    np.testing.assert_allclose(found.mean(axis=0), expected.mean(axis=0), atol=0.8)
    np.testing.assert_allclose(found.std(axis=0), expected.std(axis=0), rtol=0.06)


@pytest.mark.parametrize("space", [ift.RGSpace(200), ift.RGSpace((40, 40), 0.015)])
def test_the_matern_field_has_the_matern_kernel(space):
    J = priors.Matern("s", space, 2.0, 0.1, 1.5).linearize({"s": 0})[1]
    corner = np.eye(1, space.size).reshape(space.shape)
    r = np.sqrt(3) * space.distance(space.positions(), space.positions()[0]) / 0.1
    found = J.apply(J.apply_transpose(corner)).ravel()
    np.testing.assert_allclose(found, 4 * (1 + r) * np.exp(-r), atol=0.005)


@pytest.mark.parametrize(
    ("prior", "law"),
    [
        (priors.Normal("x", 1, 2, LINE), stats.norm(1, 2)),
        (priors.LogNormal("x", 3, 0.5, LINE), stats.lognorm(0.5, scale=3)),
        (priors.Uniform("x", -1, 4, LINE), stats.uniform(-1, 5)),
        (priors.InverseGamma("x", 1.5, 2, LINE), stats.invgamma(1.5, scale=2)),
    ],
)
def test_priors_map_quantiles_to_quantiles(prior, law):
    white = np.linspace(-5, 5, 40)
    np.testing.assert_allclose(prior({"x": white}).values, law.ppf(stats.norm.cdf(white)), 1e-7)
    check_operator(prior)


def test_single_numbers_and_priors_of_priors():
    check_operator(priors.InverseGamma("x", 2, 1))
    check_operator(priors.Normal("x", priors.Normal("m"), priors.LogNormal("s", 1, 1), SKY))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: ift.Unknown("a", LINE) + ift.Unknown("a", SKY), "two unknowns are named 'a'"),
        (lambda: ift.Unknown("a", LINE) * ift.Unknown("b", SKY), "cannot combine"),
        (lambda: ift.Unknown("a", LINE) * np.ones(3), "shape"),
        (lambda: ift.Unknown("a") + np.nan, "not finite"),
        (lambda: np.floor(ift.Unknown("a")), "Pointwise"),
        (lambda: ift.Unknown("a")({"b": 1}), r"no values .* \['a'\]"),
        (lambda: priors.LogNormal("a", -1, 1), "median must be positive"),
        (lambda: priors.Uniform("a", 2, 1), "high − low must be positive"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake()
