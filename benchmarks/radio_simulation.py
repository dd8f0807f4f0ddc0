"""Simulated observations of extended radio sources, on a field of view of unit side."""

from typing import NamedTuple

import numpy as np

import ift

SOURCES = ("galaxy", "remnant", "clouds")
LONGEST_BASELINE = 32
"""In cycles across the field: four cells to a fringe on 128²."""
EMISSION = 0.01
"""The share of the peak above which a cell counts as emitting."""
_TRUTH_CELLS = 512


class Observation(NamedTuple):
    uv: np.ndarray
    data: np.ndarray
    sigma: float
    sky: np.ndarray
    """The true brightness, on cells finer than those of any fit."""

    def truth(self, size):
        """The mean brightness in each of size² cells."""
        share = len(self.sky) // size
        return self.sky.reshape(size, share, size, share).mean(axis=(1, 3))

    def error(self, image):
        """The L2 distance of an image from the truth, over the truth's norm."""
        truth = self.truth(len(image))
        return np.linalg.norm(image - truth) / np.linalg.norm(truth)

    def coverage(self, low, high):
        """The share of the cells with emission whose truth lies between these images."""
        truth = self.truth(len(low))
        return np.mean(((low < truth) & (truth < high))[truth > EMISSION * truth.max()])

    def response(self, size):
        return ift.Interferometer(field_of_view(size), self.uv)


def field_of_view(size):
    return ift.RGSpace((size, size), origin=-0.5)


def simulate(source="galaxy", seed=0, *, times=30, dynamic_range=1000, longest=LONGEST_BASELINE):
    """351 baselines at each of `times`. `dynamic_range` is the dirty image's peak over noise."""
    rng = np.random.default_rng(seed)
    space, uv = field_of_view(_TRUTH_CELLS), tracks(rng, times, longest)
    sky = {"galaxy": _galaxy, "remnant": _remnant, "clouds": _clouds}[source](space, rng)
    sky /= sky.mean()
    R = ift.Interferometer(space, uv)
    clean = R(sky).values
    sigma = R.adjoint(clean).values.max() / np.sqrt(len(uv)) / dynamic_range
    return Observation(uv, clean + ift.Noise(R.target, sigma).sample(rng).values, sigma, sky)


def tracks(rng, times, longest):
    """(v, u) of a Y of 27 antennas at a latitude of 34°, like the VLA, over four hours."""
    arms = np.exp(1j * np.radians([[85], [-25], [214]])) * np.arange(1, 10) ** 1.716
    first, second = np.triu_indices(27, 1)
    baselines = (arms.ravel()[first] - arms.ravel()[second])[:, None]
    latitude, declination = np.radians([34, rng.uniform(20, 60)])
    hour = np.radians(rng.uniform(-20, 20) + np.linspace(-30, 30, times))
    x, y, z = -np.sin(latitude) * baselines.imag, baselines.real, np.cos(latitude) * baselines.imag
    u = np.sin(hour) * x + np.cos(hour) * y
    v = np.sin(declination) * (np.sin(hour) * y - np.cos(hour) * x) + np.cos(declination) * z
    return np.stack([v.ravel(), u.ravel()], axis=1) * longest / np.hypot(u, v).max()


def _texture(space, rng, std):
    """Positive turbulence, with a spectrum of slope −11/3."""
    k = np.fft.fftfreq(len(space.weights), space.distances[0])
    amplitude = (9 + np.add.outer(k**2, k**2)) ** (-11 / 12)
    field = np.fft.ifft2(amplitude * np.fft.fft2(rng.standard_normal(space.shape))).real
    return np.exp(std * field / field.std())


def _plane(space, rng):
    """Complex coordinates, turned and shifted at random."""
    y, x = space.coordinates()
    shift = complex(*rng.uniform(-0.04, 0.04, 2))
    return (x + 1j * y - shift) * np.exp(2j * np.pi * rng.random())


def _galaxy(space, rng):
    """Two lobes with hot spots, a jet and a core, on an empty sky."""
    z = _plane(space, rng)

    def blob(centre, length, width):
        return np.exp(-(((z - centre).real / length) ** 2 + ((z - centre).imag / width) ** 2) / 2)

    lobes, spots = 0, 2 * blob(0, 0.01, 0.01) + 0.5 * blob(0.1, 0.06, 0.008)
    for side in (-1, 1):
        centre = side * rng.uniform(0.16, 0.22) + 1j * rng.uniform(-0.04, 0.04)
        lobes += blob(centre, *rng.uniform([0.05, 0.04], [0.07, 0.06]))
        spots += rng.uniform(1, 3) * blob(centre + side * 0.06, *rng.uniform(0.01, 0.016, 2))
    return lobes * _texture(space, rng, 0.5) + spots


def _remnant(space, rng):
    """A hollow sphere in projection, with a sharp edge, on an empty sky."""
    squares, radius = np.abs(_plane(space, rng)) ** 2, rng.uniform(0.18, 0.26)
    outer, inner = (np.sqrt(np.maximum(r**2 - squares, 0)) for r in (radius, 0.8 * radius))
    return (outer - inner) * _texture(space, rng, 0.6)


def _clouds(space, rng):
    """A log-normal sky that fills the field."""
    return _texture(space, rng, 1.3)
