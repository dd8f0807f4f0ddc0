"""The search for the expansion point: to the mode, then to where the samples' gradients cancel."""

from dataclasses import dataclass

import numpy as np

from ift.inference.nonlinear.average import AverageEnergy
from ift.inference.nonlinear.bending import bent
from ift.inference.nonlinear.draws import Draws, Sampler
from ift.inference.nonlinear.expansion import Expansion
from ift.inference.nonlinear.problem import Problem
from ift.runtime import Array
from ift.solvers import SolveError
from ift.solvers.latent import Move
from ift.solvers.steps import accelerated, line_search

# What may be left to gain, in nats: at the mode, and on the way to a start for the samples.
_MODE_GAIN, _START_GAIN = 1e-4, 1.0
# With samples, it grows with the number of unknowns that the data determine, as their noise does.
_LEAST_GAIN, _GAIN_PER_FREEDOM, _GAIN_PER_ROOT = 0.002, 1e-3, 0.02
_STEP_TOLERANCE = 0.05
_BEND_SHARE = 0.01
_MOST_SHRINKS = 12
_LEAST_PAIRS, _MOST_PAIRS, _PAIR_ENTRIES = 4, 32, 1 << 18
# The most that one step may do to the logarithm of a power.
_LONGEST_REACH, _SHORTEST_REACH = 3.0, 0.05
# Only this near the peak do earlier steps tell of the curvature there.
_QUADRATIC_GAIN = 5.0
_LAST_NOISE_CHANGE = 0.01


@dataclass
class State:
    """Everything that the next iteration depends on."""

    centre: Array
    seeds: Array
    sizes: Array
    """How far each pair of samples had to be drawn in."""
    pull: Array | None = None
    points: Array | None = None
    steps: Array | None = None
    """The scales, and the scoring step from them, in recent iterations."""
    iteration: int = 0
    is_starting: bool = True
    is_done: bool = False
    converged: bool = False
    gain: float = np.inf
    damping: float = 1.0
    reach: float = _LONGEST_REACH
    slope: float = 0.0
    """Of the last change of the scales, where it began."""
    holds_noise: bool = False
    first_mode: Array | None = None
    first_evidence: float = -np.inf
    """In a second search, the centre at which the first one ended, and its evidence."""

    @classmethod
    def at(cls, centre: Array, problem: Problem, rng: np.random.Generator) -> State:
        pairs = int(np.clip(_PAIR_ENTRIES / problem.width, _LEAST_PAIRS, _MOST_PAIRS))
        return cls(centre, rng.integers(2**63, size=pairs), np.ones(pairs))


class Fit:
    """Advances a `State`."""

    def __init__(self, problem: Problem, method: str, state: State) -> None:
        self.problem, self.method, self.state = problem, method, state
        self._last: Expansion | None = None

    def expansion(self) -> Expansion:
        self._last = Expansion(self.problem, self.state.centre, self._last)
        return self._last

    def advance(self) -> None:
        state, here = self.state, self.expansion()
        if state.is_starting:
            # At the mode a field hides its scale, so scales wait until there are samples.
            state.is_starting = self._descend(
                here.holding(self.problem.scales.waiting), _START_GAIN
            )
            state.gain = state.gain if state.is_starting else np.inf
        elif self.method == "map":
            state.is_done = not self._descend(here, _MODE_GAIN)
            state.converged = state.is_done and state.gain < 100 * _MODE_GAIN
        else:
            state.is_done = state.converged = not self._balance(here)
        state.iteration += 1

    def _descend(self, here: Expansion, enough: float) -> bool:
        """A Newton step on the energy, and whether another is called for."""
        gradient = here.gradient()
        step = here.metric.solve(-gradient[None], _STEP_TOLERANCE)
        slope = float(gradient @ step.latent[0])
        self.state.gain = -slope / 2

        def trial(length: float) -> tuple[float, Array]:
            move = Move(length * step.latent, length * step.seen)
            straight = here.centre + move.latent
            energy = self.problem.energy(straight, self.problem.predict(straight))[0]
            if energy < here.energy + 0.4 * length * slope:
                return energy, straight[0]
            # Products of unknowns make curved valleys, which a bent step can follow.
            bend = bent(here, move, -_BEND_SHARE * length**2 * slope)
            curved = self.problem.energy(bend.points, bend.predictions)[0]
            return (curved, bend.points[0]) if curved < energy else (energy, straight[0])

        found = line_search(trial, here.energy, slope) if slope < 0 else None
        if found is not None:
            self.state.centre = found[1]
        return found is not None and self.state.gain > enough

    def _balance(self, here: Expansion) -> bool:
        """A step on the energy averaged over the samples, and whether another is called for."""
        state, held, scales = self.state, here.with_scales_held, self.problem.scales
        sampler = Sampler(held, self.method == "geovi")
        draws = self._draws(sampler)
        freedom = float(draws.freedom.mean())
        average = AverageEnergy(held, draws.points.reshape(-1, self.problem.size))
        step, gain = average.newton_step()
        step = average.shortened(step)
        if scales:
            explained = sampler.explained(draws, state.seeds, state.sizes)
            gradient = average.scale_gradient(step, explained)
            if scales.of_noise.any():
                # This has mean 0. It cancels the chance in the samples' χ², which would otherwise
                # drive a noise that is too small to measure, and so has only its prior, to 0.
                excess = draws.excess.mean(axis=(0, 1))
                gradient += min(freedom / len(excess), 1) * (here.noise_slopes @ excess)
            free = ~(scales.of_noise & state.holds_noise)
            precision = np.where(np.outer(free, free), here.scale_precision(), np.eye(len(free)))
            change, left = self._scale_change(free * gradient, precision)
            state.centre = scales.changed((here.centre + step)[None], change)[0]
            gain += left
        else:
            state.centre = here.centre + state.damping * step
            state.damping = min(max(state.damping * (1.3 if gain < state.gain else 0.6), 0.2), 1)
        state.gain = gain
        if state.holds_noise:
            if gain < _QUADRATIC_GAIN:
                state.holds_noise, state.points = False, None
            return True
        if gain > _LEAST_GAIN + min(_GAIN_PER_FREEDOM * freedom, _GAIN_PER_ROOT * freedom**0.5):
            return True
        if scales.of_noise.any() and np.abs(change @ here.noise_slopes).max() > _LAST_NOISE_CHANGE:
            # Where signal and noise look alike, a long change gains little, but the field lags.
            state.centre = here.centre + step
        return False

    def _draws(self, sampler: Sampler) -> Draws:
        """The samples of the fixed seeds, with those that the data rule out drawn in."""
        state = self.state
        draws = sampler.draw(state.seeds, state.sizes, state.pull)
        for _ in range(_MOST_SHRINKS):
            wild = draws.ruled_out()
            if not wild.any():
                state.pull = draws.pull
                return draws
            state.sizes[wild] *= 0.6
            draws.put(wild, sampler.draw(state.seeds[wild], state.sizes[wild]))
        raise SolveError("the data rule out the model's predictions close to the expansion point")

    def _scale_change(self, gradient: Array, precision: Array) -> tuple[Array, float]:
        """A scoring step for the scales, improved by the earlier ones, and what is left to gain."""
        state, scales = self.state, self.problem.scales
        point, step = state.centre[None, scales.cells], -np.linalg.solve(precision, gradient)[None]
        gain = -float(gradient @ step[0]) / 2
        if state.points is not None:
            last = point[0] - state.points[-1]
            if gradient @ last > -0.7 * state.slope:
                # The last change went far past the peak.
                state.reach = max(scales.reach(state.centre, -last) / 2, _SHORTEST_REACH)
            else:
                state.reach = min(1.5 * state.reach, _LONGEST_REACH)
        if state.points is None or state.steps is None or gain > _QUADRATIC_GAIN:
            state.points, state.steps = point[:0], point[:0]
        if len(state.steps) and gain > state.steps[-1] @ precision @ state.steps[-1]:
            state.points, state.steps = state.points[-1:], state.steps[-1:]
        state.points, state.steps = np.vstack([state.points, point]), np.vstack([state.steps, step])
        change = accelerated(state.points, state.steps, precision)
        if change @ gradient > 0 or scales.reach(state.centre, change) > state.reach:
            change = scales.within(state.reach, state.centre, gradient, precision)
        state.slope = float(gradient @ change)
        return change, gain
