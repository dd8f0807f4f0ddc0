"""Filters that depend on direction: derivatives, shear, drifts."""

from collections.abc import Callable
from typing import Any

from ift.operators.convolution import Convolution
from ift.operators.linear import LinearOperator
from ift.spaces import RGSpace, Space
from ift.spaces.directional import blur_by_gain


class FourierFilter(Convolution):
    """Multiplies each plane wave of a grid by `gain(*k)`, with the components of k in array order.

    Real fields stay real, so gain(−k) must be the conjugate of gain(k). A gain that is undefined
    at k = 0 counts as 0 there, as does the field beyond an open edge.
    """

    def __init__(self, space: Space, gain: Callable[..., Any]) -> None:
        LinearOperator.__init__(self, space)
        if not isinstance(space, RGSpace):
            raise TypeError(
                f"plane waves need an RGSpace, not {space}; on one factor of a product, use "
                "ift.OnFactor"
            )
        self.blur = blur_by_gain(space, gain)
