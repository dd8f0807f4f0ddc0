import csv

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from hypothesis import given
from hypothesis import strategies as st

import ift
from ift.inference import StoredPosterior
from ift.spaces import Space

GRID = ift.RGSpace((3, 4), (0.5, 2.0), origin=(1.0, -3.0), periodic=(True, False))
SPACES = [
    GRID,
    GRID.harmonic,
    ift.HPSpace(2, 4),
    ift.HPSpace(2).harmonic,
    ift.GLSpace(3),
    ift.DataSpace(5, is_complex=True),
    ift.ProductSpace(ift.HPSpace(1), ift.RGSpace(3)),
]


class Bins(Space):
    def __init__(self, edges):
        self.shape, self.weights = (len(edges) - 1,), np.diff(edges)


@pytest.fixture
def again(tmp_path):
    def again(thing, **options):
        ift.save(thing, tmp_path / "thing.npz", **options)
        return ift.load(tmp_path / "thing.npz")

    return again


def small_posterior():
    space = ift.RGSpace(16)
    R = ift.Mask(space, np.arange(16) % 2 == 0)
    S = ift.Covariance(space, lambda k: 1 / (1 + k**2) ** 2)
    return ift.WienerFilter(R, ift.Noise(R.target, 0.1), S).posterior(np.arange(8.0), rng=0)


@pytest.mark.parametrize("space", [*SPACES, Bins([0, 1, 3.0])], ids=repr)
def test_batches_of_fields_on_every_space(again, space):
    values = np.random.default_rng(0).normal(size=(2, *space.shape)) * 1j**space.is_complex
    loaded = again(ift.Field(space, values))
    assert loaded.space == space
    np.testing.assert_array_equal(loaded.space.weights, space.weights)
    np.testing.assert_array_equal(loaded.values, values)


def test_a_posterior_comes_back_with_its_samples(again):
    posterior = small_posterior()
    loaded = again(again(posterior, samples=3))
    assert isinstance(loaded, StoredPosterior)
    np.testing.assert_array_equal(loaded.mean.values, posterior.mean.values)
    np.testing.assert_array_equal(loaded.std.values, posterior.std.values)
    assert (loaded.log_evidence, loaded.converged) == (posterior.log_evidence, True)
    assert loaded.samples(3).values.shape == (3, 16)


def test_further_parts_of_a_posterior_nest(again):
    posterior = small_posterior()
    posterior.log = small_posterior()
    posterior.catalog = Table({"x": [1.5, np.pi], "name": ["=a", "é\nb"]}, units={"x": "deg"})
    posterior.extra_parts = ("log", "catalog")
    loaded = again(again(posterior))
    np.testing.assert_array_equal(loaded.log.mean.values, posterior.log.mean.values)
    assert loaded.catalog.as_array().tolist() == posterior.catalog.as_array().tolist()
    assert loaded.catalog["x"].unit == "deg"


def test_an_empty_table_keeps_its_columns(again):
    loaded = again(Table(names=["x", "flags"], dtype=[float, int]))
    assert (len(loaded), loaded.colnames) == (0, ["x", "flags"])


def test_spectra(again):
    (loaded,) = again((ift.Spectrum([0, 1.0], [2.0, 3], np.ones(2), np.full(2, 4.0)),))
    assert (loaded(0.5), loaded.lower[0], loaded.upper[0]) == (2.5, 1, 4)


def test_a_nested_sampling_run(again):
    result = ift.nested_sample(lambda x: -50 * (x[0] - 0.5) ** 2, lambda u: u, 1, n_live=50, rng=0)
    loaded = again(result)
    assert loaded.log_z == result.log_z
    np.testing.assert_array_equal(loaded.samples, result.samples)


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
        lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.text(), inner),
        max_leaves=8,
    )
)
def test_plain_values_nest_to_any_depth(tmp_path_factory, thing):
    path = tmp_path_factory.mktemp("stored") / "thing.npz"
    ift.save(thing, path)
    assert ift.load(path) == thing


def test_a_failed_save_keeps_the_earlier_file(tmp_path):
    ift.save(1, path := tmp_path / "a.npz")
    with pytest.raises(TypeError, match="cannot store a function"):
        ift.save([lambda: 0], path)
    assert (ift.load(path), list(tmp_path.iterdir())) == (1, [path])


def test_mistakes_are_named(tmp_path):
    np.savez(tmp_path / "other.npz", a=1)
    with pytest.raises(ValueError, match=r"not written by ift\.save"):
        ift.load(tmp_path / "other.npz")
    with pytest.raises(ValueError, match="must end in"):
        ift.save(ift.Field(GRID, 1), tmp_path / "a.txt")
    with pytest.raises(TypeError, match="one real field"):
        ift.save(small_posterior(), tmp_path / "a.fits")
    with pytest.raises(ValueError, match="grid or a HEALPix map"):
        ift.save(ift.Field(ift.GLSpace(2), 1), tmp_path / "a.fits")


def test_a_grid_keeps_its_coordinates_in_csv_and_fits(tmp_path):
    y, x = GRID.coordinates()
    for name in ("a.csv", "a.fits"):
        ift.save(ift.Field(GRID, x + 100 * y), tmp_path / name)
    table = ift.read(tmp_path / "a.csv")
    assert (table.space.origin, table.space.distances) == (GRID.origin, GRID.distances)
    np.testing.assert_array_equal(table.values, (x + 100 * y).ravel())
    world = WCS(fits.getheader(tmp_path / "a.fits")).wcs_pix2world(*np.indices((3, 4))[::-1], 0)
    np.testing.assert_allclose(world, (x, y))


@pytest.mark.parametrize(
    "times",
    [
        ["2023-12-01", "2024-01-01", "2024-02-01", "2024-03-01"],
        ["1958-02-27", "1958-02-28", "1958-03-01"],
        ["2024-01-01T23:50:00", "2024-01-02T00:00:00", "2024-01-02T00:10:00"],
        ["-0.1", "0", "0.1", "0.2", "0.3"],
        ["1700000000.5", "1700000001", "1700000001.5"],
    ],
)
def test_an_even_series_is_written_at_its_own_times_with_inert_names(tmp_path, times):
    (tmp_path / "in.csv").write_text("=1+1,v\n" + "".join(f"{time},1\n" for time in times))
    dataset = ift.read(tmp_path / "in.csv")
    ift.save(ift.Field(dataset.space, 2), tmp_path / "out.csv", like=dataset, name="mean")
    rows = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    assert rows == [["'=1+1", "mean"], *([time, "2.0"] for time in times)]
