"""Awkward images, profiles and PSFs, units, and mistakes."""

import numpy as np
import pytest
from astropy import units
from astropy.wcs import WCS
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import fftconvolve
from scipy.spatial.distance import pdist
from simulated import gaussians, pixels

import ift

PRIORS = {"amplitude": (2, 200), "radius": (1.5, 5)}
ERRORS = [
    f"{name}{end}" for name in ("x", "y", "amplitude", "radius", "flux") for end in ("", "_error")
]
COLUMNS = [*ERRORS, "snr", "log_bayes", "probability", "flags"]


def noise(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def detect(image, sigma=1.0, **options):
    return ift.SourceDetector(pixels(*image.shape), sigma, **PRIORS | options).posterior(image)


def assert_near(row, **truth):
    for name, value in truth.items():
        assert abs(row[name] - value) < 3.5 * row[f"{name}_error"], name


def test_x_is_the_last_axis():
    table = detect(gaussians((40, 90), [(70, 10, 50, 2.5)])).catalog
    assert table.colnames == COLUMNS
    assert list(table[0]["x", "y", "flux"]) == pytest.approx(
        [70, 10, 2 * np.pi * 50 * 6.25], rel=1e-3
    )


@pytest.mark.parametrize("kind", [">f8", "f4", ">i2", "u2"])
def test_the_type_of_the_pixels_does_not_matter(kind):
    image = np.abs(
        np.round(gaussians((50, 60), [(20, 30, 90, 2), (45, 12, 30, 3)]) + noise((50, 60)) / 2)
    )
    typed = image.astype(kind)
    typed.flags.writeable = False
    assert (detect(typed).catalog == detect(image).catalog).all()


@pytest.mark.parametrize("hole", [np.s_[20, 26], np.s_[18:23, 23:28]])
def test_missing_pixels_at_a_peak_leave_the_fit_unbiased(hole):
    image = gaussians((40, 50), [(25, 20, 40, 2.5)])
    image[hole] = np.nan
    found = detect(image)
    (row,) = found.catalog
    assert list(row["x", "y", "amplitude"]) == pytest.approx([25, 20, 40], rel=0.01)
    assert row["flags"] == ift.SourceFlag.INCOMPLETE
    assert (detect(np.ma.masked_invalid(image)).catalog == found.catalog).all()
    assert (np.isnan(found.residual.values) == np.isnan(image)).all()


def test_a_source_on_the_edge_is_unbiased_and_does_not_wrap():
    found = detect(gaussians((60, 60), [(0, 15, 30, 3), (30, 42, 30, 3)]))
    inside, edge = found.catalog
    assert edge["amplitude"] == pytest.approx(30, rel=0.01)
    assert edge["amplitude_error"] > 1.2 * inside["amplitude_error"]
    assert edge["flags"] == ift.SourceFlag.INCOMPLETE
    assert np.abs(found.model.values[:25, -5:]).max() < 1e-6


def test_pure_noise_gives_unit_signal_to_noise_and_an_empty_table():
    sigma = np.linspace(1, 5, 400) * np.ones((400, 1))
    image = sigma * noise((400, 400))
    detector = ift.SourceDetector(pixels(400, 400), sigma, **PRIORS)
    snr = detector.signal_to_noise(image, 1.5).values
    assert np.std(snr) == pytest.approx(1, abs=0.03)
    assert np.std([snr[0], snr[-1], snr[:, 0], snr[:, -1]]) == pytest.approx(1, abs=0.12)
    found = detector.posterior(image)
    assert len(found.catalog) == 0 and found.catalog.colnames == COLUMNS
    assert not found.mean.values.any() and not found.samples(2).values.any()


@pytest.mark.parametrize("shape_error", [0, 0.1])
@pytest.mark.parametrize("amplitude", [20, 3000])
def test_three_sources_three_radii_apart_are_three_rows(amplitude, shape_error):
    truth = [(x, 30, amplitude, 3) for x in (26, 35, 44)]
    image = gaussians((60, 70), truth) + noise((60, 70))
    table = detect(
        image, amplitude=(1, 2 * amplitude), radius=(1, 12), shape_error=shape_error
    ).catalog
    assert sorted(table["x"]) == pytest.approx([26, 35, 44], abs=0.5)
    assert (table["flags"] == ift.SourceFlag.BLENDED).all()


def test_a_source_brighter_than_the_prior_is_one_flagged_row():
    found = detect(gaussians((50, 50), [(25, 25, 500, 3)]) + noise((50, 50)))
    (row,) = found.catalog
    assert found.expected_count < 2
    assert row["flags"] & ift.SourceFlag.COMPOSITE
    assert row["flux"] == pytest.approx(2 * np.pi * 500 * 9, rel=0.02)


def test_negative_amplitudes_find_dips():
    image = gaussians((50, 80), [(20, 25, -6, 2), (60, 25, 5, 3)]) + noise((50, 80))
    table = detect(image, amplitude=(-10, 10)).catalog
    table.sort("x")
    assert np.sign(table["snr"]).tolist() == [-1, 1]
    assert_near(table[0], x=20, amplitude=-6)


def test_noise_under_a_beam_needs_no_white_part():
    space = pixels(50, 50)
    beam = ift.Covariance(space, lambda k: 9 * np.pi * np.exp(-((3 * np.pi * k) ** 2)))
    (row,) = detect(gaussians((50, 50), [(24, 26, 15, 2.5)]) + beam.sample(0).values, beam).catalog
    assert_near(row, x=24, y=26, amplitude=15, radius=2.5)


def test_quantities_in_different_units_are_refused():
    with pytest.raises(ValueError, match="the noise in mJy, the data in Jy"):
        detect(noise((30, 30)) * units.Jy, 1000 * units.mJy)


def test_sky_errors_scale_with_each_axis():
    wcs = WCS(naxis=2)
    wcs.wcs.ctype, wcs.wcs.crval = ["RA---TAN", "DEC--TAN"], [0.0, 60.0]
    wcs.wcs.cdelt, wcs.wcs.crpix = [-1 / 3600, 2 / 3600], [26, 1]
    (row,) = detect(gaussians((40, 50), [(25.2, 20, 10, 2.5)]), wcs=wcs).catalog
    assert list(row["ra", "dec"]) == pytest.approx(wcs.all_pix2world([[row["x"], row["y"]]], 0)[0])
    assert 3600 * row["ra_error"] == pytest.approx(row["x_error"], rel=1e-3)
    assert 3600 * row["dec_error"] == pytest.approx(2 * row["y_error"], rel=1e-3)
    assert len(detect(noise((40, 50)), wcs=wcs).catalog["ra"]) == 0


@pytest.mark.parametrize("size", [14, 15])
@pytest.mark.parametrize("radius", [0.02, 2.0])
def test_a_psf_of_any_size_and_sum_shifts_nothing(size, radius):
    centre, width = (size - 1) / 2, 1.4
    psf = 7 * gaussians((size, size), [(centre, centre, 1, width)])
    blurred, flux = np.hypot(radius, width), 2000.0
    image = gaussians((40, 44), [(21.3, 18.8, flux / (2 * np.pi * blurred**2), blurred)])
    peak = flux / (2 * np.pi * radius**2)
    (row,) = detect(image, psf=psf, radius=radius, amplitude=(0, 3 * peak)).catalog
    assert list(row["x", "y"]) == pytest.approx([21.3, 18.8], abs=0.005)
    assert row["flux"] == pytest.approx(flux, rel=0.003)


def test_a_lopsided_psf_is_a_convolution():
    psf = gaussians((13, 13), [(6, 6, 1, 1.2), (8.5, 5, 0.4, 1.2)])
    y, x = np.indices((44, 44))
    source = 60 * (1 + ((x - 20.4) ** 2 + (y - 22.1) ** 2) / 9) ** -3.0
    image = fftconvolve(source, psf / psf.sum(), "same") + noise((44, 44))
    (row,) = detect(image, psf=psf, profile="moffat").catalog
    assert_near(row, x=20.4, y=22.1, amplitude=60, radius=3, flux=60 * np.pi * 9 / 2)


def test_a_beam_on_the_sphere():
    space, beam = ift.HPSpace(16), lambda angle: np.exp(-0.5 * (angle / 0.08) ** 2)
    image = ift.Convolution(space, beam)(ift.SourceModel(space)([1.0, 2.0, 30.0, 0.1])) + noise(
        3072
    )
    (row,) = (
        ift.SourceDetector(space, 1.0, amplitude=(5, 60), radius=(0.07, 0.15), psf=beam)
        .posterior(image)
        .catalog
    )
    assert_near(row, theta=1.0, amplitude=30, radius=0.1)


def test_elliptical_and_own_profiles():
    y, x = np.indices((60, 60)) - 30.0
    along, across = (x + y) / np.sqrt(2), (y - x) / np.sqrt(2)
    image = 20 * np.exp(-0.5 * ((along / 4.5) ** 2 + (across / 2) ** 2)) + noise((60, 60))
    (row,) = detect(image, profile="elliptical").catalog
    assert_near(row, radius=3, e1=0, e2=np.log(2.25), flux=2 * np.pi * 20 * 9)
    image = 20 * np.exp(-np.hypot(x - 0.3, y) / 3) + noise((60, 60))
    (row,) = detect(image, profile=lambda r: 5 * np.exp(-r)).catalog
    assert_near(row, x=30.3, amplitude=20, flux=2 * np.pi * 20 * 9)


@settings(max_examples=8)
@given(st.floats(-25, 25), st.floats(-9, 9))
def test_units_change_nothing(data_power, length_power):
    gain, step = 10**data_power, 10**length_power
    image = gaussians((50, 60), [(20, 30, 9, 2), (26, 31, 4, 3), (45, 10, 1.5, 3)]) + noise(
        (50, 60)
    )
    plain = detect(image, amplitude=(1, 20)).catalog
    space = ift.RGSpace((50, 60), step, origin=-step / 2)
    detector = ift.SourceDetector(
        space, gain, amplitude=(gain, 20 * gain), radius=(1.5 * step, 5 * step)
    )
    scaled = detector.posterior(gain * image).catalog
    for name, factor in {
        "x": step,
        "y_error": step,
        "flux": gain * step**2,
        "log_bayes": 1,
    }.items():
        assert (scaled[name] / factor).value == pytest.approx(plain[name].value, rel=1e-4, abs=1e-4)


def test_maps_and_samples_agree_and_survive_saving(tmp_path):
    truth = gaussians((40, 50), [(25, 20, 8, 2.5)])
    found = detect(truth + noise((40, 50)))
    samples, peak = found.samples(400, rng=0).values, (20, 25)
    assert samples.mean(axis=0)[peak] == pytest.approx(found.mean.values[peak], rel=0.02)
    assert samples.std(axis=0)[peak] == pytest.approx(found.std.values[peak], rel=0.15)
    assert abs(found.mean.values - truth)[peak] < 3 * found.std.values[peak]
    ift.save(found, tmp_path / "found.npz")
    loaded = ift.load(tmp_path / "found.npz")
    assert (loaded.catalog == found.catalog).all()
    assert ift.plot(loaded, tmp_path / "found.png").axes[0].get_title() == "1 source"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"sigma": 0.0}, "σ must be positive"),
        ({"sigma": np.where(np.eye(30), -1.0, 1.0)}, "30 of 900 values of σ"),
        ({"amplitude": (5, 1)}, "amplitude: .* lower first"),
        ({"amplitude": 3}, "amplitude needs a range"),
        ({"radius": (0, 3)}, "radius must be positive"),
        ({"radius": (0.01, 3)}, "too small for cells"),
        ({"radius": (1, 1e6)}, "too large"),
        ({"expected_count": -1}, "expected_count"),
        ({"min_probability": 50}, "min_probability"),
        ({"method": "fast"}, "method must be"),
        ({"profile": "sersic"}, "profile must be"),
        ({"profile": lambda r: 1 + 0 * r}, "must fall to 0"),
        ({"psf": np.zeros((3, 3))}, "positive sum"),
        ({"psf": np.ones(3)}, "PSF has shape"),
        ({"mask": np.zeros((30, 30))}, "no data"),
    ],
)
def test_mistakes_name_their_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        detect(noise((30, 30)), **options)


def test_the_rows_of_a_close_blend_do_not_count_its_light_twice():
    light = gaussians(
        (40, 40), [(21.7, 18, 1.95, 2.6), (23.4, 17.3, 0.83, 2.3), (17.6, 20.4, 2.44, 3.65)]
    )
    detector = ift.SourceDetector(pixels(40, 40), 1.0, amplitude=(0.5, 3), radius=(2, 4))
    # Of 300 draws of the noise, these tempt both rows most to claim the whole blend.
    for seed in (154, 216, 219):
        found = detector.posterior(light + np.random.default_rng(seed).standard_normal(light.shape))
        assert abs(found.model.values.sum() / light.sum() - 1) < 0.3


def test_two_sources_that_could_trade_places_do_not_share_one_position():
    centres = np.mgrid[20:320:40, 20:320:40].reshape(2, -1).T
    image = gaussians((320, 320), [(x + s, y, 2.2, 4) for x, y in centres for s in (-0.5, 0.5)])
    # One source cannot be this bright, so most pairs have two rows.
    detector = ift.SourceDetector(pixels(320, 320), 2.0, amplitude=(0.5, 2.5), radius=(2, 6))
    table = detector.posterior(image + 2 * noise(image.shape)).catalog
    assert 1.5 * len(centres) < len(table) <= 2 * len(centres)
    assert pdist(np.column_stack([table["x"], table["y"]])).min() > 0.4 * 2
