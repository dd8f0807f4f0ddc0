"""Real Dask and MPI workers on loopback, against the result of one process."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import divided_work
import numpy as np
import pytest
from click.testing import CliRunner

import ift
from ift.cli import main
from ift.parallel import Spread, local_cluster, worker


def needs(module):
    """Skips without an extra, unless the engines are required, as they are in CI."""
    if os.environ.get("IFT_TEST_ENGINES"):
        return __import__(module)
    return pytest.importorskip(module)


@pytest.fixture(scope="module")
def client():
    needs("distributed")
    with local_cluster(2) as started:
        yield started


@pytest.fixture(scope="module")
def alone():
    return divided_work.results(None)


def run(*words):
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


def test_dask_gives_the_result_of_one_process(client, alone):
    import cloudpickle

    cloudpickle.register_pickle_by_value(divided_work)
    divided_work.assert_same(divided_work.results(client.get_executor()), alone)
    done = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert len(done) == 2
    assert min(done.values()) > 5


def test_our_cluster_listens_on_loopback_alone(client):
    import psutil

    # The scheduler and the nannies are in this process.
    processes = [psutil.Process(), *map(psutil.Process, client.run(os.getpid).values())]
    for process in processes:
        sockets = [s for s in process.net_connections("inet") if s.status in ("LISTEN", "NONE")]
        assert sockets
        assert {s.laddr.ip for s in sockets} == {"127.0.0.1"}
    assert client.cluster.scheduler.http_application.applications[1:] == []


def test_detect_writes_the_same_catalogue_on_a_running_cluster(client, tmp_path):
    star = 9 * np.exp(-np.sum((np.indices((70, 70)) - 35) ** 2, axis=0) / 8)
    np.save(tmp_path / "star.npy", np.random.default_rng(0).normal(star))
    words = "detect", tmp_path / "star.npy", "--tile", 40, "--radius", 1, 3, "-o"
    assert "Found 1 sources" in run(*words, tmp_path / "a").output
    assert run(*words, tmp_path / "b", "--scheduler", client.scheduler.address).exit_code == 0
    first, second = ((tmp_path / name / "catalog.ecsv").read_bytes() for name in "ab")
    assert first == second


@pytest.mark.parametrize("command", ["census", "reconstruct"])
def test_a_command_still_has_its_cluster_when_it_writes(command, client, tmp_path, monkeypatch):
    """That is when it draws its samples."""
    workers = []

    def write_result(folder, posterior, *others):
        workers.append(len(getattr(posterior, "log", posterior)._executor.nthreads()))

    monkeypatch.setattr(sys.modules[f"ift.cli.{command}"], "write_result", write_result)
    np.save(tmp_path / "a.npy", np.random.default_rng(0).poisson(5, 40))
    run(command, tmp_path / "a.npy", "-o", tmp_path, "--scheduler", client.scheduler.address)
    assert workers == [2]


def test_a_dask_worker_that_is_killed_in_mid_run_loses_nothing(client, tmp_path):
    table, marker = np.random.default_rng(0).normal(size=50_000), tmp_path / "killed"
    ours = set(client.run(os.getpid).values())

    def log_likelihood(x):
        if np.hypot(*x) < 0.5 and os.getpid() == min(ours) and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return -0.5 * np.sum((x - table[:2]) ** 2)

    def sample(executor):
        options = {"n_live": 100, "precision": None, "rng": 1, "executor": executor}
        return ift.nested_sample(log_likelihood, lambda u: 40 * u - 20, 2, **options)

    found, wanted = sample(client), sample(None)
    assert marker.exists()
    assert (found.log_z, found.n_calls) == (wanted.log_z, wanted.n_calls)
    np.testing.assert_array_equal(found.samples, wanted.samples)


def test_dask_hands_constants_to_each_worker_once_also_to_a_restarted_one(client, monkeypatch):
    table, sent = np.arange(50_000), []
    monkeypatch.setattr(Spread, "_is_due", lambda *_: sent.append("again") or True)
    client.wait_for_workers(2, timeout=120)
    with Spread(lambda i: (time.sleep(0.02), table[i], os.getpid())[1:], client) as spread:
        before = {process for _, process in spread.map(range(16))}
        client.restart_workers(list(client.nthreads())[:1], timeout=120)
        client.wait_for_workers(2, timeout=120)
        values, after = zip(*spread.map(range(32)), strict=True)
    assert list(values) == list(range(32))
    assert set(after) - before
    assert not sent
    assert not any(client.run(lambda: len(worker.parcels)).values())


def test_the_workers_option_starts_a_cluster_and_ends_it(tmp_path):
    needs("distributed")
    import psutil

    def children():
        return {p.pid for p in psutil.Process().children() if "spawn_main" in str(p.cmdline())}

    np.save(tmp_path / "empty.npy", np.random.default_rng(0).standard_normal((40, 70)))
    before = children()
    result = run("detect", tmp_path / "empty.npy", "-o", tmp_path, "--tile", 40, "--workers", 1)
    assert "Starting 1 worker " in result.output
    assert json.loads((tmp_path / "summary.json").read_text())["sources"] == 0
    assert children() <= before


def test_mistaken_cluster_options_are_named(tmp_path, monkeypatch):
    np.save(tmp_path / "a.npy", np.arange(9.0) ** 2)
    words = "reconstruct", tmp_path / "a.npy", "-o", tmp_path / "out"
    assert "not both" in run(*words, "--workers", 2, "--scheduler", "x").output
    assert "address is empty" in run(*words, "--scheduler", "").output
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "distributed", None)
        assert '".[dask]"' in run(*words, "--workers", 2).output
    needs("distributed")
    monkeypatch.setattr("ift.parallel.dask._CONNECT_SECONDS", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        result = run(*words, "--scheduler", f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
    assert "no Dask scheduler answers" in result.output
    assert not (tmp_path / "out").exists()


def test_mpi_gives_the_result_of_one_process(alone, tmp_path):
    needs("mpi4py")
    folders = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    launcher = shutil.which("mpiexec", path=folders)
    if not (launcher or os.environ.get("IFT_TEST_ENGINES")):
        pytest.skip("there is no mpiexec")
    # MPICH's settings for one machine: start on loopback, and talk through shared memory.
    settings = {"HYDRA_IFACE": "lo", "UCX_TLS": "self,sm", "FI_PROVIDER": "shm"}
    script = "-m", "mpi4py.futures", divided_work.__file__, tmp_path / "found.npz"
    words = [launcher, "-n", "3", sys.executable, *script]
    subprocess.run(words, env=os.environ | settings | {"MPIEXEC_TIMEOUT": "300"}, check=True)
    found = dict(np.load(tmp_path / "found.npz"))
    assert found.pop("ranks").tolist() == [1, 2]
    divided_work.assert_same(found, alone)
