"""Estimators and their posteriors. Nothing here asks which geometry it has."""

from ift.inference.counts import D3POLight
from ift.inference.critical import CriticalFilter
from ift.inference.lognormal import LogNormalFilter
from ift.inference.posterior import Estimator, Posterior, StoredPosterior
from ift.inference.wiener import WienerFilter

__all__ = [
    "CriticalFilter",
    "D3POLight",
    "Estimator",
    "LogNormalFilter",
    "Posterior",
    "StoredPosterior",
    "WienerFilter",
]
