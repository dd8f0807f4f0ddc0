"""Dask as an engine: starting or joining a cluster, and handing each worker a job's function."""

import logging
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

LOOPBACK = "127.0.0.1"
_CONNECT_SECONDS = 10


@contextmanager
def local_cluster(workers: int) -> Iterator[Any]:
    """A Dask client of `workers` new processes, which listen on loopback alone."""
    if workers < 1:
        raise ValueError(f"a cluster needs at least 1 worker, not {workers}")
    distributed = _distributed()
    # Dask serves its health pages even without a dashboard, so they too need an address.
    pages = {"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}
    with (
        tempfile.TemporaryDirectory(prefix="ift-", ignore_cleanup_errors=True) as folder,
        distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=True,
            host=LOOPBACK,
            protocol="tcp://",
            scheduler_port=0,
            dashboard_address=None,
            scheduler_kwargs=pages,
            memory_limit=0,  # A worker holds nothing that it could spill, so a pause would not end.
            local_directory=folder,
            silence_logs=logging.CRITICAL,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@contextmanager
def running_cluster(address: str) -> Iterator[Any]:
    """A Dask client of the scheduler at `address`, such as tcp://127.0.0.1:8786."""
    if not address.strip():
        # Dask would start a cluster of its own.
        raise ValueError("the scheduler's address is empty")
    try:
        client = _distributed().Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConnectionError(f"no Dask scheduler answers at {address} ({error})") from error
    with client:
        if not client.nthreads():
            warnings.warn(f"{address} has no workers yet, so the work waits for one", stacklevel=3)
        yield client


def client_of(executor: Any) -> Any:
    """The Dask client that `executor` is or belongs to, if any."""
    if (distributed := sys.modules.get("distributed")) is None:
        return None
    client = getattr(executor, "_client", executor)
    return client if isinstance(client, distributed.Client) else None


@contextmanager
def delivered(client: Any, job: str, parcel: bytes) -> Iterator[None]:
    """Within this block the scheduler gives `parcel` to every worker, also to one that joins."""
    from ift.parallel.dask_plugin import Delivery

    # A worker that dies just now breaks the broadcast. Whoever is left out will ask for the parcel.
    with suppress(OSError):
        client.register_plugin(Delivery(job, parcel), name=job)
    try:
        yield
    finally:
        with suppress(OSError, KeyError, ValueError):
            client.unregister_worker_plugin(job)


def _distributed() -> Any:
    try:
        import distributed
    except ImportError as error:
        raise RuntimeError(
            'Dask is not installed: run pip install ".[dask]" in the folder of ift'
        ) from error
    return distributed
