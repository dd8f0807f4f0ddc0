import gzip

import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS

import ift
from ift.io.image_file import ImageFile

PIXELS = np.arange(24).reshape(4, 6)


def sky_header(**more):
    cards = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": 150.0, "CRVAL2": 2.0}
    return fits.Header(cards | {"CRPIX1": 2.0, "CRPIX2": 3.0} | more)


@pytest.mark.parametrize("dtype", [">f4", "<f8", "u1", "i1", ">i2", "u2", "u4", "i8", "u8"])
@pytest.mark.parametrize("name", ["image.FITS", "image.fits.gz", "image.npy"])
def test_pixels_of_any_type_are_read_in_pixel_units(tmp_path, dtype, name):
    write = np.save if name.endswith("npy") else fits.writeto
    write(tmp_path / name, PIXELS.astype(dtype))
    dataset = ift.read(tmp_path / name)
    assert dataset.space == ift.RGSpace((4, 6), 1.0, origin=-0.5)
    np.testing.assert_array_equal(dataset.field.values, PIXELS)


@pytest.mark.parametrize(("scale", "zero"), [(0.001, 1e6), (1, 32768)])
def test_scaled_integers_in_and_floats_out_leave_no_stale_cards(tmp_path, scale, zero):
    hdu = fits.PrimaryHDU(PIXELS.astype("i2"), sky_header(BUNIT="Jy", DATAMAX=5, OBJECT="M 13"))
    hdu.header.update(BSCALE=scale, BZERO=zero, BLANK=0)
    hdu.writeto(tmp_path / "in.fits", checksum=True)
    dataset = ift.read(tmp_path / "in.fits")
    expected = np.where(PIXELS == 0, np.nan, PIXELS * scale + zero)
    np.testing.assert_allclose(dataset.values, expected, rtol=1e-15)

    ift.save(dataset.field, tmp_path / "out.fits", like=dataset)
    values, header = fits.getdata(tmp_path / "out.fits", header=True)
    np.testing.assert_array_equal(values, dataset.values)
    assert not {"BZERO", "BSCALE", "BLANK", "DATAMAX", "CHECKSUM", "DATASUM"} & set(header)
    assert (header["BUNIT"], header["OBJECT"], header["CRVAL1"]) == ("Jy", "M 13", 150)


def test_axes_of_length_one_are_dropped_and_restored(tmp_path):
    fits.writeto(tmp_path / "in.fits", PIXELS.reshape(1, 1, 4, 6), sky_header(CTYPE3="FREQ"))
    dataset = ift.read(tmp_path / "in.fits")
    assert dataset.space.shape == (4, 6)
    assert dataset.wcs.wcs_pix2world([[1, 2]], 0).tolist() == [pytest.approx([150, 2])]
    ift.save(dataset.field, tmp_path / "out.fits", like=dataset)
    assert fits.getdata(tmp_path / "out.fits").shape == (1, 1, 4, 6)


@pytest.mark.parametrize(
    "cards",
    [
        {"CDELT1": -0.01, "CDELT2": 0.02},
        {"CDELT1": -0.01, "CDELT2": 0.02, "CROTA2": 30.0},
        {"CDELT1": -0.01, "CDELT2": 0.02, "PC1_2": 0.3, "PC2_1": -0.3},
        {"CD1_1": -0.01, "CD1_2": 0.003, "CD2_1": 0.004, "CD2_2": 0.02},
    ],
)
def test_another_shape_covers_the_same_sky(tmp_path, cards):
    fits.writeto(tmp_path / "in.fits", PIXELS, sky_header(**cards))
    dataset = ift.read(tmp_path / "in.fits", shape=(12, 9))
    y, x = dataset.space.coordinates()
    ift.save(ift.Field(dataset.space, x), tmp_path / "out.fits", like=dataset)
    written = WCS(fits.getheader(tmp_path / "out.fits"))
    expected = dataset.wcs.wcs_pix2world(x, y, 0)
    np.testing.assert_allclose(written.wcs_pix2world(*np.indices((12, 9))[::-1], 0), expected)
    np.testing.assert_allclose(
        dataset.response(ift.Field(dataset.space, x)).values, PIXELS.ravel() % 6
    )


def test_extensions_are_chosen_by_number_or_name(tmp_path):
    parts = [("SCI", 1), ("ERR", 1), ("SCI", 2)]
    images = [fits.ImageHDU(PIXELS + i + 1, name=n, ver=v) for i, (n, v) in enumerate(parts)]
    path = tmp_path / "several.fits"
    fits.HDUList([fits.PrimaryHDU(), *images]).writeto(path)
    with pytest.raises(ValueError, match=r"several images.*--hdu among 1 \(SCI,1\), 2 \(ERR,1\)"):
        ift.read(path)
    with pytest.raises(ValueError, match="no image or map in HDU 0"):
        ift.read(path, hdu=0)
    assert ift.read(path, hdu="sci,2").values[0, 0] == 3
    for sigma in ("ERR", f"{path}[2]"):
        np.testing.assert_array_equal(ift.read(path, hdu=1, sigma=sigma).sigma, PIXELS + 2)


def test_masks_and_errors_must_fit_the_image(tmp_path):
    np.save(image := tmp_path / "image.npy", PIXELS)
    np.save(tmp_path / "turned.npy", PIXELS.T)
    fits.writeto(tmp_path / "mask.fits", PIXELS % 2)
    assert ift.read(image, mask=tmp_path / "mask.fits").data.values.tolist() == [*range(1, 24, 2)]
    with pytest.raises(ValueError, match=r"shape \(6, 4\), but .* has \(4, 6\)"):
        ift.read(image, mask=tmp_path / "turned.npy")
    with pytest.raises(ValueError, match=r"for 12 of the data.*pixel \[0, 0\]"):
        ift.read(image, sigma=tmp_path / "mask.fits")
    for name in ("absent.fits", "absent"):
        with pytest.raises(FileNotFoundError, match=f"{name} does not exist"):
            ift.read(image, mask=str(tmp_path / name))


@pytest.mark.parametrize("name", ["a.fits", "a.fits.gz", "a.npy"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.2, 0.6])
def test_files_cut_short_are_refused(tmp_path, name, kept):
    path = tmp_path / name
    write = np.save if name.endswith("npy") else fits.writeto
    write(path, np.random.default_rng(0).random((40, 40)))
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(ValueError, match="cut short"):
        ift.read(path)


def test_a_compressed_image_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("ift.io.limits.MAX_CELLS", 20)
    fits.writeto(tmp_path / "a.fits", PIXELS)
    (tmp_path / "a.fits.gz").write_bytes(gzip.compress((tmp_path / "a.fits").read_bytes()))
    with pytest.raises(ValueError, match="24 cells, and the limit is 20"):
        ift.read(tmp_path / "a.fits.gz")


@pytest.mark.parametrize("values", [[1j, 2], ["a", "b"], [{}, None], []])
def test_arrays_of_other_things_are_refused(tmp_path, values):
    np.save(tmp_path / "a.npy", np.array(values))
    with pytest.raises(ValueError, match=r"numbers|empty"):
        ift.read(tmp_path / "a.npy")


def test_infinite_pixels_are_missing_whether_read_whole_or_in_parts(tmp_path):
    fits.writeto(path := tmp_path / "a.fits", np.where(PIXELS == 1, np.inf, PIXELS))
    for values in (ift.read(path).values, np.asarray(ImageFile(path)[:2])):
        assert np.argwhere(np.isnan(values)).tolist() == [[0, 1]]
