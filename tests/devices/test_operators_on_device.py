"""Fields and operators give NumPy's results on a device, and stay there."""

import gc
import pickle
import subprocess
import sys
import weakref

import numpy as np
import pytest
from examples import SPACES, covariance, smooth
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import fft as scipy_fft
from scipy import sparse, special

import ift
from ift.operators.pointwise import _PARTIALS
from ift.solvers.readout import Readout
from ift.spaces import fft
from ift.spaces.arrays import flattened
from ift.testing import check_operator, random_field

GRIDS = {
    name: SPACES[name]
    for name in ("line", "circle", "image", "torus", "cylinder", "cube", "points", "channels×line")
} | {"line×circle": ift.ProductSpace(ift.RGSpace(6), ift.RGSpace(5, periodic=True))}
IMAGE = GRIDS["image"]


def uniform(*shape):
    return np.random.default_rng(1).uniform(0.1, 0.9, shape)


def long_range(k):
    return (1 + 400 * k**2) ** -2.0


def on_any_space(space, put):
    """`put` moves the arrays that the constructors are given."""
    weights = uniform(*space.shape)
    S, N = covariance(space), ift.Noise(space, put(weights))
    R, H = ift.Mask(space, put(weights > 0.4)), ift.HarmonicTransform(space)
    return {
        "identity": ift.Identity(space),
        "diagonal": ift.Diagonal(ift.Field(space, put(weights))),
        "complex diagonal": ift.Diagonal(ift.Field(H.target, put(weights + 2j))),
        "noise": N,
        "noise inverse": N.inverse,
        "exposure": ift.Exposure(space, put(weights)),
        "mask": R,
        "nothing seen": ift.Mask(space, put(weights > 1)),
        "covariance": S,
        "root": S.sqrt,
        "long root": covariance(space, long_range).sqrt,
        "root of a sum": (2 * S + N).sqrt,
        "transfer": ift.Convolution(space, transfer=[smooth] * len(space.factors)),
        "transform": H,
        "algebra": np.float64(3) * R.adjoint @ R @ S - N / 2,
        "stack": ift.concatenate([R, S]),
        "dense": ift.MatrixOperator(put(uniform(3, space.size) + 1j), space),
    }


def on_an_image(put):
    points, H = uniform(30, 2) * IMAGE.lengths, ift.HarmonicTransform(IMAGE)
    blur = ift.Convolution(IMAGE, put(uniform(3, 4)))
    return {
        "interpolation": ift.Interpolation(IMAGE, put(points)),
        "boxes": ift.Integration(IMAGE, put(np.stack([points / 2, points], axis=1))),
        "maps": ift.Integration(IMAGE, put(uniform(3, *IMAGE.shape) > 0.5)),
        "lines": ift.LineOfSight(IMAGE, put(points[0]), put(points[1:])),
        "weights": blur,
        "kernel": ift.Convolution(IMAGE, lambda r: np.exp(-50 * r**2)),
        "on a factor": ift.OnFactor(ift.ProductSpace(IMAGE, ift.DataSpace(2)), blur),
        "band": ift.BandProjection(IMAGE, 1, 4),
        "inverse transform": H.inverse,
        "complex multiple": 2j * H,
        "complex noise": ift.Noise(H.target, 2.0).sqrt,
    }


@pytest.fixture
def assert_stays(send, fetch, transfers):
    """Compares a map of arrays with itself on the host, and counts a second call's transfers."""

    def check(function, values, on_host=None, tolerance=1e-12):
        expected, there = np.asarray((on_host or function)(values)), send(values)
        function(there)
        transfers.clear()
        result = function(there)
        assert max(transfers, default=0) <= 1
        assert fetch(result).dtype == expected.dtype
        assert fetch(result).shape == expected.shape
        scale = np.abs(expected * 1.0).max(initial=0)
        assert_allclose(fetch(result), expected, rtol=0, atol=tolerance * scale)
        assert_array_equal(fetch(there), values)

    return check


def assert_all_stay(operators, host_operators, assert_stays):
    for name, op in operators.items():
        twin = host_operators[name]
        for there, here in ((op, twin), (op.adjoint, twin.adjoint)):
            x = random_field(here.domain, 0).values
            for values in (x, np.stack([x, x**2])[:, None]):
                assert_stays(lambda x, f=there: f(x).values, values, lambda x, f=here: f(x).values)


@pytest.mark.parametrize("name", GRIDS)
def test_linear_operators(name, send, assert_stays):
    space = GRIDS[name]
    assert_all_stay(on_any_space(space, send), on_any_space(space, np.array), assert_stays)


def test_responses_and_convolutions(send, assert_stays):
    assert_all_stay(on_an_image(send), on_an_image(np.array), assert_stays)


def test_real_operators_take_complex_fields(assert_stays):
    operators = on_any_space(IMAGE, np.array) | on_an_image(np.array)
    for name in ("covariance", "root", "mask", "weights", "interpolation", "band"):
        op = operators[name]
        assert_stays(lambda x, op=op: op(x).values, np.exp(5j * uniform(*op.domain.shape)))


@pytest.mark.parametrize("name", GRIDS)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-5)])
def test_modes(name, dtype, tolerance, assert_stays):
    space = GRIDS[name]
    spectra = [long_range] * len(space.factors)
    for modes in (space.eigenmodes, space.modes(), space.modes(*spectra)):
        for function, shape in (
            (modes.filter(modes.evaluate(spectra), dtype), modes.cells),
            (modes.project, modes.cells),
            (modes.synthesize, modes.shape),
        ):
            rows = uniform(2, np.prod(shape)).astype(dtype)
            assert_stays(flattened(function, shape), rows, tolerance=tolerance)


@given(shape=st.lists(st.integers(1, 7), min_size=1, max_size=3), data=st.data())
def test_cosine_and_hartley_transforms_against_scipy(shape, data, send, fetch):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    x = uniform(*shape)
    for forward, kind in ((True, 2), (False, 3)):
        expected = scipy_fft.dct(x, kind, axis=axis, norm="ortho")
        assert_allclose(fetch(fft.cosine(send(x), [axis], forward)), expected, atol=1e-13)
    expected = ((1 + 1j) * scipy_fft.fft(x, axis=axis)).real
    assert_allclose(fetch(fft.hartley(send(x), [axis])), expected, atol=1e-13)


@given(
    shape=st.tuples(st.integers(0, 12), st.integers(0, 12)),
    is_selection=st.booleans(),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_sparse_maps_against_the_dense_matrix(shape, is_selection, dtype, send, fetch):
    # The rows run from empty to full.
    dense = uniform(*shape) * (uniform(*shape) < np.linspace(0, 1, shape[0])[:, None])
    dense = (np.diag(uniform(shape[1]))[:: shape[0] + 1] if is_selection else dense).astype(dtype)
    readout = Readout.of(sparse.csr_array(dense))
    for function, matrix in ((readout.apply, dense.T), (readout.transpose, dense)):
        rows = uniform(3, len(matrix)).astype(dtype)
        result = fetch(function(send(rows)))
        assert result.dtype == dtype
        assert_allclose(result, rows @ matrix, rtol=20 * np.finfo(dtype).eps)


FIELD_FORMULAS = {
    "arithmetic": lambda f: -((2 * f + 1) ** 2) / (f[0] - np.float64(3)),
    "ufuncs": lambda f: np.exp(f) + np.arcsin(f) * np.hypot(f, 1),
    "flags": lambda f: ((f > 0.3) * ~(f > 0.7) + (f < 0.2)) * f,
    "complex": lambda f: (f + 1j * f**2).conj().imag + f.imag + abs(1j * f).real,
    "normalised": lambda f: f[1] / f[1].norm(),
    "vdot": lambda f: (1j * f).vdot(f[0]),
    "volume": lambda f: (f > 0.5).integrate(),
    "one factor": lambda f: f.integrate(0),
    "members": lambda f: sum(f) + f[-1],
    "constant": lambda f: ift.Field(f.space, f[0].integrate()),
    "finite": lambda f: f.finite_values(),
}


@pytest.mark.parametrize("formula", FIELD_FORMULAS)
@pytest.mark.parametrize("name", ["cylinder", "line×circle"])
def test_fields(name, formula, assert_stays):
    def function(values):
        result = FIELD_FORMULAS[formula](ift.Field(GRIDS[name], values))
        return result.values if isinstance(result, ift.Field) else result

    assert_stays(function, uniform(3, *GRIDS[name].shape))


def test_host_fields_join_device_fields(send, fetch):
    values = uniform(4, *IMAGE.shape)
    here, there = ift.Field(IMAGE, values), ift.Field(IMAGE, send(values))
    for result in (here * there, there * here, values * there, there * there.values):
        assert_array_equal(fetch(result.values), values**2)
    assert_allclose(fetch(here.vdot(there)), here.norm() ** 2)
    for index in (slice(1, None), [2, 0], (None, 1), np.arange(4) > 1):
        assert_array_equal(fetch(there[index].values), values[index])
    assert fetch(ift.Field(IMAGE, send(values.astype(np.float32))).values).dtype == np.float64
    scaled = ift.Identity(IMAGE) / there[0].norm()
    assert_allclose(fetch(scaled(there).values), values / here[0].norm())
    assert fetch(scaled(there[:0]).values).shape == (0, *IMAGE.shape)


def test_what_fields_do_through_the_host(send, fetch):
    values = uniform(*IMAGE.shape)
    here, there = ift.Field(IMAGE, values), ift.Field(IMAGE, send(values))
    assert_array_equal(there.to_host().values, values)
    assert_array_equal(np.asarray(there), values)
    assert_allclose(there.power_spectrum().power, here.power_spectrum().power)
    assert fetch(np.max(there)) == values.max()
    for function in (
        special.expit,
        lambda f: np.modf(3 * f)[1],
        lambda f: f.smooth(0.1),
        lambda f: f.resample(IMAGE.refined(2)),
    ):
        assert_allclose(fetch(function(there).values), function(here).values)
    assert str(there.values.device) in repr(there)
    assert there._repr_html_() == here._repr_html_()


def test_bad_input_on_a_device_is_named(send):
    values = uniform(*IMAGE.shape)
    values[2, 3] = np.nan
    for build in (ift.Noise, ift.Exposure, ift.Mask, lambda *x: ift.Diagonal(ift.Field(*x))):
        with pytest.raises(ValueError, match=r"first is nan at index \(2, 3\)"):
            build(IMAGE, send(values * 0 + 1))
    with pytest.raises(ValueError, match="do not fit"):
        covariance(IMAGE)(send(values.T))


def test_pointwise_maps_and_their_jacobians(send, assert_stays):
    inner = ift.Pointwise(IMAGE, lambda x: x**2 + np.tanh(x), lambda x: 2 * x + np.cosh(x) ** -2)
    constant = uniform(*IMAGE.shape)[::-1]
    models = [np.exp(covariance(IMAGE)) * send(constant), inner / ift.Field(IMAGE, send(constant))]
    for ufunc in _PARTIALS:
        if ufunc.__name__ in dir(np):
            models.append(ufunc(inner) if ufunc.nin == 1 else ufunc(inner, 2.0))
    for model in models:
        assert_stays(lambda x, f=model: f(x).values, uniform(2, *IMAGE.shape))
        assert_stays(lambda x, f=model: f.linearize(x)[1].adjoint(x).values, uniform(*IMAGE.shape))


def test_named_unknowns(assert_stays):
    model = ift.Unknown("gain") * np.exp(ift.Unknown("s", IMAGE))

    def gradient(x):
        value, jacobian = model.linearize(x)
        return jacobian.adjoint(value).values

    assert_stays(gradient, uniform(model.domain.size))


def test_host_only_maps_send_their_results_back(send, transfers):
    sphere, line = SPACES["healpix"], GRIDS["line"]
    for op in (
        ift.HarmonicTransform(sphere),
        ift.Convolution(sphere, transfer=smooth),
        covariance(SPACES["sphere×energy"]),
        ift.Interferometer(IMAGE, send(uniform(20, 2)), send(uniform(*IMAGE.shape))),
        ift.FunctionOperator(line, line, np.cumsum, lambda y: np.cumsum(y[::-1])[::-1]),
        ift.from_scipy(uniform(3, 5)),
        ift.Pointwise(line, lambda x: np.where(x > 0, x, x**2)),
        special.ndtr(ift.Identity(line)),
    ):
        x = send(random_field(op.domain, 0).values)
        check_operator(op, x)
        transfers.clear()
        op(x)
        assert op.domain.size in transfers


def test_check_operator_finds_a_map_that_leaves_the_device(send):
    class Leaves(ift.Operator):
        def apply(self, x):
            return ift.Field(self.domain, x).to_host().values

        def jacobian(self, x):
            return ift.Identity(self.domain)

    with pytest.raises(AssertionError, match="not on the input's device"):
        check_operator(Leaves(IMAGE), send(uniform(*IMAGE.shape)))


def test_a_pickle_holds_no_device_array(send):
    x = uniform(*IMAGE.shape)
    op = ift.Mask(IMAGE, x > 0.5) @ ift.Diagonal(ift.Field(IMAGE, send(x)))
    op.adjoint(op(send(x)))
    stored = pickle.dumps(op)
    assert b"array_api_strict" not in stored and b"cupy" not in stored
    assert_array_equal(pickle.loads(stored)(x).values, x[x > 0.5] ** 2)


def test_numpy_programs_import_no_array_api_library():
    program = (
        "import sys, ift; s = ift.RGSpace(8); (2 * ift.Covariance(s, lambda k: 1 / (1 + k**4)))"
        ".sample(0).norm(); assert 'array_api_compat' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_operators_are_freed_without_the_garbage_collector():
    gc.disable()
    try:
        S, N = covariance(IMAGE), ift.Noise(IMAGE, 1.0)
        R = ift.Mask(IMAGE, uniform(*IMAGE.shape) > 0.5)
        R.adjoint(R(S.adjoint(N.adjoint(S.sample(0)))))
        D = (ift.Covariance(IMAGE, smooth).inverse + R.adjoint @ R).inverse
        references = [weakref.ref(op) for op in (S, N, R, D)]
        del S, N, R, D
        assert [reference() for reference in references] == [None] * 4
    finally:
        gc.enable()
