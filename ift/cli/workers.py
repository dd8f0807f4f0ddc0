"""--workers and --scheduler, for the commands whose work divides."""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import click

from ift.cli.messages import say


class Cluster(NamedTuple):
    workers: int | None
    scheduler: str | None

    @property
    def is_wanted(self) -> bool:
        return self != (None, None)

    def executor(self) -> AbstractContextManager[Any]:
        """Starts or joins the cluster for one block. Without one, the block gets None."""
        from ift.parallel import local_cluster, running_cluster

        if self.workers is not None:
            say(f"Starting {self.workers} worker{'s' * (self.workers > 1)} on this machine")
            return local_cluster(self.workers)
        return nullcontext() if self.scheduler is None else running_cluster(self.scheduler)


def cluster_options(command: Callable[..., None]) -> Callable[..., None]:
    """The command gets both options as its argument `cluster`."""

    @click.option(
        "--workers",
        type=click.IntRange(1, 1024),
        metavar="N",
        help="Start N Dask workers on this machine. The result stays the same.",
    )
    @click.option(
        "--scheduler", metavar="ADDRESS", help="Use the running Dask cluster at tcp://HOST:PORT."
    )
    @functools.wraps(command)
    def with_cluster(workers: int | None, scheduler: str | None, **others: Any) -> None:
        if workers is not None and scheduler is not None:
            raise click.UsageError("give --workers or --scheduler, not both")
        command(cluster=Cluster(workers, scheduler), **others)

    return with_cluster
