"""The unknowns that shape a spectrum or the noise level, which need care of their own.

A field is its amplitudes times white unknowns, so in the unknowns the posterior is a thin curved
valley that no Gaussian follows. The scales are therefore taken to the peak of their marginal
posterior, and whenever they change, the white unknowns are changed so that the field stays.
"""

from typing import Any

import numpy as np

from ift.inference.nonlinear.factors import factors_in
from ift.inference.nonlinear.signs import FoldedFactor, NormalFactor, Unfolding
from ift.operators import Operator
from ift.operators.latent_structure import few_unknowns, fields_in
from ift.operators.stationary import StationaryField
from ift.operators.unknowns import on_common_domain
from ift.runtime import Array

_SMALL_STEP = 1e-6
_LEAST_STIFFNESS = 0.01
# A factor that passes near 0 cannot keep its field: its white unknowns grow by at most this much.
_MOST_GROWTH = 100.0
_PROBE_SIZE, _NEGLIGIBLE = 0.3, 1e-3


class Scales:
    """The scales of a model with this `prediction`, at the indices `cells` among its unknowns.

    If `folds`, the unknowns are those that `unfolding` maps to the model's.
    """

    def __init__(self, prediction: Operator, noise: Operator | None, folds: bool) -> None:
        self._domain: Any = prediction.domain
        found = fields_in(prediction.linearize(np.zeros(self._domain.shape))[1])
        fields = {f.name: f for f in found if isinstance(f, StationaryField) and f.spectra}
        self._spectra = {
            field: {i: on_common_domain(op, prediction)[0] for i, op in field.spectra.items()}
            for field in fields.values()
        }
        self._noise = noise and on_common_domain(noise, prediction)[0]
        few = few_unknowns(self._domain, prediction.target.size)
        users = [noise, *(bands.log_power for field in self._spectra for bands in field.bands)]
        self.flags = np.zeros(self._domain.size, bool)
        self.flags[few] = self._flagged(users)[few]
        self._factors = list(factors_in(prediction, ~self.flags, few, folds))
        self.flags[[factor.cell for factor in self._factors]] = True
        self.cells = few[self.flags[few]]
        self.of_noise = self._flagged([noise])[self.cells]
        """Which of the scales shape the noise."""
        self.scaled = np.zeros(self._domain.size, bool)
        """Flags the white unknowns of the fields whose spectra they shape."""
        for name in fields:
            self.scaled[self._domain.slices[name]] = True  # type: ignore[attr-defined]
        self.waiting = self.flags.copy()
        """Flags those that the first steps leave alone. The others need them to find a sign."""
        for factor in self._factors:
            self.scaled[factor.white] = True
            self.waiting[factor.cell] = not isinstance(factor, NormalFactor)
        folded = [factor for factor in self._factors if isinstance(factor, FoldedFactor)]
        self.unfolding = Unfolding(self._domain, folded)
        self.act_directly = self._act_directly(prediction)
        """Whether they also move the prediction while the fields stay, as in `gain * (s + 1)`."""

    def __len__(self) -> int:
        return len(self.cells)

    def log_noise(self, point: Array) -> float:
        """The mean of ln σ."""
        assert self._noise is not None
        return float(np.mean(np.log(self._noise.apply(point))))

    def changed(self, points: Array, changes: Array) -> Array:
        """Rows of unknowns with `changes` added to the scales, and the same fields as before."""
        moved = points.copy()
        moved[:, self.cells] += changes
        for field, spectra in self._spectra.items():
            falls = {i: np.zeros(len(bands.k)) for i, bands in enumerate(field.bands)}
            falls |= {
                i: np.nan_to_num(op.apply(points) - op.apply(moved)) for i, op in spectra.items()
            }
            moved[:, self._domain.slices[field.name]] *= field.amplitude(falls).reshape(
                len(moved), -1
            )
        for own in self._factors:
            ratio = own.at(points[:, own.cell]) / own.at(moved[:, own.cell])
            moved[:, own.white] *= np.clip(ratio, -_MOST_GROWTH, _MOST_GROWTH)[:, None]
        return moved

    def louder(self, point: Array) -> Array:
        """The same fields under the nearest spectra whose ln power is larger by 1, on average."""
        rises = self._rises(point, _SMALL_STEP * np.eye(len(self)))
        slope = sum(rise.mean(axis=1) for rise in rises) / _SMALL_STEP * ~self.of_noise
        return self.changed(point[None], slope / (slope @ slope or np.inf))[0]

    def reach(self, point: Array, change: Array) -> float:
        """The most that `change` does to the logarithm of a power or of the noise variance."""
        return max(float(np.abs(rise).max()) for rise in self._rises(point, change[None]))

    def within(self, reach: float, point: Array, gradient: Array, precision: Array) -> Array:
        """The scoring step, damped where it moves the logarithms until none exceeds `reach`."""
        slopes = [
            rise / _SMALL_STEP for rise in self._rises(point, _SMALL_STEP * np.eye(len(self)))
        ]
        stiffness = sum(rows @ rows.T / rows.shape[1] for rows in slopes)
        change = -np.linalg.solve(precision, gradient)
        damping = 1e-4 * abs(float(gradient @ change))
        while self.reach(point, change) > reach:
            change = -np.linalg.solve(
                precision + damping * (stiffness + _LEAST_STIFFNESS * np.eye(len(self))), gradient
            )
            damping *= 2
        return change

    def pull_back(self, point: Array, by_log_amplitude: Array) -> Array:
        """From a gradient by each wave's ln amplitude, given in its white unknown's place."""
        gradient = np.zeros(len(self))
        for field, spectra in self._spectra.items():
            per_wave = self._domain.part(by_log_amplitude, field.name)
            for factor, op in spectra.items():
                slope = op.linearize(point)[1]
                gradient += slope.pull_back(field.in_bands(per_wave, factor) / 2)[self.cells]
        for own in self._factors:
            below, above = own.at(point[own.cell] + np.array([-_SMALL_STEP, _SMALL_STEP]))
            rise = (above - below) / (above + below) / _SMALL_STEP
            gradient[self.cells == own.cell] += rise * by_log_amplitude[own.white].sum()
        return gradient

    def growth(self, point: Array, change: Array) -> Array:
        """What a small `change` does to the fields, as a move of the white unknowns alone."""
        move = (self.changed(point[None], -_SMALL_STEP * change[None])[0] - point) / _SMALL_STEP
        return move * ~self.flags

    def _rises(self, point: Array, changes: Array) -> list[Array]:
        """What each row of `changes` adds to each ln power, and to the ln variance of the noise."""
        ends = np.tile(point, (len(changes) + 1, 1))
        ends[1:, self.cells] += changes
        logs = [op.apply(ends) for spectra in self._spectra.values() for op in spectra.values()]
        logs += [np.log(factor.at(ends[:, factor.cell]) ** 2) for factor in self._factors]
        logs += [2 * np.log(self._noise.apply(ends))] if self._noise else []
        return [np.nan_to_num(log[1:] - log[0]).reshape(len(changes), -1) for log in logs]

    def _act_directly(self, prediction: Operator) -> bool:
        if self.of_noise.all():
            return False
        point = _PROBE_SIZE * np.random.default_rng(0).standard_normal((1, self._domain.size))
        rows = np.vstack([point, point, self.changed(point, _PROBE_SIZE * ~self.of_noise)])
        rows[1, self.cells] = rows[2, self.cells]
        seen = prediction.apply(self.unfolding.apply(rows))
        whole, direct = np.linalg.norm(seen[1:] - seen[0], axis=1)
        return bool(direct > _NEGLIGIBLE * whole)

    def _flagged(self, operators: list[Any]) -> Array:
        flags = np.zeros(self._domain.size, bool)
        for op in operators:
            for name in op.domain.parts if isinstance(op, Operator) else ():  # type: ignore[attr-defined]
                flags[self._domain.slices[name]] = True
        return flags
