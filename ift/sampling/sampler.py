"""`nested_sample`: checks the settings, and runs the stages in order."""

import os
import warnings
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from ift.parallel import Executor, Spread
from ift.runtime import Array, ConvergenceWarning, Seed, progress_bar
from ift.sampling.chains import Auto, Metropolis, Slice
from ift.sampling.checkpoint import Journal
from ift.sampling.ellipsoids import fewest_points
from ift.sampling.evidence import Evidence
from ift.sampling.geometry import Cube
from ift.sampling.likelihood import Interrupted, Likelihood, Model
from ift.sampling.loop import Loop
from ift.sampling.modes import Partition
from ift.sampling.result import NestedResult
from ift.sampling.strategies import Ellipsoidal, Strategy, Uniform, Workspace
from ift.sampling.summary import summarise

_STRATEGIES: dict[str, Callable[[int, int | None], Strategy]] = {
    "auto": lambda ndim, steps: Auto(steps or 3 * ndim + 4),
    "ellipsoidal": lambda ndim, steps: Ellipsoidal(),
    "slice": lambda ndim, steps: Slice(steps or 3 * ndim + 4),
    "metropolis": lambda ndim, steps: Metropolis(steps or 20),
    "uniform": lambda ndim, steps: Uniform(),
}


def nested_sample(
    log_likelihood: Callable[[Array], Any],
    prior_transform: Callable[[Array], Any],
    ndim: int,
    *,
    vectorized: bool = False,
    n_live: int | None = None,
    method: str = "auto",
    executor: Executor = None,
    rng: Seed = None,
    periodic: Sequence[int] = (),
    names: Sequence[str] | None = None,
    precision: float | None = 0.02,
    tolerance: float = 0.1,
    max_iterations: int | None = None,
    max_calls: int | None = None,
    recluster_every: int | None = None,
    steps: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    checkpoint_every: float = 60.0,
    progress: bool = True,
) -> NestedResult:
    """Integrate a likelihood over its prior, and sample the posterior of each of its modes.

    Args:
        log_likelihood: ln L of `ndim` parameters; -inf excludes them.
        prior_transform: maps a uniform point of the unit cube to a draw from the prior.
        vectorized: both functions take a batch of shape (n, ndim).
        n_live: the number of live points, by default max(500, 25 ndim). More find smaller modes.
        method: "auto", "ellipsoidal", "slice", "metropolis" or "uniform".
        executor: any `concurrent.futures.Executor`, to spread likelihood calls over workers.
        periodic: indices of the parameters whose range closes into a circle.
        names: of the parameters, for plots and export.
        precision: the error of ln Z to aim for with extra importance samples; None draws none.
        tolerance: stop climbing once less than this of ln Z is unsettled.
        max_iterations, max_calls: caps on dead points and on likelihood calls.
        recluster_every: how many live points are replaced at once, by default half of them.
        steps: per chain, by default 20 for "metropolis" and 3 ndim + 4 for slices.
        checkpoint: a file to write every `checkpoint_every` seconds, and to resume from.
    """
    _check_count("ndim", ndim, 1)
    n_live = max(500, 25 * ndim) if n_live is None else n_live
    _check_count("n_live", n_live, 2 * fewest_points(ndim))
    batch = n_live // 2 if recluster_every is None else recluster_every
    _check_count("recluster_every", batch, 1, n_live // 2)
    _check_options(method, precision, tolerance, steps, max_iterations, max_calls, n_live)
    cube = Cube(int(ndim), _check_periodic(periodic, ndim))
    names = [f"x{axis}" for axis in range(ndim)] if names is None else list(map(str, names))
    if len(names) != ndim or len(set(names)) != ndim:
        raise ValueError(f"names must be {ndim} different strings, not {names}")

    seed = int(np.random.default_rng(rng).integers(2**63))
    model = Model(log_likelihood, prior_transform, vectorized)
    spread = Spread(model, executor)
    likelihood = Likelihood(model, None if executor is None else spread)
    if checkpoint is not None:
        settings = {
            "ndim": cube.ndim,
            "n_live": int(n_live),
            "method": method,
            "periodic": list(cube.periodic),
            "precision": precision and float(precision),
            "tolerance": float(tolerance),
            "recluster_every": int(batch),
            "steps": steps and int(steps),
        }
        likelihood.journal = Journal(checkpoint, checkpoint_every, settings, seed)
        seed = likelihood.journal.seed
    space = Workspace(likelihood, cube, np.random.default_rng(seed))

    try:
        with spread, progress_bar("nested sampling", show=progress) as bar:
            loop = Loop(space, _STRATEGIES[method](ndim, steps), n_live, batch)
            evidence, obstacle = _run(loop, tolerance, precision, max_iterations, max_calls, bar)
            # Pieces of a ridge are refined apart, since each is simpler to cover than the whole.
            ridges = evidence.partition.ridges(evidence.pool.draws, evidence.pool.modes)
    finally:
        likelihood.close_journal()
    if obstacle:
        warnings.warn(f"nested sampling has not converged: {obstacle}", ConvergenceWarning, 2)
    modes, dead = summarise(evidence, ridges)
    return NestedResult.from_modes(
        modes,
        log_z=evidence.log_z,
        log_z_error=evidence.error,
        dead=dead,
        n_calls=likelihood.n_calls,
        n_iterations=loop.n_dead,
        converged=not obstacle,
        insertion_p_value=loop.insertion_p_value(),
        method=method,
        names=names,
    )


def _run(
    loop: Loop,
    tolerance: float,
    precision: float | None,
    max_iterations: int | None,
    max_calls: int | None,
    bar: Any,
) -> tuple[Evidence, str]:
    """Explore, find the modes, and refine. Also returns why the run stopped early, if it did."""
    likelihood, obstacle = loop.space.likelihood, ""

    def report(status: str) -> None:
        bar.set_postfix_str(status, refresh=False)
        bar.update(likelihood.n_calls - bar.n)

    if max_calls is not None:  # Some calls are held back to tell the modes apart.
        likelihood.budget = max_calls - min(max_calls // 10, 1000)
    try:
        for _ in loop.rounds(tolerance, max_iterations or np.inf):
            report(f"ln Z = {loop.log_z:.2f}, unsettled {loop.remaining():.2f}")
    except Interrupted as reason:
        obstacle = str(reason)
        likelihood.close_journal()  # So that a run with a higher cap can go on from here.
    likelihood.budget = max_calls or np.inf
    history = loop.finish()
    evidence = Evidence(history, Partition(history, loop.space), loop.space)
    if precision is not None and not obstacle:
        try:
            for _ in evidence.refinements(precision, loop.n_live):
                report(f"ln Z = {evidence.log_z:.3f} ± {evidence.error:.3f}")
        except Interrupted as reason:
            obstacle = str(reason)
            likelihood.close_journal()
    return evidence, obstacle


def _check_count(name: str, value: Any, least: int, most: float = np.inf) -> None:
    if (
        not isinstance(value, Integral)
        or isinstance(value, bool)
        or not least <= int(value) <= most
    ):
        limits = f"at least {least}" if most == np.inf else f"from {least} to {most}"
        raise ValueError(f"{name} must be an integer, {limits}, not {value!r}")


def _check_options(
    method: str,
    precision: float | None,
    tolerance: float,
    steps: int | None,
    max_iterations: int | None,
    max_calls: int | None,
    n_live: int,
) -> None:
    if method not in _STRATEGIES:
        raise ValueError(f"method must be one of {', '.join(_STRATEGIES)}, not {method!r}")
    if precision is not None and not 0.001 <= precision < np.inf:
        raise ValueError(f"precision must be None or at least 0.001, not {precision}")
    if not 0 < tolerance < np.inf:
        raise ValueError(f"tolerance must be positive, not {tolerance}")
    for name, value, least in [
        ("steps", steps, 1),
        ("max_iterations", max_iterations, 1),
        ("max_calls", max_calls, n_live),
    ]:
        if value is not None:
            _check_count(name, value, least)


def _check_periodic(periodic: Sequence[int], ndim: int) -> tuple[int, ...]:
    if np.ndim(periodic) != 1:
        raise ValueError(f"periodic must list parameter indices, such as [0], not {periodic!r}")
    for axis in periodic:
        _check_count("each index in periodic", axis, 0, ndim - 1)
    return tuple(sorted({int(axis) for axis in periodic}))
