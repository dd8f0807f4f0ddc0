"""Bayesian inference of fields, in any dimension and on the sphere."""

from importlib import import_module
from typing import Any

# Names load on first use, so that `import ift` does not wait for astropy or matplotlib.
_HOMES = {
    "ift.io": ["Dataset", "load", "read", "read_census", "save"],
    "ift.plotting": ["plot"],
    "ift.runtime": ["ConvergenceWarning", "set_threads"],
    "ift.spaces": [
        "DataSpace", "GLSpace", "HarmonicSpace", "HPSpace", "ProductSpace", "RGSpace", "Space",
        "Spectrum",
    ],
    "ift.field": ["Field"],
    "ift.solvers": ["SolveError"],
    "ift.operators": [
        "BandProjection", "Convolution", "Covariance", "Diagonal", "FunctionOperator",
        "HarmonicTransform", "Identity", "Interpolation", "LinearOperator", "Mask",
        "MatrixOperator", "Noise", "OnFactor", "Operator", "from_scipy", "Exposure", "Integration",
    ],
    "ift.inference": ["Posterior"],
    "ift.inference.wiener": ["WienerFilter"],
    "ift.inference.critical": ["CriticalFilter"],
    "ift.inference.lognormal": ["LogNormalFilter"],
    "ift.inference.counts": ["D3POLight"],
    "ift.operators.pointwise": ["Pointwise"],
    "ift.operators.unknowns": ["Unknown"],
    "ift.inference.likelihoods": [
        "BernoulliLikelihood", "GaussianLikelihood", "Likelihood", "NegativeBinomialLikelihood",
        "PoissonLikelihood", "StudentTLikelihood",
    ],
    "ift.inference.nonlinear": ["check_coverage", "infer", "minimize", "priors", "simulate"],
    "ift.inference.detection": [
        "Detections", "Elliptical", "Gaussian", "LogUniform", "Moffat", "RoundProfile",
        "SourceDetector", "SourceFlag", "SourceModel", "SourceProfile",
    ],
    "ift.inference.photons": ["D3PO"],
    "ift.inference.radio": ["Resolve"],
    "ift.operators.interferometer": ["Interferometer"],
    "ift.io.photons": ["read_photons"],
    "ift.io.uvfits": ["read_uvfits"],
    "ift.operators.line_of_sight": ["LineOfSight"],
    "ift.inference.resolution": ["check_resolution"],
    "ift.plotting.resolution": ["plot_resolution"],
    "ift.operators.fourier_filter": ["FourierFilter"],
    "ift.operators.joint": ["concatenate"],
    "ift.sampling": ["Mode", "NestedResult", "nested_sample"],
}  # fmt: skip
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}
__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name == "testing":
        return import_module("ift.testing")
    if name not in _HOME_OF:
        raise AttributeError(f"module 'ift' has no attribute {name!r}")
    globals()[name] = getattr(import_module(_HOME_OF[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "testing"]
