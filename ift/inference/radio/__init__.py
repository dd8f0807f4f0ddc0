"""RESOLVE: a log-normal sky, its spectrum and the noise level, from visibilities."""

from ift.inference.radio.estimator import Resolve
from ift.inference.radio.result import RadioPosterior

__all__ = ["RadioPosterior", "Resolve"]
