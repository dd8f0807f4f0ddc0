"""Time the Wiener filter and D³PO-light on CuPy arrays, beside nifty.re on the same card.

    python benchmarks/gpu_speed.py --seed N [--only PATTERN] [--limit SECONDS]

Needs CuPy, and JAX for CUDA. Our time runs from data on the card to a result on the card, with all
set-up. A first run, which compiles CuPy's kernels, is not counted, and nor is JAX's compilation.
The rows "agreement" repeat a job on the CPU.
"""

import argparse
import os
import re
import time
from functools import partial

import cupy
import numpy as np
from estimator_rows import RMSE_MARGIN, d3po_light
from nonlinear_census import simulate_census
from nonlinear_peers import nifty_re
from table import print_head, print_row
from timing import Row, Timing, fastest, measured
from wiener_cases import Case, Problem
from wiener_peers import re_alone
from wiener_rows import ACCURACY, by_estimator, by_formula

import ift

SIZES = 1024, 4096


def jobs(seed):
    for size in SIZES:
        for case in (
            Case((size, size), "holes", 3, 0.1),
            Case((size, size), "holes", 4, 0.1, periodic=True),
            Case((size, size), "holes", 3.5, 1, periodic=True),
        ):
            yield f"Wiener mean, {case}", partial(wiener, case, seed)
    for size in SIZES:
        yield f"D³PO-light, {size}²", partial(counts, size, seed)
    yield "agreement", partial(agreement, SIZES[0], seed)


def on_the_card(job):
    """The result of `job`, its seconds, and the megabytes that CuPy's pool has grown to."""
    pool = cupy.get_default_memory_pool()

    def finished():
        result = job()
        cupy.cuda.Device().synchronize()
        return result

    result, seconds, _ = measured(finished)
    megabytes = pool.total_bytes() / 2**20
    pool.free_all_blocks()
    return result, seconds, megabytes


def wiener(case, seed, limit):
    problem = Problem(case, np.random.default_rng(seed))
    on_cpu = by_estimator(problem, "mean").values
    problem.data = ift.Field(problem.data.space, cupy.asarray(problem.data.values))
    runs = []
    for way in by_estimator, by_formula:
        way(problem, "mean")
        runs.append(on_the_card(partial(way, problem, "mean")))
    means, seconds, megabytes = zip(*runs, strict=True)
    error, difference = max(map(problem.error, means)), distance(means[0].values, on_cpu)
    if max(error, difference) > ACCURACY:
        raise RuntimeError(f"our mean is off by {error:.1e}, and {difference:.1e} from the CPU's")
    result = f"error {error:.0e}, {difference:.0e} from the CPU"
    ours = Timing("ift", max(seconds), max(megabytes), result)
    peer = re_alone(problem, ACCURACY, limit)._replace(megabytes=np.nan)
    return Row("Wiener mean", str(case), ours, peer)


def fit_on_the_card(census):
    return d3po_light(census._replace(counts=cupy.asarray(census.counts)))


def counts(size, seed, limit):
    census = simulate_census(seed, size, None)
    fit_on_the_card(simulate_census(seed, SIZES[0], None))
    estimate, seconds, megabytes = on_the_card(partial(fit_on_the_card, census))
    rmse, coverage = census.scores(*(part.get() for part in estimate))
    ours = Timing("ift", seconds, megabytes, f"RMSE {rmse:.3f}, {coverage:.0%} covered")

    def run():
        return f"{census.scores(*nifty_re(census, seed=seed, goal=RMSE_MARGIN * rmse))[0]:.3f}"

    peer = fastest({"nifty.re": run}, limit)._replace(megabytes=np.nan)
    return Row("D³PO-light", f"{size}², all counted", ours, peer)


def agreement(size, seed, limit):
    census, start = simulate_census(seed, size, None), time.perf_counter()
    mean, std = d3po_light(census)
    on_cpu = Timing("ift, CPU", time.perf_counter() - start, np.nan)
    fit_on_the_card(census)
    found, seconds, megabytes = on_the_card(partial(fit_on_the_card, census))
    shift = np.abs((found[0].get() - mean) / std).max()
    result = f"means within {shift:.0e} σ, std {distance(found[1], std):.0e} apart"
    return Row(
        "D³PO-light", f"{size}², agreement", Timing("ift", seconds, megabytes, result), on_cpu
    )


def distance(on_card, on_cpu):
    return np.linalg.norm(on_card.get() - on_cpu) / np.linalg.norm(on_cpu)


def main():
    # The import of nifty.cl has cut the pool of threads that we share down to one.
    ift.set_threads(len(os.sched_getaffinity(0)))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--only", default="", help="a regular expression for the jobs' names")
    parser.add_argument("--limit", type=float, default=120, help="seconds for a peer")
    options = parser.parse_args()
    # JAX would otherwise take most of the card's memory at once.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    print(cupy.cuda.runtime.getDeviceProperties(0)["name"].decode())
    print_head()
    for name, job in jobs(options.seed):
        if re.search(options.only, name):
            print_row(job(options.limit))


if __name__ == "__main__":
    main()
