import numpy as np
import pytest
from photons_simulation import simulate_photons

import ift

GRID = ift.RGSpace((48, 48), 1.0, origin=-0.5)
PLACES, FLUXES = np.array([[12.3, 30.6], [35.5, 14.2], [30.0, 38.4]]), np.array([3e3, 800, 400])


def gaussian(width):
    return lambda r: np.exp(-((r / width) ** 2) / 2)


def spectrum(k):
    return 100 * (1 + (20 * k) ** 2) ** -2.5


def light(space, places, fluxes, width):
    """Points under a Gaussian PSF, by the formula, as counts in each cell."""
    images = gaussian(width)(space.distance(places[:, None], space.positions()))
    norm = (2 * np.pi * width**2) ** (space.ndim / 2)
    return (fluxes @ images).reshape(space.shape) * space.cell_volume / norm


def observe(rng, diffuse, width=1.5, exposure=1.0, background=0.0, places=PLACES, fluxes=FLUXES):
    R = ift.Exposure(GRID, exposure) @ ift.Convolution(GRID, gaussian(width))
    points = exposure * light(GRID, places, fluxes, width)
    return R, rng.poisson(np.maximum(R(diffuse).values, 0) + points + background)


def pulls(found, places, fluxes):
    """Of the flux and the position of the row nearest to each true point."""
    space, rows = found.mean.space, found.catalog
    names = space.coordinate_names
    at = np.column_stack([rows[name] for name in names])
    nearest = space.distance(places[:, None], at).argmin(axis=1)
    errors = np.column_stack([rows[f"{name}_error"] for name in names])[nearest]
    flux = (rows["flux"][nearest] - fluxes) / rows["flux_error"][nearest]
    return np.column_stack([flux, space.offsets(at[nearest], places) / errors])


def assert_finds(found, places=PLACES, fluxes=FLUXES):
    assert found.converged
    assert np.sum(found.catalog["probability"] > 0.95) == len(places)
    assert np.abs(pulls(found, places, fluxes)).max() < 3.5


@pytest.fixture(scope="module")
def diffuse():
    return 3 * np.exp(ift.Covariance(GRID, spectrum).sample(1))


@pytest.fixture(scope="module")
def fit(diffuse):
    R, counts = observe(np.random.default_rng(2), diffuse)
    return R, counts, ift.D3PO(R).posterior(counts, 0)


def test_both_components_are_recovered(diffuse, fit):
    _, counts, found = fit
    assert_finds(found)
    assert (
        0.55 < np.mean(np.abs(found.diffuse.mean - diffuse).values < found.diffuse.std.values) < 0.8
    )
    assert abs(found.diffuse.total - diffuse.integrate()) < 3 * found.diffuse.total_error
    assert found.points.mean.integrate() == pytest.approx(found.points.total)
    assert np.allclose(found.expected.values + found.residual.values, counts)
    assert abs(found.residual.values.sum()) < np.sqrt(counts.sum())


def test_samples_trade_flux_between_the_components(fit):
    found = fit[2]
    y, x = GRID.coordinates()
    near = np.hypot(y - PLACES[0, 0], x - PLACES[0, 1]) < 2
    samples = found.points.samples(200, 0).values[:, near].sum(axis=1)
    assert samples.std() == pytest.approx(found.catalog["flux_error"][0], rel=0.2)
    sky = found.samples(40, 0).integrate()
    assert abs(sky.mean() - found.mean.integrate()) < sky.std()
    spread = found.diffuse.log.std.values
    assert found.diffuse.log.samples(60, 0).values.std(axis=0).mean() == pytest.approx(
        spread.mean(), rel=0.06
    )


def test_units_change_nothing(fit):
    _, counts, found = fit
    space = ift.RGSpace(GRID.shape, 1e-3, origin=-0.5e-3)
    R = ift.Exposure(space, 1e11) @ ift.Convolution(space, gaussian(1.5e-3))
    scaled = ift.D3PO(R).posterior(counts, 0)
    assert np.allclose(1e11 * scaled.catalog["flux"], found.catalog["flux"], rtol=0.01)
    assert np.allclose(1e3 * scaled.catalog["x"], found.catalog["x"], atol=0.02)
    assert np.allclose(1e5 * scaled.diffuse.mean.values, found.diffuse.mean.values, rtol=0.02)


def test_finer_cells_change_neither_total(fit):
    _, counts, found = fit
    fine = ift.RGSpace((96, 96), 0.5, origin=-0.5)
    R = ift.Integration(fine, GRID) @ ift.Convolution(fine, gaussian(1.5))
    finer = ift.D3PO(R).posterior(counts, 0)
    assert_finds(finer)
    assert finer.diffuse.total == pytest.approx(found.diffuse.total, rel=0.02)
    assert finer.points.total == pytest.approx(found.points.total, rel=0.02)


def test_errors_of_points_hold_over_simulations():
    space, rng = ift.RGSpace(600, 1.0), np.random.default_rng(3)
    S = ift.Covariance(space, lambda k: 10 * (1 + (30 * k) ** 2) ** -2)
    R, found = ift.Exposure(space, 1.0) @ ift.Convolution(space, gaussian(2)), []
    for _ in range(8):
        places, fluxes = (np.arange(30, 600, 60) + rng.random(10))[:, None], np.full(10, 900.0)
        counts = rng.poisson(R(20 * np.exp(S.sample(rng))).values + light(space, places, fluxes, 2))
        found.append(pulls(ift.D3PO(R, S).posterior(counts, rng), places, fluxes))
    found = np.concatenate(found)
    assert np.all(np.abs(found.mean(axis=0)) < 0.4)
    assert np.all(np.abs(found.std(axis=0) - 1) < 0.25)


def test_a_sky_without_points_has_no_sure_rows(diffuse):
    R, counts = observe(np.random.default_rng(4), diffuse, fluxes=0 * FLUXES)
    found = ift.D3PO(R).posterior(counts, 0)
    assert not np.any(found.catalog["probability"] > 0.9)
    assert found.points.total < 0.01 * found.diffuse.total
    light_only = ift.D3POLight(R, dispersion=0, roughness=3).posterior(counts, 0)
    assert found.log_evidence == pytest.approx(light_only.log_evidence, abs=5)


def test_no_counts_give_an_empty_catalogue_with_its_columns(fit):
    found = ift.D3PO(fit[0]).posterior(np.zeros(GRID.shape), 0)
    assert len(found.catalog) == 0 and found.catalog.colnames == fit[2].catalog.colnames
    assert found.diffuse.total < 3 and not found.points.mean.values.any()


def test_a_blend_an_edge_and_a_very_bright_point(diffuse):
    places = np.array([[12.3, 12.0], [12.6, 15.4], [35.5, 30.2], [0.2, 40.0]])
    fluxes = np.array([3e3, 2e3, 1e6, 2e3])
    R, counts = observe(np.random.default_rng(5), diffuse, places=places, fluxes=fluxes)
    found = ift.D3PO(R).posterior(counts, 0)
    assert_finds(found, places, fluxes)
    flags = found.catalog["flags"][np.argsort(found.catalog["x"])[:4]]
    assert list(flags) == [ift.SourceFlag.BLENDED] * 2 + [0, ift.SourceFlag.INCOMPLETE]


def test_two_observations_with_their_own_psfs_and_backgrounds(diffuse):
    rng, x = np.random.default_rng(6), GRID.coordinates()[1]
    backgrounds = [x / 10 + 1, 2.0]
    first = observe(rng, diffuse, 1.5, 1.0 * (x < 33), backgrounds[0], fluxes=4 * FLUXES)
    second = observe(rng, diffuse, 2.5, 2.0 * (x > 20), backgrounds[1], fluxes=4 * FLUXES)
    R, counts = map(list, zip(first, second, strict=True))
    found = ift.D3PO(R, background=backgrounds).posterior(counts, 0)
    assert_finds(found, fluxes=4 * FLUXES)
    assert abs(found.diffuse.total - diffuse.integrate()) < 3 * found.diffuse.total_error
    assert np.allclose(found.expected[1].values[x < 20], 2)


def test_without_a_psf_a_point_fills_one_cell(diffuse):
    counts = np.random.default_rng(7).poisson(diffuse.values)
    counts[10, 40] += 200
    found = ift.D3PO(ift.Exposure(GRID, 1.0)).posterior(counts, 0)
    assert (found.catalog["y"][0], found.catalog["x"][0]) == (10, 40)
    assert abs(found.points.mean.values[10, 40] - 200) < 10


def test_on_the_sphere_at_a_pole_and_the_seam():
    space, rng = ift.HPSpace(12), np.random.default_rng(8)
    places, fluxes = np.array([[0.05, 1.0], [1.5, 0.01]]), np.array([2e3, 1e3])
    diffuse = 700 * np.exp(ift.Covariance(space, lambda l: 0.3 * (1 + l**2 / 4) ** -2).sample(rng))
    R = ift.Exposure(space, 1.0) @ ift.Convolution(space, gaussian(0.12))
    counts = rng.poisson(R(diffuse).values + light(space, places, fluxes, 0.12))
    assert_finds(ift.D3PO(R).posterior(counts, 0), places, fluxes)


@pytest.mark.parametrize(
    ("options", "counts", "message"),
    [
        ({}, -1.0, "negative"),
        ({}, 0.5, "fractional"),
        ({"background": -1.0}, 1, "backgrounds are negative"),
        ({"psf_error": 2}, 1, "psf_error"),
    ],
)
def test_bad_input_is_named(fit, options, counts, message):
    with pytest.raises(ValueError, match=message):
        ift.D3PO(fit[0], **options).posterior(np.full(GRID.shape, counts))


def test_observations_and_counts_must_pair_up(fit):
    with pytest.raises(ValueError, match="2 observations, but 1 sets of counts"):
        ift.D3PO([fit[0], fit[0]]).posterior([fit[1]])


def test_an_unresolved_point_has_the_odds_of_a_direct_integral():
    """Without a PSF a point has no position to gain, whatever its flux."""
    counts = np.full(GRID.shape, 50)
    counts[20, 20] += 35
    fit = ift.D3PO(
        ift.Exposure(GRID, 1.0), ift.Covariance(GRID, lambda k: 1e-6 + 0 * k), psf_error=0
    )
    found = fit.posterior(counts, 0).points.found
    fluxes, log_weights = found.quadrature()
    direct = np.linspace(fluxes.min(), fluxes.max(), 2000)
    ratios = (1 + direct / 50) ** 85 * np.exp(-direct)
    assert np.exp(log_weights).sum() == pytest.approx(np.trapezoid(ratios, direct), rel=0.1)
    mean = np.average(fluxes, weights=np.exp(log_weights))
    assert mean == pytest.approx(np.average(direct, weights=ratios), abs=1)


def test_dispersion_is_refused_by_name():
    with pytest.raises(TypeError, match="Poisson"):
        ift.D3PO(ift.Exposure(GRID, 1.0), dispersion=0.1)


def test_faint_points_do_not_come_and_go_with_the_cell_size():
    """In single precision a loose solve can miss the diffuse level, and that moves all of them."""
    sky = simulate_photons(3000)
    coarse, fine = (ift.D3PO(sky.response(n)).posterior(sky.counts, 3000) for n in (1, 2))
    assert fine.points.total == pytest.approx(coarse.points.total, rel=0.05)
    assert fine.diffuse.total == pytest.approx(coarse.diffuse.total, rel=0.01)
