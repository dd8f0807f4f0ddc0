"""Estimators and their posteriors. Nothing here asks which geometry it has."""

from ift.inference.posterior import Posterior, StoredPosterior
from ift.inference.wiener import WienerFilter

__all__ = ["Posterior", "StoredPosterior", "WienerFilter"]
