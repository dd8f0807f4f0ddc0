"""Linear solves and probing, on plain arrays and callables."""

from ift.solvers.cg import SolveError

__all__ = ["SolveError"]
