"""How far to step: a line search that survives overflow, and the acceleration of fixed points."""

from collections.abc import Callable

import numpy as np

from ift.runtime import Array

_MOST_TRIALS = 60
_SUFFICIENT = 0.2
_DEPTH = 4


def line_search[Point](
    trial: Callable[[float], tuple[float, Point]], value: float, slope: float
) -> tuple[float, Point] | None:
    """Shortens a step of length 1 until the value falls enough, and gives the result of `trial`.

    `slope` is the derivative at length 0. A trial that overflows counts as too long.
    """
    length = 1.0
    for _ in range(_MOST_TRIALS):
        try:
            with np.errstate(all="ignore"):
                found = trial(length)
        except ArithmeticError, ValueError:
            length /= 10
            continue
        excess = found[0] - value - length * slope
        if np.isfinite(excess) and excess <= -(1 - _SUFFICIENT) * length * slope:
            return found
        # The lowest point of the parabola through what is known, within limits.
        lowest = -slope * length / (2 * excess) if np.isfinite(excess) else 0.0
        length *= float(np.clip(lowest, 0.1, 0.7))
        if -length * slope < np.finfo(float).eps * abs(value):
            break
    return None


def accelerated(points: Array, steps: Array, norm: Array) -> Array:
    """The move from the last of `points` towards where `steps` vanish, by Anderson's mixing.

    Both hold one row for each iteration so far. `norm` is the matrix that measures a step.
    """
    moves, changes = (np.diff(rows[-_DEPTH - 1 :], axis=0) for rows in (points, steps))
    gram = changes @ norm @ changes.T
    gram += np.diag(0.01 * gram.diagonal() + np.finfo(float).tiny)
    weights = np.linalg.solve(gram, changes @ norm @ steps[-1])
    return steps[-1] - weights @ (moves + changes)
