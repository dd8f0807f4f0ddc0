"""Checkpoints as a journal of likelihood values.

A run is a function of its seed and of the values that the likelihood returned. Resuming replays
it against the journal, so no strategy has any state to save.
"""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ift.runtime import Array
from ift.storage import read_arrays, write_arrays

_KIND = "nested checkpoint"


class Journal:
    """Records the batches of a run, and answers from the record after a restart."""

    def __init__(
        self, path: str | os.PathLike[str], interval: float, settings: dict[str, Any], seed: int
    ) -> None:
        self.path, self.interval, self.settings, self.seed = Path(path), interval, settings, seed
        self._values: list[Array] = []
        self._fingerprints: list[float] = []
        self._position = 0
        if self.path.exists():
            self._read()
        else:
            self.write()  # A path that cannot be written should fail before the work, not after.
        self._written_at = time.monotonic()

    def evaluate(self, points: Array, function: Callable[[Array], Array]) -> Array:
        fingerprint = float(points.sum())
        if self._position < len(self._values):
            self._check_replay(points, fingerprint, function)
        else:
            self._values.append(function(points))
            self._fingerprints.append(fingerprint)
            if time.monotonic() - self._written_at >= self.interval:
                self.write()
        self._position += 1
        return self._values[self._position - 1].copy()

    def write(self) -> None:
        arrays = {
            "log_likelihoods": np.concatenate([np.empty(0), *self._values]),
            "sizes": np.array([len(batch) for batch in self._values], dtype=int),
            "fingerprints": self._fingerprints[: len(self._values)],
        }
        write_arrays(self.path, _KIND, {"settings": self.settings, "seed": self.seed}, arrays)
        self._written_at = time.monotonic()

    def _read(self) -> None:
        kind, meta, arrays = read_arrays(self.path)
        if kind != _KIND:
            raise ValueError(f"{self.path} holds a {kind}, not a checkpoint: choose another path")
        for name, value in self.settings.items():
            if meta["settings"].get(name) != value:
                raise self._mismatch(f"it has {name}={meta['settings'].get(name)}, not {value}")
        self.seed = meta["seed"]
        self._values = np.split(arrays["log_likelihoods"], np.cumsum(arrays["sizes"]))[:-1]
        self._fingerprints = arrays["fingerprints"].tolist()

    def _check_replay(
        self, points: Array, fingerprint: float, function: Callable[[Array], Array]
    ) -> None:
        values = self._values[self._position]
        if (
            len(values) != len(points)
            or abs(fingerprint - self._fingerprints[self._position]) > 1e-7
        ):
            raise self._mismatch("it was written by other versions of ift or NumPy, or another CPU")
        if self._position == 0:
            best = [int(np.argmax(values))]
            if not np.allclose(function(points[best]), values[best], rtol=1e-12, atol=1e-6):
                raise self._mismatch("the likelihood or the prior has changed")

    def _mismatch(self, cause: str) -> ValueError:
        return ValueError(f"cannot resume from {self.path}: {cause}. Delete it to start afresh")
