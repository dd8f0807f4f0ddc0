"""Time every feature beside its peers at equal accuracy, and print one Markdown table.

    python benchmarks/speed.py --seed N [--only PATTERN] [--limit SECONDS]

The seed draws all data, and four whole cases. Each job runs in a process of its own, with all
cores. A peer that has taken 30 times as long as ift, or --limit seconds, is stopped (on a Wiener
row, not before 20 seconds); its ratio is then a lower bound, marked ">". Needs Linux, for the
memory gauge.
"""

import argparse
import importlib
import multiprocessing
import os
import re
from concurrent.futures import ProcessPoolExecutor

import estimator_rows
import imaging_rows
import numpy as np
import search_rows
import startup_rows
import wiener_rows
from table import print_head, print_row

import ift

PATIENCE = 30


def load_libraries():
    """Imports are no part of a job's work."""
    for name in "healpy", "astropy.table", "scipy.interpolate", "scipy.spatial", "tqdm", "nifty.cl":
        importlib.import_module(name)
    for name in ift.__all__:
        getattr(ift, name)
    # The import of nifty.cl has cut the pool of threads that we share down to one.
    ift.set_threads(len(os.sched_getaffinity(0)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--only", default="", help="a regular expression for the jobs' names")
    parser.add_argument("--limit", type=float, default=300)
    options = parser.parse_args()
    context = multiprocessing.get_context("spawn")

    print_head()
    ratios, failures = [], []
    for family in wiener_rows, estimator_rows, imaging_rows, search_rows, startup_rows:
        for name, job in family.jobs(options.seed):
            if not re.search(options.only, name):
                continue
            with ProcessPoolExecutor(1, context, load_libraries) as pool:
                outcome = pool.submit(job, (PATIENCE, options.limit))
            if outcome.exception():
                failures.append(f"{name}: {outcome.exception()!r}")
                continue
            for row in outcome.result():
                print_row(row)
                if row.peer and family in (wiener_rows, estimator_rows, imaging_rows):
                    ratios.append(row.peer.seconds / row.ours.seconds)
    if ratios:
        mean, slow = np.exp(np.mean(np.log(ratios))), np.count_nonzero(np.less(ratios, 2))
        print(
            f"\nField inference: {len(ratios)} rows, geometric mean {mean:.1f}×, {slow} under 2×."
        )
    if failures:
        raise SystemExit("\n".join(["These jobs failed:", *failures]))


if __name__ == "__main__":
    main()
