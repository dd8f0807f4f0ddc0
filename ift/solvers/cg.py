"""Conjugate gradients that stop on the error of the answer, for a batch of right-hand sides."""

import math
from collections.abc import Callable, Iterable
from itertools import compress
from typing import NamedTuple

import numpy as np

from ift.runtime import Array, blas_threads, progress_bar
from ift.spaces.arrays import ArrayMap
from ift.spaces.devices import as_dtype, dtype_of, namespace, placed
from ift.spaces.reductions import row_products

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
    telltale: Array | None = None,
    max_iterations: int = MAX_ITERATIONS,
) -> Solution:
    """Solve A x = b for each row b of `rhs`, with A real, symmetric and positive definite.

    What matters to the caller is seldom x itself but an answer, `offset` + F x with F linear. So
    `apply(p)` returns both A p and F p, and the solve stops once the answer's estimated error is
    under `tolerance` times its norm, and `is_settled(x, residual)` holds as well. The estimate is
    at least the product of the residual with a `telltale` row. The rows stay where they lie, and
    only a few numbers for each come to the host.
    """
    xp = namespace(rhs)
    x, residual = xp.zeros_like(rhs), xp.asarray(rhs, copy=True)
    direction = xp.asarray(precondition(residual) if precondition else residual, copy=True)
    answer = landmark = as_dtype(xp.asarray(offset, device=rhs.device), dtype_of(rhs))
    rows = list(map(_Row, row_products(residual, direction)))

    def is_finished(errors: Iterable[float], sizes: list[float]) -> bool:
        allowed = tolerance * np.sqrt(sizes)
        accurate = list(errors) <= allowed
        if telltale is not None and accurate.any():
            accurate &= _SAFETY * np.abs(row_products(residual, telltale)) <= allowed
        if is_settled is not None and accurate.any():
            accurate &= is_settled(x, residual)[:, 0]
        for row, is_accurate in zip(rows, accurate.tolist(), strict=True):
            row.is_done |= is_accurate
        return all(row.is_done for row in rows)

    with progress_bar("solving") as bar:
        for iteration in range(1, max_iterations + 1):
            product, image = apply(direction)
            curvatures = row_products(direction, product)
            step = _column(map(_Row.step, rows, curvatures, strict=True), rhs)
            answer = answer + step * image
            x += step * direction
            residual -= step * product

            sizes, energies = row_products(answer, answer), row_products(residual, residual)
            preconditioned = residual
            if precondition:
                # It is the costly part of a step, and the last step has no use for it.
                if is_finished(map(_Row.foreseen_error, rows, energies, strict=True), sizes):
                    return Solution(x, answer, iteration)
                preconditioned = precondition(residual)
                energies = row_products(residual, preconditioned)
            turn = _column(map(_Row.turn, rows, energies, strict=True), rhs)
            landmark = _next_landmark(rows, answer, landmark)
            if is_finished((row.error for row in rows), sizes):
                return Solution(x, answer, iteration)
            direction *= turn
            direction += preconditioned
            bar.update()
    raise SolveError(
        f"the solve did not reach a relative error of {tolerance:g} in {max_iterations} steps: the "
        "operator is singular or too ill-conditioned. Loosen tolerance=, or allow for more noise"
    )


class _Row:
    """The numbers that steer one row. Python's own are far quicker than arrays of a few.

    From one landmark to the next, it learns how far the answer moves as the residual falls, and so
    how far it has yet to go.
    """

    def __init__(self, energy: float) -> None:
        self._energy, self._floor = energy, _ROUNDING**2 * abs(energy)
        self._residual = self._at_landmark = math.sqrt(abs(energy))
        self._rates: list[float] = []
        self._falls, self._square = [1.0], math.inf
        self.is_done = not energy

    def step(self, curvature: float) -> float:
        """How far to go along the direction."""
        if not math.isfinite(curvature + self._energy):
            raise SolveError("the solve met NaN or infinity: check the operator and its input")
        if curvature <= 0 and not self.is_done:
            raise SolveError("the operator is not positive definite, or is singular")
        return 0.0 if self.is_done else self._energy / curvature

    def turn(self, energy: float) -> float:
        """How much of the direction to keep, at this new energy."""
        self.is_done |= abs(energy) <= self._floor
        kept = 0.0 if self.is_done else energy / self._energy
        self._energy, self._residual = energy, math.sqrt(abs(energy))
        self._falls.append(abs(kept))
        return kept

    def foreseen_error(self, square: float) -> float:
        """`error` after a step that left this square of the plain residual, ahead of `turn`.

        The energy is taken to fall no faster than that square, nor than in either step before.
        """
        fall = max(*self._falls[-2:], square / self._square) if self._square else 1.0
        self._square = square
        return self.error * math.sqrt(fall)

    @property
    def has_fallen(self) -> bool:
        return _LANDMARK_RATIO * self._residual < self._at_landmark

    def set_landmark(self, distance: float) -> None:
        self._rates.append(distance / (self._at_landmark - self._residual))
        self._at_landmark = self._residual

    @property
    def error(self) -> float:
        """Of the answer. The first fall is that of the easy part, and cannot tell it alone."""
        if len(self._rates) < 2:
            return math.inf
        # The most uncertain waves may lag behind, and then the rate keeps rising.
        before, last = self._rates[-2:]
        rate = max(before, last * min(last / before, _LANDMARK_RATIO)) if before else last
        return _SAFETY * rate * self._residual


def _next_landmark(rows: list[_Row], answer: Array, landmark: Array) -> Array:
    fallen = [row.has_fallen for row in rows]
    if not any(fallen):
        return landmark
    moved = answer - landmark
    for row, square in compress(zip(rows, row_products(moved, moved), strict=True), fallen):
        row.set_landmark(math.sqrt(square))
    if all(fallen):
        return answer
    return namespace(answer).where(placed(np.array(fallen)[:, None], answer), answer, landmark)


def _column(factors: Iterable[float], like: Array) -> Array | float:
    first, *others = factors
    return placed(np.array([first, *others], dtype_of(like))[:, None], like) if others else first
