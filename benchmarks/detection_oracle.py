"""Near the ceiling on completeness: exact odds, and every source seen alone.

The oracle knows the spectrum, the priors and the count, and the truth takes each source's
neighbours out of the image for it. Its one approximation is a background mirrored at the edges.
"""

import numpy as np
from detection_peers import simulated
from scipy.fft import dct, dctn
from scipy.ndimage import convolve, maximum_filter
from scipy.spatial import KDTree
from scipy.special import ndtr

RADII, APART, CERTAIN_SNR = 8, 40, 35


class Oracle:
    def __init__(self, survey):
        self.survey, cells = survey, np.arange(survey.side)
        k = np.hypot.outer(cells, cells) / (2 * survey.side)
        self.precision = 1 / (simulated.SIGMA**2 + survey.spectrum(k))
        low, high = survey.radius
        radii = low + (high - low) * (np.arange(RADII) + 0.5) / RADII
        lags = np.subtract.outer(cells, cells)
        self.lines = [dct(np.exp(-0.5 * (lags / r) ** 2), norm="ortho") for r in radii]
        self.sigmas = [(line**2 @ self.precision @ line.T**2) ** -0.5 for line in self.lines]

    def peaks(self, image):
        """x, y and the odds of a source within the 5 × 5 pixels round each."""
        weighted, (low, high) = self.precision * dctn(image, norm="ortho"), self.survey.amplitude
        density = np.zeros(image.shape)
        for line, sigma in zip(self.lines, self.sigmas, strict=True):
            snr = sigma * (line @ weighted @ line.T)
            near = snr > 1
            snr, sigma = snr[near], sigma[near]
            mass = ndtr(snr - low / sigma) - ndtr(snr - high / sigma)
            density[near] += np.exp(0.5 * np.minimum(snr, CERTAIN_SNR) ** 2) * sigma * mass
        y, x = np.nonzero((density == maximum_filter(density, 9)) & (density > 0))
        return x, y, convolve(density, np.ones((5, 5)), mode="constant")[y, x]

    def scored(self, image, truth):
        """The scores of the peaks of pure noise and of lone sources, and which are real."""
        noise = image - simulated.gaussians(image.shape, truth)
        x, y, odds = self.peaks(noise)
        distance, nearest = KDTree(truth[:, :2]).query(np.column_stack([x, y]))
        false, real = odds[distance > np.maximum(1.5 * truth[nearest, 3], 4)], []
        for layer in _far_apart(truth):
            x, y, odds = self.peaks(noise + simulated.gaussians(image.shape, layer))
            order = np.argsort(-odds)
            real.extend(odds[order][simulated.matched(x[order], y[order], layer) >= 0])
        return np.r_[real, false], np.arange(len(real) + len(false)) < len(real)


def _far_apart(truth):
    layers = []
    for source in truth:
        for layer in layers:
            if np.hypot(*(np.array(layer) - source).T[:2]).min() > APART:
                layer.append(source)
                break
        else:
            layers.append([source])
    return map(np.array, layers)


def completeness(survey, draws):
    oracle = Oracle(survey)
    scores, real = map(np.concatenate, zip(*(oracle.scored(*draw) for draw in draws), strict=True))
    return simulated.completeness(scores, real, sum(len(truth) for _, truth in draws))
