import json
from pathlib import Path

import healpy
import numpy as np
import pytest
from astropy.io import fits

import ift


def write_table(name, header, *columns):
    np.savetxt(name, np.column_stack(columns), delimiter=",", header=header, comments="")


def table(name):
    return np.loadtxt(name, delimiter=",", skiprows=1)


def summary(folder="out"):
    return json.loads(Path(folder, "summary.json").read_text())


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def test_a_series_with_dates_and_a_gap(run, rng):
    days = np.datetime64("2024-01-01") + np.arange(90).astype("timedelta64[D]")
    truth = 20 + 3 * np.sin(np.arange(90) / 8)
    rows = [f"{day},{value}" for day, value in zip(days, rng.normal(truth, 0.3), strict=True)]
    Path("a.csv").write_text("\n".join(["Date,Temp", *rows[:40], *rows[46:]]))
    run("reconstruct", "a.csv", "-o", "out", "--seed", 0)

    files = {"mean.csv", "std.csv", "result.npz", "summary.json", "summary.png"}
    assert {path.name for path in Path("out").iterdir()} == files
    written = np.loadtxt("out/mean.csv", str, delimiter=",")
    assert written[:, 0].tolist() == ["Date", *map(str, days)]
    mean = written[1:, 1].astype(float)
    assert rms(mean - truth) < 0.2
    assert summary()["noise"] == pytest.approx(0.3, rel=0.25)
    loaded = ift.load("out/result.npz")
    np.testing.assert_array_equal(loaded.mean.values, mean)
    assert loaded.std.values[43] > loaded.std.values[20]


def test_scattered_points_in_any_units_and_with_any_seed_twice(run, rng):
    x, y = rng.random((2, 60)) * [[2], [1]]
    values = np.sin(2 * x) + y + rng.normal(0, 0.05, 60)
    write_table("a.csv", "x,y,v", x, y, values)
    write_table("b.csv", "x,y,v", 181072 + 1e3 * x, 333611 + 1e3 * y, 5e-4 + 1e-7 * values)
    run("reconstruct", "a.csv", "-o", "a", "--shape", 24)
    for name, folder in [("a.csv", "again"), ("b.csv", "b")]:
        run("reconstruct", name, "-o", folder, "--shape", 24, "--seed", summary("a")["seed"])

    for name in ("mean.csv", "std.csv", "result.npz", "summary.json", "summary.png"):
        assert Path("a", name).read_bytes() == Path("again", name).read_bytes()
    mean, std = table("a/mean.csv"), table("a/std.csv")
    assert rms(mean[:, 2] - np.sin(2 * mean[:, 0]) - mean[:, 1]) < 0.1
    moved = (table("b/mean.csv") - [181072, 333611, 5e-4]) / [1e3, 1e3, 1e-7]
    np.testing.assert_allclose(moved, mean, atol=0.01 * std[:, 2].min())
    np.testing.assert_allclose(table("b/std.csv")[:, 2] / 1e-7, std[:, 2], rtol=0.01)


def test_an_image_with_a_mask_and_a_map_of_errors(run, rng):
    y, x = np.indices((14, 22))
    truth, sigma = np.sin(x / 4) + np.cos(y / 3), np.where(x < 11, 0.1, 0.3)
    hole = (abs(x - 6) < 2) & (abs(y - 7) < 2)
    header = fits.Header(
        {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CDELT1": -0.01, "BUNIT": "K"}
    )
    fits.writeto("a.fits", np.where(hole, 1e6, rng.normal(truth, sigma)), header)
    fits.writeto("sigma.fits", sigma)
    np.save("mask.npy", ~hole)
    run(
        "reconstruct",
        "a.fits",
        "--mask",
        "mask.npy",
        "--sigma",
        "sigma.fits",
        "-o",
        "out",
        "--seed",
        0,
    )
    mean, written = fits.getdata("out/mean.fits", header=True)
    assert rms(mean - truth) < 0.1
    assert (written["CDELT1"], written["BUNIT"]) == (-0.01, "K")
    assert summary()["data_left_out"] == 9


def test_a_cube_on_other_cells(run, rng):
    z, y, x = np.indices((5, 6, 8))
    np.save("a.npy", rng.normal(np.sin(x / 3) + (y - z) / 4, 0.1))
    run("reconstruct", "a.npy", "--sigma", 0.1, "--shape", "10x6x5", "-o", "out", "--seed", 0)
    z, y, x = ift.load("out").mean.space.coordinates()
    assert x.shape == (5, 6, 10)
    assert rms(np.load("out/mean.npy") - np.sin(x / 3) - (y - z) / 4) < 0.07


def test_a_partial_nested_sky_is_filled(run, rng):
    x, _, z = healpy.pix2vec(4, np.arange(192), nest=True)
    noisy = np.where(abs(z) < 0.1, healpy.UNSEEN, rng.normal(x + z**2, 0.1))
    healpy.write_map("a.fits", noisy, nest=True, partial=True, dtype="f4")
    run("reconstruct", "a.fits", "-o", "out", "--seed", 0)
    assert fits.getval("out/mean.fits", "ORDERING", 1) == "NESTED"
    assert rms(healpy.read_map("out/mean.fits", nest=True) - x - z**2) < 0.06


def test_the_demo_needs_nothing(run):
    run("demo", "--seed", 0)
    posteriors = ift.load("ift-demo")
    assert list(posteriors) == ["line", "plane", "sphere"]
    for name, posterior in posteriors.items():
        assert Path("ift-demo", f"{name}.png").read_bytes().startswith(b"\x89PNG")
        found = summary("ift-demo")[name]
        assert found["rmse"] < 0.5 * posterior.mean.values.std()
        assert 0.5 < found["within_one_sigma"] < 0.85
