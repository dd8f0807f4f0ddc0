"""`ift.minimize`: Newton's method on fields, for an energy that its author differentiates."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from ift.field import Field
from ift.operators import Identity, LinearOperator
from ift.operators.algebra import Sum
from ift.operators.latent_structure import latent_metric
from ift.operators.linear import NoSquareRoot
from ift.runtime import ConvergenceWarning, progress_bar
from ift.solvers.steps import line_search
from ift.spaces import require_same

type Energy = Callable[[Field], tuple[Any, Field, LinearOperator]]

_STEP_TOLERANCE = 1e-3
# An energy that holds a solve is known to about this relative error, and no step can show less.
_ENERGY_NOISE = 1e-6


class Minimum(Field):
    """The field at which a search ended, with the `energy` and the `metric` there."""

    energy: float
    metric: LinearOperator
    iterations: int
    converged: bool


def minimize(
    energy: Energy, x0: Field, *, tolerance: float = 1e-8, max_iterations: int = 200
) -> Minimum:
    """The minimum of `energy`, from `x0`.

    `energy(x)` gives the value, the gradient under `vdot`, and a positive metric that stands in for
    the curvature. The search ends when a step promises to gain less than `tolerance`, or that share
    of the first step's promise if this is smaller. A step that overflows is shortened.
    """
    if not isinstance(x0, Field) or x0.batch_shape:
        raise TypeError("the search starts from one field, such as ift.Field(space, 0.0)")
    x, (value, gradient, metric) = x0, _checked(energy, x0)
    if not np.isfinite(value):
        raise ValueError(f"the energy is {value} at the starting point")
    iterations, enough, converged = 0, None, False
    with progress_bar("minimizing") as bar:
        while iterations < max_iterations and not converged:
            step = -_solve(metric, gradient)
            slope = float(np.real(gradient.vdot(step)))
            enough = enough or tolerance * min(1, abs(slope) / 2)
            converged = abs(slope) / 2 <= enough

            def trial(length: float, x: Field = x, step: Field = step) -> tuple[float, Any]:
                moved = x + length * step
                value, *derivatives = _checked(energy, moved)
                return value, (moved, *derivatives)

            found = line_search(trial, value, slope) if slope < 0 else None
            if found is None:
                converged = converged or abs(slope) <= _ENERGY_NOISE * abs(value)
                break
            value, (x, gradient, metric) = found
            iterations += 1
            bar.update()
    if not converged:
        cause = "check the gradient and the metric" * (iterations < max_iterations)
        message = f"no minimum after {iterations} steps: {cause or 'raise max_iterations'}"
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    minimum = Minimum(x.space, x)
    minimum.energy, minimum.metric = value, metric
    minimum.iterations, minimum.converged = iterations, converged
    return minimum


def _checked(energy: Energy, x: Field) -> tuple[float, Field, LinearOperator]:
    match energy(x):
        case value, Field() as gradient, LinearOperator() as metric:
            require_same(gradient.space, x.space, "the gradient's space")
            require_same(metric.domain, x.space, "the metric's domain")
            gradient.finite_values("values of the gradient")
            return float(np.real(value)), gradient, metric
    raise TypeError("energy(x) must return a number, the gradient field and a metric operator")


def _solve(metric: LinearOperator, gradient: Field) -> Field:
    """metric⁻¹ gradient. The form 1 + J†J of white unknowns has a solver of its own."""
    terms = metric.terms if isinstance(metric, Sum) else ()
    others = [term for term in terms if not isinstance(term, Identity)]
    is_white = (gradient.space.cell_volume == 1).all() and not np.iscomplexobj(gradient.values)
    if is_white and others and len(others) == len(terms) - 1:
        with suppress(NoSquareRoot):
            J = (Sum(*others) if others[1:] else others[0]).sqrt.adjoint
            step = latent_metric(J).solve(gradient.values.reshape(1, -1), _STEP_TOLERANCE)
            return Field(gradient.space, step.latent.reshape(gradient.space.shape))
    return metric.invert(tolerance=_STEP_TOLERANCE)(gradient)
