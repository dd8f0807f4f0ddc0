"""Spaces: immutable values that own cell volumes, distances and harmonic transforms."""

from ift.spaces.base import HarmonicSpace, Space, require_same
from ift.spaces.data import DataSpace
from ift.spaces.grid import FourierSpace, RGSpace
from ift.spaces.named import NamedSpace
from ift.spaces.product import ProductSpace
from ift.spaces.spectrum import Spectrum
from ift.spaces.sphere import GLSpace, HPSpace, LMSpace

__all__ = [
    "DataSpace",
    "FourierSpace",
    "GLSpace",
    "HPSpace",
    "HarmonicSpace",
    "LMSpace",
    "NamedSpace",
    "ProductSpace",
    "RGSpace",
    "Space",
    "Spectrum",
    "require_same",
]
