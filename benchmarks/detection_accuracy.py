"""Calibration, completeness beside sep and photutils, real images and memory, as Markdown.

    python benchmarks/detection_accuracy.py [--seed 1000] [--parts calibration peers ...]

`real` needs the folder of public data in IFT_TEST_DATA.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import detection_oracle as oracle
import detection_peers as peers
import numpy as np
from astropy.io import fits
from astropy.table import Table
from detection_peers import simulated

import ift

SURVEYS = {
    "Sparse": (simulated.SPARSE, 7),
    "Crowded": (simulated.CROWDED, 11),
    "Correlated": (simulated.CORRELATED, 12),
}


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*names):
    print()
    row(*names)
    print("|---" * len(names) + "|")


def calibration(seed):
    bins = (f"{low / 5:g}–{(low + 1) / 5:g}" for low in range(5))
    header("Images", "Sources", *bins, "x, y, flux in 68%", "Inferred count")
    for name, (survey, count) in SURVEYS.items():
        result = simulated.scored(survey, range(seed, seed + count))
        cells = (f"{real:.2f} / {stated:.2f} ({n})" for n, stated, real, _ in result.bins())
        coverage = ", ".join(f"{100 * share:.1f}" for share in result.coverage())
        row(
            name,
            result.total,
            *cells,
            coverage,
            f"{result.expected_count:.0f} of {result.total / count:.0f}",
        )


def shares(survey, draws):
    """The completeness of the detector, and of each peer at its best."""
    detector = survey.detector(min_probability=0.2)

    def ours(image):
        table = detector.posterior(image).catalog
        return table["x"], table["y"], table["probability"] + 1e-9 * table["log_bayes"]

    finders = [[ours], *peers.settings(survey).values()]
    return [max(peers.completeness(finder, draws) for finder in own) for own in finders]


def beside_peers(seed):
    header("Five images", "ift", "sep", "photutils")
    for name, survey in ("Sparse", simulated.SPARSE), ("Crowded", simulated.CROWDED):
        draws = [survey.draw(seed + i) for i in range(5)]
        row(name, *(f"{share:.1%}" for share in shares(survey, draws)))


def backgrounds(seed):
    header("Five images", "ift", "sep", "photutils", "Oracle")
    for name, survey in simulated.BACKGROUNDS.items():
        draws = [survey.draw(seed + i) for i in range(5)]
        results = *shares(survey, draws), oracle.completeness(survey, draws)
        row(name, *(f"{share:.1%}" for share in results))


def command(file, folder):
    """The catalogue of `ift detect`, and its peak memory in GiB."""
    words = [sys.executable, "-m", "ift", "detect", file, "-o", folder, "--overwrite"]
    peak = peak_memory(words)
    return Table.read(Path(folder) / "catalog.ecsv"), peak


def peak_memory(words):
    child = subprocess.Popen(words, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"{words} failed")
    return usage.ru_maxrss / 2**20


def real(_seed):
    data = Path(os.environ["IFT_TEST_DATA"])
    known = fits.getdata(data / "radio/parkes_catalog.fits")
    strong = known[known["peak_flux"] > 7 * known["local_rms"]]
    wcs = ift.read(data / "radio/parkes.fits").wcs
    references = {
        "optical/sep_image.fits": np.loadtxt(data / "optical/sep_image.cat")[:, 1:3].T - 1,
        "radio/parkes.fits": wcs.world_to_pixel_values(strong["ra"], strong["dec"]),
    }
    header("Image", "Rows", "Matched within 1.5 pixels")
    for file, (x, y) in references.items():
        with tempfile.TemporaryDirectory() as folder:
            table, _ = command(data / file, folder)
        nearest = np.hypot(table["x"][:, None] - x, table["y"][:, None] - y).min(axis=0)
        row(Path(file).name, len(table), f"{np.sum(nearest < 1.5)} of {len(x)}")


def memory(seed):
    header("8192², 12,800 sources", "Peak memory")
    script = (
        "import sys, ift, numpy; space = ift.RGSpace((8192, 8192), 1.0, origin=-0.5);"
        "detector = ift.SourceDetector(space, 2.0, amplitude=(0.5, 2.5), radius=(2, 6));"
        "detector.posterior(numpy.load(sys.argv[1])).residual"
    )
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "image.npy"
        np.save(file, simulated.Survey(8192, 12_800).draw(seed)[0])
        row(
            "`SourceDetector`, with the image, model and residual",
            f"{peak_memory([sys.executable, '-c', script, file]):.2f} GiB",
        )
        row("`ift detect`", f"{command(file, Path(folder) / 'out')[1]:.2f} GiB")


if __name__ == "__main__":
    parts = {
        "calibration": calibration,
        "peers": beside_peers,
        "backgrounds": backgrounds,
        "real": real,
        "memory": memory,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    for part in options.parts:
        parts[part](options.seed)
