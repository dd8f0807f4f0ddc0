"""The only caller of ducc0's non-uniform FFT."""

import numpy as np
from ducc0 import nufft

from ift.runtime import Array, threads_for

# The relative error. A χ² that is found without the visibilities loses many digits to cancellation.
_ACCURACY = 1e-12
MOST_AXES = 3


def waves_at(grid: Array, cycles: Array) -> Array:
    """Σ grid[n] exp(−2πi c·n) for each row c of `cycles`, with n = 0 at the index shape // 2."""
    return nufft.u2nu(
        grid=np.ascontiguousarray(grid, complex),
        coord=cycles,
        forward=True,
        epsilon=_ACCURACY,
        periodicity=1.0,
        nthreads=threads_for(grid.size + len(cycles)),
    )


def sum_of_waves(amplitudes: Array, cycles: Array, shape: tuple[int, ...]) -> Array:
    """The conjugate transpose of `waves_at`."""
    grid = np.empty(shape, complex)
    return nufft.nu2u(
        points=np.ascontiguousarray(amplitudes, complex),
        coord=cycles,
        forward=False,
        epsilon=_ACCURACY,
        periodicity=1.0,
        nthreads=threads_for(grid.size + len(cycles)),
        out=grid,
    )
