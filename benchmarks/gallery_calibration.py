"""Whether the error bars of the application demos hold, on new simulations. About four minutes.

python benchmarks/gallery_calibration.py [--seed N]
"""

import argparse
import contextlib
import io
import sys
import tempfile
from pathlib import Path

import numpy as np

import ift

sys.path.insert(0, str(Path(__file__).parents[1]))
from demos import cmb_non_gaussianity as cmb
from demos import computed_tomography, electron_density, self_calibration, weak_lensing

RUNS = {computed_tomography: 1, electron_density: 2, weak_lensing: 2, self_calibration: 10, cmb: 1}
F_NL_RUNS = 30


def report(demo, seeds):
    """One row for each map that the demo infers."""
    scores = {}
    for seed in seeds:
        with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
            checks, truths = demo.main(folder, rng=seed)
        if not isinstance(checks, dict):
            checks, truths = {"map": checks}, {"map": truths}
        for name, check in checks.items():
            misfit = abs(check.residual(truths[name]).values)
            score = np.mean(misfit < 1), np.mean(misfit < 2), check.rms, check.passed
            scores.setdefault(name, []).append(score)
    for name, rows in scores.items():
        one, two, change, passed = np.mean(rows, axis=0)
        print(
            f"| {Path(demo.__file__).stem}, {name} | {len(rows)} | {one:.0%} | {two:.0%} | "
            f"{change:.2f}σ | {passed * len(rows):.0f} |",
            flush=True,
        )


def report_f_nl(seeds):
    """One number says little about its error bar, so it gets many simulations of a coarser sky."""
    results = []
    for rng in map(np.random.default_rng, seeds):
        data, _ = cmb.observe(ift.HPSpace(64), rng)
        f_nl = cmb.analyse(ift.HPSpace(8), data, rng)["f_NL"]
        results.append((f_nl.mean.values, f_nl.std.values))
    means, stds = np.transpose(results)
    scatter = means.std(ddof=1)
    print(
        f"f_NL = {cmb.TRUE_F_NL:.0f} is found as {means.mean():.0f} ± "
        f"{scatter / np.sqrt(len(means)):.0f}, with a scatter of {scatter:.0f} and error bars of "
        f"{stds.mean():.0f}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=900)
    first = parser.parse_args().seed
    report_f_nl(range(first, first + F_NL_RUNS))
    print("| Demo | Runs | Within 1σ | Within 2σ | Change on refining | Passed |")
    for demo, runs in RUNS.items():
        report(demo, range(first, first + runs))
