"""sep and photutils as functions from an image to (x, y, score), in many settings each.

The detection benchmarks pick the best setting with the help of the truth, which no user could.
"""

import itertools
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import sep
from photutils.background import Background2D
from photutils.detection import DAOStarFinder, find_peaks
from scipy.ndimage import gaussian_filter

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "detection"))
import simulated

sep.set_extract_pixstack(3_000_000)
sep.set_sub_object_limit(20_000)


def sep_matched(image, width, mesh=None, threshold=3.3, contrast=1e-4, kind="conv"):
    """A Gaussian matched filter out to 2.5 widths. `threshold` is in σ of the filtered image."""
    if mesh:
        image = image - sep.Background(image, bw=mesh, bh=mesh, fw=1, fh=1).back()
    lags = np.arange(-round(2.5 * width), round(2.5 * width) + 1)
    kernel = np.exp(-0.5 * np.add.outer(lags**2, lags**2) / width**2)
    # "matched" needs a map of the noise. With one noise level "conv" gives the same, much faster.
    errors = np.full(image.shape, simulated.SIGMA) if kind == "matched" else None
    level = threshold * (
        1 if kind == "matched" else simulated.SIGMA * np.linalg.norm(kernel) / kernel.sum()
    )
    found = sep.extract(
        image,
        level,
        filter_kernel=kernel,
        filter_type=kind,
        err=errors,
        minarea=1,
        clean=False,
        deblend_cont=contrast,
        deblend_nthresh=64,
    )
    return found["xcpeak"], found["ycpeak"], found["cpeak"]


def photutils_peaks(image, width, mesh=None):
    if mesh:
        image = image - Background2D(image, mesh, filter_size=1).background
    smooth = gaussian_filter(image, width, mode="constant")
    found = find_peaks(smooth, 3 * simulated.SIGMA / (2 * np.sqrt(np.pi) * width), box_size=3)
    return found["x_peak"], found["y_peak"], found["peak_value"]


def photutils_dao(image, width, cut):
    """DAOFIND's kernel has zero sum, so it removes a smooth background by itself."""
    everything = -np.inf, np.inf
    finder = DAOStarFinder(
        0.5 * simulated.SIGMA / width,
        2.355 * width,
        sigma_radius=cut,
        sharpness_range=everything,
        roundness_range=everything,
        min_separation=2,
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = finder(image)
    return found["x_centroid"], found["y_centroid"], -found["daofind_mag"]


def settings(survey):
    """For each peer, the settings that are worth trying on this kind of image."""
    if survey == simulated.SPARSE:
        widths = 3.0, 3.5, 4.0
        return {
            "sep": [partial(sep_matched, width=width) for width in widths],
            "photutils": [partial(photutils_peaks, width=width) for width in widths],
        }
    grid = list(
        itertools.product(
            (1.0, 1.5, 2.0, 2.5, 3.0), (None, 8, 12, 16, 32) if survey.background_std else (None,)
        )
    )
    dao = [
        partial(photutils_dao, width=w, cut=cut) for w in (2.0, 3.0, 4.0) for cut in (1.5, 2.5, 4.0)
    ]
    return {
        "sep": [partial(sep_matched, width=width, mesh=mesh) for width, mesh in grid],
        "photutils": [partial(photutils_peaks, width=w, mesh=mesh) for w, mesh in grid] + dao,
    }


def completeness(finder, draws):
    """At 95% purity, with one cut in score for all the images."""
    scores, real = [], []
    for image, truth in draws:
        x, y, score = map(np.asarray, finder(image))
        order = np.argsort(-score)
        scores.append(score[order])
        real.append(simulated.matched(x[order], y[order], truth) >= 0)
    total = sum(len(truth) for _, truth in draws)
    return simulated.completeness(np.concatenate(scores), np.concatenate(real), total)
