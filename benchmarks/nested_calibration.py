"""Do the nested sampler's error bars hold? Prints (ln Z − truth) / stated error over many seeds.

python benchmarks/nested_calibration.py [--seeds 100] [--first-seed 1000] [--hard]
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "sampling"))
import problems


def row(problem, seeds):
    results = [problem.run(seed) for seed in seeds]
    pulls = np.array([problem.pull(result) for result in results])
    counted = np.array([problem.pull(result.dead) for result in results])
    modes = Counter(len(result.modes) for result in results).most_common()
    cells = [
        problem.name,
        len(results),
        f"{np.mean([result.n_calls for result in results]):,.0f}",
        f"{np.mean([result.log_z_error for result in results]):.3f}",
        f"{pulls.mean():+.2f} ± {pulls.std(ddof=1):.2f}",
        f"{np.abs(pulls).max():.1f}",
        f"{counted.mean():+.2f} ± {counted.std(ddof=1):.2f}",
        ", ".join(f"{count} ({runs})" for count, runs in modes[:3]),
    ]
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--hard", action="store_true", help="the costly problems, up to 30D")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    print("| Problem | Seeds | Calls | Error | Pull | Worst | Pull of `dead` | Modes (runs) |")
    print("|---" * 8 + "|")
    if options.hard:
        shells = [problems.shells(ndim) for ndim in (10, 20, 30)]
        for problem in [problems.one_source(), problems.rosenbrock(10), *shells]:
            row(problem, seeds)
        return
    eggboxes = row(problems.EGGBOX, seeds)
    for problem in (problems.shells(5), problems.rosenbrock(2), problems.BROAD_AND_NARROW):
        row(problem, seeds)
    pulls = np.array(
        [
            (mode.log_z - problems.eggbox_local_log_z(mode.mean)) / mode.log_z_error
            for result in eggboxes
            for mode in result.modes
        ]
    )
    print(
        f"\nEggbox, {len(pulls)} local evidences: pull {pulls.mean():+.2f} ± {pulls.std():.2f}, "
        f"worst {np.abs(pulls).max():.1f}"
    )


if __name__ == "__main__":
    main()
