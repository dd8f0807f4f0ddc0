"""Reads a response as one blur, followed by means over cells."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ift.inference.photons.optics import Optics
from ift.operators import Convolution, LinearOperator
from ift.operators.algebra import Scaled, links_of
from ift.operators.joint import Stacked
from ift.runtime import Array

_TRANSFER_BINS = 64


@dataclass
class Coverage:
    """A response as a blur of squared gain `transfer` at `k`, after which each datum is a mean."""

    means: Any
    k: Array
    transfer: Array
    drags: bool = False
    """Whether a solve has been slow, as it is where very bright points blind the data."""

    @classmethod
    def of(cls, R: LinearOperator, optics: Optics) -> "Coverage | None":
        """None if the response is not of that kind, or leaves holes."""
        rows, modes = _without_blur(R), R.domain.eigenmodes
        if rows is None or len(modes.wavenumbers) > 1 or rows.data.min() < 0:
            return None
        if not modes.wavenumbers[0].any():
            return None
        if min(rows.sum(axis=0).min(), rows.sum(axis=1).min()) <= 0:
            return None
        point = np.zeros(R.domain.size)
        point[optics.typical_cell] = 1
        seen_twice = optics.correlate(optics.apply(point[None])[0] / optics.flat)
        before, after = modes.project(np.reshape([point, seen_twice], (2, *modes.cells)))
        k = modes.wavenumbers[0].ravel()
        bins = np.unique((_TRANSFER_BINS * k / k.max()).astype(int), return_inverse=True)[1]
        weights = before.ravel() ** 2 + 1e-9 * before.max() ** 2
        gains = np.bincount(bins, (before * after).ravel()) / np.bincount(bins, weights)
        gains *= point @ optics.volumes / (seen_twice @ optics.volumes)
        means = rows.multiply(1 / rows.sum(axis=1)[:, None]).tocsr()
        return cls(means, np.bincount(bins, k) / np.bincount(bins), np.clip(gains, 0, 1))

    def gains(self, modes: Any) -> Array:
        return np.interp(modes.wavenumbers[0], self.k, self.transfer)


def _without_blur(R: LinearOperator) -> Any:
    """The sparse matrix that is left of R without its convolutions, if any is."""
    from scipy.sparse import eye_array, vstack

    if isinstance(R, Scaled):
        return _without_blur(R.inner)
    matrix = eye_array(R.target.size, format="csr")
    for link in (link for link in links_of(R) if not isinstance(link, Convolution)):
        parts = (
            list(map(_without_blur, link.blocks)) if isinstance(link, Stacked) else [link.sparse]
        )
        if any(part is None for part in parts):
            return None
        matrix = matrix @ vstack(parts, format="csr")
    return matrix
