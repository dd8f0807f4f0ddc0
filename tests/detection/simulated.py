"""Simulated images, drawn without the library's source model, and the scoring of catalogues."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

import ift

SIGMA = 2.0


def pixels(*shape):
    return ift.RGSpace(shape, 1.0, origin=-0.5)


def gaussians(shape, truth):
    """The image of rows (x, y, amplitude, radius)."""
    image = np.zeros(shape)
    for x, y, amplitude, radius in truth:
        rows, columns = (
            np.arange(max(int(at - 7 * radius), 0), min(int(at + 7 * radius) + 2, size))
            for at, size in zip((y, x), shape, strict=True)
        )
        along_y, along_x = (np.exp(-0.5 * (d / radius) ** 2) for d in (rows - y, columns - x))
        image[np.ix_(rows, columns)] += amplitude * np.outer(along_y, along_x)
    return image


class Survey(NamedTuple):
    """Images with a Poisson number of sources from flat priors."""

    side: int
    count: float
    amplitude: tuple[float, float] = (0.5, 2.5)
    radius: tuple[float, float] = (2.0, 6.0)
    background_std: float = 0.0
    background_scale: float = 60.0
    background_slope: float | None = 4.0

    def spectrum(self, k):
        """∝ (1 + (k · scale)²)^(−slope / 2), or with no slope, noise under a beam of σ = scale."""
        scale, slope = self.background_scale, self.background_slope
        if slope is None:
            shape = 4 * np.pi * np.exp(-((2 * np.pi * k * scale) ** 2))
        else:
            shape = (slope / 2 - 1) / np.pi * (1 + (k * scale) ** 2) ** (-slope / 2)
        return (self.background_std * scale) ** 2 * shape

    def background(self):
        return ift.Covariance(pixels(self.side, self.side), self.spectrum)

    def draw(self, seed):
        rng, shape = np.random.default_rng(seed), (self.side, self.side)
        low, high = np.transpose([(-0.5, self.side - 0.5)] * 2 + [self.amplitude, self.radius])
        truth = rng.uniform(low, high, (rng.poisson(self.count), 4))
        image = rng.standard_normal(shape)
        image *= SIGMA
        image += gaussians(shape, truth)
        if self.background_std:
            image += self.background().sample(rng).values
        return image, truth

    def detector(self, **options):
        space = pixels(self.side, self.side)
        noise = ift.Noise(space, SIGMA) + self.background() if self.background_std else SIGMA
        return ift.SourceDetector(
            space, noise, amplitude=self.amplitude, radius=self.radius, **options
        )


SPARSE = Survey(2048, 800)
CROWDED = Survey(512, 500, amplitude=(1.0, 12.0))
CORRELATED = Survey(512, 150, amplitude=(3.0, 15.0), radius=(1.5, 4.0), background_std=4.0)
BACKGROUNDS = {
    "Correlated": CORRELATED,
    "Short": CORRELATED._replace(background_scale=20.0),
    "Long": CORRELATED._replace(background_scale=180.0),
    "Steep": CORRELATED._replace(background_slope=6.0),
    "Beam": CORRELATED._replace(background_scale=1.5, background_slope=None),
}


def matched(x, y, truth):
    """The true source of each detection, or −1. The best detection claims a source first.

    A match lies within 1.5 radii of the true source, or within 4 pixels.
    """
    result, free = np.full(len(x), -1), np.ones(len(truth), bool)
    if not len(x) or not len(truth):
        return result
    found = KDTree(truth[:, :2]).query(
        np.column_stack([x, y]), list(range(1, min(len(truth), 4) + 1))
    )
    for row, (distances, sources) in enumerate(zip(*found, strict=True)):
        options = sources[free[sources] & (distances < np.maximum(1.5 * truth[sources, 3], 4))]
        if len(options):
            result[row], free[options[0]] = options[0], False
    return result


def completeness(scores, real, total, purity=0.95):
    """The largest share of sources in a list, cut by score, of which `purity` are real."""
    hits = np.cumsum(np.asarray(real)[np.argsort(-np.asarray(scores), kind="stable")])
    return hits[hits >= purity * np.arange(1, len(hits) + 1)].max(initial=0) / total


class Scored(NamedTuple):
    probability: np.ndarray
    log_bayes: np.ndarray
    real: np.ndarray
    pulls: np.ndarray
    """(estimate − truth) / error of x, y and flux, for the real rows."""
    total: int
    expected_count: float

    def bins(self):
        """Rows, mean probability, share that is real, and allowed difference, in five bins."""
        index = np.minimum((5 * self.probability).astype(int), 4)
        for own in (index == number for number in range(5)):
            count, stated = own.sum(), self.probability[own].mean()
            allowed = 0.03 + 3 * np.sqrt(stated * (1 - stated) / count)
            yield count, stated, self.real[own].mean(), allowed

    def coverage(self):
        return np.mean(np.abs(self.pulls) < 1, axis=0)


def scored(survey, seeds, **options):
    detector, parts, total, counts = survey.detector(min_probability=0.05, **options), [], 0, []
    for seed in seeds:
        image, truth = survey.draw(seed)
        found = detector.posterior(image, rng=seed)
        table = found.catalog
        match = matched(table["x"], table["y"], truth)
        x, y, amplitude, radius = truth[match[match >= 0]].T
        real, true = table[match >= 0], {"x": x, "y": y, "flux": 2 * np.pi * amplitude * radius**2}
        pulls = np.transpose([(real[name] - true[name]) / real[f"{name}_error"] for name in true])
        parts.append((table["probability"].value, table["log_bayes"].value, match >= 0, pulls))
        total += len(truth)
        counts.append(found.expected_count)
    return Scored(*map(np.concatenate, zip(*parts, strict=True)), total, float(np.mean(counts)))
