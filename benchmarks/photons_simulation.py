"""The standard photon simulation, and the scores of a fit to it.

An open unit box of 128², cut from a larger field. The median diffuse flux is 3 counts a pixel.
40 points lie anywhere, with N(>F) ∝ 1/F above 30 counts. The PSF is a Gaussian of σ = 1.5 pixels,
and the exposure rises from 0.6 to 1.2. A larger `size` shows more sky with the same pixels.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter, uniform_filter

import ift

PIXEL, PSF_PIXELS = 1 / 128, 1.5
MEDIAN_COUNT, POINTS_PER_BOX, FAINTEST = 3.0, 40, 30.0


def spectrum(k):
    return 0.03 * (1 + (k / 3) ** 2) ** -2


@dataclass
class Photons:
    """`diffuse` is the true flux in each pixel, and `places` are the points' pixel coordinates."""

    space: ift.RGSpace
    exposure: np.ndarray
    counts: np.ndarray
    diffuse: np.ndarray
    places: np.ndarray
    fluxes: np.ndarray

    def response(self, refinement=1):
        """From a density on cells that are `refinement` times finer to the expected counts."""
        fine = ift.RGSpace(np.multiply(self.space.shape, refinement), PIXEL / refinement)
        # Summing cells into pixels blurs too. The instrument, which is both blurs, stays the same.
        width = PIXEL * np.sqrt(PSF_PIXELS**2 - (1 - refinement**-2) / 12)
        psf = ift.Convolution(fine, lambda r: np.exp(-((r / width) ** 2) / 2))
        if refinement == 1:
            return ift.Exposure(fine, self.exposure) @ psf
        pixels = ift.Integration(fine, self.space)
        return ift.Diagonal(ift.Field(pixels.target, self.exposure)) @ pixels @ psf

    def scores(self, diffuse, diffuse_std, points):
        """The relative L1 errors of both components and the coverage, from fluxes per pixel."""
        cells = tuple(np.round(self.places).astype(int).T)
        true_points = np.zeros(self.space.shape)
        np.add.at(true_points, cells, self.fluxes)
        found, true = (uniform_filter(x, 3, mode="constant")[cells] for x in (points, true_points))
        misses = np.abs(diffuse - self.diffuse)
        return (
            misses.sum() / self.diffuse.sum(),
            np.abs(found - true).sum() / true.sum() if len(true) else np.nan,
            np.mean(misses < diffuse_std),
        )


def simulate_photons(seed, size=128, spectrum=spectrum, points_per_box=POINTS_PER_BOX):
    rng, space = np.random.default_rng(seed), ift.RGSpace((size, size), PIXEL)
    larger = ift.RGSpace((size + 128, size + 128), PIXEL, periodic=True)
    log = ift.Covariance(larger, spectrum).sample(rng).values[:size, :size]
    diffuse = MEDIAN_COUNT * np.exp(log - np.median(log))
    count = round(points_per_box * space.volume)
    places, fluxes = size * rng.random((count, 2)) - 0.5, FAINTEST / (1 - rng.random(count))
    # The points are imaged by the formula, and not by the operators under test.
    lines = np.exp(-(((np.arange(size) - places[..., None]) / PSF_PIXELS) ** 2) / 2)
    light = (lines[:, 0].T * fluxes) @ lines[:, 1] / (2 * np.pi * PSF_PIXELS**2)
    exposure = np.broadcast_to(np.linspace(0.6, 1.2, size), space.shape)
    blurred = gaussian_filter(diffuse, PSF_PIXELS, mode="constant", truncate=6)
    return Photons(
        space, exposure, rng.poisson(exposure * (blurred + light)), diffuse, places, fluxes
    )
