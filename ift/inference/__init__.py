"""Estimators and their posteriors. Nothing here asks which geometry it has."""

from ift.inference.posterior import Estimator, Posterior, StoredPosterior

__all__ = ["Estimator", "Posterior", "StoredPosterior"]
