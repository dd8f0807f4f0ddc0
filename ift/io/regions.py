"""Catalogues as DS9 region files."""

import os
from typing import Any

import numpy as np

from ift.storage import atomic

_SMALLEST_CIRCLE = 3.0


def write_regions(catalog: Any, path: str | os.PathLike[str]) -> None:
    """A circle of two radii for each row, labelled with its rank; dashed if under 90% probable.

    `x` and `y` must be 0-based pixels. DS9's image coordinates put the first pixel at (1, 1).
    """
    if not {"x", "y"} <= set(getattr(catalog, "colnames", ())):
        raise TypeError("a region file takes a catalogue with the columns x and y")
    count = len(catalog)
    radii = np.maximum(
        2 * np.asarray(catalog.columns.get("radius", np.zeros(count))), _SMALLEST_CIRCLE
    )
    chances = catalog.columns.get("probability", np.ones(count))
    lines = ["# Region file format: DS9 version 4.1", "global color=green", "image"]
    for rank, (x, y, radius, chance) in enumerate(
        zip(catalog["x"], catalog["y"], radii, chances, strict=True), 1
    ):
        dash = " dash=1" if chance < 0.9 else ""
        lines.append(f"circle({x + 1:.3f},{y + 1:.3f},{radius:.3f}) # text={{{rank}}}{dash}")
    with atomic(path) as draft:
        draft.write_text("\n".join(lines) + "\n", encoding="ascii")
