"""Batched test problems with uniform priors and known evidences. The benchmarks use them too."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import integrate, special

from ift.sampling import nested_sample


@dataclass(frozen=True)
class Problem:
    name: str
    log_likelihood: Callable
    ndim: int
    low: float | np.ndarray
    high: float | np.ndarray
    log_z: float

    def prior_transform(self, cube):
        return self.low + (self.high - self.low) * cube

    def run(self, rng, **options):
        options = {"vectorized": True, "progress": False} | options
        return nested_sample(
            self.log_likelihood, self.prior_transform, self.ndim, rng=rng, **options
        )

    def pull(self, result):
        return (result.log_z - self.log_z) / result.log_z_error


def log_normal(x, centre, width):
    terms = -0.5 * ((x - centre) / width) ** 2 - np.log(width * np.sqrt(2 * np.pi))
    return terms.sum(axis=-1)


def gaussian(ndim, width=1.0):
    log_z = ndim * np.log(special.erf(5 / width / np.sqrt(2)) / 10)
    return Problem(
        f"Gaussian {ndim}D", partial(log_normal, centre=0, width=width), ndim, -5, 5, log_z
    )


def _eggbox(x):
    return (2 + np.cos(x[..., 0] / 2) * np.cos(x[..., 1] / 2)) ** 5


def _eggbox_peak():
    """ln Z of one whole peak, by the trapezium rule, which is exact to rounding here."""
    axis = np.linspace(-1.5, 1.5, 151)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1)
    return special.logsumexp(_eggbox(grid)) + 2 * np.log((axis[1] - axis[0]) / (10 * np.pi))


EGGBOX_PEAK = _eggbox_peak()
EGGBOX = Problem("Eggbox", _eggbox, 2, 0, 10 * np.pi, EGGBOX_PEAK + np.log(12.5))


def eggbox_local_log_z(mean):
    """Each edge of the box that passes through a peak cuts off half of it."""
    return EGGBOX_PEAK - np.log(2) * np.sum(np.abs(mean - 5 * np.pi) > 4.5 * np.pi)


def _shells(x):
    across = (x[..., 1:] ** 2).sum(axis=-1)
    radii = (np.sqrt((x[..., :1] - centre) ** 2 + across[..., None]) for centre in (-3.5, 3.5))
    return np.logaddexp(*(log_normal(radius, 2, 0.1) for radius in radii))


def shells(ndim):
    radial = integrate.quad(lambda r: r ** (ndim - 1) * np.exp(log_normal(np.r_[r], 2, 0.1)), 1, 3)
    sphere = 2 * np.pi ** (ndim / 2) / special.gamma(ndim / 2)
    log_z = np.log(2 * sphere * radial[0] / 12.0**ndim)
    return Problem(f"Shells {ndim}D", _shells, ndim, -6, 6, log_z)


def _rosenbrock(x):
    head, tail = x[..., :-1], x[..., 1:]
    return -(100 * (tail - head**2) ** 2 + (1 - head) ** 2).sum(axis=-1)


def rosenbrock(ndim):
    """The likelihood is a chain, so the evidence is a product of matrices on a grid."""
    axis = np.linspace(-5, 5, 1001)[:-1] + 0.005
    link = np.exp(_rosenbrock(np.stack(np.meshgrid(axis, axis), axis=-1))) / len(axis)
    message = np.ones(len(axis))
    for _ in range(ndim - 1):
        message = link @ message
    return Problem(f"Rosenbrock {ndim}D", _rosenbrock, ndim, -5, 5, np.log(message.mean()))


def _broad_and_narrow(x):
    return np.logaddexp(log_normal(x, 0.3, 0.05), log_normal(x, 0.7, 0.005)) - np.log(2)


BROAD_AND_NARROW = Problem("Broad and narrow", _broad_and_narrow, 2, 0, 1, 0.0)

# x, y, amplitude, radius: the image of Feroz & Hobson (2008).
_SOURCES = [
    [43.71, 22.91, 10.54, 3.34],
    [101.62, 40.60, 1.37, 3.40],
    [92.63, 110.56, 1.81, 3.66],
    [183.60, 85.90, 1.23, 5.06],
    [34.12, 162.54, 1.95, 6.02],
    [153.87, 169.18, 1.06, 6.61],
    [155.54, 32.14, 1.46, 4.05],
    [130.56, 183.48, 1.63, 4.11],
]


def _profiles(sources):
    x, y, _, radius = np.moveaxis(np.asarray(sources)[..., None], -2, 0)
    return (np.exp(-0.5 * ((np.arange(200) - centre) / radius) ** 2) for centre in (x, y))


def _one_source(sources, image):
    """ln L of one source over that of none, in noise of variance 4."""
    across, down = _profiles(sources)
    overlap = ((down @ image) * across).sum(axis=-1)
    norm = (across**2).sum(axis=-1) * (down**2).sum(axis=-1)
    return (sources[..., 2] * overlap - sources[..., 2] ** 2 * norm / 2) / 4


def one_source():
    """One source fitted to a simulated image of eight: a narrow peak among weak broad ones."""
    across, down = _profiles(_SOURCES)
    image = (down.T * np.array(_SOURCES)[:, 2]) @ across
    image += np.random.default_rng(0).normal(0, 2, image.shape)
    log_likelihood = partial(_one_source, image=image)
    low, high = np.array([0, 0, 1, 2]), np.array([200, 200, 12.5, 9])
    # The bright source holds all but e^-300 of the evidence, and a small grid holds it.
    spans = np.array([1.2, 1.2, 2.4, 0.8])
    axes = np.linspace(_SOURCES[0] - spans, np.minimum(_SOURCES[0] + spans, high), 13).T
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 4)
    cell = np.prod((axes[:, 1] - axes[:, 0]) / (high - low))
    log_z = special.logsumexp(log_likelihood(grid)) + np.log(cell)
    return Problem("One source", log_likelihood, 4, low, high, log_z)
