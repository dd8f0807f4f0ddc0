"""Detection in tiles, against detection on the whole image."""

import json
import sys
import tracemalloc

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree
from simulated import CROWDED, gaussians, pixels

import ift
from ift.cli import main
from ift.inference.detection import mosaic, seams, tiled
from ift.inference.detection.objects import Measured
from ift.inference.detection.sources import sources_on
from ift.inference.detection.tiled_sky import survey
from ift.io.image_file import ImageFile
from ift.spaces.tiles import tiles_of

SHAPE, TILE = (192, 288), 96
PRIORS = {"amplitude": (0.5, 6), "radius": (1.5, 3)}
# On seams and on their crossings, a close pair across a seam, and one on the image's edge.
SEAMS = [(95.5, 95.5), (191.5, 95.5), (95.5, 30), (40, 95.5), (191.4, 150), (240, 95.6), (191.5, 0)]
SEAMS += [(91.5, 160), (99.5, 160)]
WCS = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CDELT1": -1e-4, "CDELT2": 1e-4, "CRVAL2": 40.0}


def field(seed=0):
    rng = np.random.default_rng(seed)
    others = rng.uniform([0, 0, 0.5, 1.5], [*SHAPE[::-1], 4, 3], (20, 4))
    truth = np.concatenate([[(x, y, 5, 2) for x, y in SEAMS], others])
    return gaussians(SHAPE, truth) + rng.standard_normal(SHAPE)


def detector(noise=1.0, **options):
    return ift.SourceDetector(pixels(*SHAPE), noise, **PRIORS | options)


def assert_same_rows(found, wanted, share=1e-3):
    """Row for row, to a `share` of each error."""
    places = [np.column_stack([table["x"], table["y"]]) for table in (found, wanted)]
    order = KDTree(places[0]).query(places[1])[1]
    assert sorted(order) == list(range(len(found)))
    found = found[order]
    assert found.colnames == wanted.colnames
    for name in (name[:-6] for name in wanted.colnames if name.endswith("_error")):
        assert np.all(np.abs(found[name] - wanted[name]) <= share * wanted[f"{name}_error"]), name
    np.testing.assert_allclose(found["probability"], wanted["probability"], atol=share / 5)
    assert found["flags"].tolist() == wanted["flags"].tolist()
    assert found.meta["expected_count"] == pytest.approx(wanted.meta["expected_count"], rel=share)


@given(st.lists(st.integers(1, 60), min_size=1, max_size=3), st.integers(8, 40), st.floats(0, 30))
def test_cores_cover_a_grid_once_and_margins_reach_far_enough(shape, side, margin):
    space = ift.RGSpace(shape, 0.5, origin=-3)
    owners, centres = np.zeros(shape, int), np.stack(space.coordinates(), axis=-1)
    for tile in tiles_of(space, side, margin, 2.0):
        owners[tile.window][tile.core] += 1
        np.testing.assert_allclose(np.stack(tile.space.coordinates(), -1), centres[tile.window])
        assert (tile.depth(centres) > 0).sum() == tile.core_cells
        assert tile.owns(centres - 0.25).sum() == tile.core_cells
        outside = np.ones(shape, bool)
        outside[tile.window] = False
        assert np.all(tile.depth(centres[outside]) < -margin)
    assert np.all(owners == 1)


@given(st.lists(st.floats(-0.3, 0.3), min_size=8, max_size=8))
def test_a_source_on_a_corner_is_kept_once_wherever_four_tiles_place_it(shifts):
    population = detector().population
    tiles = tiles_of(pixels(64, 64), 32, 16)
    rows = [np.array([[31.5 + y, 31.5 + x, 3, 2, 75]]) for y, x in np.reshape(shifts, (4, 2))]
    parts = [Measured(row, np.zeros((1, 5, 5)), *np.ones((3, 1))) for row in rows]
    assert len(seams.joined(population, tiles, parts).snr) == 1


def test_no_source_is_lost_or_doubled_at_a_seam():
    image = field()
    found = detector().tiled_catalog(image, tile=TILE)
    whole = detector().posterior(image).catalog
    assert_same_rows(found, whole)
    np.testing.assert_allclose(found["log_bayes"], whole["log_bayes"], rtol=1e-5, atol=1e-3)
    near = KDTree(np.column_stack([found["x"], found["y"]])).query_ball_point(SEAMS, 2.0)
    assert list(map(len, near)) == [1] * len(SEAMS)


def test_crowded_tiles_give_the_rows_of_the_whole():
    survey = CROWDED._replace(side=300, count=500, radius=(1.5, 3.0))
    image, crowd = survey.draw(0)[0], survey.detector()
    assert_same_rows(crowd.tiled_catalog(image, tile=150), crowd.posterior(image).catalog)


def test_nested_sampling_draws_the_same_numbers_in_any_tile():
    image = np.random.default_rng(0).standard_normal((40, 300))
    image += gaussians(image.shape, [(30, 20, 4, 2), (149.6, 15, 3, 2), (270, 22, 5, 2.5)])
    nested = ift.SourceDetector(pixels(40, 300), 1.0, **PRIORS, method="nested")
    assert_same_rows(nested.tiled_catalog(image, 1, tile=150), nested.posterior(image, 1).catalog)


def test_masks_noise_maps_and_empty_tiles_count_as_in_the_whole():
    sigma = np.broadcast_to(np.linspace(1, 1.5, SHAPE[1]), SHAPE)
    image, mask = field(1), np.ones(SHAPE, bool)
    image += np.sqrt(sigma**2 - 1) * np.random.default_rng(2).standard_normal(SHAPE)
    image[:110, :110], mask[120:130, 170:220] = np.nan, False
    chosen, before = detector(sigma, mask=mask), image.copy()
    assert_same_rows(chosen.tiled_catalog(image, tile=TILE), chosen.posterior(image).catalog)
    np.testing.assert_array_equal(image, before)


def test_a_pilot_that_misleads_is_corrected(monkeypatch):
    image = field()
    image[:140, :140] = np.random.default_rng(3).standard_normal((140, 140))
    monkeypatch.setattr(tiled, "pilot_of", lambda tiles: tiles[:1])
    found = detector().tiled_catalog(image, tile=TILE)
    # The counts that steer the second search are not quite those that steer the whole.
    assert_same_rows(found, detector().posterior(image).catalog, 0.05)


def test_a_run_resumes_from_its_own_tiles_and_from_no_others(tmp_path, monkeypatch):
    image, searched, search = field(), [], tiled._TileSearch.__call__
    given_count = detector(expected_count=30)
    options = {"tile": TILE, "checkpoint": tmp_path / "tiles"}

    def counted(self, tile, layers):
        searched.append(tile.number)
        if len(searched) == 4:
            raise KeyboardInterrupt
        return search(self, tile, layers)

    unbroken = given_count.tiled_catalog(image, tile=TILE)
    monkeypatch.setattr(tiled._TileSearch, "__call__", counted)
    with pytest.raises(KeyboardInterrupt):
        given_count.tiled_catalog(image, **options)
    (tmp_path / "tiles" / "tile-first-1.npz").write_bytes(b"cut short")
    resumed = given_count.tiled_catalog(image, **options)
    assert searched == [0, 1, 2, 3, 1, 3, 4, 5]
    assert resumed.as_array().tolist() == unbroken.as_array().tolist()

    changed = image.copy()
    changed[100, 200] += 1e-3
    for other, data, cause in [
        (given_count, changed, "image"),
        (detector(1.1, expected_count=30), image, "noise"),
        (detector(expected_count=30, profile="moffat"), image, "profile"),
        (detector(expected_count=30, radius=(1.5, 2.9)), image, "radius"),
        (detector(), image, "expected_count"),
    ]:
        with pytest.raises(ValueError, match=f"made with another .*{cause}"):
            other.tiled_catalog(data, **options)
    with pytest.raises(ValueError, match="another tile"):
        given_count.tiled_catalog(image, **options | {"tile": 100})
    assert len(searched) == 8


def test_a_run_that_fails_at_once_names_its_tile_and_does_not_block_the_next(tmp_path):
    image, sigma = field()[:40, :40], np.ones((40, 40))
    small = ift.SourceDetector(pixels(40, 40), sigma, **PRIORS)
    sigma[3, 4] = 0
    with pytest.raises(ValueError, match=r"tile that starts at index \(0, 0\).*σ.*\(3, 4\)"):
        small.tiled_catalog(image, checkpoint=tmp_path)
    sigma[3, 4] = 1
    assert len(small.tiled_catalog(image, checkpoint=tmp_path)) == len(
        small.posterior(image).catalog
    )


def test_what_cannot_be_tiled_is_refused():
    space, huge = pixels(*SHAPE), ift.SourceDetector(pixels(9000, 9000), 1.0, **PRIORS)
    for call, cause in [
        (lambda: detector(ift.Noise(space, 1.0)).tiled_catalog(field()), "covariance"),
        (lambda: detector().tiled_catalog(field().T), "does not lie on"),
        (lambda: detector().tiled_catalog(field(), tile=4), "at least 32"),
        (lambda: detector().tiled_catalog(field() * np.nan), "no data"),
        (lambda: huge.tiled_catalog(np.broadcast_to(0.0, (9000, 9000)), tile=9000), "limit is"),
        (lambda: tiles_of(ift.HPSpace(4), 32, 1), "open edges"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()


@pytest.mark.parametrize("form", ["float", "scaled", "unsigned", "compressed", "gzip", "4D", "npy"])
def test_a_slice_of_a_file_holds_what_read_gives(form, tmp_path):
    values = np.random.default_rng(0).integers(0, 60_000, (50, 70))
    path = tmp_path / {"npy": "a.npy", "gzip": "a.fits.gz"}.get(form, "a.fits")
    kind = {"scaled": np.int32, "unsigned": np.uint16, "compressed": np.uint16}.get(form, "f4")
    data = values.astype(kind).reshape((1, 1, 50, 70) if form == "4D" else (50, 70))
    hdu = (fits.CompImageHDU if form == "compressed" else fits.ImageHDU)(data, fits.Header(WCS))
    if form == "scaled":
        hdu.header.update(BSCALE=0.5, BZERO=3.0, BLANK=int(values[12, 33]))
    np.save(path, data) if form == "npy" else fits.HDUList([fits.PrimaryHDU(), hdu]).writeto(path)
    image, whole = ImageFile(path), ift.read(path)
    assert (image.space, image.wcs is None) == (whole.space, whole.wcs is None)
    np.testing.assert_array_equal(image[10:40][:20, 30:], whole.values[10:30, 30:])
    np.testing.assert_array_equal(image, whole.values)
    path.write_bytes(b"")
    with pytest.raises(ValueError, match="has changed"):
        np.asarray(image)


def test_a_large_file_is_never_held_whole(tmp_path):
    fits.writeto(tmp_path / "a.fits", np.ones((2048, 2048), "f4"))
    image = ImageFile(tmp_path / "a.fits")
    tiles = tiles_of(image.space, 256, 30)
    tracemalloc.start()
    held = list(mosaic.each_tile(mosaic.contents, tiles, mosaic.Layers(image), None, ""))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sum(part.cells for part in held) == 2048**2
    assert peak < 2048**2 * 4 / 3


def test_pooled_tiles_give_the_noise_and_a_noisier_tile_keeps_its_own(monkeypatch):
    monkeypatch.setattr(mosaic, "_TILE_CELLS", 256**2)
    image = 7 + 2 * np.random.default_rng(0).standard_normal((256, 768))
    space = pixels(*image.shape)
    whole = survey(sources_on(space, "gaussian", None), mosaic.Layers(image), None, None, None)
    assert (whole.level, whole.overall.sigma) == pytest.approx((7, 2), rel=0.01)
    (tile,) = tiles_of(space, 768, 0)
    assert whole.prepare(tile, mosaic.Layers(image))[1] == pytest.approx(whole.overall.sigma)
    assert whole.prepare(tile, mosaic.Layers(1.5 * image))[1] == pytest.approx(3, rel=0.05)


def test_the_command_estimates_in_tiles_what_it_estimates_on_the_whole(tmp_path, monkeypatch):
    y, x = np.indices((192, 576))
    image = np.hstack([field(4), field(5)]) + 100 + x / 50 + np.sin(x / 150 + y / 200)
    image[:, 520:] = 0
    fits.writeto(tmp_path / "a.fits", image.astype("f4"), fits.Header(WCS))

    def run(name):
        words = ["detect", str(tmp_path / "a.fits"), "-o", str(tmp_path / name)]
        result = CliRunner().invoke(main, words + ["--tile", "192"] * (name == "tiled"))
        assert result.exit_code == 0, result.output
        summary = json.loads((tmp_path / name / "summary.json").read_text())
        return Table.read(tmp_path / name / "catalog.ecsv"), summary

    (found, chosen), (wanted, chosen_whole) = run("tiled"), run("whole")
    for name in ("background", "noise", "amplitude", "radius"):
        assert chosen[name] == pytest.approx(chosen_whole[name], rel=1e-6)
    assert_same_rows(found, wanted)
    assert sorted(p.name for p in (tmp_path / "tiled").iterdir()) == sorted(
        ["catalog.ecsv", "catalog.reg", "summary.json"]
    )
    monkeypatch.setattr(sys.modules["ift.cli.detect"], "MOST_CELLS", 1000)
    assert run("large")[1]["options"]["tile"] == 2048
