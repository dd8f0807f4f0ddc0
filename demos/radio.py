"""RESOLVE: a radio galaxy from noisy visibilities, at two resolutions.

python demos/radio.py
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import PowerNorm

import ift


def interferometer(size, uv):
    """On a field of one arcminute round the phase centre, with x to the west."""
    return ift.Interferometer(ift.RGSpace((size, size), origin=-0.5), uv)


def image_from(size, uv, data):
    """The whole analysis: the spectrum and the noise level are inferred."""
    return ift.Resolve(interferometer(size, uv)).posterior(data, rng=0)


def simulate(rng):
    """Twelve antennas that turn with the Earth, and two turbulent lobes of 1 Jy in all."""
    antennas = np.geomspace(0.5, 9, 12) * np.exp(2j * np.pi * rng.random(12))
    baselines = np.subtract.outer(antennas, antennas)[np.triu_indices(12, 1)]
    tracks = np.outer(baselines, np.exp(1j * np.linspace(0, 2, 40))).ravel()
    R = interferometer(256, np.stack([tracks.imag, tracks.real], axis=1))
    y, x = R.domain.coordinates()
    lobes = sum(
        np.exp(-((x - 0.2 * side) ** 2 + (y - 0.1 * side) ** 2) / 0.012) for side in (-1, 1)
    )
    turbulence = ift.Covariance(R.domain, lambda k: 0.008 * (1 + (k / 5) ** 2) ** -2.5).sample(rng)
    truth = lobes * np.exp(turbulence)
    truth /= truth.integrate()
    return truth, R, R(truth) + ift.Noise(R.target, 0.03).sample(rng)


def main(folder="."):
    truth, R, data = simulate(np.random.default_rng(1))
    posteriors = [image_from(size, R.uv, data) for size in (64, 128)]

    bright = {"norm": PowerNorm(0.5, 0, truth.values.max())}
    errors = {"norm": PowerNorm(0.5, 0, posteriors[0].std.values.max()), "cmap": "magma"}
    panels = [("truth (Jy/arcmin²)", truth, bright)]
    panels += [(f"mean, {len(p.mean.values)}² (Jy/arcmin²)", p.mean, bright) for p in posteriors]
    panels += [("dirty image (Jy/beam)", R.adjoint(data) / len(R.uv), {})]
    panels += [(f"std, {len(p.std.values)}² (Jy/arcmin²)", p.std, errors) for p in posteriors]

    figure, grid = plt.subplots(2, 3, figsize=(13, 7), layout="constrained")
    for axes, (label, field, style) in zip(grid.flat, panels, strict=True):
        image = axes.imshow(field.values, origin="lower", extent=(0.5, -0.5, -0.5, 0.5), **style)
        figure.colorbar(image, label=label)
        axes.set(xlabel="east (arcmin)", ylabel="north (arcmin)")
    figure.savefig(Path(folder) / "radio.png", dpi=110)
    plt.close(figure)
    return posteriors


if __name__ == "__main__":
    main()
