"""Small tools for weighted samples."""

import numpy as np

from ift.runtime import Array


def log_sum(log_values: Array) -> float:
    top = log_values.max(initial=-np.inf)
    return float(top + np.log(np.exp(log_values - top).sum())) if top > -np.inf else -np.inf


def normalised(log_weights: Array) -> Array:
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()


def effective_size(weights: Array) -> float:
    """Kish's effective number of samples."""
    return float(weights.sum() ** 2 / (weights @ weights))


def resample(weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Indices of `count` equally weighted samples, by systematic resampling."""
    edges = np.cumsum(weights)
    marks = (np.arange(count) + rng.random()) / count * edges[-1]
    return np.searchsorted(edges[:-1], marks, side="right")


def thin(weights: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Indices and weights of at most `count` distinct samples of the same distribution."""
    indices, copies = np.unique(resample(weights, count, rng), return_counts=True)
    return indices, copies / count
