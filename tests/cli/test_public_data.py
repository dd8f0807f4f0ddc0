"""The command and its defaults on real measurements."""

import csv
from pathlib import Path

import healpy
import numpy as np

import ift

CO2_HEADER = "Date,Decimal Date,Average,Deseasonalized,Days,Spread,Uncertainty of the mean\n"


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def test_the_masked_wmap_sky_is_filled(run, data_folder):
    folder = data_folder / "healpix"
    run("reconstruct", folder / "wmap_w_masked.fits", "-o", "out", "--seed", 0)
    data = healpy.read_map(folder / "wmap_w_masked.fits", dtype=float)
    mean, std = healpy.read_map("out/mean.fits"), healpy.read_map("out/std.fits")
    seen = ~healpy.mask_bad(data)
    assert np.all(np.abs(mean) < 2 * np.abs(data[seen]).max()) and np.all(std > 0)
    assert rms(mean[seen] - data[seen]) < 0.5 * data[seen].std()
    assert np.median(std[~seen]) > 1.5 * np.median(std[seen])

    # Small holes hide point sources and ordinary sky, which the filling should resemble.
    holes = ~seen & (np.abs(healpy.pix2vec(32, np.arange(seen.size))[2]) > 0.5)
    hidden = healpy.read_map(folder / "wmap_w.fits")[holes]
    assert np.median(np.abs(mean[holes] - hidden)) < np.median(np.abs(data[seen].mean() - hidden))


def test_meuse_zinc_left_out_one_at_a_time(run, data_folder):
    with (data_folder / "scattered/meuse.csv").open() as file:
        rows = [f"{r['x']},{r['y']},{np.log(float(r['zinc']))}" for r in csv.DictReader(file)]
    Path("zinc.csv").write_text("\n".join(["x,y,ln zinc", *rows]))
    run("reconstruct", "zinc.csv", "-o", "out", "--seed", 0)
    dataset, posterior = ift.read("zinc.csv"), ift.load("out")

    # At a fixed spectrum one inverse gives every prediction; its border leaves the mean free.
    R, count = dataset.response, len(rows)
    S = ift.Covariance(dataset.space, posterior.spectrum)
    covariance = (R @ S @ R.adjoint)(ift.Field(R.target, np.eye(count))).values
    bordered = np.pad(covariance + posterior.noise**2 * np.eye(count), (0, 1), constant_values=1)
    bordered[-1, -1] = 0
    precision = np.linalg.inv(bordered)[:count, :count]
    errors = precision @ dataset.values / np.diag(precision)
    assert rms(errors) <= 0.41
    assert 0.8 <= rms(errors * np.sqrt(np.diag(precision))) <= 1.25


def test_co2_with_ten_years_left_out(run, data_folder):
    original = data_folder / "series/co2-mm-mlo.csv"
    assert "6 names" in run("reconstruct", original, "-o", "out", status=1).stderr
    Path("co2.csv").write_text(CO2_HEADER + original.read_text().split("\n", 1)[1])
    dataset = ift.read("co2.csv", x="Date", value="Average")
    years = np.floor(ift.read("co2.csv", x="Date", value="Decimal Date").values)
    # All ten at once takes one fit, and leaves each year less to go by than taking turns would.
    hidden = np.isin(years, range(1965, 2020, 6))
    rest, left_out = dataset.masked(~hidden), dataset.masked(hidden)
    posterior = ift.CriticalFilter(rest.response).posterior(rest.data, rng=0)
    errors = (left_out.response(posterior.mean) - left_out.data).values
    expected = np.hypot(left_out.response(posterior.std).values, posterior.noise)
    assert errors.size == 120
    assert rms(errors) < 1
    assert 0.7 <= rms(errors / expected) <= 1.4
