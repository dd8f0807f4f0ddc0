"""Posterior variances from few samples, by pooling cells that have the same view of the data.

A plain average needs 400 samples for 3.5% in the standard deviation. But cells with the same data
round them have the same variance, and on a large map most cells have many such twins. The scatter
within a group shows how alike its cells really are, and each cell moves towards the group's mean
only as far as that scatter allows. Poor groups therefore cost samples, and not accuracy.
Of several groupings, the one that promises the least error is used.
"""

from collections.abc import Callable, Iterable

import numpy as np

from ift.runtime import Array, progress_bar
from ift.solvers.likeness import likenesses
from ift.solvers.model import Model
from ift.spaces.arrays import chunks
from ift.spaces.devices import to_host

# Relative errors of the standard deviation: over all cells, and in all but the worst 1% of them.
_RMS_ERROR, _WORST_ERROR = 0.032, 0.065
_FIRST_SAMPLES = 32
MOST_SAMPLES = int(0.5 / _RMS_ERROR**2)


def solve_batches(count: int, size: int) -> list[slice]:
    """`count` rows in batches that are solved together, and that workers share out.

    They are as small as they can be without slowing a solve: four rows, or more of short ones.
    """
    return list(chunks(count, max(size, min(16 * size, 1 << 19))))


def sampled_variance(
    model: Model, draw: Callable[[list[int]], Iterable[Array]], most: int
) -> Array:
    """The variance of each cell, from at `most` so many samples of mean 0.

    `draw` is told the sizes of all batches of a round at once, and gives the batches.
    """
    groupings = [_Grouping(*likeness) for likeness in likenesses(model)]
    total, count, wanted = np.zeros(model.prior.size), 0, min(_FIRST_SAMPLES, most)
    with progress_bar("error bars", wanted) as bar:
        while True:
            batches = solve_batches(wanted - count, model.prior.size)
            for batch in draw([rows.stop - rows.start for rows in batches]):
                for square in to_host(batch) ** 2:
                    total += square
                    for grouping in groupings:
                        grouping.add(square)
                    bar.update()
            count = wanted
            pooled = (grouping.pooled(total / count, count) for grouping in groupings)
            variance, excess = min(pooled, key=lambda result: result[1])
            if excess <= 1 or count >= most:
                break
            wanted = bar.total = min(int(count * min(1.1 * excess, 2)), most)
    return np.minimum(variance, model.prior.variance()) if model.prior.variance else variance


class _Grouping:
    """Cells in groups, with a record of how much each group's mean varies between samples."""

    def __init__(self, labels: Array, guess: Array | float) -> None:
        self._guess = guess
        self._group = np.unique(labels.ravel(), return_inverse=True)[1]
        self._members = np.bincount(self._group)
        self._squared_means = np.zeros(len(self._members))

    def add(self, square: Array) -> None:
        self._squared_means += self._means(square / self._guess) ** 2

    def pooled(self, own: Array, count: int) -> tuple[Array, float]:
        """Each variance drawn towards its group's, and the squared error over what is allowed."""
        group, noise, own = self._group, 2 / count, own / self._guess
        mean = np.maximum(self._means(own), np.sqrt(np.finfo(float).tiny))
        # Neighbours err together, so a group holds fewer independent cells than members.
        wobble = np.maximum(self._squared_means / count / mean**2 - 1, 1e-12)
        independent = np.clip(2 / wobble, 1, self._members)
        relative = own / mean[group] - 1
        unlikeness = np.maximum(self._means(relative**2) - noise * (1 - 1 / independent), 0)
        unlikeness += noise * np.sqrt(2 / independent)
        trust = unlikeness / (unlikeness + noise)
        # A cell that stands far out from its group is believed, whatever the others say.
        is_alike = np.abs(np.log1p(np.maximum(relative, -0.999))) < 5 * np.sqrt(noise)
        pull = (1 - trust[group]) * relative * is_alike
        errors = (noise * (trust + (1 - trust) / independent) / 4)[group]
        excess = max(errors.mean() / _RMS_ERROR**2, np.quantile(errors, 0.99) / _WORST_ERROR**2)
        return (own - pull * mean[group]) * self._guess, excess

    def _means(self, values: Array) -> Array:
        return np.bincount(self._group, values) / self._members
