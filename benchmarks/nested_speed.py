"""Time the nested sampler beside dynesty, UltraNest and nautilus, and print a Markdown table.

    python benchmarks/nested_speed.py [--seed 0] [--problems eggbox source] [--nautilus]

Every sampler may use all cores. dynesty runs with its default proposals, alone and with a process
pool where --pool is given, and the faster counts; UltraNest and nautilus get batches. Ours aims at
an error of 0.02, so its speed-up at the peers' larger errors is understated: the table gives the
actual errors, as the root mean square over the repeats.
"""

import argparse
import contextlib
import io
import logging
import multiprocessing
import os
import signal
import sys
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "sampling"))
import problems

PROBLEMS = {
    "eggbox": lambda: problems.EGGBOX,
    "rosenbrock2": lambda: problems.rosenbrock(2),
    "source": problems.one_source,
    "shells10": lambda: problems.shells(10),
    "rosenbrock10": lambda: problems.rosenbrock(10),
}
PEER_LIVE = 1000


class Run(NamedTuple):
    seconds: float
    calls: float
    stated: float
    actual: float


def ours(problem, seed, **options):
    result = problem.run(seed, **options)
    return result.log_z, result.log_z_error, result.n_calls


def dynesty(problem, seed, workers=0):
    from dynesty import NestedSampler
    from dynesty.pool import Pool

    functions = problem.log_likelihood, problem.prior_transform
    with Pool(workers, *functions) if workers else contextlib.nullcontext() as pool:
        sampler = NestedSampler(
            *((pool.loglike, pool.prior_transform) if pool else functions),
            problem.ndim,
            nlive=PEER_LIVE,
            pool=pool,
            rstate=np.random.default_rng(seed),
        )
        sampler.run_nested(print_progress=False)
    return sampler.results.logz[-1], sampler.results.logzerr[-1], sampler.ncall


def ultranest(problem, seed):
    from ultranest import ReactiveNestedSampler

    np.random.seed(seed)  # noqa: NPY002 (UltraNest draws from the global state)
    names = [f"x{axis}" for axis in range(problem.ndim)]
    sampler = ReactiveNestedSampler(
        names, problem.log_likelihood, problem.prior_transform, vectorized=True
    )
    # One pass, which stops at half the evidence: its fastest setting that still gives ln Z.
    result = sampler.run(
        min_num_live_points=PEER_LIVE,
        frac_remain=0.5,
        max_num_improvement_loops=0,
        show_status=False,
        viz_callback=False,
    )
    return result["logz"], result["logzerr"], result["ncall"]


def nautilus(problem, seed):
    from nautilus import Sampler

    sampler = Sampler(
        problem.prior_transform,
        problem.log_likelihood,
        n_dim=problem.ndim,
        vectorized=True,
        pool=(None, os.cpu_count()),
        seed=seed,
    )
    sampler.run(n_eff=10_000)
    return sampler.log_z, sampler.n_eff**-0.5, sampler.n_like


def give_up(*_):
    raise TimeoutError


def measure(label, sampler, problem, seeds, cap, **options):
    """Print one row, and return its figures; or None if a run passed the time cap."""
    rows = []
    try:
        for seed in seeds:
            signal.alarm(cap)
            start = time.perf_counter()
            with contextlib.redirect_stdout(io.StringIO()):
                log_z, error, calls = sampler(problem, seed, **options)
            rows.append((time.perf_counter() - start, calls, error, log_z - problem.log_z))
    except TimeoutError:
        print(f"| {problem.name} | {label} | over {cap} | | | | |", flush=True)
        return None
    finally:
        signal.alarm(0)
        for child in multiprocessing.active_children():
            child.terminate()
    table = np.array(rows)
    run = Run(*table[:, :3].mean(axis=0), np.sqrt(np.mean(table[:, 3] ** 2)))
    print(
        f"| {problem.name} | {label} | {run.seconds:.2f} | {run.calls:,.0f} "
        f"| {run.stated:.3f} | {run.actual:.3f} | {len(rows)} |",
        flush=True,
    )
    return run


def compare(problem, options):
    """Print the rows of one problem, and return its line of the summary."""
    seeds, cap = range(options.seed, options.seed + options.repeats), options.cap
    batched = measure("ift", ours, problem, range(options.seed, options.seed + 3), cap)
    plain = measure("ift, plain", ours, problem, seeds, cap, vectorized=False)
    rough = measure("ift, 200 live", ours, problem, seeds, cap, n_live=200, precision=0.1)
    dynesties = [measure("dynesty", dynesty, problem, seeds, cap)]
    if options.pool:
        dynesties += [
            measure("dynesty, pool", dynesty, problem, seeds, cap, workers=os.cpu_count())
        ]
    peers = [*dynesties, measure("UltraNest", ultranest, problem, seeds, cap)]

    def speed_up(run, others):
        finished = [other.seconds for other in others if other]
        bound = "" if finished else "over "
        return f"{bound}{min(finished, default=cap) / run.seconds:.1f}×" if run else "capped"

    share = "capped"
    if rough and dynesties[0]:
        # dynesty's calls grow with its live points, and its error falls as their square root.
        needed = dynesties[0].calls * (dynesties[0].stated / 0.1) ** 2
        share = f"{rough.calls * max(1, (rough.stated / 0.1) ** 2) / needed:.2f}"
    return (
        f"| {problem.name} | {speed_up(batched, peers)} | {speed_up(plain, dynesties)} | {share} |"
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS, default=list(PROBLEMS)[:4])
    parser.add_argument("--repeats", type=int, default=1, help="runs of each peer")
    parser.add_argument("--cap", type=int, default=120, help="seconds allowed for one run")
    parser.add_argument("--pool", action="store_true", help="also try dynesty on all cores")
    parser.add_argument(
        "--nautilus", action="store_true", help="only nautilus, at an error of 0.01"
    )
    options = parser.parse_args()
    signal.signal(signal.SIGALRM, give_up)
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    for name in ["nautilus"] if options.nautilus else ["dynesty", "ultranest"]:
        __import__(name)  # Imports are not timed.
    problems.gaussian(2).run(0)

    print("| Problem | Sampler | Seconds | Calls | Stated error | Actual error | Runs |")
    print("|---" * 7 + "|")
    chosen = [PROBLEMS[name]() for name in options.problems]
    if options.nautilus:
        seeds = range(options.seed, options.seed + options.repeats)
        for problem in chosen:
            measure("ift, precision=0.01", ours, problem, seeds, options.cap, precision=0.01)
            measure("nautilus", nautilus, problem, seeds, options.cap)
        return
    summary = [compare(problem, options) for problem in chosen]
    print("\n| Problem | Batched, against the faster peer | Plain, against dynesty ", end="")
    print("| Calls to an error of 0.1, as a share of dynesty's |")
    print("|---" * 4 + "|", *summary, sep="\n")


if __name__ == "__main__":
    main()
