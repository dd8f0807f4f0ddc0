"""Do D³PO-light's error bars hold, on simulated censuses and on the trees of Barro Colorado?

python benchmarks/census_accuracy.py [--seed N] [--runs 20] [--trees bei_trees.csv]
"""

import argparse

import numpy as np
from nonlinear_census import simulate_census, spectrum
from scipy.ndimage import gaussian_filter
from scipy.special import xlogy

import ift


def simulated(seed):
    """RMSE of ln density, coverage, the RMSE with the spectrum known, and the total's pull."""
    census = simulate_census(seed)
    R = ift.Exposure(census.space, census.seen)
    posterior = ift.D3POLight(R).posterior(census.counts, seed)
    known = ift.D3POLight(R, ift.Covariance(census.space, spectrum)).posterior(census.counts, seed)
    total = np.exp(census.log_density).mean()
    return (
        *census.scores(posterior.log.mean, posterior.log.std),
        census.scores(known.log.mean, known.log.std)[0],
        abs(posterior.total - total) < 1.96 * posterior.total_error,
    )


def deviance(counts, expected):
    return 2 * np.mean(xlogy(counts, counts / expected) - counts + expected)


def kernel_smoother(counts, seen):
    """A Gaussian local mean whose width best predicts each visible cell from the others."""
    visible, spike = counts * seen, np.pad([[1.0]], 60)

    def smoothed(width, leave_out):
        own = leave_out * gaussian_filter(spike, width, truncate=8)[60, 60]
        total, weight = (
            gaussian_filter(x * 1.0, width, mode="constant", truncate=8) - own * x
            for x in (visible, seen)
        )
        return (total + 1e-6 * counts[seen].mean()) / (weight + 1e-6)

    widths = np.geomspace(0.5, 7, 40)
    best = min(widths, key=lambda width: deviance(counts[seen], smoothed(width, True)[seen]))
    return smoothed(best, False)


def hidden_trees(path, seed):
    """With 70% of the 20 m cells hidden: our deviance, a smoother's, and if the total is held."""
    trees = ift.read_census(path, window=(0, 1000, 0, 500), shape=(25, 50))
    space, counts = trees.dataset.space, trees.counts.values.reshape(25, 50)
    seen = np.random.default_rng(seed).permutation(np.arange(1250) < 375).reshape(25, 50)
    posterior = ift.D3POLight(ift.Exposure(space, seen)).posterior(counts * seen, seed)
    expected = ift.Exposure(space, 1.0)(posterior.mean).values
    return (
        deviance(counts[~seen], expected[~seen]),
        deviance(counts[~seen], kernel_smoother(counts, seen)[~seen]),
        abs(posterior.total - counts.sum()) < 1.96 * posterior.total_error,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--trees")
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.runs)
    if options.trees:
        ours, smoother, held = np.mean([hidden_trees(options.trees, s) for s in seeds], axis=0)
        print(f"Trees: deviance {ours:.3f}, smoother {smoother:.3f}; total held in {held:.0%}")
    rmse, coverage, known, held = np.mean([simulated(seed) for seed in seeds], axis=0)
    print(
        f"Simulated: coverage {coverage:.1%}; RMSE {rmse:.3f}, with the spectrum known "
        f"{known:.3f}; total held in {held:.0%}"
    )


if __name__ == "__main__":
    main()
