"""Time every feature beside its peers at equal accuracy, and print one Markdown table.

    python benchmarks/speed.py --seed N [--only PATTERN] [--limit SECONDS]

The seed draws all data, and four whole cases. Each job runs in a process of its own, with all
cores. A peer that has taken 30 times as long as ift, or --limit seconds, is stopped; its ratio is
then a lower bound, marked ">". Needs Linux, for the memory gauge.
"""

import argparse
import importlib
import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor

import estimator_rows
import imaging_rows
import numpy as np
import search_rows
import startup_rows
import wiener_rows

import ift

PATIENCE = 30


def load_libraries():
    """Imports are no part of a job's work."""
    for name in "healpy", "astropy.table", "scipy.interpolate", "scipy.spatial", "tqdm", "nifty.cl":
        importlib.import_module(name)
    for name in ift.__all__:
        getattr(ift, name)


def seconds(value):
    return f"{value:.3g} s" if value >= 0.1 else f"{1e3 * value:.3g} ms"


def cells(row):
    ours, peer = row.ours, row.peer
    if peer is None:
        return [seconds(ours.seconds), "", "", "", "", ""]
    bound = "" if peer.finished else "> "
    compiling = f" (+ {seconds(peer.compile_seconds)})" if peer.compile_seconds else ""
    ratio = peer.seconds / ours.seconds
    return [
        seconds(ours.seconds),
        peer.program,
        bound + seconds(peer.seconds) + compiling,
        f"{bound}{ratio:.{0 if ratio >= 20 else 1}f}×",
        f"{ours.megabytes:.0f} / {peer.megabytes:.0f}" if ours.megabytes >= 0 else "",
        "; ".join(filter(None, [ours.result, peer.result])),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--only", default="", help="a regular expression for the jobs' names")
    parser.add_argument("--limit", type=float, default=300)
    options = parser.parse_args()
    context = multiprocessing.get_context("spawn")

    print("| Task | Case | ift | Peer | Its time (+ compile) | Ratio | MiB, ift / peer | Results |")
    print("|---" * 8 + "|")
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
                print("|", " | ".join([row.task, row.case, *cells(row)]), "|", flush=True)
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
