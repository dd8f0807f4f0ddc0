"""Whether what a fit leaves of the visibilities is noise."""

import numpy as np
from scipy.spatial import KDTree

from ift.inference.radio.expansion import Expansion
from ift.runtime import Array

_NOTABLE_CORRELATION, _MOST_CORRELATION = 0.1, 0.5


class Residuals:
    """The `values` of the data less the prediction."""

    def __init__(self, here: Expansion) -> None:
        misfit = here.misfit
        self.values = misfit.residuals(here.sky.image)
        self.correlation = _neighbour_correlation(
            misfit.R.uv, self.values * np.sqrt(misfit.weights)
        )
        """The share of their power that is not noise."""
        # Residuals well within the errors do no harm, as where the data have no noise.
        shared = self.correlation * min(1, here.chi2 / misfit.count / here.variance)
        self.hold_signal = shared > max(_NOTABLE_CORRELATION, 4 / np.sqrt(len(self.values)))
        self.are_mostly_signal = self.hold_signal and shared > _MOST_CORRELATION


def _neighbour_correlation(uv: Array, residuals: Array) -> float:
    """Between each residual and the nearest other one in the uv plane."""
    # A sky is real, so a visibility is also its own conjugate at −uv.
    flipped = uv[:, -1] < 0
    uv, residuals = (
        np.where(flipped[:, None], -uv, uv),
        np.where(flipped, residuals.conj(), residuals),
    )
    pairs = KDTree(uv, balanced_tree=False).query(uv, 2)[1]
    others = np.where(pairs[:, 0] == np.arange(len(uv)), pairs[:, 1], pairs[:, 0])
    power = np.vdot(residuals, residuals).real or np.inf
    return float(np.vdot(residuals, residuals[others]).real / power)
