"""Options that commands share. Each is a decorator, named after the keyword of `ift.read`."""

import re
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click


def _together(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _number_or_name(_context: Any, _option: Any, text: str | None) -> float | str | None:
    if text is None:
        return None
    if re.fullmatch(r"\d*,\d+", text):
        raise click.BadParameter(f"write {text} with a decimal point, and no thousands separator")
    try:
        return float(text)
    except ValueError:
        return text


def _shape(_context: Any, _option: Any, text: str | None) -> tuple[int, ...] | None:
    """WIDTHxHEIGHT, which is the reverse of array order."""
    if text is None:
        return None
    if not re.fullmatch(r"\d{1,12}([x×,]\d{1,12})*", text.lower()):
        raise click.BadParameter(f"{text!r} is not like 200 or 200x100")
    return tuple(int(length) for length in reversed(re.split(r"\D", text)))


def _limits(_context: Any, _option: Any, text: str | None) -> tuple[float, ...] | None:
    try:
        return None if text is None else tuple(map(float, text.split(",")))
    except ValueError:
        raise click.BadParameter(f"{text!r} is not like 0,1000,0,500") from None


def _seed(_context: Any, _option: Any, seed: int | None) -> int:
    return secrets.randbelow(1 << 31) if seed is None else seed


def output(default: str | None = None) -> Callable[[Any], Any]:
    """-o and --overwrite, for `ResultFolder`."""
    presence: dict[str, Any] = {"default": default} if default else {"required": True}
    return _together(
        click.option(
            "-o",
            "--output",
            type=click.Path(path_type=Path),
            metavar="DIR",
            show_default=True,
            help="The folder for the results.",
            **presence,
        ),
        click.option("--overwrite", is_flag=True, help="Replace an earlier result in DIR."),
    )


file = click.argument("file", type=click.Path(path_type=Path))
columns = _together(
    click.option("--x", multiple=True, metavar="COLUMN", help="A coordinate; once for each axis."),
    click.option("--value", metavar="COLUMN", help="The values, in a table or a HEALPix map."),
)
sigma = click.option(
    "--sigma",
    metavar="NUMBER|COLUMN|FILE",
    callback=_number_or_name,
    help="The standard deviation of the noise.  [default: inferred]",
)
area = click.option(
    "--area",
    metavar="NUMBER|COLUMN",
    callback=_number_or_name,
    help="The area of each square plot, in the units of the coordinates.",
)
exposure = click.option(
    "--exposure",
    metavar="NUMBER|COLUMN|FILE",
    callback=_number_or_name,
    help="What multiplies the expected counts: 0 where nothing was surveyed.  [default: 1]",
)
psf = click.option(
    "--psf",
    metavar="FWHM|FILE",
    callback=_number_or_name,
    help="A centred image with the same pixels, or a Gaussian's FWHM in pixels (degrees on "
    "HEALPix).  [default: no blur]",
)
background = click.option(
    "--background",
    metavar="NUMBER|FILE",
    callback=_number_or_name,
    help="Known counts in each pixel that are not from the sky sought.  [default: 0]",
)
window = click.option(
    "--window",
    metavar="X0,X1,Y0,Y1",
    callback=_limits,
    help="The region of a table.  [default: the extent of its rows]",
)
mask = click.option("--mask", metavar="COLUMN|FILE", help="Use only data where this is not zero.")
shape = click.option(
    "--shape",
    metavar="N|NXxNY",
    callback=_shape,
    help="The result's cells along its longest axis, or along each (x first), or its nside.",
)
hdu = click.option("--hdu", metavar="NUMBER|NAME", help="The FITS extension, such as 1 or SCI,2.")
spelling = _together(
    click.option(
        "--missing", type=float, multiple=True, help="A value that means no data, such as -999."
    ),
    click.option("--decimal", type=click.Choice([".", ","]), help="The table's decimal mark."),
    click.option("--date-format", metavar="FORMAT", help="The table's dates, such as %d/%m/%Y."),
)
seed = click.option(
    "--seed",
    type=click.IntRange(min=0),
    callback=_seed,
    help="The same seed gives the same result.  [default: random, kept in summary.json]",
)
