"""The toy problem of Feroz & Hobson (2008): one source is fitted to an image that holds eight.

    python demos/detection_strategies.py [FOLDER]

Each strategy of the nested sampler explores the whole image. Its dead points gather on all the
sources before the brightest takes over. `uniform` would need billions of draws, so it is capped.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import ift

# y, x, amplitude, radius
SOURCES = [
    [22.91, 43.71, 10.54, 3.34],
    [40.60, 101.62, 1.37, 3.40],
    [110.56, 92.63, 1.81, 3.66],
    [85.90, 183.60, 1.23, 5.06],
    [162.54, 34.12, 1.95, 6.02],
    [169.18, 153.87, 1.06, 6.61],
    [32.14, 155.54, 1.46, 4.05],
    [183.48, 130.56, 1.63, 4.11],
]
STRATEGIES = {"uniform": 50_000, "metropolis": None, "ellipsoidal": None, "auto": None}


def main(folder):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    space = ift.RGSpace((200, 200), 1.0, origin=-0.5)
    N = ift.Noise(space, 2.0)
    data = ift.SourceModel(space, count=8)(SOURCES) + N.sample(rng=1)
    detector = ift.SourceDetector(space, N, amplitude=(1, 12.5), radius=(2, 9))
    model = detector.one_source(data)
    print(f"no source:   ln Z = {model.log_z_none:.2f}")

    runs = {}
    for method, cap in STRATEGIES.items():
        start = time.perf_counter()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ift.ConvergenceWarning)
            runs[method] = run = model.sample(method=method, max_calls=cap, rng=0)
        print(
            f"{method + ':':12} ln Z = {run.log_z:.2f} ± {run.log_z_error:.2f}, "
            f"{run.n_calls} calls, {time.perf_counter() - start:.1f} s"
            + ("" if run.converged else ", capped")
        )
    side_by_side(runs, data).savefig(folder / "strategies.png", dpi=100)
    ift.plot(runs["auto"], folder / "posterior.png", kind="corner")
    ift.plot(detector.posterior(data), folder / "catalogue.png")
    return runs


def side_by_side(runs, data):
    """For each strategy: its dead points on the image, and their histograms along x and y."""
    figure = Figure(figsize=(4 * len(runs), 8), layout="constrained")
    grid = figure.subplots(3, len(runs), height_ratios=[2.5, 1, 1])
    y, x = np.transpose(SOURCES)[:2]
    for (method, run), (picture, *histograms) in zip(runs.items(), grid.T, strict=True):
        points = run.dead.samples[:, :2].T
        picture.imshow(data.values, "gray", origin="lower")
        picture.plot(*points, ".", color="C1", ms=1)
        picture.plot(x, y, "o", mfc="none", mec="cyan", ms=16)
        picture.set(title=f"{method}\nln Z = {run.log_z:.2f} ± {run.log_z_error:.2f}")
        for axes, values, name in zip(histograms, points, "xy", strict=True):
            axes.hist(values, 100, range=(0, 200), log=True)
            axes.set(xlabel=name, ylabel="dead points")
    return figure


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "detection-strategies")
