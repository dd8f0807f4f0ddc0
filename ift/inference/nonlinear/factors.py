"""Finds the numbers that only multiply a field, as in `amplitude * s`, and so are scales too."""

from collections.abc import Iterator

import numpy as np
from scipy.interpolate import CubicSpline

from ift.operators import Operator
from ift.runtime import Array
from ift.spaces import NamedSpace

# A factor is tabulated at ± these values of its unknown. Beyond, its logarithm goes straight on.
_SIDE = np.linspace(0, 6, 25)
_PROBE_SIZE, _SMALL_STEP, _TOLERANCE, _ROUNDING = 0.3, 1e-4, 1e-3, 1e-8


class Factor:
    """The model holds the unknown at `cell` only as a positive factor on those at `white`."""

    def __init__(self, cell: int, white: Array, slopes: Array) -> None:
        self.cell, self.white = cell, white
        self._slope = CubicSpline(np.r_[-_SIDE[:0:-1], _SIDE], slopes)
        self._log = self._slope.antiderivative()

    def log(self, points: Array) -> Array:
        """The logarithm of the factor, up to a constant."""
        value = points[..., self.cell]
        inside = np.clip(value, -_SIDE[-1], _SIDE[-1])
        return self._log(inside) + self._slope(inside) * (value - inside)

    def slope(self, point: Array) -> float:
        return float(self._slope(np.clip(point[self.cell], -_SIDE[-1], _SIDE[-1])))


def factors_in(prediction: Operator, is_free: Array, few: Array) -> Iterator[Factor]:
    """Those among the `few` free unknowns, by trying whether fields can undo their change."""
    domain, cells = prediction.domain, np.arange(prediction.domain.size)
    slices = domain.slices.values() if isinstance(domain, NamedSpace) else ()
    parts = [cells[part] for part in slices if is_free[part].all()]
    numbers = [i for i, part in enumerate(parts) if len(part) == 1 and part[0] in few]
    if not 0 < len(numbers) < len(parts):
        return
    point = _PROBE_SIZE * np.random.default_rng(0).standard_normal(domain.size)
    effects = np.array([_by_size(prediction, point, part) for part in parts])
    overlaps = effects @ effects.T
    for i in numbers if np.isfinite(overlaps).all() else ():
        cell, chosen = parts[i][0], [parts[j] for j in _imitators(overlaps, i, numbers)]
        if max(map(len, chosen), default=0) < 2:
            continue
        white = np.concatenate(chosen)
        down, up = (_slopes(prediction, point, cell, white, sign * _SIDE) for sign in (-1, 1))
        if len(down) == len(up) == len(_SIDE):
            factor = Factor(cell, white, np.r_[down[:0:-1], up])
            if _holds(factor, prediction, point):
                yield factor


def _imitators(overlaps: Array, number: int, numbers: list[int]) -> Array:
    """The parts whose effects add up to that of one `number`, other such numbers aside."""
    sizes = np.sqrt(overlaps.diagonal())
    cosines = np.nan_to_num(overlaps / np.outer(sizes, sizes))
    is_alike = np.isin(np.arange(len(sizes)), numbers) & (abs(cosines[number]) > 1 - _ROUNDING)
    others = np.flatnonzero(~is_alike & (sizes > 0))
    shares = np.linalg.lstsq(cosines[np.ix_(others, others)], cosines[others, number])[0]
    weights = np.abs(shares / sizes[others])
    return others[weights > weights.max(initial=0) / 2]


def _by_size(op: Operator, point: Array, cells: Array) -> Array:
    """What a small relative change of the unknowns at `cells` does."""
    rows = np.tile(point, (2, 1))
    rows[:, cells] *= np.exp([[_SMALL_STEP], [-_SMALL_STEP]])
    return np.subtract(*op.apply(rows))


def _slopes(op: Operator, point: Array, cell: int, white: Array, values: Array) -> list[float]:
    """The derivative of the ln factor at each of `values`, for as long as there is one."""
    point = point.copy()
    slopes: list[float] = []
    for value in values:
        # The field is kept near its size, where the model does not overflow.
        point[white] *= np.exp(slopes[-1] * (point[cell] - value)) if slopes else 1
        point[cell] = value
        rows = np.tile(point, (2, 1))
        rows[:, cell] += [_SMALL_STEP, -_SMALL_STEP]
        by_number, by_size = np.subtract(*op.apply(rows)), _by_size(op, point, white)
        slope = by_number @ by_size / (by_size @ by_size)
        miss = np.linalg.norm(by_number - slope * by_size)
        if not (miss <= _TOLERANCE * np.linalg.norm(by_number) and (slopes or slope)):
            break
        slopes.append(float(slope))
    return slopes


def _holds(factor: Factor, op: Operator, point: Array) -> bool:
    """Whether it does so far away too, and for other values of the other unknowns."""
    rows = np.tile(-point, (4, 1))
    rows[:, factor.cell] = [0, 0, -3, 3]
    rows[:, factor.white] *= np.exp(factor.log(rows[0]) - factor.log(rows))[:, None]
    rows[1, factor.white] *= 1 + 10 * _TOLERANCE
    seen = op.apply(rows)
    allowed, *misses = np.linalg.norm(seen[1:] - seen[0], axis=1)
    return bool(np.max(misses) < allowed)
