"""The solver behind the Wiener filter and its formula: picks a route from the model's structure."""

from functools import cached_property

import numpy as np

from ift.runtime import Array
from ift.solvers.cg import Solution, checked_tolerance, row_dot
from ift.solvers.dense import DenseRoute
from ift.solvers.model import Model
from ift.solvers.preconditioner import has_local_structure
from ift.solvers.routes import DataRoute, Estimate, HarmonicRoute, LatentRoute, Route
from ift.spaces.arrays import chunks

TOLERANCE = 1e-3
METHODS = ("auto", "harmonic", "dense", "data", "latent")

# For each task: the most data for which the dense route is chosen, and the most data × cells.
_DENSE_LIMITS = {
    "fit": (1500, 4e6),
    "mean": (1000, 2e7),
    "variance": (4000, 2e8),
    "evidence": (6000, 1e9),
}
# Without a preconditioner a solve takes about this many products, so a smaller matrix is cheaper.
_PLAIN_STEPS = 400


class GaussianSolver:
    """The mean, variance, samples and evidence of a `Model`."""

    def __init__(self, model: Model, tolerance: float | None = None, method: str = "auto") -> None:
        if method not in METHODS:
            raise ValueError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
        if method == "harmonic" and not HarmonicRoute.fits(model):
            raise ValueError("method='harmonic' needs a periodic grid that is seen evenly all over")
        if method == "latent" and model.noise:
            raise ValueError("method='latent' needs independent noise")
        self.model, self._method = model, method
        self.tolerance = checked_tolerance(tolerance, TOLERANCE)

    def route(self, task: str) -> Route:
        """The route for "mean", "variance" or "evidence"."""
        method = self._method
        if method == "auto" and self._dense_pays(task) and not HarmonicRoute.fits(self.model):
            method = "dense"
        return self._dense if method == "dense" else self._matrix_free

    def solve(self, data: Array) -> Solution:
        """K⁻¹ d and the posterior mean, for each row of `data`."""
        parts = [
            self.route("mean").solve(data[rows], self.tolerance) for rows in self._chunks(data)
        ]
        x, mean, iterations = zip(*parts, strict=True)
        return Solution(np.concatenate(x), np.concatenate(mean), max(iterations))

    def propagate(self, source: Array) -> Array:
        """D j for each row of `source`."""
        route = self.route("mean")
        return np.concatenate(
            [route.propagate(source[rows], self.tolerance) for rows in self._chunks(source)]
        )

    def deviations(self, count: int, rng: np.random.Generator) -> Array:
        """Posterior samples, less the mean."""
        samples = np.empty((count, self.model.prior.size))
        route = self.route("mean" if count < 10 else "variance")
        for rows in self._chunks(samples):
            samples[rows] = route.deviations(len(samples[rows]), rng, 10 * self.tolerance)
        return samples

    def variance(self, rng: np.random.Generator) -> Array:
        return self.route("variance").variance(rng)

    def log_evidence(self, data: Array, rng: np.random.Generator) -> tuple[Array, float]:
        """ln p(d) for each row of whitened `data`, and the standard error that they share."""
        route = self.route("evidence")
        log_det: Estimate = route.log_det(rng)
        x = route.solve(data, self.tolerance / 100).x
        misfit = row_dot(data, x)[:, 0]
        return -(misfit + log_det.value + data.shape[1] * np.log(2 * np.pi)) / 2, log_det.error / 2

    def _dense_pays(self, task: str) -> bool:
        prior, response = self.model.prior, self.model.response
        most_data, most_entries = _DENSE_LIMITS[task]
        if not has_local_structure(self.model):
            if response.size <= _PLAIN_STEPS:
                return True
            most_data, most_entries = max(most_data, 3000), max(most_entries, 1e8)
        is_lookup = task != "variance" and response.rows is not None and prior.has_kernel_table
        if task == "variance" and response.size <= _PLAIN_STEPS:
            return True
        return response.size <= most_data and (
            is_lookup or response.size * prior.size <= most_entries
        )

    def _chunks(self, rows: Array) -> list[slice]:
        return list(chunks(len(rows), max(self.model.prior.latent_size, self.model.response.size)))

    @cached_property
    def _dense(self) -> Route:
        return DenseRoute(self.model)

    @cached_property
    def _matrix_free(self) -> Route:
        routes = {"harmonic": HarmonicRoute, "data": DataRoute, "latent": LatentRoute}
        if self._method != "auto":
            return routes[self._method](self.model)
        if HarmonicRoute.fits(self.model):
            return HarmonicRoute(self.model)
        if has_local_structure(self.model) or self.model.noise:
            return DataRoute(self.model)
        return LatentRoute(self.model)
