"""The user's two functions, turned into one checked, counted, batched function on the cube."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ift.parallel import Spread
from ift.runtime import Array
from ift.sampling.checkpoint import Journal

# A batched function may round by the size of its batch, so its tasks do not follow the workers.
_BATCHED_TASKS, _TASKS_A_WORKER = 128, 2


class Interrupted(Exception):
    """The run cannot go on; the message says why, and what to do."""


@dataclass(frozen=True)
class Model:
    """ln L as a function of a batch of points in the cube. This is what workers receive."""

    log_likelihood: Callable[[Array], Any]
    prior_transform: Callable[[Array], Any]
    vectorized: bool

    def parameters(self, points: Array) -> Array:
        parameters = self._apply(self.prior_transform, points.copy())
        if parameters.shape == (len(points),) and points.shape[1] == 1:
            parameters = parameters[:, None]
        if parameters.shape != points.shape:
            raise self._wrong_shape("prior_transform", parameters, points.shape)
        return parameters

    def __call__(self, points: Array) -> Array:
        values = self._apply(self.log_likelihood, self.parameters(points))
        if values.size != len(points):
            raise self._wrong_shape("log_likelihood", values, (len(points),))
        values = values.reshape(-1)
        if not values.max() < np.inf:
            first = int(np.argmin(values < np.inf))
            raise ValueError(
                f"log_likelihood returned {values[first]} at the parameters "
                f"{self.parameters(points[[first]])[0].tolist()}; "
                "it must be finite, or -inf where the parameters are excluded"
            )
        return values

    def _apply(self, function: Callable[[Array], Any], rows: Array) -> Array:
        values = function(rows) if self.vectorized else [function(row) for row in rows]
        return np.array(values, dtype=float)

    def _wrong_shape(self, name: str, got: Array, wanted: tuple[int, ...]) -> ValueError:
        skip = 0 if self.vectorized else 1
        return ValueError(
            f"{name} returned shape {got.shape[skip:]}, and with vectorized={self.vectorized} "
            f"it must return shape {wanted[skip:]}"
        )


@dataclass
class Likelihood:
    """Sends batches to the model, through the journal and any workers, within a budget."""

    model: Model
    spread: Spread[Array, Array] | None = None
    journal: Journal | None = None
    budget: float = np.inf
    n_calls: int = 0

    def __call__(self, points: Array) -> Array:
        if not len(points):
            return np.empty(0)
        if self.n_calls + len(points) > self.budget:
            raise Interrupted("it reached max_calls; raise that to finish")
        self.n_calls += len(points)
        if self.journal is None:
            return self._evaluate(points)
        return self.journal.evaluate(points, self._evaluate)

    def close_journal(self) -> None:
        if self.journal is not None:
            self.journal.write()
            self.journal = None

    def _evaluate(self, points: Array) -> Array:
        if self.spread is None:
            return self.model(points)
        tasks = _BATCHED_TASKS if self.model.vectorized else _TASKS_A_WORKER * self.spread.workers
        pieces = np.array_split(points, min(tasks, len(points)))
        return np.concatenate(list(self.spread.map(pieces)))
