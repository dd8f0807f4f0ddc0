"""Inference with any forward model: priors, the fit, its posterior, and checks by simulation."""

from ift.inference.nonlinear import priors
from ift.inference.nonlinear.entry import infer
from ift.inference.nonlinear.newton import minimize
from ift.inference.nonlinear.simulation import check_coverage, simulate

__all__ = ["check_coverage", "infer", "minimize", "priors", "simulate"]
