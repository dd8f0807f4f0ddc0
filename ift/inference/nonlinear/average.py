"""The energy averaged over samples that move with their centre: what MGVI and geoVI minimise."""

import numpy as np

from ift.inference.nonlinear.expansion import Expansion
from ift.runtime import Array
from ift.solvers.cg import conjugate_gradient
from ift.solvers.steps import line_search
from ift.spaces.arrays import chunks

_NEWTON_TOLERANCE, _PRECONDITIONER_TOLERANCE = 0.5, 0.03
_NEGLIGIBLE = 1e-4


class AverageEnergy:
    """Its value and derivatives where the samples are at `points`, round the expansion `centre`."""

    def __init__(self, centre: Expansion, points: Array) -> None:
        self._centre, self._points = centre, points
        samples = [Expansion(centre.problem, point) for point in points]
        self._jacobians = [sample.whitened_jacobian for sample in samples]
        self.value = float(np.mean([sample.energy for sample in samples]))
        self.gradient, self._by_log_size = np.zeros((2, centre.problem.size))
        for sample in samples:
            gradient = sample.gradient()
            self.gradient += gradient / len(samples)
            # The likelihood's gradient by the logarithm of each unknown.
            self._by_log_size += sample.centre * (gradient - sample.centre) / len(samples)

    def scale_gradient(self, step: Array, explained: Array) -> Array:
        """The gradient by the scales once the samples have made `step`.

        The part that passes through a field's amplitudes is very noisy. By Stein's identity it has
        the same mean as `explained`, less the squared mean of the white unknowns, which is not.
        """
        scales, centre = self._centre.problem.scales, self._centre.centre
        direct = self._direct_scale_gradient()
        if np.abs(direct).max() > _NEGLIGIBLE:
            direct = AverageEnergy(self._centre, self._points + step)._direct_scale_gradient()
        found = (self._points.mean(axis=0) + step) ** 2
        return centre[scales.cells] + direct + scales.pull_back(centre, explained - found)

    def _direct_scale_gradient(self) -> Array:
        scales, centre = self._centre.problem.scales, self._centre.centre
        return (self.gradient - centre)[scales.cells] - scales.pull_back(centre, self._by_log_size)

    def _curvature(self, rows: Array) -> tuple[Array, Array]:
        """The samples' mean metric applied to one row, and the mean of their J applied to it."""
        x = rows.reshape(self._centre.problem.domain.shape)
        seen = [J.apply(x) for J in self._jacobians]
        back = sum(J.pull_back(y) for J, y in zip(self._jacobians, seen, strict=True))
        return rows + np.ravel(back) / len(seen), np.mean(seen, axis=0)[None]

    def newton_step(self) -> tuple[Array, float]:
        """The step of the free unknowns, and what it promises to gain."""
        free, metric = self._centre.free, self._centre.metric

        def apply(direction: Array) -> tuple[Array, Array]:
            product, seen = self._curvature(direction)
            return free * product, np.hstack([direction, seen])

        # The metric at the centre is close to the mean of the samples' metrics.
        step = conjugate_gradient(
            apply,
            -(free * self.gradient)[None],
            _NEWTON_TOLERANCE,
            precondition=lambda rows: metric.solve(rows, _PRECONDITIONER_TOLERANCE).latent,
        ).x[0]
        return step, -float(self.gradient @ step) / 2

    def shortened(self, step: Array) -> Array:
        """As much of `step` as lowers the energy."""
        problem, count = self._centre.problem, len(self._points)

        def trial(length: float) -> tuple[float, Array]:
            moved = (
                self._points[rows] + length * step for rows in chunks(count, 8 * problem.width)
            )
            total = sum(problem.energy(x, problem.predict(x)).sum() for x in moved)
            return total / count, length * step

        found = line_search(trial, self.value, float(self.gradient @ step))
        return 0 * step if found is None else found[1]
