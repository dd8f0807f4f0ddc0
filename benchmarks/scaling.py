"""How the Wiener mean's steps, time and memory grow with the resolution, for the same sky.

python benchmarks/scaling.py --seed N [--largest]

Scattered points stay as they are; cells get noisier as they shrink, so the noise per area stays.
--largest runs 4096² and nside 1024 instead, and gives the peak memory of the whole process.
"""

import argparse
import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np
from timing import measured
from wiener_cases import Case, Problem

import ift

REFINEMENT = 4
CASES = [
    Case((256, 256), "holes", 4, 0.1),
    Case((256, 256), "holes", 3, 0.1, periodic=True),
    Case((256, 256), "gaps", 4, 0.1),
    Case((256, 256), "uneven", 3, 0.3),
    Case((256, 256), 20_000, 4, 0.1),
    Case(("nside", 64), "holes", 4, 0.1),
]
LARGEST = [Case((4096, 4096), "holes", 3, 1), Case(("nside", 1024), "holes", 3, 1)]


def finer(case):
    shape = tuple(size if size == "nside" else REFINEMENT * size for size in case.shape)
    noise = 1 if isinstance(case.coverage, int) else REFINEMENT
    return replace(case, shape=shape, sigma=noise * case.sigma)


def steps_of(problem):
    wiener = ift.WienerFilter(*problem.operators())
    return wiener.solver.solve(wiener.measurement.whitened(problem.data)).iterations


def costs(case, seed):
    """The steps and seconds of a solve with its set-up, and the seconds of one transform."""
    problem = Problem(case, np.random.default_rng(seed))
    transform = ift.HarmonicTransform(problem.space)
    steps, seconds, _ = measured(lambda: steps_of(problem))
    return np.array([steps, seconds, measured(lambda: transform(problem.truth))[1]])


def largest(case, seed):
    steps = steps_of(Problem(case, np.random.default_rng(seed)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return f"| {case} | {steps} | {peak:.1f} GiB |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--largest", action="store_true")
    options = parser.parse_args()
    if options.largest:
        print("| Case | Steps | Peak memory |\n|---|---|---|")
        for case in LARGEST:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                print(pool.submit(largest, case, options.seed).result(), flush=True)
        return
    print("| Coarse case | Steps, coarse → fine | Growth of the time | Of one transform's |")
    print("|---|---|---|---|")
    for case in CASES:
        coarse, fine = (costs(each, options.seed) for each in (case, finer(case)))
        _, solve, transform = fine / coarse
        print(
            f"| {case} | {coarse[0]:.0f} → {fine[0]:.0f} | {solve:.0f}× | {transform:.0f}× |",
            flush=True,
        )


if __name__ == "__main__":
    main()
