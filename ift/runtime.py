"""What every layer shares: array and seed types, threads, progress bars, the warning."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Seed = int | np.random.Generator | None

# Below this many elements, waking a second thread costs more than it saves.
_THREADED_SIZE, _THREADED_MATRIX = 1 << 15, 1 << 21
_threads = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_is_worker = False
_this_thread = threading.local()

# Until a large block has once been freed, glibc hands all but the smallest arrays back to the
# system, and small solves spend a third of their time on page faults. This one is never touched.
np.empty(30 << 20, np.uint8)


class ConvergenceWarning(UserWarning):
    """An estimator or sampler stopped before it converged."""


def set_threads(count: int) -> None:
    """Use `count` threads for transforms and linear algebra (default: the cores we may use)."""
    from ducc0.misc import resize_thread_pool, thread_pool_size
    from threadpoolctl import threadpool_limits

    global _threads
    if count < 1:
        raise ValueError(f"the number of threads must be at least 1, not {count}")
    _threads = count
    threadpool_limits(count)
    # The pool is shared with other libraries, which may have shrunk it or be using it now.
    if thread_pool_size() < count:
        resize_thread_pool(count)


def become_worker() -> None:
    """This process is one of many, with a core each, and the terminal is not its own."""
    global _is_worker
    if not _is_worker:
        _is_worker = True
        _blas_libraries()
        set_threads(1)


def threads_for(size: int) -> int:
    """How many threads a job on `size` elements should use."""
    is_alone = not getattr(_this_thread, "has_company", False)
    return _threads if size >= _THREADED_SIZE and is_alone else 1


def in_threads[T](
    function: Callable[[Any], T], jobs: Iterable[Any], size: int = _THREADED_SIZE
) -> list[T]:
    """An ordered map of large array operations, with the threads for a whole job of this `size`."""
    jobs = list(jobs)
    threads = min(threads_for(size), len(jobs))
    if threads <= 1:
        return [function(job) for job in jobs]
    results: list[Any] = [None] * len(jobs)
    # One queue for all threads costs far less than a future for each job.
    queue = deque(enumerate(jobs))

    def work() -> None:
        _this_thread.has_company = True
        try:
            while (job := _next_of(queue)) is not None:
                results[job[0]] = function(job[1])
        finally:
            _this_thread.has_company = False
            queue.clear()

    with ThreadPoolExecutor(threads - 1) as pool:
        others = [pool.submit(work) for _ in range(threads - 1)]
        work()
    for other in others:
        other.result()
    return results


def _next_of[T](queue: deque[T]) -> T | None:
    try:
        return queue.popleft()
    except IndexError:
        return None


@contextmanager
def blas_threads(size: int = 0) -> Iterator[None]:
    """Within this block, BLAS gets all threads only for matrices with many entries.

    After each small product its idle threads spin, and take the cores from the transforms.
    """
    libraries = _blas_libraries()
    before = [library.get_num_threads() for library in libraries]
    for library in libraries:
        library.set_num_threads(_threads if size >= _THREADED_MATRIX else 1)
    try:
        yield
    finally:
        for library, count in zip(libraries, before, strict=True):
            library.set_num_threads(count)


@cache
def _blas_libraries() -> Any:
    # SciPy brings a BLAS of its own, which has to be loaded to be found.
    import scipy.linalg  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


def progress_bar(description: str, total: float | None = None, *, show: bool = True) -> Any:
    """A tqdm bar that appears only on a terminal, and only once the work has taken a second."""
    from tqdm import tqdm

    show = show and not _is_worker
    return tqdm(desc=description, total=total, delay=1, leave=False, disable=None if show else True)
