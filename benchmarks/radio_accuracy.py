"""RESOLVE beside CLEAN on simulated extended sources, and the coverage of its intervals.

python benchmarks/radio_accuracy.py [--seed 900] [--runs 3] [--dynamic-range 1000]
"""

import argparse

import numpy as np
from radio_clean import best_clean
from radio_simulation import SOURCES, simulate

import ift


def figures(observation, size=128):
    R = observation.response(size)
    posterior = ift.Resolve(R, ift.Noise(R.target, observation.sigma)).posterior(
        observation.data, 0
    )
    mean, std = posterior.mean.values, posterior.std.values
    error, peer = observation.error(mean), best_clean(observation, size)[1]
    inside = observation.coverage(*(end.values for end in posterior.interval()))
    within = observation.coverage(mean - std, mean + std)
    pull = (posterior.total - 1) / posterior.total_error
    return error, peer, error / peer, inside, within, pull, posterior.converged


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=900)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--dynamic-range", type=float, default=1000)
    options = parser.parse_args()
    print(
        "| Source | L2 | CLEAN's | Ratio | 68% interval (range) | ±std | Total's pull | Converged |"
    )
    for source in SOURCES:
        seeds = range(options.seed, options.seed + options.runs)
        rows = np.array(
            [figures(simulate(source, seed, dynamic_range=options.dynamic_range)) for seed in seeds]
        )
        error, peer, ratio, inside, within, pull, converged = rows.mean(axis=0)
        print(
            f"| {source} | {error:.3f} | {peer:.3f} | {ratio:.2f} | {inside:.0%} "
            f"({rows[:, 3].min():.0%}–{rows[:, 3].max():.0%}) | {within:.0%} | "
            f"{pull:+.1f} | {converged:.0%} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
