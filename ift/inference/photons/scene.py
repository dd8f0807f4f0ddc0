"""What the points see of the fit after a step of the diffuse field."""

from dataclasses import dataclass

from ift.runtime import Array


@dataclass
class Scene:
    """The state of the fit, with one entry for each datum."""

    counts: Array
    weights: Array
    """On each Poisson term: below 1 where the doubt about the PSF exceeds the noise."""
    diffuse: Array
    rest: Array
    """The expected counts of the background and all points."""
    variance: Array
    """The noise of the counts, with that doubt."""
    pull: Array
    """The residuals of the diffuse field's fit over that variance; its prior balances them."""
    quiet: Array
    """The variance that the counts would have without points."""
    absorbed: Array
    """Not for data but for cells: the `Absorption.ratios` under that variance."""
