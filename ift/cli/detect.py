"""`ift detect`: a catalogue of the sources in an image."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import ift
from ift.cli import options
from ift.cli.folder import ResultFolder
from ift.cli.messages import say
from ift.cli.results import describe_input, finish, result_names

if TYPE_CHECKING:
    from ift.inference.detection import Detections
    from ift.inference.detection.sky import Sky
    from ift.io import Dataset

MOST_CELLS = 1 << 26
FEWEST_DATA = 64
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
@options.hdu
@options.seed
def detect(file: Path, output: Path, overwrite: bool, seed: int, **given: Any) -> None:
    """List the sources in an image, each with its probability.

    FILE is a FITS image or cube, a HEALPix FITS map, or a .npy array. The background, the noise
    and the priors are estimated unless they are given.

    \b
    Examples:
      ift detect field.fits -o field
      ift detect field.fits --sigma 2 --amplitude 1 12.5 --radius 2 9 -o field
    """
    dataset = _read(file, given)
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


def _read(file: Path, given: dict[str, Any]) -> "Dataset":
    from ift.inference.detection.sky import padding

    dataset = ift.read(file, **{name: given[name] for name in ("sigma", "mask", "hdu")})
    if dataset.pixels is None:
        raise ValueError(f"{dataset.source} is a table, but detect takes a FITS or .npy image")
    if dataset.space.size > MOST_CELLS:
        raise ValueError(
            f"{dataset.source} has {dataset.space.size:,} pixels, and the limit is {MOST_CELLS:,}"
        )
    if given["sigma"] is None and (blank := padding(dataset.values)).any():
        dataset = dataset.masked(~blank)
        say(f"Left out {blank.sum():,} pixels in blocks of zeros; with --sigma they count as data")
    if (count := int(dataset.seen.sum())) < FEWEST_DATA:
        raise ValueError(
            f"{dataset.source} has {count} values that are neither missing nor masked, "
            f"and at least {FEWEST_DATA} are needed"
        )
    return dataset


def _detector(dataset: "Dataset", given: dict[str, Any]) -> tuple[Any, "Sky", dict[str, Any]]:
    """Estimate what is not given, and say what was chosen."""
    import numpy as np

    from ift.inference.detection.ranges import as_range
    from ift.inference.detection.sky import estimate_priors, estimate_sky
    from ift.inference.detection.sources import sources_on

    space, unit = dataset.space, f" {dataset.unit}".rstrip()
    psf = given["psf"] and ift.read(given["psf"]).values
    sources = sources_on(space, given["profile"], psf)
    amplitude, radius = (
        given[name] and as_range(given[name], f"--{name}") for name in ("amplitude", "radius")
    )
    if radius and radius.low <= 0:
        raise ValueError(f"--radius must be positive, but starts at {radius.low:g}")
    largest = radius.high if radius else 0.0
    sky = estimate_sky(space, dataset.values, dataset.sigma, given["background"], largest)

    def origin(name: str) -> str:
        return "estimated" if given[name] is None else "given"

    level = float(np.mean(sky.background, where=dataset.seen))
    say(f"Background: {level:.6g}{unit} ({origin('background')})")
    varies = ", varying across the image" if np.ptp(sky.noise) else ""
    say(f"Noise: {sky.sigma:.4g}{unit} a pixel{varies} ({origin('sigma')})")
    if sky.excess > 1:
        say(f"The noise is correlated, so it counts as {sky.excess:.3g} times that")
    if not (amplitude and radius):
        guess, radius = estimate_priors(sources, dataset.values - sky.background, sky, radius)
        amplitude = amplitude or guess
    for name, prior, suffix in (("amplitude", amplitude, unit), ("radius", radius, "")):
        kind = "log-uniform" if given[name] is None else "flat"
        say(f"{name.title()}: {prior.low:.4g} to {prior.high:.4g}{suffix}, {kind} ({origin(name)})")
    passed = {name: given[name] for name in ("method", "min_probability", "shape_error")}
    detector = ift.SourceDetector(
        space,
        sky.noise,
        amplitude=amplitude,
        radius=radius,
        profile=sources.profile,
        wcs=dataset.wcs,
        **passed,
    )
    chosen = {"background": level, "noise": sky.sigma, "noise_excess": sky.excess}
    chosen_ranges = {
        "amplitude": [amplitude.low, amplitude.high],
        "radius": [radius.low, radius.high],
    }
    return detector, sky, chosen | chosen_ranges


def _write(folder: Path, found: "Detections", dataset: "Dataset") -> None:
    ift.save(found.catalog, folder / "catalog.ecsv")
    if "y" in found.catalog.colnames:
        ift.save(found.catalog, folder / "catalog.reg")
    ift.plot(found, folder / "summary.png", data=dataset, title=Path(dataset.source).name)
    for name in _MAPS:
        _save_map(folder, name, getattr(found, name), dataset)
    ift.save(found, folder / "result.npz", samples=0)


def _save_map(folder: Path, name: str, field: Any, dataset: "Dataset") -> None:
    ift.save(field, folder / (name + dataset.form.suffix), like=dataset, name=name)
