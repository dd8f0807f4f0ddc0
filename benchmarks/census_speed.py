"""Time D³PO-light, with its error map, beside nifty.re's correlated field under MGVI.

    python benchmarks/census_speed.py [--seed N] [--runs 3] [--full SIZE]

By default on the standard census; with --full, on a grid of SIZE² cells that are all counted.
"""

import argparse
import time

import numpy as np
from nonlinear_census import simulate_census
from nonlinear_peers import Result, nifty_re

import ift


def d3po_light(census, seed):
    start = time.perf_counter()
    R = ift.Exposure(census.space, census.seen)
    log = ift.D3POLight(R).posterior(census.counts, seed).log
    return Result(log.mean.values, log.std.values, time.perf_counter() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--full", type=int, metavar="SIZE")
    options = parser.parse_args()
    layout = {"size": options.full, "plots": None} if options.full else {}
    seeds = range(options.seed, options.seed + options.runs)
    censuses = {seed: simulate_census(seed, **layout) for seed in seeds}
    d3po_light(simulate_census(0, 32, 10), 0)  # SciPy's imports are no part of the work.

    print("| Library | Seconds | Compiling, besides | RMSE | Within ±std |\n|---|---|---|---|---|")
    for name, run in [("D3POLight", d3po_light), ("nifty.re", nifty_re)]:
        rows = []
        for seed, census in censuses.items():
            result = run(census, seed=seed)
            rows.append([*result[2:], *census.scores(result.mean, result.std)])
        seconds, compiling, rmse, coverage = np.mean(rows, axis=0)
        print(
            f"| {name} | {seconds:.1f} | {compiling:.1f} | {rmse:.3f} | {coverage:.0%} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
