"""`ift detect`, and the demos."""

import json

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from click.testing import CliRunner
from simulated import gaussians

import ift
from demos import detection_anywhere, detection_strategies
from ift.cli import main
from ift.inference.detection.sky import padding


@pytest.fixture
def detect(tmp_path):
    """Runs the command on an array or a file, and gives the catalogue and what was printed."""

    def run(image, *arguments, status=0):
        if isinstance(image, np.ndarray):
            np.save(tmp_path / "image.npy", image)
            image = tmp_path / "image.npy"
        words = ["detect", image, "-o", tmp_path / "out", "--overwrite", *arguments]
        result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return None if status else Table.read(tmp_path / "out/catalog.ecsv"), result.output

    return run


def noise(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def distances(table, x, y):
    """From each given position to the nearest row."""
    return np.hypot(table["x"][:, None] - np.asarray(x), table["y"][:, None] - np.asarray(y)).min(0)


def test_zeros_round_a_mosaic_are_missing_but_those_among_few_counts_are_data(detect):
    image = 100 + gaussians((60, 80), [(30, 40, 20, 2.5), (60, 20, 9, 3)]) + noise((60, 80))
    image[:, :20] = 0
    table, printed = detect(image)
    assert "Left out 1,200 pixels" in printed
    assert len(table) == 2 and distances(table, [30, 60], [40, 20]).max() < 0.5
    assert not padding(np.random.default_rng(0).poisson(0.05, (60, 80))).any()


def test_scaled_integers_on_a_slope_need_no_options(detect, tmp_path):
    truth = np.array([(30, 40, 80, 2), (100, 20, 40, 3), (70, 90, 300, 1.5)])
    image = gaussians((110, 128), truth) + 5 * noise((110, 128)) + 1000 + 0.3 * np.arange(128)
    hdu = fits.PrimaryHDU(image.copy())
    hdu.scale("int16", bscale=0.1, bzero=1000)
    hdu.header["BLANK"] = -32768
    hdu.writeto(tmp_path / "scaled.fits")
    table, printed = detect(tmp_path / "scaled.fits")
    assert len(table) == 3 and distances(table, *truth.T[:2]).max() < 0.4
    assert all(f"{word}:" in printed for word in ("Background", "Noise", "Amplitude", "Radius"))
    out = tmp_path / "out"
    assert json.loads((out / "summary.json").read_text())["noise"] == pytest.approx(5, rel=0.03)
    parts = [fits.getdata(out / f"{name}.fits") for name in ("model", "residual", "background")]
    assert np.allclose(sum(parts), image, atol=0.06)
    assert not {"BZERO", "BSCALE", "BLANK"} & set(fits.getheader(out / "mean.fits"))
    circle = (out / "catalog.reg").read_text().splitlines()[3]
    assert circle.startswith(f"circle({table['x'][0] + 1:.3f},{table['y'][0] + 1:.3f},")
    assert (ift.load(out).catalog == table).all()


def test_a_bright_star_and_a_galaxy_are_one_row_each(detect):
    y, x = np.indices((160, 200))
    star = 3e4 * (1 + ((x - 50.3) ** 2 + (y - 80.6) ** 2) / 6) ** -2.5
    along, across = 0.8 * (x - 140) + 0.6 * (y - 70), 0.8 * (y - 70) - 0.6 * (x - 140)
    galaxy = 300 * np.exp(-np.hypot(along / 6, across / 2.5))
    table, _ = detect(star + galaxy + noise(x.shape))
    assert len(table) == 2 and distances(table, [50.3, 140], [80.6, 70]).max() < 1
    assert sorted(table["flux"]) == pytest.approx([galaxy.sum(), star.sum()], rel=0.15)


def test_noise_alone_gives_an_empty_catalogue_even_if_correlated(detect):
    from scipy.ndimage import gaussian_filter

    assert len(detect(1e-20 * noise((150, 150)))[0]) == 0
    table, printed = detect(gaussian_filter(noise((200, 200)), 1.5, mode="wrap"))
    assert len(table) == 0 and "correlated" in printed


def test_options_override_the_estimates(detect, tmp_path):
    image = gaussians((60, 90), [(20, 30, 8, 2.5), (70, 30, 8, 2.5)]) + noise((60, 90))
    np.save(tmp_path / "mask.npy", np.indices((60, 90))[1] < 45)
    np.save(tmp_path / "psf.npy", gaussians((12, 12), [(5.5, 5.5, 1, 1.5)]))
    ranges = "--sigma", 1, "--amplitude", 1, 30, "--radius", 1, 4, "--background", 0
    files = "--mask", tmp_path / "mask.npy", "--psf", tmp_path / "psf.npy"
    (row,), printed = detect(image, *ranges, *files, "--method", "nested", "--seed", 1)
    assert "estimated" not in printed
    assert abs(row["radius"] - 2) < 3 * row["radius_error"] and abs(row["x"] - 20) < 0.5
    (row,), _ = detect(image, *files)
    assert abs(row["flux"] - 2 * np.pi * 8 * 2.5**2) < 3 * row["flux_error"]


def test_a_spectrum_and_a_sky_map(detect, tmp_path):
    line = 8 * np.exp(-0.5 * ((np.arange(2000) - 700) / 4) ** 2)
    assert detect(line + 50 + noise(2000))[0]["x"].tolist() == pytest.approx([700], abs=1)
    space = ift.HPSpace(32)
    ift.save(
        ift.SourceModel(space)([2.0, 5.0, 9.0, 0.06]) + noise(space.size), tmp_path / "sky.fits"
    )
    (row,), _ = detect(tmp_path / "sky.fits")
    assert list(row["theta", "phi"]) == pytest.approx([2, 5], abs=0.02)


@pytest.mark.parametrize(
    ("image", "arguments", "cause"),
    [
        (np.ones((40, 40)), [], "no noise"),
        (np.ones((3, 3)), [], "at least 64"),
        (noise((40, 40)), ["--radius", 5, 2], "--radius"),
        (noise((40, 40)), ["--radius", 0, 2], "--radius must be positive"),
        (noise((40, 40)), ["--radius", 1, 1e9], "too large"),
        (noise((40, 40)), ["--sigma", -1], "sigma must be positive"),
        (noise((40, 40)), ["--psf", "absent.fits"], "absent.fits"),
        (noise(400), ["--profile", "elliptical"], "two dimensions"),
    ],
)
def test_mistakes_name_their_cause(detect, image, arguments, cause):
    assert cause in detect(image, *arguments, status=1)[1]


def test_an_optical_image_matches_sextractor(detect, data_folder):
    table, _ = detect(data_folder / "optical/sep_image.fits")
    x, y = np.loadtxt(data_folder / "optical/sep_image.cat")[:, 1:3].T - 1
    assert len(table) <= 100 and np.sum(distances(table, x, y) < 1.5) >= 62


def test_a_radio_image_matches_aegean(detect, data_folder):
    table, _ = detect(data_folder / "radio/parkes.fits")
    known = fits.getdata(data_folder / "radio/parkes_catalog.fits")
    strong = known[known["peak_flux"] > 7 * known["local_rms"]]
    wcs = ift.read(data_folder / "radio/parkes.fits").wcs
    assert (
        np.sum(distances(table, *wcs.world_to_pixel_values(strong["ra"], strong["dec"])) < 1.5)
        >= 28
    )
    assert np.allclose(
        wcs.world_to_pixel_values(table["ra"], table["dec"]), [table["x"], table["y"]]
    )


def test_the_strategies_of_the_demo_agree(tmp_path):
    runs = detection_strategies.main(tmp_path)
    assert not runs.pop("uniform").converged
    best = runs["auto"]
    for run in runs.values():
        assert abs(run.log_z - best.log_z) <= 4 * np.hypot(run.log_z_error, best.log_z_error)
        assert run.mean[:2] == pytest.approx([43.71, 22.91], abs=0.6)
    assert (tmp_path / "strategies.png").exists()


def test_the_demo_finds_its_sources_on_every_space(tmp_path):
    results = detection_anywhere.main(tmp_path)
    for truth, found in results.values():
        space = found.model.space
        positions = np.column_stack([found.catalog[name] for name in space.coordinate_names])
        nearest = space.distance(positions[:, None], truth[:, : space.ndim]).min(axis=0)
        assert len(positions) == len(truth) and (nearest < truth[:, -1]).all()
