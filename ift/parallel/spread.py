"""One function on many pieces. The function, with all that it holds, goes to each worker once."""

import pickle
import secrets
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from itertools import islice
from typing import Any, Self

import numpy as np

from ift.parallel import dask, worker
from ift.runtime import Seed

type Executor = Any
"""A `concurrent.futures.Executor`, a Dask `Client`, a pool with an ordered `map`, or None."""

# A function under this many bytes goes with every task, which is quicker than asking who has it.
_SMALL = 1 << 14
_GUESSED_WORKERS = 64
# So many pieces may be under way for each worker, and at least so many in all.
_AHEAD, _LEAST_AHEAD = 4, 32


def checked_executor(executor: Executor) -> Executor:
    if executor is None or hasattr(executor, "submit") or hasattr(executor, "map"):
        return executor
    raise TypeError(f"executor takes a concurrent.futures.Executor or None, not {executor!r}")


def seeded[Piece](pieces: Iterable[Piece], rng: np.random.Generator) -> list[tuple[Piece, Seed]]:
    """Each piece with a seed of its own, so that its result does not depend on who computes it."""
    pieces = list(pieces)
    return list(zip(pieces, rng.integers(2**63, size=len(pieces)).tolist(), strict=True))


class Spread[Piece, Result]:
    """In `with Spread(function, executor) as spread`, `spread.map(pieces)` is `map(function, …)`.

    Without an executor, that is all that it is.
    """

    def __init__(self, function: Callable[[Piece], Result], executor: Executor) -> None:
        self.function, self._client = function, dask.client_of(checked_executor(executor))
        is_client = executor is not None and executor is self._client
        self._executor = executor.get_executor(pure=False) if is_client else executor
        self._job, self._parcel, self._count = "", b"", 0
        self._supplied: dict[str, int] = {}
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._cleanup.close()

    @property
    def workers(self) -> int:
        """How many pieces can run at once, or a generous guess."""
        if self._executor is None:
            return 1
        if self._client is not None:
            return max(sum(self._client.nthreads().values()), 1)
        known = (getattr(self._executor, name, 0) for name in ("num_workers", "_max_workers"))
        return next(filter(None, known), _GUESSED_WORKERS)

    def map(self, pieces: Iterable[Piece]) -> Iterator[Result]:
        """The results in order. Pieces are taken only a little ahead of them."""
        if self._executor is None:
            return map(self.function, pieces)
        if not hasattr(self._executor, "submit"):
            tasks = [self._task(piece, True) for piece in pieces]
            return map(pickle.loads, self._executor.map(worker.run, tasks))
        return self._submitted(iter(pieces))

    def _submitted(self, pieces: Iterator[Piece]) -> Iterator[Result]:
        ahead = max(_AHEAD * self.workers, _LEAST_AHEAD)
        queue: deque[list[Result]] = deque()  # Each is empty until its result has come.
        running: dict[Future[Any], tuple[list[Result], Piece, int]] = {}
        shares_memory = isinstance(self._executor, ThreadPoolExecutor)

        def submit(slot: list[Result], piece: Piece, with_parcel: bool = False) -> None:
            if shares_memory:
                future = self._executor.submit(self.function, piece)
            else:
                future = self._executor.submit(worker.run, self._task(piece, with_parcel))
            running[future] = slot, piece, self._count

        try:
            while True:
                for piece in islice(pieces, ahead - len(queue)):
                    queue.append([])
                    submit(queue[-1], piece)
                if not queue:
                    return
                if queue[0]:
                    yield queue.popleft().pop()
                    continue
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    (slot, piece, number), answer = running.pop(future), future.result()
                    if isinstance(answer, worker.Lacking):
                        submit(slot, piece, self._is_due(answer.worker, number))
                    else:
                        slot.append(answer if shares_memory else pickle.loads(answer))
        finally:
            for future in running:
                future.cancel()

    def _is_due(self, name: str, number: int) -> bool:
        """Whether to send the parcel for a worker that lacked it at the task of this `number`.

        A task cannot be addressed, but a worker that turns tasks down is idle, and takes the next.
        """
        if number < self._supplied.get(name, 0):
            return False  # One was sent after that task, and is on its way.
        self._supplied[name] = self._count + 1
        return True

    def _task(self, piece: Piece, with_parcel: bool) -> worker.Task:
        if not self._parcel:
            self._pack()
        self._count += 1
        parcel = self._parcel if with_parcel or len(self._parcel) < _SMALL else None
        return worker.Task(self._job, worker.process_name(), self._count, parcel, piece)

    def _pack(self) -> None:
        from ift.parallel.packing import packed

        try:
            self._job, self._parcel = secrets.token_hex(16), packed(self.function)
        except (TypeError, pickle.PicklingError) as error:
            raise TypeError(
                f"the work cannot be sent to other processes ({error}). Let your functions open "
                "their own files and connections, or use a ThreadPoolExecutor"
            ) from error
        if self._client is not None and len(self._parcel) >= _SMALL:
            self._cleanup.enter_context(dask.delivered(self._client, self._job, self._parcel))
