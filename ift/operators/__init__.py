"""Operators: maps between fields, and their algebra."""

from ift.operators.base import Operator
from ift.operators.convolution import Convolution
from ift.operators.covariance import Covariance
from ift.operators.diagonal import Diagonal, Identity, Noise
from ift.operators.explicit import FunctionOperator, MatrixOperator, from_scipy
from ift.operators.factor import OnFactor
from ift.operators.harmonic import BandProjection, HarmonicTransform
from ift.operators.linear import LinearOperator
from ift.operators.responses import Exposure, Integration, Interpolation, Mask

__all__ = [
    "BandProjection",
    "Convolution",
    "Covariance",
    "Diagonal",
    "Exposure",
    "FunctionOperator",
    "HarmonicTransform",
    "Identity",
    "Integration",
    "Interpolation",
    "LinearOperator",
    "Mask",
    "MatrixOperator",
    "Noise",
    "OnFactor",
    "Operator",
    "from_scipy",
]
