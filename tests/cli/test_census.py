import json

import healpy
import numpy as np
import pytest
from astropy.io import fits
from numpy.testing import assert_allclose

import ift
from benchmarks.census_accuracy import hidden_trees

RNG = np.random.default_rng(0)
CENTRES = RNG.uniform([0, 0], [200, 100], (60, 2))
COUNTS = RNG.poisson(25 * 0.5 * np.exp(CENTRES[:, 0] / 100))


def write(path, header, rows, separator=","):
    path.write_text("\n".join([header, *(separator.join(map(str, row)) for row in rows)]))
    return path


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def test_plots_give_a_density_per_unit_area(run, tmp_path):
    write(tmp_path / "plots.csv", "x,y,beetles", np.c_[CENTRES, COUNTS])
    run("census", "plots.csv", "--value", "beetles", "--area", 25, "-o", "out", "--seed", 0)
    x, _, density = np.loadtxt("out/mean.csv", delimiter=",", skiprows=1).T
    assert np.median(abs(np.log(density / (0.5 * np.exp(x / 100))))) < 0.1
    assert summary(tmp_path / "out")["counted"] == COUNTS.sum()
    assert (tmp_path / "out/relative_uncertainty.csv").exists()


def test_columns_of_counts_areas_and_exposures_are_found_and_gaps_left_out(tmp_path):
    rows = [[*centre, count, 25, 0.5] for centre, count in zip(CENTRES, COUNTS, strict=True)]
    rows[3][2] = ""
    path = write(tmp_path / "plots.csv", "Survey\nX;Y;Count;Area;effort", rows, ";")
    census = ift.read_census(path, exposure="effort")
    assert_allclose(census.counts, np.delete(COUNTS, 3))
    assert_allclose(census.response(1.0), 12.5, rtol=1e-5)


def test_individuals_are_binned_in_their_window(run, tmp_path):
    positions = np.c_[400 * RNG.random(1500) ** 0.5, 100 * RNG.random(1500)]
    write(tmp_path / "trees.csv", "x,y", positions)
    run("census", "trees.csv", "--window", "0,400,0,100", "--shape", "20x5", "-o", "out")
    x, _, density = np.loadtxt("out/mean.csv", delimiter=",", skiprows=1).T
    assert_allclose(density[x > 100], 1500 / 40_000 * x[x > 100] / 200, rtol=0.3)
    assert summary(tmp_path / "out")["total"] == pytest.approx(1500, abs=20)
    with pytest.warns(UserWarning, match="outside the window"):
        ift.read_census("trees.csv", window=(0, 200, 0, 100))


def test_an_image_with_an_exposure(run, tmp_path):
    exposure = np.tile(np.linspace(0, 2, 20), (12, 1))
    fits.writeto(tmp_path / "exposure.fits", exposure)
    fits.writeto(tmp_path / "counts.fits", RNG.poisson(30 * exposure).astype(np.int16))
    run("census", "counts.fits", "--exposure", "exposure.fits", "-o", "out", "--seed", 0)
    assert_allclose(fits.getdata("out/mean.fits"), 30, rtol=0.1)


def test_a_sky_map_gives_a_density_per_steradian(run, tmp_path):
    healpy.write_map(tmp_path / "sky.fits", RNG.poisson(50, 192), nest=True, dtype=float)
    run("census", "sky.fits", "-o", "out", "--seed", 0)
    assert_allclose(healpy.read_map("out/mean.fits"), 50 * 192 / (4 * np.pi), rtol=0.1)


@pytest.mark.parametrize(
    ("count", "options", "message"),
    [
        (2.5, ["--area", 4], "negative or fractional; the first is 2.5, at line 3"),
        (2, ["--area", 0], "areas are not positive"),
        (2, ["--area", 4, "--exposure", 0], "exposure of 0"),
        (2, [], "--area"),
        (2, ["--area", 4, "--window", "0,1"], "--window takes"),
        (2, ["--area", 4, "--window", "0,1,0,1"], "outside the box"),
    ],
)
def test_mistakes_are_named(run, tmp_path, count, options, message):
    write(tmp_path / "plots.csv", "x,y,count", [[0, 0, 1], [7, 3, count], [2, 19, 0], [30, 8, 4]])
    assert message in run("census", "plots.csv", *options, "-o", "out", status=1).output
    assert not (tmp_path / "out").exists()


def test_reconstruct_with_log_stays_positive(run, tmp_path):
    t = np.linspace(0, 10, 150)
    truth = np.exp(2 * np.sin(t))
    write(tmp_path / "flux.csv", "t,flux", np.c_[t, truth + 0.3 * RNG.standard_normal(150)])
    run("reconstruct", "flux.csv", "--log", "-o", "out", "--seed", 0)
    mean = np.loadtxt("out/mean.csv", delimiter=",", skiprows=1)[:, 1]
    assert mean.min() > 0 and np.std(mean - truth) < 0.15


def test_hidden_trees_are_predicted_as_well_as_by_a_tuned_smoother(data_folder):
    path = data_folder / "census/bei_trees.csv"
    ours, smoother, held = np.mean([hidden_trees(path, seed) for seed in range(6)], axis=0)
    assert ours <= smoother and held >= 4 / 6


def test_one_species_of_the_hectare_plots(run, tmp_path, data_folder):
    columns = ["--x", "UTM.EW", "--x", "UTM.NS", "--value", "Faramea.occidentalis"]
    run("census", data_folder / "census/bci_counts.csv", *columns, "--area", 1e4, "-o", "out")
    result = summary(tmp_path / "out")
    assert abs(result["total"] - result["counted"]) < result["total_error"]
