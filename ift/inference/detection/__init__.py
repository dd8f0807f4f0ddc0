"""Bayesian detection of discrete sources on any space."""

from ift.inference.detection.catalog import SourceFlag, catalog_table
from ift.inference.detection.detector import SourceDetector
from ift.inference.detection.model import SourceModel
from ift.inference.detection.profiles import (
    Elliptical,
    Gaussian,
    Moffat,
    RoundProfile,
    SourceProfile,
)
from ift.inference.detection.ranges import LogUniform
from ift.inference.detection.result import Detections

__all__ = [
    "Detections",
    "Elliptical",
    "Gaussian",
    "LogUniform",
    "Moffat",
    "RoundProfile",
    "SourceDetector",
    "SourceFlag",
    "SourceModel",
    "SourceProfile",
    "catalog_table",
]
