"""D³PO: photon counts split into diffuse flux and points, at two resolutions.

python demos/photons.py
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import LogNorm

import ift

DETECTOR = ift.RGSpace((64, 64))
PSF_WIDTH = 1.5 / 64


def telescope(space):
    """From a flux density on any grid to the counts that the detector's pixels expect."""
    psf = ift.Convolution(space, lambda r: np.exp(-((r / PSF_WIDTH) ** 2) / 2))
    return ift.Integration(space, DETECTOR) @ psf


def simulate(space, rng):
    log = ift.Covariance(space, lambda k: 0.1 * (1 + (k / 2) ** 2) ** -2.5).sample(rng)
    diffuse, points = 12_000 * np.exp(log), np.zeros(space.shape)
    points.flat[rng.choice(space.size, 12)] = 100 / rng.random(12) * space.size
    return diffuse, points, rng.poisson(telescope(space)(diffuse + points).values)


def main(folder="."):
    fine = ift.RGSpace((256, 256))
    diffuse, points, counts = simulate(fine, np.random.default_rng(1))
    spaces = [ift.RGSpace((n, n)) for n in (64, 128)]
    posteriors = [ift.D3PO(telescope(space)).posterior(counts, rng=0) for space in spaces]

    densities = {"norm": LogNorm(diffuse.values.min(), diffuse.values.max())}
    cells = np.flatnonzero(points)
    true_points = (*fine.cell_positions(cells).T, points.flat[cells] / fine.size)
    top = [("true diffuse flux per unit area", diffuse.values, densities, true_points)]
    bottom = [("counts in each pixel", counts + 0.5, {"norm": LogNorm(), "cmap": "gray"}, None)]
    for posterior in posteriors:
        size, rows = len(posterior.mean.values), posterior.catalog
        found, spread = (rows["y"], rows["x"], rows["flux"]), posterior.diffuse.relative_uncertainty
        top += [(f"diffuse flux, {size}²", posterior.diffuse.mean.values, densities, found)]
        style = {"vmin": 0, "vmax": 0.4, "cmap": "magma"}
        bottom += [(f"its relative uncertainty, {size}²", spread.values, style, None)]
        print(
            f"{size}²: diffuse {posterior.diffuse.total:.0f}, points {posterior.points.total:.0f}"
        )

    figure, grid = plt.subplots(2, 3, figsize=(13, 7), layout="constrained")
    for axes, (label, values, style, marks) in zip(grid.flat, top + bottom, strict=True):
        image = axes.imshow(values, origin="lower", extent=(0, 1, 0, 1), **style)
        figure.colorbar(image, label=label)
        if marks:
            y, x, flux = marks
            axes.scatter(x, y, 4 * np.sqrt(flux), facecolors="none", edgecolors="red")
        axes.set(xlabel="x", ylabel="y", xlim=(0, 1), ylim=(0, 1))
    figure.suptitle("Circles mark the points, and grow with their flux")
    figure.savefig(Path(folder) / "photons.png", dpi=110)
    plt.close(figure)
    return diffuse, posteriors


if __name__ == "__main__":
    main()
