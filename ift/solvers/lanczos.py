"""Log determinants by stochastic Lanczos quadrature."""

import numpy as np

from ift.runtime import Array
from ift.solvers.cg import MAX_ITERATIONS, SolveError
from ift.spaces.arrays import ArrayMap
from ift.spaces.reductions import row_dot, row_norm

_CHECK_GROWTH = 1.4


def log_quadratic_form(apply: ArrayMap, probes: Array, accuracy: float) -> Array:
    """zᵀ ln(A) z for each row z of `probes`, to about `accuracy`, with A positive definite."""
    norms = row_norm(probes)
    vector, older = probes / norms, np.zeros_like(probes)
    diagonal: list[Array] = []
    beside = [np.zeros_like(norms)]
    estimate, next_check = np.full(len(probes), np.inf), 6
    for step in range(1, MAX_ITERATIONS + 1):
        following = apply(vector) - beside[-1] * older
        diagonal.append(row_dot(following, vector))
        following -= diagonal[-1] * vector
        beside.append(row_norm(following))
        # A probe that has run out of new directions is exact, and idles from here on.
        alive = beside[-1] > 1e-12 * diagonal[-1]
        beside[-1] *= alive
        older = vector
        vector = np.divide(following, beside[-1], out=older.copy(), where=alive)
        if step == next_check:
            previous = estimate
            tridiagonals = np.hstack(diagonal), np.hstack(beside[1:-1])
            estimate = norms[:, 0] ** 2 * np.array(
                list(map(_gauss_rule, *tridiagonals, strict=True))
            )
            if np.all(np.abs(estimate - previous) <= accuracy):
                return estimate
            next_check = int(_CHECK_GROWTH * step)
    raise SolveError(f"the log determinant did not settle in {MAX_ITERATIONS} steps")


def _gauss_rule(diagonal: Array, beside: Array) -> float:
    from scipy.linalg import eigh_tridiagonal

    nodes, vectors = eigh_tridiagonal(diagonal, beside)
    return float(vectors[0] ** 2 @ np.log(np.maximum(nodes, np.finfo(float).tiny)))
