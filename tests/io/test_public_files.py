import healpy
import numpy as np
import pytest
from astropy.io import fits

import ift

SUMS = {
    "m13.fits": 13293397,
    "m13_rice.fits": 13293397,
    "m13_hcomp.fits": 13293397,
    "scale.fits": 223202.77,
    "aegean_small_4D.fits": 15.6478,
    "arange.fits": 296056,
}
ONE_NAN = ("blank.fits", "compressed_with_nan.fits")
REFUSED = {
    "NGC0925.bima.mmom0.fits.gz": "no pixels",
    "o4sp040b0_raw.fits": "several images",
    "test0.fits": "several images",
}


def test_every_awkward_file_is_covered(data_folder):
    names = {path.name for path in (data_folder / "fits_awkward").iterdir()}
    assert names == {*SUMS, *ONE_NAN, *REFUSED}


@pytest.mark.parametrize("name", SUMS)
def test_awkward_images_have_their_known_sums(data_folder, name):
    total = np.nansum(ift.read(data_folder / "fits_awkward" / name).values)
    assert total == pytest.approx(SUMS[name], rel=0, abs=0.01 if name == "scale.fits" else 1e-4)


@pytest.mark.parametrize("name", ONE_NAN)
def test_blank_pixels_are_missing(data_folder, name):
    assert (~ift.read(data_folder / "fits_awkward" / name).seen).sum() == 1


@pytest.mark.parametrize("name", REFUSED)
def test_files_without_one_image_are_refused_by_their_cause(data_folder, name):
    with pytest.raises(ValueError, match=REFUSED[name]):
        ift.read(data_folder / "fits_awkward" / name)


@pytest.mark.parametrize(
    ("name", "hdu"),
    [
        ("fits_awkward/o4sp040b0_raw.fits", 4),
        ("fits_awkward/test0.fits", 2),
        ("fits_awkward/m13_rice.fits", 1),
        ("fits_awkward/aegean_small_4D.fits", 0),
        ("optical/sep_image.fits", 0),
        ("photons/fermi-3fhl-gc-counts.fits.gz", 0),
    ],
)
@pytest.mark.filterwarnings("ignore::astropy.utils.exceptions.AstropyWarning")
def test_real_headers_give_valid_results(data_folder, tmp_path, name, hdu):
    dataset = ift.read(data_folder / name, hdu=hdu)
    ift.save(dataset.field, tmp_path / "out.fits", like=dataset)
    values, header = fits.getdata(data_folder / name, hdu, header=True)
    with fits.open(tmp_path / "out.fits") as written:
        written.verify("exception")
        np.testing.assert_allclose(written[0].data, values, rtol=1e-5)
        assert written[0].header["CRPIX1"] == header["CRPIX1"]


def test_real_sky_maps(data_folder):
    folder = data_folder / "healpix"
    assert (~ift.read(folder / "wmap_w_masked.fits").seen).sum() == 4686
    assert ift.read(folder / "wmap_w.fits", mask=folder / "wmap_mask.fits").seen.sum() == 7602
    gaia = ift.read(folder / "gaia_counts_nested.fits").values
    assert (gaia.max(), gaia.argmax()) == (1117685, healpy.nest2ring(64, 28726))
    partial = ift.read(folder / "partial_sky.fits").data.values
    assert (partial.size, partial.sum()) == (91, 131)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("series/co2-mm-mlo.csv", "line 1 has 6 names, but line 2 has 7 fields"),
        ("healpix/wmap_w_cl.fits", "table that is not a HEALPix map"),
        ("radio/eht_m87.uvfits", "visibilities"),
    ],
)
def test_other_files_are_refused_by_their_cause(data_folder, name, cause):
    with pytest.raises(ValueError, match=cause):
        ift.read(data_folder / name)


def test_a_header_in_a_comment(data_folder):
    path = data_folder / "radio/eht_m87.csv"
    dataset = ift.read(path, x=["U(lambda)", "V(lambda)"], value="Iamp(Jy)", sigma="Isigma(Jy)")
    expected = np.loadtxt(path, delimiter=",", usecols=(4, 3, 5))
    np.testing.assert_array_equal(np.column_stack([dataset.positions, dataset.values]), expected)
