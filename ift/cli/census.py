"""`ift census`: a density map with error bars from a file of counts."""

from pathlib import Path
from typing import Any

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

MAPS = ("mean", "std", "relative_uncertainty")


@click.command()
@options.file
@options.output()
@options.columns
@options.area
@options.exposure
@options.window
@options.mask
@options.shape
@options.hdu
@options.spelling
@options.seed
@cluster_options
def census(
    file: Path, output: Path, overwrite: bool, seed: int, cluster: Cluster, **reading: Any
) -> None:
    """Make a density map with error bars from counts.

    FILE is a CSV table of plots with their counts, a CSV table of the positions of individuals, or
    an image or HEALPix map of counts. The density is per unit of the coordinates' area, per pixel,
    or per steradian.

    \b
    Examples:
      ift census plots.csv --x east --x north --value beetles --area 25 -o beetles
      ift census trees.csv --window 0,1000,0,500 -o trees
      ift census photons.fits --exposure exposure.fits -o sky
    """
    counted = ift.read_census(file, **reading)
    dataset = counted.dataset
    check_cells(dataset)
    inputs = [file, reading["exposure"], reading["mask"], reading["area"]]
    folder = ResultFolder(output, result_names(dataset, MAPS), overwrite=overwrite, inputs=inputs)
    if counted.of_individuals:
        cells = " x ".join(map(str, reversed(dataset.values.shape)))
        say(f"Counting each row as one individual, in {cells} cells; for plots, give --value")
    summary = {"command": "census", "options": reading, "seed": seed} | describe_input(dataset)
    summary["counted"] = int(counted.counts.values.sum())

    with cluster.executor() as executor:
        estimator = ift.D3POLight(counted.response, executor=executor)
        posterior = estimator.posterior(counted.counts, rng=seed)
        total = f"{posterior.total:.6g} ± {posterior.total_error:.3g}"
        say(f"Counted {summary['counted']}; the whole map is expected to hold {total}")
        summary |= describe_fit(posterior)
        summary |= {
            name: getattr(posterior, name) for name in ("total", "total_error", "dispersion")
        }
        with folder.writing(summary) as draft:
            write_result(draft, posterior, dataset, MAPS)
    finish(output, summary)
