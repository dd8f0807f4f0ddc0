"""One Wiener filter and 42 data on three grids: Figure 1 of "The NIFTy way".

python demos/wiener_resolution.py
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import ift


def circle(pixels):
    return ift.RGSpace(pixels, np.pi / pixels, periodic=True)


def spectrum(k):
    return (1 + (k / 0.7) ** 2) ** -2


def simulate(rng):
    truth = ift.Covariance(circle(4096), spectrum).sample(rng)
    x, sigma = rng.uniform(0, np.pi, 42), rng.uniform(0.15, 0.4, 42)
    R = ift.Interpolation(truth.space, x)
    return truth, x, sigma, R(truth) + ift.Noise(R.target, sigma).sample(rng)


def reconstruct(space, x, sigma, d):
    R = ift.Interpolation(space, x)
    return ift.WienerFilter(
        R, ift.Noise(R.target, sigma), ift.Covariance(space, spectrum)
    ).posterior(d)


def main(folder="."):
    truth, x, sigma, d = simulate(np.random.default_rng(42))
    posteriors = [reconstruct(circle(pixels), x, sigma, d) for pixels in (16, 64, 512)]

    figure, panels = plt.subplots(3, sharex=True, sharey=True, figsize=(7, 8), layout="constrained")
    for axes, posterior in zip(panels, posteriors, strict=True):
        mean, std = posterior.mean.values, posterior.std.values
        edges = np.linspace(0, np.pi, mean.size + 1)
        axes.stairs(mean + std, edges, baseline=mean - std, fill=True, alpha=0.3, label="±1σ")
        axes.stairs(mean, edges, baseline=None, color="C0", linewidth=1.5, label="posterior mean")
        axes.plot(*truth.space.coordinates(), truth.values, "C1--", linewidth=1, label="truth")
        axes.errorbar(x, d.values, sigma, fmt="k.", linewidth=0.7, label="data")
        axes.set(title=f"{mean.size} pixels", ylabel="s(x)")
    panels[0].legend(ncols=4)
    panels[-1].set(xlabel="x", xlim=(0, np.pi))
    figure.savefig(Path(folder) / "wiener_resolution.png", dpi=120)
    plt.close(figure)
    return truth, posteriors


if __name__ == "__main__":
    main()
