"""From a few counted plots to a density map: Figure 2 of "The NIFTy way", at two resolutions.

python demos/census.py
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import LogNorm

import ift

SIDE = 1 / 32


def density_from(space, plots, counts):
    """The whole analysis, which runs as it is on a line, in a plane or on the sphere."""
    return ift.D3POLight(ift.Integration(space, plots)).posterior(counts, rng=0)


def simulate(space, plots, spectrum, typical_density, rng):
    truth = typical_density * np.exp(ift.Covariance(space, spectrum).sample(rng))
    return truth, rng.poisson(ift.Integration(space, plots)(truth).values)


def main(folder="."):
    rng = np.random.default_rng(1)
    corners = SIDE * rng.integers(6, 26, (80, 2))
    plots = np.unique(np.stack([corners, corners + SIDE], axis=1), axis=0)
    fine = ift.RGSpace((256, 256))
    truth, counts = simulate(fine, plots, lambda k: 0.1 * (1 + (k / 2) ** 2) ** -2.5, 1e5, rng)
    posteriors = [density_from(ift.RGSpace((n, n)), plots, counts) for n in (32, 128)]

    counted = np.full((32, 32), np.nan)
    counted[*np.round(plots[:, 0] / SIDE).astype(int).T] = counts
    densities = {"norm": LogNorm(truth.values.min(), truth.values.max())}
    panels = [("counts in each plot", counted, {"norm": LogNorm()})]
    for posterior in posteriors:
        size, spread = len(posterior.mean.values), posterior.relative_uncertainty
        panels += [(f"density per unit area, {size}²", posterior.mean.values, densities)]
        panels += [(f"relative uncertainty, {size}²", spread.values, {"vmax": 1, "cmap": "magma"})]
    panels.insert(3, ("true density per unit area", truth.values, densities))

    figure, grid = plt.subplots(2, 3, figsize=(13, 7), layout="constrained")
    for axes, (label, values, style) in zip(grid.flat, panels, strict=True):
        image = axes.imshow(values, origin="lower", extent=(0, 1, 0, 1), **style)
        figure.colorbar(image, label=label)
        axes.set(xlabel="x", ylabel="y")
    figure.savefig(Path(folder) / "census.png", dpi=110)
    plt.close(figure)
    return truth, posteriors


if __name__ == "__main__":
    main()
