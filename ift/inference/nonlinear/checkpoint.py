"""Saves a fit after each iteration, and refuses to resume one of another problem."""

import os
from pathlib import Path

import numpy as np

from ift.inference.nonlinear.fit import State
from ift.inference.nonlinear.problem import Problem
from ift.storage import read_arrays, write_arrays

_KIND = "inference checkpoint"


class Checkpoint:
    """The file at `path`."""

    def __init__(self, path: str | os.PathLike[str], problem: Problem, method: str) -> None:
        self._path = Path(path)
        self._identity = {"method": method, "unknowns": repr(problem.domain)}
        # The energy at two fixed points depends on the data, the likelihood and all of the model.
        probes = 0.01 * np.random.default_rng(0).standard_normal((2, problem.size))
        self._energies = problem.energy(probes, problem.predict(probes))

    def save(self, state: State) -> None:
        arrays = {name: x for name, x in vars(state).items() if isinstance(x, np.ndarray)}
        numbers = {name: x for name, x in vars(state).items() if name not in arrays}
        meta = {"identity": self._identity, "state": numbers}
        write_arrays(self._path, _KIND, meta, arrays | {"energies": self._energies})

    def load(self) -> State | None:
        if not self._path.exists():
            return None
        kind, meta, arrays = read_arrays(self._path)
        if kind != _KIND:
            raise ValueError(f"{self._path} is not a checkpoint of ift.infer: choose another path")
        is_same = np.allclose(arrays.pop("energies"), self._energies, 1e-11, 0, equal_nan=True)
        if meta["identity"] != self._identity or not is_same:
            raise ValueError(
                f"{self._path} holds a fit of other data, or of another model or method: delete "
                "it, or choose another path"
            )
        return State(**meta["state"] | arrays)
