"""Every kind of work that divides, as numbers that must not depend on who computes them.

As a script, it saves these numbers as MPI workers find them.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np

import ift


def gaussian_parts(posterior, samples):
    return {
        "std": posterior.std.values,
        "samples": posterior.samples(samples).values,
        "evidence": np.array([posterior.log_evidence, posterior.log_evidence_error]),
    }


def holed_map(side=104):
    """Large enough for several batches of samples and of probes. Its spectrum is a lambda."""
    space = ift.RGSpace((side, side), periodic=True)
    S = ift.Covariance(space, lambda k: 0.01 * (1 + (k / 4) ** 2) ** -1.5)
    y, x = space.coordinates()
    R = ift.Mask(space, np.hypot(x - 0.4, y - 0.5) > 0.15)
    return R, ift.Noise(R.target, 0.5), S


def wiener(executor):
    R, N, S = holed_map()
    estimator = ift.WienerFilter(R, N, S, executor=executor)
    return gaussian_parts(estimator.posterior(R(S.sample(0)) + N.sample(1), rng=2), 30)


def nested(executor):
    table = np.random.default_rng(0).normal(size=5000)
    run = ift.nested_sample(
        lambda x: -0.5 * np.sum((x - table[:2]) ** 2),
        lambda u: 10 * u - 5,
        2,
        n_live=40,
        precision=None,
        executor=executor,
        rng=3,
    )
    return {"log_z": np.array(run.log_z), "samples": run.samples}


def coverage(executor):
    space = ift.RGSpace(8)
    model = ift.priors.GaussianField("s", space, lambda k: 1 / (1 + k**2))
    likelihood = ift.GaussianLikelihood(ift.Field(space, 0.0), 0.3)
    found = ift.check_coverage(model, likelihood, runs=3, rng=4, executor=executor)
    return {"scores": np.array(list(vars(found).values()))}


def detection(executor):
    space, rng = ift.RGSpace((64, 96), 1.0, origin=-0.5), np.random.default_rng(5)
    sources = ift.SourceModel(space, count=3)([[20, 47.5, 4, 2], [40, 10, 3, 1.6], [9, 80, 5, 2]])
    images = sources.values + rng.standard_normal((2, *space.shape))
    options = {"amplitude": (1, 6), "radius": (1.5, 2.5)}
    detector = ift.SourceDetector(space, 1.0, profile=lambda r: np.exp(-(r**2) / 2), **options)
    tables = list(detector.catalogs(images, rng=6, executor=executor))
    tables.append(detector.tiled_catalog(images[0], rng=6, tile=64, executor=executor))
    return {str(i): np.array(table.as_array().tolist()) for i, table in enumerate(tables)}


KINDS = wiener, nested, coverage, detection


def results(executor, kinds=KINDS):
    with warnings.catch_warnings(action="ignore", category=ift.ConvergenceWarning):
        return {f"{k.__name__} {name}": x for k in kinds for name, x in k(executor).items()}


def assert_same(found, wanted):
    assert found.keys() == wanted.keys()
    for name, values in wanted.items():
        assert values.size, name
        np.testing.assert_array_equal(found[name], values, err_msg=name)


if __name__ == "__main__":
    from mpi4py import MPI
    from mpi4py.futures import MPIPoolExecutor

    from ift.parallel import Spread

    def rank(_):
        time.sleep(0.05)
        return MPI.COMM_WORLD.rank

    ift.set_threads(1)
    with MPIPoolExecutor() as pool:
        numbers = results(pool)
        with Spread(rank, pool) as spread:
            numbers["ranks"] = np.unique(list(spread.map(range(8))))
    np.savez(Path(sys.argv[1]), **numbers)
