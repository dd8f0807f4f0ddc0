"""Free electrons round the Sun in 3D, from the dispersion measures of pulsars.

    python demos/electron_density.py [FOLDER]

The electrons form a clumpy disc, whose mean density and thickness are inferred with the clumps.
"""

import sys
from pathlib import Path

import numpy as np

import ift

BOX = np.array([2.0, 4.0, 4.0])  # kpc along z, y and x, with the Sun in the middle
SUN, PARSECS_PER_KPC = (0, 0, 0), 1000
MIDPLANE = ift.priors.LogNormal("midplane", 0.025, 0.5)  # electrons per cm³
HEIGHT = ift.priors.LogNormal("height", 0.7, 0.4)  # kpc


def neighbourhood(cells):
    return ift.RGSpace((cells, cells, cells), BOX / cells, origin=-BOX / 2)


def survey(space, pulsars):
    """The density, and ln of its column in front of each pulsar: the dispersion measure."""
    z, _, _ = space.coordinates()
    clumps = ift.priors.Matern("clumps", space, std=0.6, length=0.8, smoothness=2.5)
    density = MIDPLANE / np.cosh(z / HEIGHT) ** 2 * np.exp(clumps)
    return density, np.log(PARSECS_PER_KPC * ift.LineOfSight(space, SUN, pulsars) @ density)


def likelihood(data):
    """The pulsars' distances are uncertain by 10%, and so in effect are their columns."""
    return ift.GaussianLikelihood(data, 0.1)


def main(folder=".", cells=16, count=300, rng=0):
    Path(folder).mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(rng)
    pulsars = BOX * (rng.beta([3, 1, 1], [3, 1, 1], (count, 3)) - 0.5)
    true_density, true_model = survey(neighbourhood(4 * cells), pulsars)
    data, unknowns = ift.simulate(true_model, likelihood, rng)
    truths = {"density": true_density(unknowns), "height": HEIGHT(unknowns)}

    def electrons(space):
        density, model = survey(space, pulsars)
        posterior = ift.infer(model, likelihood(data), density, samples=200, rng=rng)
        return {"density": posterior, "height": posterior.of(HEIGHT)}

    checks = ift.check_resolution(electrons, neighbourhood(cells))
    print(checks)
    labels = {"quantity": "electrons per cm³", "axes": ("z (kpc)", "y (kpc)", "x (kpc)")}
    path = Path(folder) / "electron_density.png"
    ift.plot_resolution(checks["density"], path, truth=truths["density"], **labels)
    return checks, truths


if __name__ == "__main__":
    main(*sys.argv[1:2])
