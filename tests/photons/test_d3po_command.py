import json

import healpy
import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from click.testing import CliRunner

import ift
from ift.cli import main
from ift.io.photons import read_photons

SKY = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CDELT1": -0.01, "CDELT2": 0.01}
SKY |= {"CRPIX1": 31, "CRPIX2": 11, "CRVAL1": 80.0, "CRVAL2": 20.0}


def run(*arguments, status=0):
    result = CliRunner().invoke(main, ["d3po", *arguments, "--seed", "0", "-o", "out"])
    assert result.exit_code == status, result.output
    return result.output


def write(name, values, **cards):
    fits.writeto(name, np.asarray(values), fits.Header(SKY | cards), overwrite=True)


def psf(shape, centre):
    y, x = np.indices(shape)
    return np.exp(-((y - centre[0]) ** 2 + (x - centre[1]) ** 2) / 4.5) / (4.5 * np.pi)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    counts = np.random.default_rng(0).poisson(3 + 5000 * psf((24, 44), (10, 30)))
    write("counts.fits", counts.astype(">i2"))
    write("exposure.fits", np.full(counts.shape, 1e9, ">f4"), BUNIT="cm2 s")
    write("psf.fits", 7 * psf((14, 14), (6.5, 6.5)))


def test_an_image_gives_maps_and_a_catalogue_in_its_own_form():
    run("counts.fits", "--exposure", "exposure.fits", "--psf", "psf.fits", "--background", "1")
    row = Table.read("out/catalog.ecsv")[0]
    assert (row["x"], row["y"]) == pytest.approx((30, 10), abs=0.08)
    assert (row["ra"], row["dec"]) == pytest.approx((80, 20), abs=1e-3)
    assert row["flux"] == pytest.approx(5e-6, rel=0.04)
    assert row.table["flux"].unit == "count / (cm2 s)"
    diffuse, header = fits.getdata("out/diffuse.fits", header=True)
    assert np.median(diffuse) == pytest.approx(2e-9, rel=0.1)
    assert header["CRVAL1"] == 80 and header["BUNIT"] == "count s-1 cm-2 pixel-1"
    stored = ift.load("out")
    assert np.allclose(stored.points.mean.values, fits.getdata("out/points.fits"), atol=0)
    assert stored.catalog["flux"][0] == row["flux"]
    ift.plot(stored, "again.png")
    with open("out/summary.json") as file:
        assert {"diffuse_std.fits", "residual.fits", "summary.png"} < set(json.load(file)["files"])


def test_a_nested_healpix_map_keeps_its_order_and_gaps():
    directions = np.array(healpy.pix2vec(8, np.arange(768), nest=True))
    angles = np.arccos(np.clip(directions[:, 300] @ directions, -1, 1))
    image = np.exp(-((angles / np.radians(14 / 2.355)) ** 2) / 2)
    counts = np.random.default_rng(1).poisson(5 + 2000 * image / image.sum()).astype(float)
    counts[700:] = healpy.UNSEEN
    healpy.write_map("sky.fits", counts, nest=True, dtype=float)
    run("sky.fits", "--psf", "14")
    assert healpy.read_map("out/points.fits", nest=None).argmax() == 300
    assert healpy.mask_bad(healpy.read_map("out/residual.fits", nest=None)).sum() == 68
    assert Table.read("out/catalog.ecsv")["flux"][0] == pytest.approx(2000, rel=0.1)


def test_a_psf_of_even_size_is_neither_shifted_nor_widened():
    point = np.zeros((24, 44))
    point[10, 30] = 1
    image = read_photons("counts.fits", psf="psf.fits").response(point).values
    assert np.abs(image - psf((24, 44), (10, 30))).max() < 2e-3 * image.max()


def test_a_psf_off_its_centre_is_pointed_out():
    write("psf.fits", psf((14, 14), (7, 7)))
    with pytest.warns(UserWarning, match="0.7 pixels from the middle"):
        read_photons("counts.fits", psf="psf.fits")


@pytest.mark.parametrize(
    ("option", "values", "cards", "message"),
    [
        ("--psf", np.ones((5, 5)), {"CDELT1": -0.002, "CDELT2": 0.002}, "rebin the PSF"),
        ("--psf", np.zeros((5, 5)), {}, "must be positive"),
        ("--psf", np.full((5, 5), np.nan), {}, "25 missing"),
        ("--psf", np.ones((3, 5, 5)), {}, "has 3 axes"),
        ("--exposure", np.ones((5, 5)), {}, "has the shape"),
        ("--exposure", np.zeros((24, 44)), {}, "exposure of 0"),
        ("--background", -np.ones((24, 44)), {}, "backgrounds are negative"),
    ],
)
def test_a_bad_companion_is_named_and_nothing_is_written(tmp_path, option, values, cards, message):
    write("bad.fits", values, **cards)
    assert message in run("counts.fits", option, "bad.fits", status=1)
    assert not (tmp_path / "out").exists()


def test_rates_are_not_taken_for_counts():
    write("counts.fits", np.full((24, 44), 0.3))
    assert "fractional" in run("counts.fits", status=1)


def test_the_galactic_centre_is_split_into_its_two_catalogued_points(data_folder):
    files = {
        name: data_folder / f"photons/fermi-3fhl-gc-{name}.fits.gz" for name in ("counts", "psf")
    }
    write("counts.fits", fits.getdata(files["counts"])[70:130, 170:230], CDELT1=-0.05, CDELT2=0.05)
    photons = read_photons("counts.fits", psf=files["psf"])
    rows = ift.D3PO(photons.response).posterior(photons.counts, 0).catalog[:2]
    assert np.allclose(rows["x"] + 170, [200.65, 197.05], atol=0.7)
    assert np.allclose(rows["y"] + 70, [98.51, 97.74], atol=0.7)
