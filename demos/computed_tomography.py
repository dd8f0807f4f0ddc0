"""Computed tomography: a slice through a head, from a few noisy X-ray projections.

    python demos/computed_tomography.py [FOLDER]

The head is no draw from the prior. The critical filter infers a spectrum that suits it.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.special import expit

import ift

SIDE, PHOTONS = 24, 20_000  # cm; for each ray
# The centre (y, x) and the half axes in cm, and the attenuation that it adds, in 1/cm.
ELLIPSES = [
    (0, 0, 10, 8, 0.35),
    (0, 0, 8.5, 6.5, -0.15),
    (1, -2.2, 3.5, 1.3, -0.1),
    (1, 2.2, 2.8, 1.3, -0.1),
    (-4.8, 1, 1.4, 1.4, 0.1),
]


def square(cells):
    return ift.RGSpace((cells, cells), SIDE / cells, origin=-SIDE / 2)


def head(space):
    y, x = space.coordinates()
    layers = (
        step * expit(np.sqrt(a * b) * (1 - np.hypot((y - y0) / a, (x - x0) / b)) / 0.3)
        for y0, x0, a, b, step in ELLIPSES
    )
    return ift.Field(space, sum(layers))


def parallel_beams(views, detectors):
    angles = np.linspace(0, np.pi, views, endpoint=False).repeat(detectors)
    offsets = np.tile(np.linspace(-SIDE / 2, SIDE / 2, detectors + 2)[1:-1], views)
    middles = offsets * [np.cos(angles), -np.sin(angles)]
    along = SIDE * np.array([np.sin(angles), np.cos(angles)])
    return (middles - along).T, (middles + along).T


def main(folder=".", cells=48, views=15, rng=0):
    Path(folder).mkdir(parents=True, exist_ok=True)
    rng, rays = np.random.default_rng(rng), parallel_beams(views, 36)
    truth = head(square(4 * cells))
    counts = rng.poisson(PHOTONS * np.exp(-ift.LineOfSight(truth.space, *rays)(truth)))

    def attenuation(space):
        R = ift.LineOfSight(space, *rays)
        N = ift.Noise(R.target, 1 / np.sqrt(counts))
        return ift.CriticalFilter(R, N).posterior(np.log(PHOTONS / counts), rng)

    check = ift.check_resolution(attenuation, square(cells))
    print(check)
    labels = {"quantity": "attenuation (1/cm)", "axes": ("y (cm)", "x (cm)")}
    ift.plot_resolution(check, Path(folder) / "computed_tomography.png", truth=truth, **labels)
    return check, truth


if __name__ == "__main__":
    main(*sys.argv[1:2])
