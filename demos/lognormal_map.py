"""A log-normal filter written by hand: the most probable density, given counts, on any space.

python demos/lognormal_map.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np

import ift


def lognormal_map(R, S, counts, level):
    """The density level·exp(s) at the peak of the posterior, for counts of mean R(density)."""
    A = S.sqrt  # s = A ξ with white ξ, which holds where S has no inverse too

    def energy(xi):
        density = level * np.exp(A(xi))
        expected = R(density)
        J = R @ ift.Diagonal(density) @ A
        value = xi.vdot(xi) / 2 + (expected - counts * np.log(expected)).integrate()
        gradient = xi + J.adjoint(1 - counts / expected)
        metric = ift.Identity(A.domain) + J.adjoint @ ift.Diagonal(1 / expected) @ J
        return value, gradient, metric

    return level * np.exp(A(ift.minimize(energy, ift.Field(A.domain, 0.0))))


def observe(space, spectrum, rng, count=10):
    """The arguments of the filter for a survey with a gap, and the true density."""
    S, level = ift.Covariance(space, spectrum), count * space.size / space.volume
    truth = level * np.exp(S.sample(rng))
    along = space.coordinates()[0]
    exposure = ift.Exposure(space, 1.0)
    R = ift.Mask(exposure.target, abs(along - along.mean()) > 0.06 * np.ptp(along)) @ exposure
    return (R, S, ift.Field(R.target, rng.poisson(R(truth))), level), truth


TITLE = "Most probable density, in counts per unit volume"
SURVEYS = {
    "line": (ift.RGSpace(256), lambda k: 0.15 * (1 + (k / 3) ** 2) ** -2.0),
    "image": (ift.RGSpace((64, 64)), lambda k: 0.03 * (1 + (k / 3) ** 2) ** -2.0),
    "sky": (ift.HPSpace(16), lambda ell: 0.3 * (1 + (ell / 5) ** 2) ** -2.0),
}


def main(folder="."):
    rng = np.random.default_rng(1)
    for name, (space, spectrum) in SURVEYS.items():
        arguments, truth = observe(space, spectrum, rng)
        density = lognormal_map(*arguments)
        error = np.log(density / truth).norm() / np.sqrt(space.volume)
        print(f"{name}: ln density is off by {error:.2f}")
        ift.plot(density, Path(folder) / f"lognormal_map_{name}.png", title=TITLE)


if __name__ == "__main__":
    main(*sys.argv[1:])
