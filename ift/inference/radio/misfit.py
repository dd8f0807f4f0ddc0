"""The χ² of an image, without a pass over the visibilities."""

import numpy as np

from ift.operators.interferometer import Interferometer
from ift.runtime import Array

# Once χ² has fallen by this factor, too many of its digits have cancelled.
_GREATEST_FALL = 1e6


class ImageMisfit:
    """χ² is quadratic in the image, and its curvature R†N⁻¹R is a convolution.

    Images are flat. The noise is as the weights state it, whatever its true scale.
    """

    def __init__(self, R: Interferometer, data: Array, weights: Array) -> None:
        self.R, self.data, self.weights = R, data, weights
        self.count = 2 * len(data)
        self._normal = R.normal_map(weights)
        self._expand_round(np.zeros(R.domain.size))
        self.empty_chi2 = self._chi2
        """That of an empty sky."""

    def curvature(self, image: Array) -> Array:
        return self._normal(image.reshape(self.R.domain.shape)).ravel()

    def at(self, image: Array) -> tuple[float, Array]:
        """χ², and the dirty image of the residuals, which is minus half its gradient."""
        change = image - self._reference
        dirty = self._dirty - self.curvature(change)
        return self._chi2 - float(change @ (self._dirty + dirty)), dirty

    def keep_digits(self, image: Array) -> None:
        """Make χ² accurate near `image`. This reads the visibilities once or twice in a fit."""
        if _GREATEST_FALL * self.at(image)[0] < self._chi2:
            self._expand_round(image)

    def dirty_noise(self, rng: np.random.Generator) -> Array:
        """The dirty image of pure noise."""
        white = rng.standard_normal(self.count).view(complex)
        return self.R.pull_back(np.sqrt(self.weights) * white).ravel()

    def residuals(self, image: Array) -> Array:
        return self.data - self.R.apply(image.reshape(self.R.domain.shape))

    def _expand_round(self, image: Array) -> None:
        residuals = self.residuals(image)
        self._reference, self._chi2 = image, float(self.weights @ np.abs(residuals) ** 2)
        self._dirty = self.R.pull_back(self.weights * residuals).ravel()
