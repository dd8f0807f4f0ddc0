"""A multimodal nested sampler that works on whole batches of points."""

from ift.sampling.result import Mode, NestedResult
from ift.sampling.sampler import nested_sample

__all__ = ["Mode", "NestedResult", "nested_sample"]
