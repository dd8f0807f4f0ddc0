"""`ift reconstruct`: a map with error bars from a file of noisy measurements."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import ift
from ift.cli import options
from ift.cli.folder import ResultFolder
from ift.cli.messages import say
from ift.cli.results import (
    check_cells,
    describe_fit,
    describe_input,
    finish,
    result_names,
    write_result,
)
from ift.cli.workers import Cluster, cluster_options

if TYPE_CHECKING:
    from ift.io import Dataset

FEWEST_DATA = 3


@click.command()
@options.file
@options.output()
@options.columns
@options.sigma
@options.mask
@options.shape
@options.hdu
@options.spelling
@options.seed
@click.option("--log", is_flag=True, help="The field is positive, and its logarithm is Gaussian.")
@cluster_options
def reconstruct(
    file: Path,
    output: Path,
    overwrite: bool,
    seed: int,
    log: bool,
    cluster: Cluster,
    **reading: Any,
) -> None:
    """Make a map with error bars from noisy data.

    FILE is a CSV table (a series or scattered points), a FITS image or cube, a HEALPix FITS map,
    or a .npy array. The spectrum and the mean are inferred, and so is the noise level unless it is
    given.

    \b
    Examples:
      ift reconstruct soil.csv --x x --x y --value zinc -o zinc
      ift reconstruct sky.fits --mask galaxy.fits --sigma 0.005 -o sky
    """
    dataset = ift.read(file, **reading)
    _check_size(dataset)
    inputs = [file, reading["sigma"], reading["mask"]]
    folder = ResultFolder(output, result_names(dataset), overwrite=overwrite, inputs=inputs)
    summary = {"command": "reconstruct", "options": reading, "seed": seed, "log": log}
    summary |= describe_input(dataset)
    cells = " x ".join(map(str, reversed(dataset.space.shape)))
    noise = "an unknown noise level" if dataset.sigma is None else _given_noise(dataset)
    say(f"Reconstructing {cells} cells with {noise}")

    with cluster.executor() as executor:
        estimator = (ift.LogNormalFilter if log else ift.CriticalFilter)(
            dataset.response, dataset.noise, executor=executor
        )
        posterior = estimator.posterior(dataset.data, rng=seed)
        if dataset.sigma is None:
            say(f"Inferred noise level: {posterior.noise:.3g} {dataset.unit}".rstrip())
        summary |= describe_fit(posterior)
        with folder.writing(summary) as draft:
            write_result(draft, posterior, dataset)
    finish(output, summary)


def _given_noise(dataset: Dataset) -> str:
    assert dataset.sigma is not None
    sigma = dataset.sigma[dataset.seen]
    low, high = sigma.min(), sigma.max()
    return f"sigma = {low:.3g}" if low == high else f"sigma from {low:.3g} to {high:.3g}"


def _check_size(dataset: Dataset) -> None:
    values = dataset.values[dataset.seen]
    if len(values) < FEWEST_DATA:
        raise ValueError(
            f"{dataset.source} has {len(values)} values that are neither missing nor masked, "
            f"and at least {FEWEST_DATA} are needed"
        )
    if dataset.sigma is None and values.min() == values.max():
        raise ValueError(
            f"every value in {dataset.source} is {values[0]:g}, so the noise level cannot be "
            "inferred: give --sigma"
        )
    check_cells(dataset)
