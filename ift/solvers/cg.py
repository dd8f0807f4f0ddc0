"""Conjugate gradients that stop on the error of the answer, for a batch of right-hand sides."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ift.runtime import Array, blas_threads, progress_bar
from ift.spaces.arrays import ArrayMap
from ift.spaces.devices import as_dtype, dtype_of, namespace, placed
from ift.spaces.reductions import row_dot, row_norm

MAX_ITERATIONS = 20_000

# The error is extrapolated from the path so far, so it is held below the tolerance by this factor.
_SAFETY = 2.0
_LANDMARK_RATIO = 3.0
_ROUNDING = 1e-15


class SolveError(RuntimeError):
    """A linear solve did not reach its tolerance."""


class Solution(NamedTuple):
    x: Array
    answer: Array
    iterations: int


def checked_tolerance(tolerance: float | None, default: float) -> float:
    if tolerance is not None and not 0 < tolerance < 1:
        raise ValueError(f"tolerance is a relative error between 0 and 1, not {tolerance}")
    return tolerance or default


@blas_threads()
def conjugate_gradient(
    apply: Callable[[Array], tuple[Array, Array]],
    rhs: Array,
    tolerance: float,
    *,
    precondition: ArrayMap | None = None,
    offset: Array | float = 0.0,
    is_settled: Callable[[Array, Array], Array] | None = None,
    max_iterations: int = MAX_ITERATIONS,
) -> Solution:
    """Solve A x = b for each row b of `rhs`, with A real, symmetric and positive definite.

    What matters to the caller is seldom x itself but an answer, `offset` + F x with F linear. So
    `apply(p)` returns both A p and F p, and the solve stops once the answer's estimated error is
    under `tolerance` times its norm, and `is_settled(x, residual)` holds as well. The rows stay
    where they lie, and only a few numbers for each come to the host.
    """
    xp = namespace(rhs)
    x, residual = xp.zeros_like(rhs), xp.asarray(rhs, copy=True)
    direction = xp.asarray(precondition(residual) if precondition else residual, copy=True)
    energy = row_dot(residual, direction)
    floor = _ROUNDING**2 * energy
    answer = as_dtype(xp.asarray(offset, device=rhs.device), dtype_of(rhs))
    error = _ErrorEstimate(answer, np.sqrt(np.abs(energy)))
    done = np.zeros(energy.shape, bool)

    with progress_bar("solving") as bar:
        for iteration in range(1, max_iterations + 1):
            product, image = apply(direction)
            curvature = row_dot(direction, product)
            moving = ~done & (energy > floor)
            if not math.isfinite((curvature + energy).sum()):
                raise SolveError("the solve met NaN or infinity: check the operator and its input")
            if curvature.min(where=moving, initial=1) <= 0:
                raise SolveError("the operator is not positive definite, or is singular")
            step = placed(_ratio(energy, curvature, moving), rhs)
            answer = answer + step * image
            x += step * direction
            residual -= step * product

            preconditioned = precondition(residual) if precondition else residual
            energy, previous = row_dot(residual, preconditioned), energy
            accurate = error.update(answer, np.sqrt(np.abs(energy))) <= tolerance * row_norm(answer)
            if is_settled is not None and accurate.any():
                accurate &= is_settled(x, residual)
            done |= accurate | (energy <= floor)
            if done.all():
                return Solution(x, answer, iteration)
            direction *= placed(_ratio(energy, previous, ~done), rhs)
            direction += preconditioned
            bar.update()
    raise SolveError(
        f"the solve did not reach a relative error of {tolerance:g} in {max_iterations} steps: the "
        "operator is singular or too ill-conditioned. Loosen tolerance=, or allow for more noise"
    )


def _ratio(above: Array, below: Array, where: Array) -> Array:
    return np.divide(above, below, out=np.zeros(above.shape, above.dtype), where=where)


class _ErrorEstimate:
    """Learns how far the answer moves as the residual falls, and so how far it has yet to go."""

    def __init__(self, answer: Array, residual: Array) -> None:
        self._answer, self._residual = answer, residual
        self._rate = self._bound = np.full(residual.shape, np.nan)

    def update(self, answer: Array, residual: Array) -> Array:
        """The estimated error of each answer; NaN until the residual has fallen enough to tell."""
        fallen = _LANDMARK_RATIO * residual < self._residual
        if fallen.any():
            drop = np.where(fallen, self._residual - residual, 1)
            rate = row_norm(answer - self._answer) / drop
            self._bound = np.where(fallen, np.fmax(rate, self._rate), self._bound)
            self._rate = np.where(fallen, rate, self._rate)
            if not fallen.all():
                answer = namespace(answer).where(placed(fallen, answer), answer, self._answer)
            self._answer = answer
            self._residual = np.where(fallen, residual, self._residual)
        return _SAFETY * self._bound * residual
