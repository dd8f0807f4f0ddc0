"""Mirrored pairs of samples round an expansion point."""

from typing import NamedTuple

import numpy as np

from ift.inference.nonlinear.bending import bent
from ift.inference.nonlinear.expansion import Expansion
from ift.runtime import Array, progress_bar
from ift.solvers.latent import Move
from ift.spaces.arrays import chunks
from ift.spaces.reductions import row_dot

# The relative error of a sample, under the metric.
_TOLERANCE = 0.05
# A draw is ruled out if its surprise exceeds the typical one by this, plus so many times √freedom.
_SURPRISE, _SURPRISE_PER_ROOT = 5.0, 2.5


class Draws(NamedTuple):
    """Each array has the axes (pair, sign, ...)."""

    points: Array
    surprise: Array
    """The energy of a point less the quadratic one of its draw; constant if all is Gaussian."""
    freedom: Array
    """Its mean is the number of unknowns that the data determine."""
    pull: Array
    amounts: Array
    """How much of each shift a point holds."""
    excess: Array
    """If the noise is unknown: by how much chance has made a draw too large, at each datum."""

    def ruled_out(self, typical: float | None = None) -> Array:
        """The pairs with a member that the data exclude, as when a prediction overflows."""
        typical = self.typical_surprise if typical is None else typical
        limit = typical + _SURPRISE + _SURPRISE_PER_ROOT * np.sqrt(self.freedom.mean())
        return ~(np.isfinite(self.pair_surprise) & (self.pair_surprise <= limit))

    def put(self, pairs: Array, others: Draws) -> None:
        for whole, part in zip(self, others, strict=True):
            whole[pairs] = part

    @property
    def typical_surprise(self) -> float:
        return float(np.median(self.pair_surprise))

    @property
    def pair_surprise(self) -> Array:
        """The mean of the two, in which the slope of the energy at the centre cancels."""
        means = self.surprise.mean(axis=1)
        return np.where(np.isnan(means), np.inf, means)


class Sampler:
    """Draws pairs of covariance M⁻¹, bent if `is_geometric`, with each of `shifts` added in.

    A pair is a function of its seed.
    """

    def __init__(
        self, expansion: Expansion, is_geometric: bool, shifts: Move | None = None
    ) -> None:
        self._expansion, self._is_geometric, self._shifts = expansion, is_geometric, shifts

    def draw(self, seeds: Array, sizes: Array | None = None, pull: Array | None = None) -> Draws:
        """`sizes` shrink the pairs. `pull`, from an earlier draw of them, speeds the bending."""
        sizes = np.ones(len(seeds)) if sizes is None else sizes
        parts = []
        with progress_bar("samples", len(seeds)) as bar:
            for rows in chunks(len(seeds), 16 * self._expansion.problem.width):
                guess = None if pull is None else pull[rows].reshape(-1, pull.shape[-1])
                parts.append(self._pairs(seeds[rows], sizes[rows, None], guess))
                bar.update(len(seeds[rows]))
        joined = map(np.concatenate, zip(*parts, strict=True))
        return Draws(*(array.reshape(len(seeds), 2, *array.shape[1:]) for array in joined))

    def explained(self, draws: Draws, seeds: Array, sizes: Array) -> Array:
        """1 less each unknown's posterior variance: the mean square of what data do to a draw."""
        size = self._expansion.problem.size
        odd = (draws.points[:, 0] - draws.points[:, 1]) / (2 * sizes[:, None])
        return np.mean((odd - _white(seeds, size)) ** 2, axis=0)

    def _pairs(self, seeds: Array, sizes: Array, pull: Array | None) -> tuple[Array, ...]:
        here, shifts = self._expansion, self._shifts
        problem, metric = here.problem, here.metric
        ends = np.cumsum([problem.size, metric.jacobian.size, len(shifts.latent) if shifts else 0])
        source, noise, amounts, _ = np.split(sizes * _white(seeds, ends[-1]), ends, axis=1)
        linear = metric.solve(here.free * source, _TOLERANCE / 2, noise)
        # What the data see of a draw and what they leave of its noise have a variance of 1 in all.
        data = slice(len(problem.misfit.data) if problem.misfit.noise else 0)
        excess = linear.seen[:, data] ** 2 + (noise - linear.seen)[:, data] ** 2 - sizes**2
        if shifts:
            linear = Move(*(x + amounts @ shift for x, shift in zip(linear, shifts, strict=True)))
        move = Move(*map(_mirrored, linear))
        freedom = row_dot(move.seen, move.seen)[:, 0]
        if self._is_geometric:
            bend = bent(here, move, _TOLERANCE**2 * freedom, pull)
            points, predictions, pull = bend.points, bend.predictions, bend.pull
        else:
            points = here.centre + move.latent
            predictions, pull = problem.predict(points), np.zeros((len(points), 1))
        quadratic = (row_dot(move.latent, move.latent)[:, 0] + freedom) / 2
        surprise = problem.energy(points, predictions) - quadratic
        return points, surprise, freedom, pull, _mirrored(amounts), np.repeat(excess, 2, axis=0)


def _white(seeds: Array, length: int) -> Array:
    return np.array([np.random.default_rng(seed).standard_normal(length) for seed in seeds])


def _mirrored(rows: Array) -> Array:
    return np.stack([rows, -rows], axis=1).reshape(2 * len(rows), rows.shape[1])
