"""The samples of all unknowns that end a fit, and what they say about the model as a whole."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ift.field import Field
from ift.inference.nonlinear.draws import Draws, Sampler
from ift.inference.nonlinear.expansion import Expansion
from ift.inference.nonlinear.fit import State
from ift.runtime import Array, Seed
from ift.solvers import SolveError
from ift.solvers.routes import Estimate
from ift.spaces import NamedSpace
from ift.spaces.arrays import chunks

_LEAST_SAMPLES, _MOST_SAMPLES, _SAMPLE_ENTRIES = 32, 1000, 6e6
_MOST_ROUNDS = 30
_MOST_RULED_OUT = 0.5


@dataclass(frozen=True)
class Diagnostics:
    """Checks of a fit. If the model is right, each mean square is near 1."""

    residuals: Field
    """The misfit of each datum in its standard deviations, averaged over the samples."""
    reduced_chi2: float
    """The mean square of those misfits in a sample."""
    unknowns: dict[str, float]
    """The mean square of each unknown in a sample: large if the data strain its prior."""
    freedom: float
    """The number of unknowns that the data determine."""
    ruled_out: float
    """The share of the draws that the data excluded, and that were replaced."""
    iterations: int

    def __str__(self) -> str:
        squares = {"residuals": self.reduced_chi2} | self.unknowns
        width = max(map(len, squares))
        return "\n".join(
            [
                f"{self.iterations} iterations; the data determine {self.freedom:.1f} unknowns; "
                f"{self.ruled_out:.0%} of the draws were ruled out",
                "mean squares, near 1 if the model fits:",
                *(f"  {name:{width}}  {square:.2f}" for name, square in squares.items()),
            ]
        )


class Ensemble:
    """`count` samples round the last expansion of a fit."""

    def __init__(self, expansion: Expansion, method: str, count: int | None, state: State) -> None:
        self.expansion, self.problem, self._method = expansion, expansion.problem, method
        self._iterations = state.iteration
        # Each part has its own stream, so that no answer depends on the order of asking.
        streams = np.random.default_rng(state.seeds).spawn(3)
        own_rng, self._evidence_rng, self._sample_rng = streams
        fitting = np.clip(_SAMPLE_ENTRIES / self.problem.width, _LEAST_SAMPLES, _MOST_SAMPLES)
        # Each row is an independent change of the scales, of one standard deviation.
        self._changes = np.linalg.inv(np.linalg.cholesky(expansion.scale_precision()))
        shifts = expansion.shifts(self._changes)
        self._sampler = Sampler(expansion.with_scales_held, method == "geovi", shifts)
        self._typical: float | None = None
        self._draws, self._ruled_out = self._accepted(((count or int(fitting)) + 1) // 2, own_rng)
        self._points = self._draws.points.reshape(-1, self.problem.size)
        unfolding = self.problem.scales.unfolding
        self.centre = unfolding.apply(expansion.centre)
        # Evenly spread chances give each sign its due share of the samples.
        even = np.tile((np.arange(len(self)) + 0.5) / len(self), (len(unfolding.factors), 1))
        self._chances = own_rng.permuted(even, axis=1).T

        self.doubts = []
        if not state.converged:
            self.doubts.append(
                f"the fit did not converge in {state.iteration} iterations: {state.gain:.3g} nats "
                "were left to gain"
            )
        if self._ruled_out > _MOST_RULED_OUT:
            self.doubts.append(
                f"the data rule out {self._ruled_out:.0%} of the draws, so the posterior is far "
                f"from the shape that {method} assumes"
            )

    def __len__(self) -> int:
        return len(self._points)

    def points(self) -> Iterator[Array]:
        """The samples, in batches of rows."""
        amounts = self._draws.amounts.reshape(len(self._points), len(self._changes))
        return self._completed(self._points, amounts, self._chances)

    def fresh_points(self, count: int, rng: Seed) -> Iterator[Array]:
        """New samples. Each is from a pair of its own, so that they are independent."""
        generator = self._sample_rng if rng is None else np.random.default_rng(rng)
        for rows in chunks(count, self.problem.width // 4):
            draws, _ = self._accepted(rows.stop - rows.start, generator)
            chances = generator.random((len(draws.points), self._chances.shape[1]))
            yield from self._completed(draws.points[:, 0], draws.amounts[:, 0], chances)

    def _completed(self, points: Array, amounts: Array, chances: Array) -> Iterator[Array]:
        """The model's unknowns, with scales and signs of their own."""
        for rows in chunks(len(points), 4 * self.problem.width):
            moved = self.expansion.with_scales_changed(points[rows], amounts[rows] @ self._changes)
            yield self.problem.scales.unfolding.with_signs(moved, chances[rows])

    @cached_property
    def evidence(self) -> Estimate:
        """Laplace's formula at the mode, or else the variational estimate from the samples."""
        metric = self.expansion.metric
        log_det = metric.log_det(self._evidence_rng)
        if self._method == "map":
            return Estimate(-self.expansion.energy - log_det.value / 2, log_det.error / 2)
        # The scales have a precision of their own, in place of the metric's.
        held = self.expansion.with_scales_held.metric
        of_metric = np.linalg.slogdet(metric.marginal)[1] - np.linalg.slogdet(held.marginal)[1]
        volume = np.linalg.slogdet(self._changes)[1] + (of_metric - log_det.value) / 2
        pairs = self._draws.pair_surprise
        error = np.hypot(pairs.std(ddof=1) / np.sqrt(len(pairs)), log_det.error / 2)
        return Estimate(float(volume - pairs.mean()), float(error))

    @cached_property
    def diagnostics(self) -> Diagnostics:
        problem, count = self.problem, len(self._points)
        total, squares = np.zeros(len(problem.misfit.data)), 0.0
        for rows in chunks(count, 4 * problem.width):
            residuals = problem.misfit.residuals(problem.predict(self._points[rows]))
            total += residuals.sum(axis=0)
            squares += np.sum(residuals**2)
        # A datum that is certain, as where the exposure is 0, has no misfit to count.
        informative = problem.misfit.weights(self.expansion.prediction)[0, : len(total)] > 0
        domain, sizes = problem.domain, np.einsum("ij,ij->j", self._points, self._points) / count
        sizes[problem.scales.cells] += np.sum(self._changes**2, axis=0)
        parts = domain.slices if isinstance(domain, NamedSpace) else {"unknowns": slice(None)}
        return Diagnostics(
            Field(problem.misfit.space, problem.misfit.shaped(total[None] / count)[0]),
            float(squares / count / max(int(informative.sum()), 1)),
            {name: float(sizes[cells].mean()) for name, cells in parts.items()},
            float(self._draws.freedom.mean()),
            self._ruled_out,
            self._iterations,
        )

    def _accepted(self, pairs: int, rng: np.random.Generator) -> tuple[Draws, float]:
        """Pairs that the data do not rule out, and the share of those that they did."""

        def more(count: int) -> Draws:
            return self._sampler.draw(rng.integers(2**63, size=count))

        with np.errstate(all="ignore"):
            draws, tried = more(pairs), pairs
            if self._typical is None:
                self._typical = draws.typical_surprise
            for _ in range(_MOST_ROUNDS):
                wild = draws.ruled_out(self._typical)
                if not wild.any():
                    return draws, 1 - pairs / tried
                tried += int(wild.sum())
                draws.put(wild, more(int(wild.sum())))
        raise SolveError(
            "the data rule out nearly every sample: keep the predictions in the likelihood's "
            "range, as np.exp does for counts, or narrow the priors"
        )
