"""What every row of the speed table shares: the clock, the memory gauge and the time limit."""

import ctypes
import gc
import signal
import time
from pathlib import Path
from typing import NamedTuple

# Jobs shorter than this are repeated for as long, and their best time counts.
REPEAT_SECONDS = 1.0


class Timing(NamedTuple):
    program: str
    seconds: float
    megabytes: float
    """The peak of the process's memory, over what it held before."""
    result: str = ""
    compile_seconds: float = 0.0
    finished: bool = True
    """Whether the job reached the accuracy. If not, `seconds` is a lower bound."""


class Row(NamedTuple):
    task: str
    case: str
    ours: Timing
    peer: Timing | None = None


def allowed(ours, limits):
    """The seconds that a peer may take, for limits of (times ours, seconds)."""
    return min(limits[0] * ours.seconds, limits[1])


def measured(job):
    """The result of `job`, its seconds and its megabytes."""
    before, seconds = _reset_peak(), []
    while sum(seconds) < REPEAT_SECONDS and len(seconds) < 50:
        start = time.perf_counter()
        result = job()
        seconds.append(time.perf_counter() - start)
    return result, min(seconds), _megabytes("VmHWM") - before


def fastest(peers, limit):
    """The timing of the fastest of `peers`, a dict of functions that give a text of their result.

    Each is stopped after `limit` seconds, or once it is slower than one before it. JAX's
    compilation is left out of both the time and the limit.
    """
    best = None
    for program, job in peers.items():
        timing = _limited(program, job, best.seconds if best and best.finished else limit)
        best = timing if best is None or timing.finished else best
    return best


class _OutOfTime(BaseException):
    """Not an Exception, so that no peer takes it for one of its own."""


def _limited(program, job, limit):
    import jax

    compiling = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, seconds, **_: compiling.append(seconds * ("backend_compile" in event))
    )

    def spent():
        return time.perf_counter() - start - sum(compiling)

    def check(*_):
        if spent() > limit:
            raise _OutOfTime

    before, start = _reset_peak(), time.perf_counter()
    signal.signal(signal.SIGALRM, check)
    signal.setitimer(signal.ITIMER_REAL, limit, 0.5)
    try:
        result, finished = job(), True
    except _OutOfTime:
        result, finished = "", False
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return Timing(program, spent(), _megabytes("VmHWM") - before, result, sum(compiling), finished)


def _reset_peak():
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return _megabytes("VmRSS")


def _megabytes(key):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(key)) / 1024
