"""The posterior of a model's white unknowns, as an energy."""

from ift.inference.nonlinear.misfit import Misfit
from ift.inference.nonlinear.scales import Scales
from ift.operators import LinearOperator, Operator
from ift.operators.unknowns import on_common_domain
from ift.runtime import Array
from ift.spaces.reductions import row_dot


class Problem:
    """The energy −ln p(data, unknowns), up to the prior's constant, on flat rows of unknowns.

    If `folds`, a factor whose sign the data cannot tell is known to it only by its size.
    """

    def __init__(self, misfit: Misfit, signal: Operator, folds: bool = True) -> None:
        self.misfit = misfit
        self.prediction, _ = on_common_domain(misfit.prediction, signal)
        self.domain = self.prediction.domain
        self.size = self.domain.size
        self.width = max(self.size, self.prediction.target.size)
        """The length of the longest row."""
        self.scales = Scales(self.prediction, misfit.noise, folds)
        if self.scales.unfolding.factors:
            self.prediction = self.prediction @ self.scales.unfolding

    def predict(self, rows: Array) -> Array:
        return self.prediction.apply(rows.reshape(len(rows), *self.domain.shape))

    def linearize(self, point: Array) -> tuple[Array, LinearOperator]:
        value, jacobian = self.prediction.linearize(point.reshape(self.domain.shape))
        return value.values[None], jacobian

    def energy(self, rows: Array, predictions: Array) -> Array:
        return self.misfit.energy(predictions) + row_dot(rows, rows)[:, 0] / 2
