"""`ift d3po`: diffuse flux, points and their catalogue from a file of photon counts."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import ift
from ift.cli import options
from ift.cli.folder import ResultFolder
from ift.cli.messages import say
from ift.cli.results import (
    describe_fit,
    describe_input,
    finish,
    refuse_past,
    result_names,
    write_points,
)

if TYPE_CHECKING:
    from ift.inference.photons import PhotonPosterior
    from ift.io.photons import PhotonMap

MOST_CELLS = 1 << 22
_MAPS = ("diffuse", "diffuse_std", "points", "points_std", "expected", "residual")


@click.command()
@options.file
@options.output()
@options.exposure
@options.psf
@options.background
@options.mask
@click.option("--value", metavar="COLUMN", help="The counts, in a HEALPix map.")
@options.hdu
@options.seed
def d3po(file: Path, output: Path, overwrite: bool, seed: int, **reading: Any) -> None:
    """Split photon counts into diffuse flux and a catalogue of points.

    FILE is a FITS image, a HEALPix FITS map or a .npy array of whole counts. Fluxes are counts
    over the exposure, and maps are per pixel, or per steradian on HEALPix.

    \b
    Examples:
      ift d3po counts.fits --exposure exposure.fits --psf psf.fits -o sky
      ift d3po counts.fits --psf 3.5 --background 0.2 -o sky
    """
    photons = ift.read_photons(file, **reading)
    dataset = photons.dataset
    refuse_past(MOST_CELLS, dataset)
    names = [*result_names(dataset, _MAPS), "catalog.ecsv"]
    inputs = [file, *(reading[name] for name in ("exposure", "psf", "background", "mask"))]
    folder = ResultFolder(output, names, overwrite=overwrite, inputs=inputs)
    summary = {"command": "d3po", "options": reading, "seed": seed} | describe_input(dataset)
    if reading["psf"] is None:
        say("There is no --psf, so a point is taken to fall in one pixel")

    estimator = ift.D3PO(photons.response, background=photons.background, wcs=dataset.wcs)
    found = estimator.posterior(photons.counts, rng=seed)
    summary |= describe_fit(found) | {"counted": int(photons.counts.values.sum())}
    summary |= {"sources": len(found.catalog), "slope": found.slope, "flux_unit": photons.flux_unit}
    say(f"Found {len(found.catalog)} points among {summary['counted']} counts")
    for name, part in (("diffuse", found.diffuse), ("point", found.points)):
        summary |= {f"{name}_flux": part.total, f"{name}_flux_error": part.total_error}
        say(f"Total {name} flux: {part.total:.5g} ± {part.total_error:.2g} {photons.flux_unit}")
    with folder.writing(summary) as draft:
        _write(draft, found, photons)
    finish(output, summary)


def _write(folder: Path, found: PhotonPosterior, photons: PhotonMap) -> None:
    import numpy as np

    dataset = photons.dataset
    densities = [found.diffuse.mean, found.diffuse.std, found.points.mean, found.points.std]
    counts = [
        ift.Field(dataset.space, np.where(dataset.seen, part.values, np.nan))
        for part in (found.expected, found.residual)
    ]
    units = [photons.density_unit] * len(densities) + ["count"] * len(counts)
    for name, field, unit in zip(_MAPS, densities + counts, units, strict=True):
        ift.save(field, folder / (name + dataset.form.suffix), like=dataset, name=name, unit=unit)
    write_points(folder, found.catalog, photons.flux_unit)
    ift.save(found, folder / "result.npz", samples=0)
    ift.plot(found, folder / "summary.png", data=dataset, title=Path(dataset.source).name)
