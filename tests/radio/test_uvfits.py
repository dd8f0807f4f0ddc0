import json

import numpy as np
import pytest
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from click.testing import CliRunner

import ift
from ift.cli import main

CENTRE, FREQUENCY, ROWS = SkyCoord(150, 60, unit="deg"), 5e9, 150
# Two IFs of three channels, the second in a lower sideband, with the reference at channel 2.
CHANNELS = FREQUENCY + np.array([[-1e8, 0, 1e8], [7e8, 5e8, 3e8]])
SOURCE = CENTRE.spherical_offsets_by(9 * units.mas, -5 * units.mas)


def measured(seconds, source):
    """∫ I exp(+2πi (u l + v m)) of a point, as AIPS, CASA and eht-imaging read these files."""
    offset, dec, dec0 = (source.ra - CENTRE.ra).rad, source.dec.rad, CENTRE.dec.rad
    east = np.cos(dec) * np.sin(offset)
    north = np.sin(dec) * np.cos(dec0) - np.cos(dec) * np.sin(dec0) * np.cos(offset)
    return np.exp(2j * np.pi * (seconds[:, :2] @ [east, north])[:, None, None] * CHANNELS)


def table(name, **columns):
    return fits.BinTableHDU(Table({k.replace("_", " "): v for k, v in columns.items()}), name=name)


def write(
    path, *, first_stokes=-1, hands=4, change=None, length=4e-3, tables=(), bands=(), **parameters
):
    """A source of 2 Jy, with errors of 0.1 Jy in each hand."""
    rng = np.random.default_rng(0)
    seconds = rng.uniform(-length, length, (ROWS, 3))
    cube = np.zeros((ROWS, 2, 3, hands, 3))
    sky = 2 * measured(seconds, SOURCE)[..., None] * (np.arange(hands) < 2)
    cube[..., 0], cube[..., 1], cube[..., 2] = sky.real, sky.imag, 100
    cube[..., :2] += rng.normal(0, 0.1, cube[..., :2].shape)
    if change:
        change(cube)
    parameters = dict(zip(("UU---SIN", "VV---SIN", "WW---SIN"), seconds.T, strict=True)) | {
        "BASELINE": np.full(ROWS, 258.01),
        **parameters,
    }
    hdu = fits.GroupsHDU(
        fits.GroupData(cube[:, None, None], parnames=[*parameters], pardata=[*parameters.values()])
    )
    axes = [("COMPLEX", 1, 1, 1), ("STOKES", first_stokes, np.sign(first_stokes), 1)]
    axes += [("FREQ", FREQUENCY, 1e8, 2), ("IF", 1, 1, 1), ("RA", 150, 1, 1), ("DEC", 60, 1, 1)]
    for number, cards in enumerate(axes, start=2):
        for key, card in zip(("CTYPE", "CRVAL", "CDELT", "CRPIX"), cards, strict=True):
            hdu.header[f"{key}{number}"] = card
    hdu.header.update(OBJECT="JET", BUNIT="JY", EPOCH=2000.0)
    bands = {"FRQSEL": [1], "IF_FREQ": [[0, 5e8]], "CH_WIDTH": [[1e8, -2e8]]} | dict(bands)
    fits.HDUList([hdu, table("AIPS FQ", **bands), *tables]).writeto(path)
    return path


def run(*arguments, status=0):
    result = CliRunner().invoke(main, ["resolve", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


@pytest.mark.parametrize(
    ("first_stokes", "hands", "used"), [(-1, 4, 2), (-5, 2, 2), (1, 1, 1), (-2, 1, 1)]
)
def test_every_channel_gives_stokes_i_with_its_error(tmp_path, first_stokes, hands, used):
    found = ift.read_uvfits(write(tmp_path / "a.uvfits", first_stokes=first_stokes, hands=hands))
    seconds = found.uvw[::6] / CHANNELS[0, 0]
    assert found.uvw[:, 0] == pytest.approx(np.outer(seconds[:, 0], CHANNELS).ravel())
    assert found.sigma == pytest.approx(0.1 / np.sqrt(used))
    residuals = (found.visibilities - 2 * measured(seconds, SOURCE).ravel()) / found.sigma
    assert np.mean(np.abs(residuals) ** 2) == pytest.approx(2, rel=0.1)


@pytest.mark.parametrize(
    ("step", "widths", "sidebands", "directions"),
    [
        (1, [1, -2], [1, -1], [1, -1]),
        (1, [1, 2], [1, -1], [1, -1]),
        (1, [1, -2], [1, 1], [1, -1]),
        (-1, [1, 2], [-1, -1], [-1, -1]),
        (1, [1, 2], [-1, -1], [1, 1]),
    ],
    ids=["both say so", "the sideband", "the width", "all fall", "rising in a lower sideband"],
)
def test_channels_fall_in_a_lower_sideband(tmp_path, step, widths, sidebands, directions):
    bands = {"CH_WIDTH": [1e8 * np.array(widths)], "SIDEBAND": [sidebands]}
    fits.setval(path := write(tmp_path / "a.uvfits", bands=bands), "CDELT4", value=1e8 * step)
    frequencies = ift.read_uvfits(path).uvw[:6, 0] / fits.getdata(path).par("UU---SIN")[0]
    expected = CHANNELS[:, 1:2] + np.outer(np.multiply(directions, [1e8, 2e8]), [-1, 0, 1])
    assert frequencies == pytest.approx(expected.ravel())


def test_scaled_visibilities_get_their_physical_values(tmp_path):
    plain = ift.read_uvfits(path := write(tmp_path / "a.uvfits"))
    with fits.open(path) as hdus:
        old = hdus[0]
        parameters = [old.data.par(i) for i in range(len(old.parnames))]
        scaled = fits.GroupData(old.data.data / 4, parnames=old.parnames, pardata=parameters)
        fits.HDUList([fits.GroupsHDU(scaled, old.header), hdus[1]]).writeto(tmp_path / "b.uvfits")
    stored = (tmp_path / "b.uvfits").read_bytes()
    cards = (fits.Card(*card).image.encode() for card in (("EPOCH", 2000.0), ("BSCALE", 4.0)))
    path.write_bytes(stored.replace(*cards))
    found = ift.read_uvfits(path)
    assert found.visibilities == pytest.approx(plain.visibilities)
    assert found.sigma == pytest.approx(plain.sigma)


def test_flags_and_autocorrelations_are_left_out(tmp_path):
    def spoil(cube):
        cube[0, ..., 2], cube[1, ..., 2], cube[2, ..., 2], cube[3, ..., 0] = 0, -100, np.nan, np.nan
        cube[4, ..., 1, :] = 1e9, np.inf, -1
        cube[5:7, ..., 0] = 1e9

    baselines = np.r_[[258] * 5, 3 * 257 + 0.01, 65536 + 300 * 2049, [65536 + 2050] * (ROWS - 7)]
    found = ift.read_uvfits(write(tmp_path / "a.uvfits", change=spoil, BASELINE=baselines))
    assert (len(found.uvw), found.left_out) == (6 * (ROWS - 6), 24)
    assert found.sigma[:7] == pytest.approx([0.1] * 6 + [0.1 / np.sqrt(2)])
    assert np.abs(found.visibilities).max() < 3


def test_one_of_several_sources_has_to_be_chosen(tmp_path):
    columns = {"ID._NO.": [1, 2], "SOURCE": ["CAL", "JET"], "RAEPO": [1.0, 9], "DECEPO": [2.0, -7]}
    numbers = 1.0 + (np.arange(ROWS) >= 50)
    path = write(tmp_path / "a.uvfits", tables=[table("AIPS SU", **columns)], SOURCE=numbers)
    with pytest.raises(ValueError, match=r"--source among 1 \(CAL\), 2 \(JET\)"):
        ift.read_uvfits(path)
    found = ift.read_uvfits(path, source="jet")
    assert (len(found.uvw), *found.image.wcs.wcs.crval) == (600, 9, -7)
    split = ift.read_uvfits(write(tmp_path / "b.uvfits", tables=[table("AIPS SU", **columns)]))
    assert (split.name, *split.image.wcs.wcs.crval) == ("JET", 150, 60)


@pytest.mark.parametrize(
    "options", [["--shape", 32], ["--fov", "40mas", "--shape", "41x32", "--points"]]
)
def test_the_command_puts_a_source_at_its_right_ascension_and_declination(tmp_path, options):
    run(write(tmp_path / "a.uvfits"), "-o", tmp_path / "out", "--seed", 0, *options)
    image, header = fits.getdata(tmp_path / "out/mean.fits", header=True)
    y, x = np.unravel_index(image.argmax(), image.shape)
    assert WCS(header).pixel_to_world(x, y).separation(SOURCE).deg < header["CDELT2"]
    assert header["CDELT1"] < 0
    assert x < header["CRPIX1"] - 2
    assert (header["BUNIT"], image.sum()) == ("Jy/pixel", pytest.approx(2, abs=0.1))
    assert np.array_equal(ift.load(tmp_path / "out").mean.values, image)
    (row,) = Table.read(tmp_path / "out/catalog.ecsv")
    assert SkyCoord(row["ra"], row["dec"], unit="deg").separation(SOURCE).mas < 0.02


@pytest.mark.parametrize(
    ("contents", "options", "message"),
    [
        ({}, ["--fov", "60"], "with its unit"),
        ({}, ["--fov", "1arcsec", "--shape", 64], "too coarse"),
        ({}, ["--fov", "20arcsec"], "the limit is"),
        ({}, ["--source", "3C273"], "no source '3C273'"),
        ({"length": 1e-7}, ["--fov", "20deg"], "too wide for a flat sky"),
        ({"first_stokes": -3, "hands": 2}, [], "no total intensity"),
        ({"BASELINE": np.full(ROWS, 257.0)}, [], "only autocorrelations"),
        ({"change": lambda cube: cube.fill(0)}, [], "are flagged"),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(tmp_path, contents, options, message):
    path = write(tmp_path / "a.uvfits", **contents)
    assert message in run(path, "-o", tmp_path / "out", *options, status=1)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("stored", "unit"), [("mJy", "mJy"), ("JY/BEAM", "Jy"), ("UNCALIB", "")])
def test_the_unit_of_flux_keeps_its_meaning(tmp_path, stored, unit):
    fits.setval(path := write(tmp_path / "a.uvfits"), "BUNIT", value=stored)
    assert ift.read_uvfits(path).flux_unit == unit


def test_other_files_are_named(tmp_path):
    fits.writeto(tmp_path / "image.fits", np.ones((3, 3)))
    whole = write(tmp_path / "a.uvfits")
    (tmp_path / "cut.uvfits").write_bytes(whole.read_bytes()[:20_000])
    (tmp_path / "no_table.uvfits").write_bytes(whole.read_bytes()[: -2 * 2880])
    (tmp_path / "a.ms").mkdir()
    for name, message in [
        ("image.fits", "no random groups"),
        ("cut.uvfits", "cut short"),
        ("no_table.uvfits", "cut short"),
        ("a.ms", "Measurement Set"),
    ]:
        with pytest.raises(ValueError, match=message):
            ift.read_uvfits(tmp_path / name)
    with pytest.raises(ValueError, match="ift resolve"):
        ift.read(whole)


def test_the_eht_file_gives_its_published_table(data_folder):
    found = ift.read_uvfits(data_folder / "radio/eht_m87.uvfits")
    columns = np.loadtxt(data_folder / "radio/eht_m87.csv", delimiter=",", usecols=range(3, 8))
    u, v, amplitude, phase, sigma = columns.T
    assert found.uvw[:, :2] == pytest.approx(np.c_[u, v], rel=1e-6)
    assert found.visibilities == pytest.approx(amplitude * np.exp(1j * np.radians(phase)), abs=3e-6)
    assert found.sigma == pytest.approx(sigma, rel=1e-5)


def test_the_public_files_end_with_their_causes(data_folder, tmp_path):
    assert "flagged" in run(data_folder / "radio/mwa_all_flagged.uvfits", "-o", tmp_path, status=1)
    output = run(data_folder / "radio/eht_m87.uvfits", "-o", tmp_path, "--no-points", status=3)
    assert "calibration" in output
    assert json.loads((tmp_path / "summary.json").read_text())["residual_correlation"] > 0.5


def test_the_default_image_spans_the_longest_fringe_and_samples_the_finest(tmp_path):
    found = ift.read_uvfits(write(tmp_path / "a.uvfits"))
    fringes, pixel = 1 / np.hypot(*found.uvw[:, :2].T), found.pixel.to_value("rad")
    assert found.image.space.shape[0] * pixel == pytest.approx(fringes.max())
    assert 4 <= fringes.min() / pixel < 4.5
