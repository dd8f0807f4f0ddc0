"""What runs on a worker: it keeps the functions that it was sent, and calls them on pieces."""

import os
import pickle
import secrets
import threading
from typing import Any, NamedTuple

from ift.runtime import become_worker

# An executor gives no way to tell each worker that a job is over, so old jobs are pushed out.
_KEPT_JOBS = 2
_NONCE = secrets.token_hex(8)
_functions: dict[str, Any] = {}
_lock = threading.Lock()
parcels: dict[str, bytes] = {}
"""Pickled functions that an engine has delivered ahead of their tasks."""


class Task(NamedTuple):
    job: str
    sender: str
    number: int
    """Counts the tasks of a job, so that no engine takes two of them for the same."""
    parcel: bytes | None
    piece: Any


class Lacking(NamedTuple):
    """The answer of a worker that has not got the job's function."""

    worker: str


def process_name() -> str:
    # Forked processes share the nonce, and processes on different machines may share an id.
    return f"{_NONCE}-{os.getpid()}"


def run(task: Task) -> bytes | Lacking:
    """The pickled result of the job's function on the task's piece."""
    from ift.parallel.packing import packed

    if task.sender != process_name():
        become_worker()
    with _lock:
        function = _functions.pop(task.job, None)
        if function is None:
            parcel = task.parcel or parcels.get(task.job)
            if parcel is None:
                return Lacking(process_name())
            function = pickle.loads(parcel)
        _functions[task.job] = function
        for job in list(_functions)[:-_KEPT_JOBS]:
            _functions.pop(job, None)  # `forget` may have come first.
    return packed(function(task.piece))


def forget(job: str) -> None:
    parcels.pop(job, None)
    _functions.pop(job, None)
