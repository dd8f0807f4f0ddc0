"""Convolutions: point spread functions, beams and filters."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ift.operators.linear import LinearOperator
from ift.runtime import Array
from ift.spaces import Space
from ift.spaces.arrays import on_both_parts
from ift.spaces.devices import to_host
from ift.spaces.spectrum import Profile, one_per_factor


class Convolution(LinearOperator):
    """Blurs a field. Nothing wraps round an open edge: the field counts as 0 beyond it.

    Give one of:
    - `kernel`, a function of distance, which is scaled to unit integral;
    - `kernel`, an array of cell weights, used as they are. Its centre is at (size − 1) / 2, and
      along an axis of even size each weight is shared between the two cells that it straddles;
    - `transfer`, the gain as a function of |k| or ℓ.
    """

    def __init__(
        self,
        space: Space,
        kernel: Profile | ArrayLike | None = None,
        *,
        transfer: Profile | Sequence[Profile] | None = None,
    ) -> None:
        super().__init__(space)
        if (kernel is None) == (transfer is None):
            raise TypeError("Convolution takes either a kernel or transfer=")
        if transfer is not None:
            self.blur = space.blur_by_transfer(*one_per_factor(transfer, len(space.factors)))
        elif len(space.factors) > 1:
            raise TypeError("on a product, convolve one factor: ift.OnFactor(space, convolution)")
        else:
            shape = kernel if callable(kernel) else np.asarray(to_host(kernel))
            self.blur = space.blur_by_kernel(shape)

    def apply(self, x: Array) -> Array:
        return on_both_parts(self.blur.apply, x)

    def apply_transpose(self, y: Array) -> Array:
        return on_both_parts(self.blur.transpose, y)
