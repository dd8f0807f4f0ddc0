"""`ift resolve`: a radio image with error bars from a UVFITS file."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import ift
from ift.cli import options
from ift.cli.folder import ResultFolder
from ift.cli.messages import say
from ift.cli.results import describe_fit, describe_space, finish, result_names, write_points

if TYPE_CHECKING:
    from ift.io.visibilities import Visibilities

_NUMBERS = ("total", "total_error", "noise_scale", "residual_correlation", "freedom", "doubts")


@click.command()
@options.file
@options.output()
@click.option(
    "--fov",
    metavar="ANGLE",
    help="The image's longer side, such as 60mas or 5arcmin.  [default: from the baselines]",
)
@options.shape
@click.option("--source", metavar="NAME|NUMBER", help="The source, in a file with several.")
@click.option(
    "--points/--no-points",
    default=None,
    help="Fit point sources too, and list them.  [default: if the data need them]",
)
@click.option("--trust-weights", is_flag=True, help="Take each weight as 1/σ², without rescaling.")
@options.seed
def resolve(
    file: Path,
    output: Path,
    overwrite: bool,
    seed: int,
    points: bool | None,
    trust_weights: bool,
    **reading: Any,
) -> None:
    """Make a radio image with error bars from calibrated visibilities.

    FILE is UVFITS. Stokes I is taken from all its channels and IFs, without what is flagged. The
    sky is log-normal; its spectrum and the scale of the noise are inferred.

    \b
    Examples:
      ift resolve cygnus.uvfits -o cygnus
      ift resolve jet.uvfits --fov 60mas --shape 256 --points -o jet
    """
    from ift.plotting.layout import compose
    from ift.plotting.radio import radio_panels

    visibilities = ift.read_uvfits(file, **reading)
    image, maps = visibilities.image, ["mean", "std"]
    names = result_names(image, maps)
    names += [] if points is False else ["diffuse.fits", "points.fits", "catalog.ecsv"]
    folder = ResultFolder(output, names, overwrite=overwrite, inputs=[file])
    summary = {"command": "resolve", "seed": seed} | _describe(visibilities)
    summary["options"] = reading | {"points": points, "trust_weights": trust_weights}

    estimator = ift.Resolve(
        visibilities.response,
        visibilities.noise,
        points=points,
        infer_noise=not trust_weights,
        wcs=image.wcs,
    )
    posterior = estimator.posterior(visibilities.data, rng=seed)
    fields = {name: getattr(posterior, name) for name in maps}
    if not trust_weights:
        say(f"The residuals are {posterior.noise_scale:.3g} times the errors that the weights give")
    flux = f"{posterior.total:.4g} ± {posterior.total_error:.2g} {visibilities.flux_unit}"
    say(f"Total flux: {flux}".rstrip() if posterior.converged else "The total flux is unreliable")
    if posterior.has_points:
        fields |= {"diffuse": posterior.diffuse.mean, "points": posterior.points.mean}
        say(f"Point sources: {len(posterior.catalog)}")
    summary |= describe_fit(posterior) | {name: getattr(posterior, name) for name in _NUMBERS}

    with folder.writing(summary) as draft:
        for name, field in fields.items():
            ift.save(field, draft / f"{name}.fits", like=image)
        if posterior.has_points:
            write_points(draft, posterior.catalog, visibilities.flux_unit)
        ift.save(posterior, draft / "result.npz")
        title = file.name + ("" if posterior.converged else ": not to be trusted")
        compose(radio_panels(posterior, visibilities), draft / "summary.png", title=title)
    finish(output, summary)


def _describe(visibilities: Visibilities) -> dict[str, Any]:
    """Say what was read and what will be imaged, and return it for the summary."""
    from ift.io.visibilities import angle_text

    used, left_out, image = len(visibilities.uvw), visibilities.left_out, visibilities.image
    what = f" of {visibilities.name}" if visibilities.name else ""
    unused = f" ({left_out} flagged)" if left_out else ""
    say(f"Read {used} visibilities{what} from {visibilities.source}{unused}")
    (height, width), pixel = image.space.shape, visibilities.pixel
    say(
        f"Imaging {angle_text(max(height, width) * pixel.value)} on {width} x {height} pixels of "
        f"{angle_text(pixel.value)}"
    )
    return {
        "input": visibilities.source,
        "object": visibilities.name,
        "unit": image.unit,
        "frequency_hz": visibilities.frequency,
        "data_used": used,
        "data_left_out": left_out,
        "pixel_degrees": pixel.to_value("deg"),
        "space": describe_space(image.space),
    }
