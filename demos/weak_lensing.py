"""A map of the mass in front of distant galaxies, from the shear of their images.

    python demos/weak_lensing.py [FOLDER]

The survey has holes round bright stars. Mass outside it shears it too, so the map is wider.
"""

import sys
from pathlib import Path

import numpy as np

import ift

SURVEY, SIDE = 24, 32  # arcmin
SHAPE_NOISE = 0.26  # in each of a galaxy's two ellipticities


def field_of_view(cells):
    return ift.RGSpace((cells, cells), SIDE / cells, origin=-SIDE / 2)


def spectrum(k):
    """Of the convergence κ, in arcmin²: a field of 0.05 rms, in clumps a few arcmin wide."""
    return 0.16 * (1 + (k / 0.1) ** 2) ** -3


def shear(space, galaxies):
    """From κ to the shear γ₁ of each galaxy, and then γ₂ (Kaiser & Squires 1993)."""
    at_galaxies = ift.Interpolation(space, galaxies)
    plus = ift.FourierFilter(space, lambda ky, kx: (kx**2 - ky**2) / (kx**2 + ky**2))
    cross = ift.FourierFilter(space, lambda ky, kx: 2 * kx * ky / (kx**2 + ky**2))
    return ift.concatenate([at_galaxies @ plus, at_galaxies @ cross])


def survey(density, rng):
    """The positions of `density` galaxies per arcmin², less those within 1.5′ of a star."""
    galaxies = rng.uniform(-SURVEY / 2, SURVEY / 2, (round(density * SURVEY**2), 2))
    stars = rng.uniform(-SURVEY / 2, SURVEY / 2, (5, 1, 2))
    return galaxies[np.linalg.norm(galaxies - stars, axis=-1).min(axis=0) > 1.5]


def main(folder=".", cells=32, density=20, rng=0):
    Path(folder).mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(rng)
    truth = ift.Covariance(field_of_view(4 * cells), spectrum).sample(rng)
    galaxies = survey(density, rng)
    true_shear = shear(truth.space, galaxies)(truth)
    N = ift.Noise(true_shear.space, SHAPE_NOISE)
    ellipticities = true_shear + N.sample(rng)

    def convergence(space):
        R, S = shear(space, galaxies), ift.Covariance(space, spectrum)
        return ift.WienerFilter(R, N, S).posterior(ellipticities, rng)

    check = ift.check_resolution(convergence, field_of_view(cells))
    print(check)
    labels = {"quantity": "convergence κ", "axes": ("north (arcmin)", "west (arcmin)")}
    ift.plot_resolution(check, Path(folder) / "weak_lensing.png", truth=truth, **labels)
    return check, truth


if __name__ == "__main__":
    main(*sys.argv[1:2])
