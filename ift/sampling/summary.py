"""Turn the estimates on the unit cube into a result in the user's parameters."""

import math

import numpy as np

from ift.runtime import Array
from ift.sampling.evidence import Evidence
from ift.sampling.importance import Draws
from ift.sampling.result import DeadPoints, Mode
from ift.sampling.weights import normalised


def summarise(evidence: Evidence, ridges: Array) -> tuple[list[Mode], DeadPoints]:
    """The modes, strongest first, and the dead points labelled in that order.

    Pieces with the same label in `ridges` make one mode.
    """
    history, cube = evidence.history, evidence.space.cube
    parameters = evidence.space.likelihood.model.parameters
    dead_samples = parameters(history.draws.points)
    periods = _periods(history.draws.points, dead_samples, cube.periodic)
    groups = [np.flatnonzero(ridges == label) for label in range(ridges.max() + 1)]
    totals = [evidence.total(group) for group in groups]
    order = np.argsort([-log_z for log_z, _ in totals], kind="stable")
    modes = []
    for index in order:
        (log_z, error), pieces = totals[index], [evidence.modes[piece] for piece in groups[index]]
        draws = Draws.join([piece.draws for piece in pieces])
        weights = normalised(np.concatenate([piece.log_weights for piece in pieces]))
        kept = weights > 1e-6 / len(weights)
        modes.append(
            Mode(
                log_z=log_z,
                log_z_error=error,
                samples=parameters(draws.points[kept]),
                log_likelihoods=draws.log_l[kept],
                weights=weights[kept] / weights[kept].sum(),
                periods=periods,
                probability=math.exp(log_z - evidence.log_z),
            )
        )
    dead = DeadPoints(
        *history.evidence(evidence.partition.labels, range(len(ridges))),
        samples=dead_samples,
        log_likelihoods=history.draws.log_l,
        births=history.births,
        live_counts=history.live_counts,
        log_volumes=history.log_volumes,
        weights=normalised(history.log_weights),
        modes=np.argsort(order)[ridges[evidence.partition.labels]],
    )
    return modes, dead


def _periods(points: Array, samples: Array, periodic: tuple[int, ...]) -> Array:
    """Where each periodic parameter's range starts, and its length."""
    periods = np.zeros((points.shape[1], 2))
    for axis in periodic:
        ends = [points[:, axis].argmin(), points[:, axis].argmax()]
        length, start = np.polyfit(points[ends, axis], samples[ends, axis], 1)
        periods[axis] = min(start, start + length), abs(length)
    return periods
