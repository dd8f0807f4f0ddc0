"""From the options of `ift detect` and what was estimated to a detector, saying what was chosen."""

from typing import Any

import ift
from ift.cli.messages import say
from ift.inference.detection.ranges import Uniform, as_range
from ift.inference.detection.sky import Overall
from ift.inference.detection.sources import Sources, sources_on
from ift.spaces import Space


def given_priors(
    space: Space, given: dict[str, Any]
) -> tuple[Sources, Uniform | None, Uniform | None]:
    """The sources' profile, and the ranges of amplitude and radius if they are given."""
    psf = given["psf"] and ift.read(given["psf"]).values
    sources = sources_on(space, given["profile"], psf)
    amplitude, radius = (
        given[name] and as_range(given[name], f"--{name}") for name in ("amplitude", "radius")
    )
    if radius and radius.low <= 0:
        raise ValueError(f"--radius must be positive, but starts at {radius.low:g}")
    return sources, amplitude, radius


def report_sky(level: float, noise: Overall, unit: str, given: dict[str, Any]) -> dict[str, float]:
    """Say the background and the noise, and return them for the summary."""
    unit = f" {unit}".rstrip()
    say(f"Background: {level:.6g}{unit} ({_origin(given['background'])})")
    varies = ", varying across the image" if noise.is_uneven else ""
    say(f"Noise: {noise.sigma:.4g}{unit} a pixel{varies} ({_origin(given['sigma'])})")
    if noise.excess > 1:
        say(f"The noise is correlated, so it counts as {noise.excess:.3g} times that")
    return {"background": level, "noise": noise.sigma, "noise_excess": noise.excess}


def chosen_detector(
    sources: Sources, noise: Any, priors: tuple[Uniform, Uniform], image: Any, given: dict[str, Any]
) -> tuple[Any, dict[str, list[float]]]:
    """The detector for an image with a `unit` and a `wcs`, and its ranges for the summary."""
    ranges = dict(zip(("amplitude", "radius"), priors, strict=True))
    for (name, prior), unit in zip(ranges.items(), (f" {image.unit}".rstrip(), ""), strict=True):
        kind = f"{'log-uniform' if given[name] is None else 'flat'} ({_origin(given[name])})"
        say(f"{name.title()}: {prior.low:.4g} to {prior.high:.4g}{unit}, {kind}")
    passed = {name: given[name] for name in ("method", "min_probability", "shape_error")}
    detector = ift.SourceDetector(
        sources.space, noise, profile=sources.profile, wcs=image.wcs, **ranges, **passed
    )
    return detector, {name: [prior.low, prior.high] for name, prior in ranges.items()}


def _origin(option: Any) -> str:
    return "estimated" if option is None else "given"
