"""Time the detector beside sep, photutils and UltraNest, and print a Markdown table.

    python benchmarks/detection_speed.py [--seed 0]

Everything may use all cores. The one-source run is on the published image if IFT_TEST_DATA names
the folder of public data, and otherwise on a new draw of the same sources. UltraNest gets our own
batched likelihood, and its fastest settings that still give ln Z.
"""

import argparse
import logging
import os
import sys
import time
from functools import partial
from pathlib import Path

import detection_peers as peers
import numpy as np
from detection_accuracy import header, row
from detection_peers import simulated
from nested_speed import ultranest

import ift

sys.path.insert(0, str(Path(__file__).parents[1] / "demos"))
from detection_strategies import SOURCES


def timed(function, repeats):
    """The shortest time, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def catalogues(seed):
    survey = simulated.SPARSE
    image, truth = survey.draw(seed)

    def ours(image, method):
        table = survey.detector(method=method).posterior(image, rng=seed).catalog
        return table["x"], table["y"], table["log_bayes"]

    sep = partial(peers.sep_matched, width=3.5)
    finders = {
        "sep, `matched` filter: centroids, isophotal fluxes": (partial(sep, kind="matched"), 3),
        "sep, `conv` filter: the same, for even noise only": (sep, 3),
        "photutils: peak pixels only, no fluxes": (partial(peers.photutils_peaks, width=3.5), 3),
        "photutils: peaks, then Gaussian fits": (partial(peers.photutils_fits, width=3.5), 1),
        "ift: joint fits, errors, probabilities": (partial(ours, method="auto"), 3),
        'ift, `method="nested"`': (partial(ours, method="nested"), 1),
    }
    baseline = None
    for name, (finder, repeats) in finders.items():
        seconds, found = timed(partial(finder, image), repeats)
        baseline = baseline or seconds
        share = peers.completeness(lambda _, found=found: found, [(image, truth)])
        row(
            "2048², 800 sources",
            name,
            f"{seconds:.2f}",
            f"{seconds / baseline:.2f}",
            f"{100 * share:.1f}% complete",
        )


def correlated(seed):
    survey = simulated.CORRELATED
    image = survey.draw(seed)[0]
    seconds, found = timed(lambda: survey.detector().posterior(image), 1)
    row("512², correlated background", "ift", f"{seconds:.2f}", "", f"{len(found.catalog)} rows")


def one_source(seed):
    space = simulated.pixels(200, 200)
    if folder := os.environ.get("IFT_TEST_DATA"):
        image = np.load(Path(folder) / "toy/eight_sources.npy")
    else:
        image = ift.SourceModel(space, count=8)(SOURCES) + ift.Noise(space, 2.0).sample(seed)
    detector = ift.SourceDetector(space, 2.0, amplitude=(1, 12.5), radius=(2, 9))
    logging.getLogger("ultranest").addHandler(logging.NullHandler())
    baseline, (log_z, error, _) = timed(lambda: ultranest(detector.one_source(image), seed), 1)
    row("One source", "UltraNest", f"{baseline:.2f}", "1.00", f"ln Z = {log_z:.3f} ± {error:.3f}")
    seconds, run = timed(lambda: detector.one_source(image).sample(rng=seed), 3)
    row(
        "One source",
        "ift",
        f"{seconds:.2f}",
        f"{seconds / baseline:.3f}",
        f"ln Z = {run.log_z:.3f} ± {run.log_z_error:.3f}",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    header("Task", "Program", "Seconds", "Relative", "Result")
    catalogues(options.seed)
    correlated(options.seed)
    one_source(options.seed)
