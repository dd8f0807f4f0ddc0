"""Two workers against one, a mosaic's time and memory, and the scaling to expect on 100 workers.

It needs the extra `dask`, Linux for the peak memory, and 1 GiB in the temporary folder.
"""

import argparse
import sys
import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cloudpickle
import cluster_costs
import numpy as np
from astropy.io import fits
from scipy.spatial import KDTree

import ift
from ift.cli import main as command
from ift.io.image_file import ImageFile
from ift.parallel import Spread, local_cluster

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "detection"))
from simulated import SIGMA, SPARSE, gaussians

CALL_SECONDS, CALLS, STRIP = 0.01, 1500, 2048


def sample(seconds, seed, executor, **options):
    """A normal in 4D, with the default settings and a likelihood that keeps a core busy."""

    def log_likelihood(x):
        end = time.thread_time() + seconds
        while time.thread_time() < end:
            pass
        return -0.5 * x @ x

    with warnings.catch_warnings(action="ignore", category=ift.ConvergenceWarning):
        return ift.nested_sample(
            log_likelihood, lambda u: 20 * u - 10, 4, executor=executor, rng=seed, **options
        )


def timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def likelihood_seconds(client, seed):
    sample(0, seed, client, max_calls=600)  # The workers import the library.
    return timed(lambda: sample(CALL_SECONDS, seed, client, max_calls=CALLS))


def task_overhead(client, count=400):
    with Spread(abs, client) as spread:
        return timed(lambda: list(spread.map(range(count))))[1] / count


def write_mosaic(path, side, seed):
    """The sparse survey of docs/detection.md on a larger field, written strip by strip."""
    rng = np.random.default_rng(seed)
    low, high = np.transpose([(-0.5, side - 0.5)] * 2 + [SPARSE.amplitude, SPARSE.radius])
    truth = rng.uniform(low, high, (rng.poisson(SPARSE.count * (side / SPARSE.side) ** 2), 4))
    header = fits.PrimaryHDU(np.broadcast_to(np.float32(0), (side, side))).header
    with fits.StreamingHDU(str(path), header) as stream:
        for top in range(0, side, STRIP):
            shape = min(STRIP, side - top), side
            near = truth[np.abs(truth[:, 1] - top - shape[0] / 2) < shape[0] / 2 + 50]
            strip = SIGMA * rng.standard_normal(shape, np.float32)
            strip += gaussians(shape, near - [0, top, 0, 0])
            stream.write(strip)
    return truth


def peak_gib():
    """Not getrusage, which counts the process that started this one."""
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 2**20


def mosaic(client, side, seed, by_command):
    with tempfile.TemporaryDirectory() as name:
        path = Path(name) / "mosaic.fits"
        truth = write_mosaic(path, side, seed)

        def catalogue():
            if not by_command:
                detector = SPARSE._replace(side=side).detector()
                return detector.tiled_catalog(ImageFile(path), seed, executor=client)
            from astropy.table import Table

            words = [path, "-o", name, "--tile", 2048, "--scheduler", client.scheduler.address]
            command(["detect", *map(str, words)], standalone_mode=False)
            return Table.read(Path(name) / "catalog.ecsv")

        with cluster_costs.recorded() as costs:
            table, seconds = timed(catalogue)
    places = np.column_stack([table["x"], table["y"]])
    doubles = len(KDTree(places).query_pairs(0.5))
    peak = max(client.run(peak_gib).values())
    print(
        f"| {side}² mosaic{', `ift detect`' * by_command} | 2 | {seconds:.0f} | {peak:.2f} GiB a "
        f"worker; {len(table):,} rows for {len(truth):,} sources, {doubles} doubled |"
    )
    return costs


def wiener_costs(seed):
    space = ift.RGSpace((512, 512), periodic=True)
    S = ift.Covariance(space, lambda k: 0.01 * (1 + (k / 4) ** 2) ** -1.5)
    y, x = space.coordinates()
    R = ift.Mask(space, np.hypot(x % 0.2 - 0.1, y % 0.2 - 0.1) > 0.05)
    N = ift.Noise(R.target, 0.1)
    data = R(S.sample(seed)) + N.sample(seed + 1)
    with ThreadPoolExecutor(1) as pool, cluster_costs.recorded() as costs:
        assert ift.WienerFilter(R, N, S, executor=pool).posterior(data, seed).std.values.all()
    return costs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--side", type=int, default=16384, help="of the mosaic")
    parser.add_argument("--command", action="store_true", help="`ift detect`, estimating all")
    given = parser.parse_args()
    ift.set_threads(1)
    cloudpickle.register_pickle_by_value(cluster_costs)

    print("| Job | Dask workers | Seconds | Result |\n|---|---|---|---|")
    with local_cluster(1) as client:
        first, one = likelihood_seconds(client, given.seed)
    job = f"{first.n_calls:,} likelihood calls of 10 ms"
    print(f"| {job} | 1 | {one:.1f} | |")
    with local_cluster(2) as client:
        second, two = likelihood_seconds(client, given.seed)
        assert first.log_z == second.log_z
        print(f"| {job} | 2 | {two:.1f} | {one / two:.2f}× as fast |")
        overhead = task_overhead(client)
        jobs = {f"{given.side}² mosaic": mosaic(client, given.side, given.seed, given.command)}

    for seconds in (CALL_SECONDS, 1.0):
        # The batches are those of 100 workers, and each call is charged without being waited for.
        charge = cluster_costs.recorded(lambda piece, _, each=seconds: each * len(piece))
        with ThreadPoolExecutor(100) as pool, charge as costs:
            sample(0, given.seed, pool)
        jobs[f"Nested sampling, {seconds:g} s a call"] = costs
    jobs["`std` of a 512² Wiener filter"] = wiener_costs(given.seed)

    print(f"\nDask takes {1e3 * overhead:.1f} ms for each task.\n")
    print("| Job | Tasks in rounds | CPU a task | Constants a worker | Bytes a task ", end="")
    print("| Bytes for 100 workers | Undivided CPU | Expected on 100 |\n" + "|---" * 8 + "|")
    for name, costs in jobs.items():
        print(costs.row(name, overhead))


if __name__ == "__main__":
    main()
