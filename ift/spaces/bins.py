"""Sums over the entries of an array that share a label."""

import numpy as np

from ift.runtime import Array
from ift.spaces.arrays import flat, gathered, reshaped
from ift.spaces.devices import Constant, namespace, to_host


class Bins:
    """One bin for each distinct label, in rising order. Values of bins are on the host."""

    def __init__(self, labels: Array) -> None:
        index = namespace(labels).unique_inverse(flat(labels)).inverse_indices
        self._index = Constant(reshaped(index, labels.shape))
        self.shape, self.counts = labels.shape, _bincount(index)

    @property
    def index(self) -> Array:
        """The bin of each entry, on the host."""
        return self._index.host

    def sum(self, values: Array) -> Array:
        return _bincount(flat(self._index.like(values)), flat(values))

    def mean(self, values: Array) -> Array:
        return self.sum(values) / self.counts

    def spread(self, per_bin: Array) -> Array:
        """For each entry the value of its bin, where the labels lay."""
        return gathered(per_bin, self._index.source)


def _bincount(*arrays: Array) -> Array:
    # The array API has no such function, but the libraries for GPUs do.
    if hasattr(xp := namespace(arrays[0]), "bincount"):
        return to_host(xp.bincount(*arrays))
    return np.bincount(*map(to_host, arrays))
