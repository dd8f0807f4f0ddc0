"""Work that divides into pieces, done here or on any `concurrent.futures.Executor`."""

from ift.parallel.dask import local_cluster, running_cluster
from ift.parallel.spread import Executor, Spread, checked_executor, seeded

__all__ = ["Executor", "Spread", "checked_executor", "local_cluster", "running_cluster", "seeded"]
