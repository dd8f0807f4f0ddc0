"""Posterior variances from few samples, by pooling cells that have the same view of the data.

A plain average needs 400 samples for 3.5% in the standard deviation. But cells with the same data
round them have the same variance, and on a large map most cells have many such twins. The scatter
within a group shows how alike its cells really are, and each cell moves towards the group's mean
only as far as that scatter allows. Poor groups therefore cost samples, and not accuracy.
Of several groupings, the one that promises the least error is used.
"""

import math
from collections.abc import Callable, Iterable

import numpy as np

from ift.runtime import Array, progress_bar
from ift.solvers.likeness import likenesses
from ift.solvers.model import Model
from ift.spaces.arrays import chunks, compact
from ift.spaces.bins import Bins
from ift.spaces.devices import full_at, namespace, placed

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
    total = full_at(model.home, (model.prior.size,), 0)
    count, wanted = 0, min(_FIRST_SAMPLES, most)
    with progress_bar("error bars", wanted) as bar:
        while True:
            batches = solve_batches(wanted - count, model.prior.size)
            for batch in draw([rows.stop - rows.start for rows in batches]):
                for row in range(batch.shape[0]):
                    square = placed(batch[row, :], total) ** 2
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
    if model.prior.variance is None:
        return variance
    return namespace(variance).minimum(variance, placed(compact(model.prior.variance()), variance))


class _Grouping:
    """Cells in groups, with a record of how much each group's mean varies between samples."""

    def __init__(self, labels: Array, guess: Array | float) -> None:
        self._guess, self._groups = guess, Bins(labels)
        self._squared_means = np.zeros(len(self._groups.counts))

    def add(self, square: Array) -> None:
        self._squared_means += self._groups.mean(square / self._guess) ** 2

    def pooled(self, own: Array, count: int) -> tuple[Array, float]:
        """Each variance drawn towards its group's, and the squared error over what is allowed."""
        xp, groups, noise, own = namespace(own), self._groups, 2 / count, own / self._guess
        mean = np.maximum(groups.mean(own), np.sqrt(np.finfo(float).tiny))
        # Neighbours err together, so a group holds fewer independent cells than members.
        wobble = np.maximum(self._squared_means / count / mean**2 - 1, 1e-12)
        independent = np.clip(2 / wobble, 1, groups.counts)
        shared = groups.spread(mean)
        relative = own / shared - 1
        unlikeness = np.maximum(groups.mean(relative**2) - noise * (1 - 1 / independent), 0)
        unlikeness += noise * np.sqrt(2 / independent)
        trust = unlikeness / (unlikeness + noise)
        # A cell that stands far out from its group is believed, whatever the others say.
        is_alike = abs(xp.log1p(xp.maximum(relative, -0.999))) < 5 * math.sqrt(noise)
        pull = xp.where(is_alike, groups.spread(1 - trust) * relative, 0.0)
        errors = noise * (trust + (1 - trust) / independent) / 4
        typical = np.average(errors, weights=groups.counts)
        worst = np.quantile(errors, 0.99, weights=groups.counts, method="inverted_cdf")
        excess = max(typical / _RMS_ERROR**2, worst / _WORST_ERROR**2)
        return (own - pull * shared) * self._guess, excess
