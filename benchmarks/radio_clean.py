"""Högbom's CLEAN with its restoring beam, as the peer for accuracy."""

import numpy as np
from scipy.optimize import least_squares
from scipy.signal import fftconvolve

import ift

GAIN, THRESHOLD, MOST_COMPONENTS = 0.1, 3.0, 50_000
ROBUSTNESSES = (-2.0, -0.5, 0.5, 2.0)
"""Briggs's parameter, from uniform weights to natural ones."""


def best_clean(observation, size):
    """The image and the error of the weighting that comes closest to the truth."""
    images = [clean(observation, size, robustness) for robustness in ROBUSTNESSES]
    errors = [observation.error(image) for image in images]
    return images[np.argmin(errors)], min(errors)


def clean(observation, size, robustness):
    """The restored image plus the residuals, as a brightness, cleaned to 3 times the noise."""
    R, weights = observation.response(size), briggs_weights(observation.uv, robustness)
    residual = R.adjoint(weights * observation.data).values.copy()
    lags = ift.RGSpace((2 * size + 1,) * 2, 1 / size, origin=-(size + 0.5) / size)
    dirty_beam = ift.Interferometer(lags, observation.uv).adjoint(weights + 0j).values
    floor = THRESHOLD * observation.sigma * np.linalg.norm(weights)
    components = np.zeros_like(residual)
    for _ in range(MOST_COMPONENTS):
        y, x = np.unravel_index(np.argmax(np.abs(residual)), residual.shape)
        if abs(residual[y, x]) < floor:
            break
        flux = GAIN * residual[y, x]
        components[y, x] += flux
        residual -= flux * dirty_beam[size - y : 2 * size - y, size - x : 2 * size - x]
    beam = restoring_beam(dirty_beam)
    return (fftconvolve(components, beam, "same") + residual) * size**2 / beam.sum()


def briggs_weights(uv, robustness):
    """For equal errors on a field of unit side; they sum to 1."""
    cells = np.round(np.vstack([uv, -uv]))
    _, index, counts = np.unique(cells, axis=0, return_inverse=True, return_counts=True)
    scale = (5 * 10**-robustness) ** 2 * counts.sum() / np.sum(counts**2.0)
    weights = 1 / (1 + scale * counts[index.ravel()[: len(uv)]])
    return weights / weights.sum()


def restoring_beam(dirty_beam):
    """The elliptical Gaussian of peak 1 that fits the main lobe."""
    y, x = np.indices(dirty_beam.shape) - len(dirty_beam) // 2
    lobe = (dirty_beam > 0.35) & (np.hypot(y, x) < len(dirty_beam) / 16)

    def gaussian(shape, where=...):
        a, b, c = shape
        return np.exp(-((a * x[where] + b * y[where]) ** 2) - (c * y[where]) ** 2)

    return gaussian(least_squares(lambda p: gaussian(p, lobe) - dirty_beam[lobe], [0.3, 0, 0.3]).x)
