"""Records what a job sends and computes, and works out from that its time on many workers."""

import math
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from unittest.mock import patch

import numpy as np

from ift.parallel import Spread
from ift.parallel.packing import packed

BYTES_PER_SECOND = 1e9


@dataclass
class Costs:
    rounds: list = field(default_factory=list)
    """For each round of tasks that must end before the next: (CPU seconds, bytes) of each task."""
    constants: int = 0
    """Bytes that go to each worker once."""
    serial: float = 0.0
    """CPU seconds of the calling thread."""

    def seconds(self, workers, task_overhead):
        """Tasks run in waves, while the scheduler and the caller's link take one at a time."""
        total = self.serial + workers * self.constants / BYTES_PER_SECOND
        for seconds, sizes in map(np.transpose, self.rounds):
            waves = math.ceil(len(seconds) / workers) * seconds.mean()
            total += waves + len(seconds) * task_overhead + sizes.sum() / BYTES_PER_SECOND
        return total

    def row(self, name, task_overhead):
        seconds, sizes = np.concatenate(self.rounds).T
        alone, many = self.serial + seconds.sum(), self.seconds(100, task_overhead)
        return (
            f"| {name} | {len(seconds):,} in {len(self.rounds)} | {seconds.mean():.2g} s "
            f"| {self.constants / 1e3:,.0f} kB | {sizes.mean() / 1e3:,.1f} kB "
            f"| {(100 * self.constants + sizes.sum()) / 1e6:,.0f} MB "
            f"| {self.serial:.1f} of {alone:.0f} s | {alone / many:.1f}× |"
        )


def _timed(function, piece):
    start = time.thread_time()
    return function(piece), time.thread_time() - start


@contextmanager
def recorded(seconds_of=lambda piece, measured: measured):
    """Yields the `Costs` of all work that is spread within the block."""
    costs, plain_map, sizing = Costs(), Spread.map, []

    def size(thing):
        start = time.thread_time()
        length = len(packed(thing))
        sizing.append(time.thread_time() - start)
        return length

    def recording_map(spread, pieces):
        if getattr(spread.function, "func", None) is not _timed:
            costs.constants += size(spread.function)
            spread.function = partial(_timed, spread.function)
        pieces = list(pieces)
        costs.rounds.append([])
        for piece, (result, seconds) in zip(pieces, plain_map(spread, pieces), strict=True):
            costs.rounds[-1].append((seconds_of(piece, seconds), size(piece) + size(result)))
            yield result

    start = time.thread_time()
    with patch.object(Spread, "map", recording_map):
        yield costs
    costs.serial = time.thread_time() - start - sum(sizing)
