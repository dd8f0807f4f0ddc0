"""What every layer shares: array and seed types, threads, progress bars, the warning."""

import os
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Seed: TypeAlias = int | np.random.Generator | None

# Below this many elements, waking a second thread costs more than it saves.
_THREADED_SIZE = 1 << 15
_threads = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class ConvergenceWarning(UserWarning):
    """An estimator or sampler stopped before it converged."""


def set_threads(count: int) -> None:
    """Use `count` threads for transforms and linear algebra (default: the cores we may use)."""
    from threadpoolctl import threadpool_limits

    global _threads
    if count < 1:
        raise ValueError(f"the number of threads must be at least 1, not {count}")
    _threads = count
    threadpool_limits(count)


def threads_for(size: int) -> int:
    """How many threads a job on `size` elements should use."""
    return _threads if size >= _THREADED_SIZE else 1


def progress_bar(description: str, total: float | None = None, *, show: bool = True) -> Any:
    """A tqdm bar that appears only on a terminal, and only once the work has taken a second."""
    from tqdm import tqdm

    return tqdm(desc=description, total=total, delay=1, leave=False, disable=None if show else True)
