"""Files: tables, FITS images, HEALPix maps and arrays in; maps and results out."""

from ift.io.census import read_census
from ift.io.dataset import Dataset
from ift.io.reading import read
from ift.io.saving import load, save

__all__ = ["Dataset", "load", "read", "read_census", "save"]
