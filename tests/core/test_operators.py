import healpy
import numpy as np
import pytest
from examples import SPACES, covariance, relative_error, smooth
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import signal
from scipy.sparse.linalg import aslinearoperator, cg

import ift
from ift.testing import check_operator, random_field


def gaussian(width):
    return lambda r: np.exp(-0.5 * (r / width) ** 2)


def operators_on(space):
    rng = np.random.default_rng(0)
    S, H = covariance(space), ift.HarmonicTransform(space)
    R = ift.Mask(space, rng.random(space.shape) < 0.6)
    N = ift.Noise(space, 0.5 + rng.random(space.shape))
    A = ift.MatrixOperator(rng.standard_normal((7, space.size)), space)
    F = ift.MatrixOperator(rng.standard_normal((5, 2 * space.size)).view(complex), space)
    yield from (ift.Identity(space), ift.Diagonal(random_field(space, 1)), N, N.sqrt, S, S.sqrt)
    yield from (
        H,
        H.adjoint,
        R,
        R.adjoint,
        A,
        F,
        F.adjoint,
        1j * F,
        ift.from_scipy(A.to_scipy(), space),
    )
    yield from (R @ S @ R.adjoint, 2 * S + N, S - N / 3, -(R @ N), F.adjoint @ F, (S + N).inverse)
    yield ift.Convolution(space, transfer=[smooth] * len(space.factors))
    yield ift.FunctionOperator(space, ift.DataSpace(()), np.sum, lambda y: np.full(space.shape, y))
    yield ift.Noise(H.target, 2.0)
    yield ift.Exposure(space, rng.random(space.shape))
    yield ift.Integration(space, rng.random((3, *space.shape)) < 0.3)
    yield (S.inverse + R.adjoint @ R).inverse
    yield ift.WienerFilter(R, ift.Noise(R.target, 0.3), S, mean=1.0)
    last = space.factors[-1]
    yield ift.OnFactor(space, ift.HarmonicTransform(last), -1)
    yield ift.OnFactor(
        space, ift.Mask(space.factors[0], rng.random(space.factors[0].shape) < 0.7), 0
    )
    yield ift.OnFactor(space, ift.BandProjection(last, 0, 2.5), -1)
    if all(isinstance(factor, ift.RGSpace | ift.HPSpace | ift.GLSpace) for factor in space.factors):
        yield ift.Interpolation(space, (space.positions()[:-1:3] + space.positions()[1::3]) / 2)
        yield ift.OnFactor(space, ift.Convolution(last, gaussian(0.2)), -1)
    if isinstance(space, ift.RGSpace):
        yield ift.Convolution(space, rng.random((3, 4, 2)[: space.ndim]))


@pytest.mark.parametrize("space", SPACES.values(), ids=SPACES)
def test_every_operator_keeps_its_contract_on_every_space(space):
    for op in operators_on(space):
        try:
            check_operator(op, tolerance=1e-5 if "inverse" in repr(op) else 1e-8)
        except AssertionError as error:
            raise AssertionError(f"{op!r}: {error}") from error


class Square(ift.Operator):
    slope = 2

    def apply(self, x):
        return x**2

    def jacobian(self, x):
        return ift.Diagonal(self.slope * x)


def test_chains_and_sums_of_non_linear_operators_have_jacobians():
    space = SPACES["gauss-legendre"]
    S, square = covariance(space), Square(space)
    check_operator(ift.HarmonicTransform(space) @ (3 * square @ S - square + S))


def test_the_check_names_each_kind_of_fault():
    space, points = SPACES["gauss-legendre"], ift.DataSpace((7, 13))

    def doubling_in_place(x):
        x *= 2
        return x

    wrong_slope = Square(space)
    wrong_slope.slope = 2.01
    faults = {
        "adjoint is wrong": ift.FunctionOperator(
            space, points, lambda x: x, lambda y: y / space.weights
        ),
        "not linear": ift.FunctionOperator(space, space, lambda x: x + 1, lambda y: y),
        "changes its input": ift.FunctionOperator(space, space, doubling_in_place, lambda y: 2 * y),
        "batch differs": ift.FunctionOperator(space, space, np.flipud, np.flipud, batched=True),
        "finite differences": wrong_slope,
    }
    for message, op in faults.items():
        with pytest.raises(AssertionError, match=message):
            check_operator(op)


@pytest.mark.parametrize("space", [*SPACES.values(), ift.DataSpace(6, is_complex=True)])
def test_noise_gives_chi_squared_on_every_space(space):
    sigma = 0.5 + np.random.default_rng(0).random(space.shape)
    N, r = ift.Noise(space, sigma), random_field(space, 1)
    assert r.vdot(N.inverse(r)) == pytest.approx(np.sum(abs(r.values / sigma) ** 2))
    assert_allclose(N.diagonal(), sigma**2)
    assert_allclose(N.sample(0, 4000).values.real.std(axis=0), sigma, rtol=0.06)


@pytest.mark.parametrize("bad", [0, -1, np.nan, np.inf])
def test_impossible_sigmas_are_counted_and_the_first_is_named(bad):
    with pytest.raises(ValueError, match=r"2 of 5 values of σ.*at index 1"):
        ift.Noise(ift.DataSpace(5), [1, bad, 1, bad, 1])


def test_mask_keeps_cells_in_c_order():
    R = ift.Mask(ift.RGSpace((2, 3)), [[0, 1, 1], [1, 0, 0]])
    assert_allclose(R(np.arange(6).reshape(2, 3)), [1, 2, 3])
    with pytest.raises(ValueError, match="true or false"):
        ift.Mask(ift.RGSpace(2), [0.5, 1])


@given(st.lists(st.tuples(st.floats(1, 2.5), st.floats(-2, 0)), min_size=1, max_size=9))
def test_interpolation_is_exact_for_planes_up_to_the_edges(points):
    space = ift.RGSpace((5, 8), (0.3, 0.25), origin=(1, -2))
    y, x = space.coordinates()
    assert_allclose(ift.Interpolation(space, points)(2 * y - x + 1), np.dot(points, [2, -1]) + 1)


def test_interpolation_wraps_periodic_axes_and_refuses_points_past_open_ones():
    assert_allclose(
        ift.Interpolation(ift.RGSpace(4, periodic=True), [0, 1.125])([1, 0, 0, 3]), [2, 1]
    )
    with pytest.raises(ValueError, match=r"1 of 2 positions lie outside.*index 1"):
        ift.Interpolation(ift.RGSpace(4), [0.5, 1.01])


@pytest.mark.parametrize("space", [ift.HPSpace(32), ift.GLSpace(64)])
def test_interpolation_on_the_sphere(space):
    points = np.random.default_rng(0).uniform([0.1, -1], [3, 7], (50, 2))

    def sky(theta, phi):
        return np.sin(theta) * np.cos(phi) + np.cos(theta)

    assert_allclose(
        ift.Interpolation(space, points)(sky(*space.coordinates())), sky(*points.T), atol=3e-3
    )


@given(
    cells=st.integers(1, 50), corners=st.lists(st.floats(0, 2), min_size=4, max_size=4, unique=True)
)
def test_a_plot_keeps_its_area_on_any_grid(cells, corners):
    box = np.sort(np.reshape(corners, (2, 2)), axis=0)
    space = ift.RGSpace((cells, 7), (2 / cells, 2 / 7))
    assert_allclose(ift.Integration(space, [box])(3.0), 3 * np.prod(box[1] - box[0]), atol=1e-4)


@pytest.mark.parametrize(
    ("pixels", "space"),
    [(ift.RGSpace((4, 6)), ift.RGSpace((12, 24))), (ift.HPSpace(2), ift.HPSpace(8))],
)
def test_detector_pixels_add_up_the_cells_in_them(pixels, space):
    density = random_field(space, 0)
    if isinstance(space, ift.HPSpace):
        means = healpy.ud_grade(density.values, 2)
    else:
        means = density.values.reshape(4, 3, 6, 4).mean(axis=(1, 3))
    assert_allclose(ift.Integration(space, pixels)(density), ift.Exposure(pixels, 1.0)(means))


def test_impossible_plots_and_exposures_are_refused():
    space = ift.RGSpace(8)
    with pytest.raises(ValueError, match="1 of 2 regions reach outside"):
        ift.Integration(space, [[0, 0.5], [0.5, 1.2]])
    with pytest.raises(ValueError, match="low corner"):
        ift.Integration(space, [[0.5, 0.2]])
    with pytest.raises(ValueError, match="exposures are negative"):
        ift.Exposure(space, -1)


@pytest.mark.parametrize(("periodic", "boundary"), [(False, "fill"), (True, "wrap")])
def test_an_array_kernel_is_scipys_convolution(periodic, boundary):
    rng = np.random.default_rng(0)
    image, psf = rng.random((11, 14)), rng.random((5, 7))
    found = ift.Convolution(ift.RGSpace(image.shape, periodic=periodic), psf)(image)
    assert_allclose(found, signal.convolve2d(image, psf, "same", boundary))


def test_a_kernel_of_even_size_shifts_nothing():
    space = ift.RGSpace((15, 15), 1.0, origin=-0.5)
    spike = np.zeros(space.shape)
    spike[6, 8] = 1
    blurred = ift.Convolution(space, np.ones((4, 2)))(spike)
    assert blurred.integrate() == pytest.approx(8)
    assert_allclose([(blurred * axis).integrate() / 8 for axis in space.coordinates()], [6, 8])


@pytest.mark.parametrize("width", [0.05, 0.4, 3.0])
def test_kernel_and_transfer_agree_with_the_closed_form_in_any_box(width):
    space = ift.RGSpace((40, 50))
    spike = np.zeros(space.shape)
    spike[2, 3] = 1 / space.weights[0, 0]
    r = space.distance(space.positions(), space.positions()[103]).reshape(space.shape)
    expected = gaussian(width)(r) / (2 * np.pi * width**2)
    by_transfer = ift.Convolution(space, transfer=gaussian(1 / (2 * np.pi * width)))
    for op in (ift.Convolution(space, gaussian(width)), by_transfer):
        assert relative_error(op(spike), expected) < 1e-3


def test_a_beam_on_the_sphere_is_healpys():
    space, width = ift.HPSpace(16), 0.15
    sky = covariance(space).sample(0)
    expected = healpy.smoothing(sky.values, sigma=width)
    assert relative_error(ift.Convolution(space, gaussian(width))(sky), expected) < 2e-3
    assert_allclose(ift.Convolution(space, gaussian(0.03))(1.0), 1, atol=1e-10)


def test_a_disc_keeps_its_rim_and_a_wide_kernel_its_flux():
    disc = ift.Convolution(ift.RGSpace(5, 1.0), lambda r: r <= 1)
    assert_allclose(disc([0, 0, 3, 0, 0]), [0, 1, 1, 1, 0], atol=1e-12)
    tube = ift.RGSpace((4, 200), 1.0, periodic=(True, False))
    assert ift.Convolution(tube, gaussian(10))(1.0).values[2, 100] == pytest.approx(1)


def test_wmap_smoothing_and_spectrum_match_the_references(data_folder):
    sky = ift.Field(ift.HPSpace(32), healpy.read_map(data_folder / "healpix/wmap_w.fits"))
    expected = healpy.read_map(data_folder / "healpix/wmap_w_smoothed_10deg.fits")
    assert relative_error(sky.smooth(np.radians(10) / np.sqrt(8 * np.log(2))), expected) < 3e-3
    assert (sky - sky.values.mean()).power_spectrum().power[10] == pytest.approx(
        1.23432e-3, rel=2e-3
    )


@pytest.mark.parametrize("name", ["torus", "image", "gauss-legendre"])
def test_bands_are_projections_that_add_up(name):
    space = SPACES[name]
    low, high = ift.BandProjection(space, 0, 2.5), ift.BandProjection(space, 2.5, np.inf)
    H = ift.HarmonicTransform(space)
    x = H.adjoint(H(random_field(space, 0)))
    assert_allclose(low(x) + high(x), x, atol=1e-10)
    assert_allclose(low(low(x)), low(x), atol=1e-10)
    assert low.trace() == pytest.approx(low.mode_count)


def test_probing_finds_diagonal_and_trace():
    space = ift.RGSpace((80, 80), 0.5)
    scale = ift.Field(space, 1 + space.coordinates()[0] / 40)
    op = ift.Diagonal(scale) @ covariance(space)
    exact = scale * covariance(space).diagonal()
    assert relative_error(op.diagonal(rng=0), exact) < 0.02
    assert op.trace(probes=8, rng=0) == pytest.approx(exact.integrate(), rel=0.01)


def test_scipy_can_solve_with_our_operators_and_we_with_its():
    space = SPACES["image"]
    op, x = covariance(space) + ift.Identity(space), random_field(space, 0)
    assert_allclose(
        cg(op.to_scipy(), op(x).values.ravel(), rtol=1e-10)[0], x.values.ravel(), atol=1e-8
    )
    assert_allclose(ift.from_scipy(aslinearoperator(op.matrix()), space, space)(x), op(x))


@pytest.mark.parametrize("kind", ["general", "indefinite", "wide", "tall"])
def test_any_inverse_agrees_with_the_pseudo_inverse(kind):
    rng = np.random.default_rng(0)
    matrix = rng.standard_normal({"wide": (9, 20), "tall": (20, 9)}.get(kind, (12, 12)))
    matrix = matrix + matrix.T if kind == "indefinite" else matrix
    y = matrix @ rng.standard_normal(matrix.shape[1])
    assert_allclose(ift.MatrixOperator(matrix).inverse(y), np.linalg.pinv(matrix) @ y, atol=1e-5)


def test_misuse_names_the_remedy():
    S, other = covariance(SPACES["line"]), covariance(SPACES["circle"])
    for action, message in [
        (lambda: S @ other, "expected RGSpace"),
        (lambda: S + other, "expected RGSpace"),
        (lambda: S(other.sample(0)), "input of Covariance"),
        (lambda: S * S, "a @ b"),
        (lambda: S + 1, "Identity"),
        (lambda: S.sample(0) * S, "Diagonal"),
        (lambda: ift.HarmonicTransform(S.domain).sample(0), "not known to be a covariance"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            action()
