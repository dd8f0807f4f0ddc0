"""`ift detect`: a catalogue of the sources in an image."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import ift
from ift.cli import options
from ift.cli.folder import ResultFolder
from ift.cli.messages import say
from ift.cli.results import describe_input, finish, refuse_past, result_names, write_detections
from ift.cli.workers import Cluster, cluster_options

if TYPE_CHECKING:
    from ift.inference.detection import Detections
    from ift.inference.detection.sky import Sky
    from ift.io import Dataset

MOST_CELLS = 1 << 26
_MAPS = ("mean", "std", "model", "residual")
_RANGE: dict[str, Any] = {"type": float, "nargs": 2, "metavar": "LO HI"}


@click.command()
@options.file
@options.output()
@options.sigma
@options.mask
@click.option(
    "--amplitude",
    **_RANGE,
    help="A flat prior on the peak above the background.  [default: estimated]",
)
@click.option(
    "--radius",
    **_RANGE,
    help="A flat prior on the radius, in pixels (radians on HEALPix).  [default: estimated]",
)
@click.option(
    "--psf",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="An image of the PSF, centred, with the same pixels.",
)
@click.option(
    "--background", type=float, help="A constant background.  [default: an estimated map]"
)
@click.option(
    "--profile",
    type=click.Choice(["gaussian", "elliptical", "moffat"]),
    default="gaussian",
    show_default=True,
)
@click.option(
    "--shape-error",
    type=float,
    default=0.1,
    show_default=True,
    help="The share of a source's light that the profile may get wrong; 0 splits closer blends.",
)
@click.option(
    "--min-probability",
    type=float,
    default=0.5,
    show_default=True,
    help="Leave out less probable rows.",
)
@click.option(
    "--method",
    type=click.Choice(["auto", "nested"]),
    default="auto",
    show_default=True,
    help="How each source's evidence is integrated.",
)
@click.option(
    "--tile",
    type=click.IntRange(min=32),
    metavar="PIXELS",
    help="Work in tiles of this side, and write only the catalogue.  [default: 2048 for images "
    "of more than 8192² pixels]",
)
@options.hdu
@options.seed
@cluster_options
def detect(
    file: Path, output: Path, overwrite: bool, seed: int, cluster: Cluster, **given: Any
) -> None:
    """List the sources in an image, each with its probability.

    FILE is a FITS image or cube, a HEALPix FITS map, or a .npy array. The background, the noise
    and the priors are estimated unless they are given.

    \b
    Examples:
      ift detect field.fits -o field
      ift detect field.fits --sigma 2 --amplitude 1 12.5 --radius 2 9 -o field
    """
    if given["tile"] or _is_too_large(file, given["hdu"]):
        from ift.cli.detect_tiles import detect_in_tiles

        detect_in_tiles(file, output, overwrite, seed, cluster, given)
        return
    dataset = _read(file, given)
    if cluster.is_wanted:
        say("Workers share out tiles, so without --tile this image is searched here")
    names = [*result_names(dataset, (*_MAPS, "background")), "catalog.ecsv", "catalog.reg"]
    inputs = [file, given["sigma"], given["mask"], given["psf"]]
    folder = ResultFolder(output, names, overwrite=overwrite, inputs=inputs)
    summary = {"command": "detect", "options": given, "seed": seed} | describe_input(dataset)

    detector, sky, chosen = _detector(dataset, given)
    # In place, since a large image leaves no room for a copy.
    values = dataset.values
    values -= sky.background
    found = detector.posterior(values, rng=seed)
    say(f"Found {len(found.catalog)} sources; {found.expected_count:.0f} are expected in all")
    summary |= chosen | {
        name: getattr(found, name) for name in ("expected_count", "log_evidence", "converged")
    }
    with folder.writing(summary | {"sources": len(found.catalog)}) as draft:
        _save_map(draft, "background", ift.Field(dataset.space, sky.background), dataset)
        del detector, sky
        _write(draft, found, dataset)
    finish(output, summary)


def _is_too_large(file: Path, hdu: str | None) -> bool:
    from ift.io.image_file import ImageFile

    try:
        with warnings.catch_warnings(action="ignore"):
            return ImageFile(file, hdu).space.size > MOST_CELLS
    except ValueError:
        return False  # It is no image, and `_read` says what else it is.


def _read(file: Path, given: dict[str, Any]) -> Dataset:
    from ift.inference.detection.sky import FEWEST_DATA, padding

    dataset = ift.read(file, **{name: given[name] for name in ("sigma", "mask", "hdu")})
    if dataset.pixels is None:
        raise ValueError(f"{dataset.source} is a table, but detect takes a FITS or .npy image")
    refuse_past(MOST_CELLS, dataset)
    if given["sigma"] is None and (blank := padding(dataset.values)).any():
        dataset = dataset.masked(~blank)
        say(f"Left out {blank.sum():,} pixels in blocks of zeros; with --sigma they count as data")
    if (count := int(dataset.seen.sum())) < FEWEST_DATA:
        raise ValueError(
            f"{dataset.source} has {count} values that are neither missing nor masked, "
            f"and at least {FEWEST_DATA} are needed"
        )
    return dataset


def _detector(dataset: Dataset, given: dict[str, Any]) -> tuple[Any, Sky, dict[str, Any]]:
    """Estimate what is not given, and say what was chosen."""
    import numpy as np

    from ift.cli.detect_settings import chosen_detector, given_priors, report_sky
    from ift.inference.detection.rough_priors import estimate_priors
    from ift.inference.detection.sky import estimate_sky

    sources, amplitude, radius = given_priors(dataset.space, given)
    largest = radius.high if radius else 0.0
    sky = estimate_sky(dataset.space, dataset.values, dataset.sigma, given["background"], largest)
    level = float(np.mean(sky.background, where=dataset.seen))
    chosen = report_sky(level, sky.overall, dataset.unit, given)
    if not (amplitude and radius):
        guess, radius = estimate_priors(sources, dataset.values - sky.background, sky, radius)
        amplitude = amplitude or guess
    detector, ranges = chosen_detector(sources, sky.noise, (amplitude, radius), dataset, given)
    return detector, sky, {**chosen, **ranges}


def _write(folder: Path, found: Detections, dataset: Dataset) -> None:
    write_detections(folder, found.catalog)
    ift.plot(found, folder / "summary.png", data=dataset, title=Path(dataset.source).name)
    for name in _MAPS:
        _save_map(folder, name, getattr(found, name), dataset)
    ift.save(found, folder / "result.npz", samples=0)


def _save_map(folder: Path, name: str, field: Any, dataset: Dataset) -> None:
    ift.save(field, folder / (name + dataset.form.suffix), like=dataset, name=name)
