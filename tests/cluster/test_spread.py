"""The one mechanism, on the executors of the standard library."""

import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
import time
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from itertools import count, islice

import divided_work
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ift
from ift.parallel import Spread, worker
from ift.parallel.packing import packed


class Pretend(Executor):
    """Runs each task at once, on the worker whose turn it is. A new name is a restarted worker."""

    def __init__(self, turns):
        self.turns, self.memories, self.parcels, self.tasks = iter(turns), {}, 0, 0

    def submit(self, function, task):
        name, future = next(self.turns), Future()
        self.parcels, self.tasks = self.parcels + bool(task.parcel), self.tasks + 1
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(worker, "_functions", self.memories.setdefault(name, {}))
            patch.setattr(worker, "process_name", lambda: name)
            patch.setattr(worker, "become_worker", lambda: None)
            future.set_result(function(pickle.loads(pickle.dumps(task))))
        return future


class Counting(ProcessPoolExecutor):
    parcels = 0

    def submit(self, function, task):
        self.parcels += bool(task.parcel)
        return super().submit(function, task)


def look_up(size=10_000):
    table = np.arange(size) ** 2
    return lambda index: table[index]


@given(st.lists(st.integers(0, 5), min_size=1), st.integers(0, 40))
def test_any_order_of_workers_gives_the_results_in_order(turns, pieces):
    executor = Pretend(str(turns[i % len(turns)]) for i in count())
    with Spread(look_up(), executor) as spread:
        assert list(spread.map(range(pieces))) == [i**2 for i in range(pieces)]


def test_workers_that_last_for_one_task_still_finish():
    executor = Pretend(map(str, count()))
    with Spread(look_up(), executor) as spread:
        assert list(spread.map(range(5))) == [0, 1, 4, 9, 16]
    assert executor.tasks == 10


def test_a_restarted_worker_gets_the_constants_again_and_only_then():
    executor = Pretend("first" if i < 30 else "restarted" for i in count())
    with Spread(look_up(), executor) as spread:
        assert [list(spread.map([i, i])) for i in range(50)] == [[i**2] * 2 for i in range(50)]
    assert executor.parcels == 2


def test_real_processes_get_large_constants_about_once():
    table = look_up()
    with Counting(2) as pool:
        with Spread(lambda i: (time.sleep(0.01), table(i), os.getpid())[1:], pool) as spread:
            values, processes = np.transpose(list(spread.map(range(100))))
        # A parcel cannot be addressed, so one may reach a worker that has it.
        assert 2 <= pool.parcels <= 6
    assert values.tolist() == [i**2 for i in range(100)]
    assert len(set(processes) - {os.getpid()}) == 2


def test_a_huge_grid_travels_as_a_few_bytes():
    space = ift.RGSpace((4096, 4096), 0.5)
    parcel = packed((space, space.weights, np.broadcast_to(np.arange(3.0), (10**6, 3))))
    assert len(parcel) < 2000
    back, weights, rows = pickle.loads(parcel)
    assert (back, weights.shape, weights[-1, -1]) == (space, space.shape, 0.25)
    assert (rows.shape, rows[-1].tolist()) == ((10**6, 3), [0, 1, 2])


def test_a_pool_with_only_a_map_serves():
    with multiprocessing.Pool(2) as pool, Spread(look_up(), pool) as spread:
        assert list(spread.map(range(4))) == [0, 1, 4, 9]


def test_pieces_are_taken_only_a_little_ahead():
    pieces = count()
    with ThreadPoolExecutor(2) as pool, Spread(abs, pool) as spread:
        assert list(islice(spread.map(pieces), 3)) == [0, 1, 2]
    assert next(pieces) < 40


def test_mistakes_are_named():
    lock = threading.Lock()
    with ProcessPoolExecutor(1) as pool:
        with Spread(lambda x: 1 / x, pool) as spread, pytest.raises(ZeroDivisionError):
            list(spread.map([1, 0]))
        with Spread(lambda x: lock, pool) as spread, pytest.raises(TypeError, match="be sent"):
            list(spread.map([1]))
    with pytest.raises(TypeError, match="executor takes"):
        ift.WienerFilter(*divided_work.holed_map(8), executor=4)


def test_the_default_starts_and_loads_nothing():
    script = """
import multiprocessing, sys, ift
ift.nested_sample(lambda x: -x[0] ** 2, lambda u: u, 1, n_live=30, precision=None, rng=0)
ift.WienerFilter, ift.SourceDetector
assert not {"cloudpickle", "dask", "distributed", "mpi4py"} & set(sys.modules)
assert not multiprocessing.active_children()
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


def test_threads_give_the_result_of_one_process():
    with ThreadPoolExecutor(3) as pool:
        found = divided_work.results(pool, [divided_work.wiener])
    divided_work.assert_same(found, divided_work.results(None, [divided_work.wiener]))


@pytest.mark.filterwarnings("ignore:the fit did not converge", "ignore:the best field misses")
@pytest.mark.parametrize("name", ["CriticalFilter", "LogNormalFilter", "D3POLight"])
def test_fitted_posteriors_use_the_executor_and_do_not_depend_on_it(name):
    R, _, S = divided_work.holed_map()
    data = np.random.default_rng(0).poisson(4 * np.exp(R(S.sample(1)).values))
    options = {"max_iterations": 1, "roughness": 3.0, "peaks": False}
    arguments = (R,) if name == "D3POLight" else (R, ift.Noise(R.target, 2.0))

    def parts(executor):
        estimator = getattr(ift, name)(*arguments, executor=executor, **options)
        posterior = estimator.posterior(data, rng=2)
        return {"samples": posterior.samples(30).values, "std": posterior.std.values}

    with Counting(2) as pool:
        divided_work.assert_same(parts(pool), parts(None))
    assert pool.parcels >= 2
