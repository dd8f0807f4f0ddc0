"""The one class that needs Dask in order to be defined."""

from typing import Any

from distributed import WorkerPlugin

from ift.parallel.worker import forget, parcels


class Delivery(WorkerPlugin):
    """Leaves a job's pickled function on a worker, until the job is over."""

    def __init__(self, job: str, parcel: bytes) -> None:
        self.job, self.parcel = job, parcel

    def setup(self, worker: Any) -> None:
        parcels[self.job] = self.parcel

    def teardown(self, worker: Any) -> None:
        forget(self.job)
