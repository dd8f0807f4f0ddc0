"""D³PO: photon counts, denoised, deconvolved and decomposed into diffuse flux and points."""

from ift.inference.photons.d3po import D3PO
from ift.inference.photons.result import PhotonPosterior

__all__ = ["D3PO", "PhotonPosterior"]
