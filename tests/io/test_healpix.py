import healpy
import numpy as np
import pytest
from astropy.io import fits

import ift

SKY = np.random.default_rng(0).normal(size=12 * 4**2).astype("f4").astype(float)


def write(path, values, nested, **options):
    values = healpy.reorder(values, r2n=True) if nested else values
    healpy.write_map(path, values, nest=nested, **{"dtype": float, **options})
    return path


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("partial", [False, True])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_every_layout_gives_the_same_sky_with_unseen_masked(tmp_path, nested, partial, dtype):
    holed = np.where(SKY > 1, healpy.UNSEEN, SKY)
    dataset = ift.read(write(tmp_path / "a.fits", holed, nested, partial=partial, dtype=dtype))
    assert dataset.space == ift.HPSpace(4)
    np.testing.assert_array_equal(dataset.values, np.where(SKY > 1, np.nan, SKY))


def test_unseen_that_went_through_float32_is_masked(tmp_path):
    holed = np.where(SKY > 1, float(np.float32(healpy.UNSEEN)), SKY)
    np.testing.assert_array_equal(ift.read(write(tmp_path / "a.fits", holed, False)).seen, SKY <= 1)


@pytest.mark.parametrize("nested", [False, True])
def test_results_keep_the_order_frame_and_unit(tmp_path, nested):
    dataset = ift.read(write(tmp_path / "in.fits", SKY, nested, coord="G", column_units="mK"))
    ift.save(dataset.field, tmp_path / "out.fits", like=dataset)
    header = fits.getheader(tmp_path / "out.fits", 1)
    assert header["ORDERING"] == ("NESTED" if nested else "RING")
    assert (header["COORDSYS"], header["TUNIT1"]) == ("G", "mK")
    np.testing.assert_array_equal(healpy.read_map(tmp_path / "out.fits"), SKY)


def test_a_mask_may_have_the_other_order_but_not_another_frame_or_size(tmp_path):
    sky = write(tmp_path / "sky.fits", SKY, False, coord="G")
    mask = write(tmp_path / "mask.fits", 1.0 * (SKY > 0), True)
    np.testing.assert_array_equal(ift.read(sky, mask=mask).seen, SKY > 0)
    with pytest.raises(ValueError, match="equatorial coordinates"):
        ift.read(sky, mask=write(tmp_path / "c.fits", SKY, False, coord="C"))
    with pytest.raises(ValueError, match=r"shape \(48,\)"):
        ift.read(sky, mask=write(tmp_path / "small.fits", np.ones(48), False))
    np.save(tmp_path / "unordered.npy", SKY)
    with pytest.raises(ValueError, match="both be HEALPix"):
        ift.read(sky, mask=tmp_path / "unordered.npy")


def test_values_and_errors_are_chosen_by_column(tmp_path):
    path = write(tmp_path / "a.fits", [SKY, 2 * SKY, SKY**2], True, column_names=["I", "Q", "RMS"])
    dataset = ift.read(path, value="q", sigma="rms", shape=8)
    np.testing.assert_array_equal([dataset.values, dataset.sigma], [2 * SKY, SKY**2])
    assert dataset.response.domain == ift.HPSpace(8)


@pytest.mark.parametrize(
    ("cards", "cause"),
    [
        ({"ORDERING": ""}, "ORDERING must be RING or NESTED"),
        ({"ORDERING": "NUNIQ"}, "not NUNIQ"),
        ({"INDXSCHM": "SPARSE"}, "not SPARSE"),
        ({"NSIDE": 8}, "192 values, but NSIDE = 8 needs 768"),
        ({"NSIDE": 3}, "no valid NSIDE"),
        ({"NSIDE": 2**20}, "the limit is"),
    ],
)
def test_faulty_headers_are_refused_by_their_cause(tmp_path, cards, cause):
    path = write(tmp_path / "a.fits", SKY, True)
    for key, value in cards.items():
        fits.setval(path, key, value=value, ext=1)
    with pytest.raises(ValueError, match=cause):
        ift.read(path)
