import numpy as np
import pytest
from astropy.io import fits
from matplotlib import pyplot
from matplotlib.backends.backend_agg import FigureCanvasAgg

import ift

SPACES = {
    ift.RGSpace(8): 1,
    ift.RGSpace((6, 8)): 1,
    ift.RGSpace((4, 5, 6)): 3,
    ift.RGSpace((2, 3, 4, 5)): 3,
    ift.DataSpace(5): 1,
    ift.HPSpace(2): 1,
    ift.GLSpace(4): 1,
    ift.RGSpace((6, 8)).harmonic: 1,
    ift.HPSpace(2).harmonic: 1,
    ift.ProductSpace(ift.RGSpace(4), ift.RGSpace(5)): 1,
    ift.ProductSpace(ift.HPSpace(1), ift.RGSpace(5)): 3,
}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def brightest(figure):
    """Where the first image is yellowest as drawn, from (0, 0) at lower left to (1, 1)."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    left, bottom, right, top = figure.axes[0].get_window_extent().extents.astype(int)
    picture = np.asarray(canvas.buffer_rgba())[::-1][bottom:top, left:right].astype(int)
    y, x = np.nonzero(picture[..., 0] - picture[..., 2] > 150)
    return x.mean() / (right - left), y.mean() / (top - bottom)


@pytest.mark.parametrize("space", SPACES, ids=repr)
def test_every_space_is_drawn_with_labels(tmp_path, space):
    field = ift.Field(space, np.random.default_rng(0).normal(size=space.shape))
    figure = ift.plot(field, tmp_path / "field.png")
    assert (tmp_path / "field.png").read_bytes().startswith(b"\x89PNG")
    assert len(figure.axes) == SPACES[space]
    for axes in figure.axes:
        assert axes.get_xlabel() and axes.get_ylabel()
        assert all(image.colorbar.ax.get_ylabel() for image in axes.images)
    assert not pyplot.get_fignums()


def test_batches_and_complex_fields_get_a_panel_for_each_part():
    grid = ift.RGSpace((3, 3))
    assert len(ift.plot(ift.Field(grid, np.ones((2, 3, 3)))).axes) == 2
    titles = [axes.get_title() for axes in ift.plot(ift.Field(grid, 1j)).axes]
    assert titles == ["Real part", "Imaginary part"]
    assert len(ift.plot(ift.Field(ift.RGSpace(3), np.ones((5, 3)))).axes[0].lines) == 5


def test_an_image_has_x_to_the_right_and_y_upwards(tmp_path):
    values = np.zeros((40, 90))
    values[10, 70] = 1
    header = fits.Header({"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CDELT1": -0.01})
    fits.writeto(tmp_path / "a.fits", values, header)
    figure = ift.plot(ift.read(tmp_path / "a.fits"))
    assert brightest(figure) == pytest.approx((70.5 / 90, 10.5 / 40), abs=0.01)
    assert figure.axes[0].coords[0].get_axislabel() == "right ascension"


@pytest.mark.parametrize("space", [ift.HPSpace(16), ift.GLSpace(40)], ids=repr)
def test_the_sky_has_north_up_and_longitude_growing_to_the_left(space):
    spot = np.radians([60, 90])
    near = space.distance(space.positions(), spot).reshape(space.shape) < 0.2
    # Mollweide's auxiliary angle at a latitude of 30° is 0.4159.
    expected = 0.5 - np.cos(0.4159) / 4, 0.5 + np.sin(0.4159) / 2
    assert brightest(ift.plot(ift.Field(space, near))) == pytest.approx(expected, abs=0.015)


def test_a_posterior_on_a_line_has_bands_of_one_and_two_sigma():
    space = ift.RGSpace(16)
    R = ift.Mask(space, np.arange(16) < 8)
    S = ift.Covariance(space, lambda k: 1 / (1 + k**2) ** 2)
    posterior = ift.WienerFilter(R, ift.Noise(R.target, 0.1), S).posterior(np.ones(8))
    bands = ift.plot(posterior).axes[0].collections
    for width, band in enumerate(bands, start=1):
        top = (posterior.mean + width * posterior.std).values.max()
        assert band.get_paths()[0].vertices[:, 1].max() == pytest.approx(top)
    assert len(bands) == 2


def test_a_spectrum_is_drawn_on_logarithmic_axes_without_its_zero_mode():
    power = np.array([9.0, 4, 1])
    (axes,) = ift.plot(ift.Spectrum([0, 1, 2], power, power / 2, power * 2)).axes
    assert (axes.get_xscale(), axes.get_yscale(), len(axes.collections)) == ("log", "log", 1)
    assert axes.lines[0].get_xydata().tolist() == [[1, 4], [2, 1]]


def test_names_from_a_file_are_not_taken_for_mathematics(tmp_path):
    (tmp_path / "a.csv").write_text("$\\bad{$,cost in $ or \\$ $\n1,2\n2,3\n4,1\n")
    figure = ift.plot(ift.read(tmp_path / "a.csv"), tmp_path / "a.svg", title="$\\frac$")
    assert figure.axes[0].get_xlabel() == "\\$\\bad{\\$"


def test_a_nested_sampling_run_is_passed_on(tmp_path):
    result = ift.nested_sample(
        lambda x: -50 * (x[0] - 0.5) ** 2, lambda u: u, 1, n_live=50, names=["$a^$"], rng=0
    )
    before = pyplot.get_fignums()
    assert ift.plot(result, tmp_path / "run.png").axes[0].get_xlabel() == "\\$a^\\$"
    assert (tmp_path / "run.png").exists()
    assert pyplot.get_fignums() == before


def test_a_resolution_check_is_passed_on(tmp_path):
    def analysis(space):
        R = ift.Interpolation(space, [[0.25], [0.5]])
        S = ift.Covariance(space, lambda k: (1 + k**2) ** -2)
        return ift.WienerFilter(R, ift.Noise(R.target, 0.5), S).posterior([1, -1])

    check = ift.check_resolution(analysis, ift.RGSpace(16))
    curves, _ = ift.plot(check, tmp_path / "check.png", quantity="mass", axes=["time"]).axes
    assert (curves.get_xlabel(), curves.get_ylabel()) == ("time", "mass")
    assert np.array_equal(curves.lines[0].get_ydata(), check.fine.mean.values)
    assert (tmp_path / "check.png").exists()


def test_other_things_are_refused():
    with pytest.raises(TypeError, match="not ndarray"):
        ift.plot(np.ones(3))
