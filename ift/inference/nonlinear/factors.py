"""Finds the numbers that multiply a field, as in `amplitude * s`, and so are scales too."""

from collections.abc import Iterator
from functools import partial
from typing import Protocol

import numpy as np
from scipy.interpolate import CubicSpline

from ift.inference.nonlinear.signs import FURTHEST, FoldedFactor, NormalFactor, UniformFactor
from ift.operators import Operator
from ift.runtime import Array
from ift.spaces import NamedSpace
from ift.spaces.arrays import ArrayMap

# A factor is tabulated at ± these values of its unknown. Beyond, its logarithm goes straight on.
_SIDE = np.linspace(0, 6, 25)
_PROBE_SIZE, _SMALL_STEP, _TOLERANCE, _ROUNDING = 0.3, 1e-4, 1e-3, 1e-8
_MOST_ROOT_STEPS = 12


class Factor(Protocol):
    """The unknowns at `white` reach the model only multiplied by a function of that at `cell`."""

    cell: int
    white: Array

    def at(self, unknown: Array, /) -> Array:
        """The factor, up to a constant."""


class PositiveFactor:
    """One that is known by the `slopes` of its logarithm."""

    def __init__(self, cell: int, white: Array, slopes: Array) -> None:
        self.cell, self.white = cell, white
        self._slope = CubicSpline(np.r_[-_SIDE[:0:-1], _SIDE], slopes)
        self._log = self._slope.antiderivative()

    def at(self, unknown: Array) -> Array:
        inside = np.clip(unknown, -_SIDE[-1], _SIDE[-1])
        return np.exp(self._log(inside) + self._slope(inside) * (unknown - inside))


def factors_in(prediction: Operator, is_free: Array, few: Array, folds: bool) -> Iterator[Factor]:
    """Those among the `few` free unknowns, by trying whether fields can undo their change.

    If `folds`, one whose sign the data cannot tell is given as a `FoldedFactor`.
    """
    domain, cells = prediction.domain, np.arange(prediction.domain.size)
    slices = domain.slices.values() if isinstance(domain, NamedSpace) else ()
    parts = [cells[part] for part in slices if is_free[part].all()]
    numbers = [i for i, part in enumerate(parts) if len(part) == 1 and part[0] in few]
    fields = [part for part in parts if len(part) > 1]
    if not numbers or not fields:
        return
    point = _PROBE_SIZE * np.random.default_rng(0).standard_normal(domain.size)
    found = _factors(prediction.apply, point, parts, numbers)
    for factor in found.values():
        is_folded = folds and isinstance(factor, NormalFactor) and abs(factor.root) < FURTHEST
        yield FoldedFactor(factor) if is_folded else factor  # type: ignore[arg-type]

    # In `gain * (s + 1)`, the field can undo the change of only its own share.
    is_kept = ~np.isin(cells, np.concatenate(fields), kind="table")

    def share_of_fields(rows: Array) -> Array:
        return prediction.apply(rows) - prediction.apply(rows * is_kept)

    others = [i for i in numbers if i not in found]
    yield from _factors(share_of_fields, point, parts, others).values() if others else ()


def _factors(
    op: ArrayMap, point: Array, parts: list[Array], numbers: list[int]
) -> dict[int, Factor]:
    effects = np.array([_by_size(op, point, part) for part in parts])
    overlaps, found = effects @ effects.T, {}
    for i in numbers if np.isfinite(overlaps).all() else ():
        chosen = [parts[j] for j in _imitators(overlaps, i, numbers)]
        if max(map(len, chosen), default=0) > 1:
            guesses = _guesses(op, point, parts[i][0], np.concatenate(chosen))
            if factor := next(filter(partial(_holds, op, point), guesses), None):
                found[i] = factor
    return found


def _imitators(overlaps: Array, number: int, numbers: list[int]) -> Array:
    """The parts whose effects add up to that of one `number`, other such numbers aside."""
    sizes = np.sqrt(overlaps.diagonal())
    cosines = np.nan_to_num(overlaps / np.outer(sizes, sizes))
    is_alike = np.isin(np.arange(len(sizes)), numbers) & (abs(cosines[number]) > 1 - _ROUNDING)
    others = np.flatnonzero(~is_alike & (sizes > 0))
    shares = np.linalg.lstsq(cosines[np.ix_(others, others)], cosines[others, number])[0]
    weights = np.abs(shares / sizes[others])
    return others[weights > weights.max(initial=0) / 2]


def _guesses(op: ArrayMap, point: Array, cell: int, white: Array) -> Iterator[Factor]:
    if (root := _root(op, point, cell, white)) is not None:
        yield NormalFactor(cell, white, root)
        yield UniformFactor(cell, white, root)
    down, up = (_slopes(op, point, cell, white, sign * _SIDE) for sign in (-1, 1))
    if len(down) == len(up) == len(_SIDE):
        yield PositiveFactor(cell, white, np.r_[down[:0:-1], up])


def _by_size(op: ArrayMap, point: Array, cells: Array) -> Array:
    """What a small relative change of the unknowns at `cells` does."""
    rows = np.tile(point, (2, 1))
    rows[:, cells] *= np.exp([[_SMALL_STEP], [-_SMALL_STEP]])
    return np.subtract(*op(rows))


def _newton_step(op: ArrayMap, point: Array, cell: int, white: Array) -> float:
    """The factor over its derivative; NaN if the number does anything but multiply the field."""
    rows = np.tile(point, (2, 1))
    rows[:, cell] += [_SMALL_STEP, -_SMALL_STEP]
    by_number, by_size = np.subtract(*op(rows)), _by_size(op, point, white)
    step = by_number @ by_size / (by_number @ by_number)
    miss = np.linalg.norm(by_size - step * by_number) / np.linalg.norm(by_number)
    return step if miss <= _TOLERANCE * max(abs(step), _TOLERANCE) else np.nan


def _root(op: ArrayMap, point: Array, cell: int, white: Array) -> float | None:
    """Where the factor is 0."""
    point = point.copy()
    for _ in range(_MOST_ROOT_STEPS):
        step = _newton_step(op, point, cell, white)
        point[cell] -= step
        if not abs(step) > _ROUNDING * max(abs(point[cell]), 1):
            return None if np.isnan(step) else float(point[cell])
    return None


def _slopes(op: ArrayMap, point: Array, cell: int, white: Array, values: Array) -> list[float]:
    """The derivative of the ln factor at each of `values`, for as long as there is one."""
    point = point.copy()
    slopes: list[float] = []
    for value in values:
        # The field is kept near its size, where the model does not overflow.
        point[white] *= np.exp(slopes[-1] * (point[cell] - value)) if slopes else 1
        point[cell] = value
        slope = np.reciprocal(_newton_step(op, point, cell, white))
        if not np.isfinite(slope):
            break
        slopes.append(float(slope))
    return slopes


def _holds(op: ArrayMap, point: Array, factor: Factor) -> bool:
    """Whether it does so far away too, and for other values of the other unknowns."""
    rows = np.tile(-point, (4, 1))
    rows[2:, factor.cell] = [-np.pi, np.pi]
    values = factor.at(rows[:, factor.cell])
    rows[:, factor.white] *= (values[0] / values)[:, None]
    rows[1, factor.white] *= 1 + 10 * _TOLERANCE
    seen = op(rows)
    allowed, *misses = np.linalg.norm(seen[1:] - seen[0], axis=1)
    return bool(np.max(misses) < allowed)
