"""What a nested-sampling run returns."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ift.display import table
from ift.runtime import Array, Seed
from ift.sampling.weights import effective_size, normalised, resample
from ift.storage import atomic


@dataclass(frozen=True, eq=False, repr=False)
class WeightedSamples:
    """An evidence with its error, and samples whose weights sum to 1.

    `periods` holds the start and the length of each periodic parameter's range, and zeros for
    the others.
    """

    log_z: float
    log_z_error: float
    samples: Array
    log_likelihoods: Array
    weights: Array
    periods: Array

    @cached_property
    def mean(self) -> Array:
        """The posterior mean; for a periodic parameter, the circular mean."""
        mean = self.weights @ self.samples
        for axis in np.flatnonzero(self.periods[:, 1]):
            start, length = self.periods[axis]
            phasor = self.weights @ np.exp(2j * np.pi * (self.samples[:, axis] - start) / length)
            mean[axis] = start + length * (np.angle(phasor) / (2 * np.pi) % 1)
        return mean

    @cached_property
    def covariance(self) -> Array:
        offsets = self.samples - self.mean
        for axis in np.flatnonzero(lengths := self.periods[:, 1]):
            offsets[:, axis] -= lengths[axis] * np.round(offsets[:, axis] / lengths[axis])
        return (offsets.T * self.weights) @ offsets

    @property
    def std(self) -> Array:
        return np.sqrt(np.diag(self.covariance))

    @property
    def best(self) -> Array:
        """The sample of highest likelihood."""
        return self.samples[np.argmax(self.log_likelihoods)]

    @property
    def effective_size(self) -> float:
        """How many independent samples the weighted ones are worth."""
        return effective_size(self.weights)

    def equal_weight_samples(self, count: int | None = None, rng: Seed = None) -> Array:
        """`count` unweighted samples in random order; by default, the effective number."""
        generator = np.random.default_rng(rng)
        count = round(self.effective_size) if count is None else count
        return self.samples[generator.permutation(resample(self.weights, count, generator))]


@dataclass(frozen=True, eq=False, repr=False)
class Mode(WeightedSamples):
    """A separate peak of the likelihood, with its local evidence and its own posterior."""

    probability: float

    def __repr__(self) -> str:
        mean = np.array2string(self.mean, precision=4, separator=", ", max_line_width=10_000)
        return f"Mode(log_z={self.log_z:.3f} ± {self.log_z_error:.3f}, mean={mean})"


@dataclass(frozen=True, eq=False, repr=False)
class DeadPoints:
    """Every point that was ever live, in order of death, and the evidence from counting them."""

    log_z: float
    log_z_error: float
    samples: Array
    log_likelihoods: Array
    births: Array
    live_counts: Array
    log_volumes: Array
    weights: Array
    modes: Array

    def live_at(self, iteration: int) -> Array:
        """Indices of the points that were live after `iteration` deaths."""
        if not 0 <= iteration < len(self.births):
            raise ValueError(f"iteration must be from 0 to {len(self.births) - 1}, not {iteration}")
        indices = np.arange(iteration, len(self.births))
        births = self.births[indices]
        return indices[(births < self.log_likelihoods[iteration]) | (births == -np.inf)]


@dataclass(frozen=True, eq=False, repr=False)
class NestedResult(WeightedSamples):
    """The evidence, the posterior and its `modes`, strongest first."""

    modes: list[Mode]
    dead: DeadPoints
    n_calls: int
    n_iterations: int
    converged: bool
    insertion_p_value: float
    method: str
    names: list[str]

    @classmethod
    def from_modes(cls, modes: list[Mode], **others: Any) -> NestedResult:
        """The result whose posterior is the sum of those of `modes`."""
        shares = normalised(np.array([mode.log_z for mode in modes]))
        return cls(
            samples=np.concatenate([mode.samples for mode in modes]),
            log_likelihoods=np.concatenate([mode.log_likelihoods for mode in modes]),
            weights=np.concatenate([s * m.weights for s, m in zip(shares, modes, strict=True)]),
            periods=modes[0].periods,
            modes=modes,
            **others,
        )

    def __repr__(self) -> str:
        return (
            f"NestedResult(log_z={self.log_z:.3f} ± {self.log_z_error:.3f}, "
            f"modes={len(self.modes)}, n_calls={self.n_calls}, converged={self.converged})"
        )

    def _repr_html_(self) -> str:
        facts = {
            "ln Z": f"{self.log_z:.3f} ± {self.log_z_error:.3f}",
            "likelihood calls": self.n_calls,
            "converged": self.converged,
        }
        parameters = zip(self.names, self.mean, self.std, strict=True)
        modes = ((mode.probability, f"{mode.log_z:.3f}", *mode.mean) for mode in self.modes)
        return (
            table(["NestedResult", ""], facts.items())
            + table(["parameter", "mean", "std"], parameters)
            + table(["probability of the mode", "ln Z", *self.names], modes)
        )

    def to_arrays(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """A JSON description and the arrays, from which `from_arrays` rebuilds the result."""
        parts = {"dead": self.dead} | {f"mode{i}": mode for i, mode in enumerate(self.modes)}
        meta: dict[str, Any] = {name: {} for name in parts}
        arrays = {}
        for name, part in parts.items():
            for field in fields(part):
                if isinstance(value := getattr(part, field.name), np.ndarray):
                    arrays[f"{name}.{field.name}"] = value
                else:
                    meta[name][field.name] = value
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        run = {k: v for k, v in values.items() if k not in ("dead", "modes") and k not in _DERIVED}
        return {"run": run, "n_modes": len(self.modes), **meta}, arrays

    @classmethod
    def from_arrays(cls, meta: dict[str, Any], arrays: dict[str, Array]) -> NestedResult:
        def contents(name: str) -> dict[str, Any]:
            prefix = f"{name}."
            own = {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}
            return meta[name] | own

        modes = [Mode(**contents(f"mode{i}")) for i in range(meta["n_modes"])]
        return cls.from_modes(modes, dead=DeadPoints(**contents("dead")), **meta["run"])

    def export(self, root: str | os.PathLike[str], labels: Sequence[str] | None = None) -> None:
        """Write the dead points in PolyChord's format, for `anesthetic.read_chains(root)`."""
        root, dead = Path(root), self.dead
        root.parent.mkdir(parents=True, exist_ok=True)
        log_l, births = dead.log_likelihoods, dead.births
        if log_l[0] == -np.inf:
            # Readers drop points at -inf, and with them the volume that those excluded.
            floor = log_l[np.isfinite(log_l)][0] - 1000
            births = births.copy()
            births[np.flatnonzero(births == -np.inf)[dead.live_counts[0] :]] = floor
            log_l = np.maximum(log_l, floor)
        with atomic(root.with_name(f"{root.name}_dead-birth.txt")) as draft:
            np.savetxt(draft, np.column_stack([dead.samples, log_l, births]))
        with atomic(root.with_name(f"{root.name}.paramnames")) as draft:
            rows = zip(self.names, labels or self.names, strict=True)
            draft.write_text("".join(f"{name} {label}\n" for name, label in rows), encoding="utf-8")


_DERIVED = ("samples", "log_likelihoods", "weights", "periods")
