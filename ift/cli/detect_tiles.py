"""`ift detect` on an image that is read in tiles."""

from pathlib import Path
from typing import Any

import numpy as np

import ift
from ift.cli.detect_settings import chosen_detector, given_priors, report_sky
from ift.cli.folder import ResultFolder
from ift.cli.messages import say
from ift.cli.results import describe_space, finish, write_detections
from ift.cli.workers import Cluster
from ift.inference.detection.mosaic import Layers, usual_side
from ift.inference.detection.tile_store import remove_tiles
from ift.inference.detection.tiled import TiledRun
from ift.inference.detection.tiled_sky import survey
from ift.io.image_file import ImageFile
from ift.spaces.arrays import require_positive

TILES = "tiles"


def detect_in_tiles(
    file: Path, output: Path, overwrite: bool, seed: int, cluster: Cluster, given: dict[str, Any]
) -> None:
    image = ImageFile(file, given["hdu"])
    sigma, mask = (
        ImageFile.named(name, image) if isinstance(name, str) else name
        for name in (given["sigma"], given["mask"])
    )
    if isinstance(sigma, float):
        require_positive(sigma, "sigma")
    space, layers = image.space, Layers(image, sigma, mask)
    side = given["tile"] or usual_side(space)
    inputs = [file, given["sigma"], given["mask"], given["psf"]]
    folder = ResultFolder(
        output, ["catalog.ecsv", "catalog.reg"], overwrite=overwrite, inputs=inputs
    )
    sources, amplitude, radius = given_priors(space, given)
    say(f"Reading {' x '.join(map(str, image.shape[::-1]))} pixels of {image.source} in tiles")

    with cluster.executor() as executor:
        whole = survey(sources, layers, given["background"], radius, executor)
        chosen = report_sky(whole.level, whole.overall, image.unit, given)
        priors = amplitude or whole.amplitude, whole.radius
        detector, ranges = chosen_detector(sources, whole.overall.sigma, priors, image, given)
        options = {f"--{name}": given[name] for name in ("background", "amplitude", "radius")}
        options["--seed"] = seed if given["method"] == "nested" else None
        run = TiledRun(detector, layers, side, executor, whole.prepare)
        catalog = detector.listed(*run.objects(seed, output / TILES, options))

    count = catalog.meta["expected_count"]
    say(f"Found {len(catalog)} sources; {count:.0f} are expected in all")
    summary = {
        "command": "detect",
        "options": given | {"tile": side},
        "seed": seed,
        "input": image.source,
        "unit": image.unit,
        "space": describe_space(space),
        **chosen,
        **ranges,
        "expected_count": count,
        "converged": not np.any(catalog["flags"] & ift.SourceFlag.UNSETTLED),
        "sources": len(catalog),
    }
    with folder.writing(summary) as draft:
        write_detections(draft, catalog)
    remove_tiles(output / TILES)
    finish(output, summary)
