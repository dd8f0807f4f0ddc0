"""The standard census: counts in plots of a log-normal density on the open unit square."""

from typing import NamedTuple

import numpy as np

import ift

PLOT_SIDE = 4
MEDIAN_COUNT = 10


def spectrum(k):
    return 0.03 * (1 + (k / 3) ** 2) ** -2.0


class Census(NamedTuple):
    space: ift.RGSpace
    seen: np.ndarray
    """Which cells lie in a plot."""
    counts: np.ndarray
    """The count in every cell; 0 outside the plots."""
    log_density: np.ndarray
    """The truth. A cell expects exp(log_density) times its area."""
    sigma: float | None = None
    """If given, `counts` are not Poisson's but have Gaussian noise of this size."""
    is_linear: bool = False
    """Whether they then measure the logarithm of the expected count, and not the count."""

    def scores(self, mean, std):
        """The RMSE of an estimate of ln density, and the share of cells within one `std`."""
        error = np.asarray(mean) - self.log_density
        return float(np.sqrt(np.mean(error**2))), float(np.mean(np.abs(error) <= np.asarray(std)))


def simulate_census(seed, size=128, plots=60):
    """`plots` plots in the central three quarters of `size`² cells; with None, every cell."""
    rng = np.random.default_rng(seed)
    space = ift.RGSpace((size, size))
    field = ift.Covariance(space, spectrum).sample(rng).values
    seen = np.full(space.shape, plots is None)
    corners = rng.integers(size // 8, 7 * size // 8 - PLOT_SIDE + 1, (plots or 0, 2))
    for y, x in corners:
        seen[y : y + PLOT_SIDE, x : x + PLOT_SIDE] = True
    counts = rng.poisson(MEDIAN_COUNT * np.exp(field)) * seen
    return Census(space, seen, counts, field + np.log(MEDIAN_COUNT * space.size))


def simulate_survey(seed, size, sigma, is_linear):
    """The same field, seen with Gaussian noise everywhere but in a central square."""
    census = simulate_census(seed, size, None)
    seen = census.seen.copy()
    seen[(slice(2 * size // 5, 3 * size // 5),) * 2] = False
    log_counts = census.log_density - np.log(census.space.size)
    noise = np.random.default_rng([seed, 1]).normal(0, sigma, seen.shape)
    values = (log_counts if is_linear else np.exp(log_counts)) + noise
    return census._replace(seen=seen, counts=values * seen, sigma=sigma, is_linear=is_linear)
