"""Figures: making them, laying panels out in them, and saving them."""

import os
import warnings
from collections.abc import Sequence

from matplotlib.figure import Figure

from ift.plotting.panel import Panel, literal
from ift.storage import atomic

_PANEL_INCHES = (6.0, 4.2)


def compose(
    panels: Sequence[Panel], path: str | os.PathLike[str] | None = None, *, title: str | None = None
) -> Figure:
    """A figure of these panels, row by row; saved if there is a `path`, and pyplot's if not."""
    columns = {1: 1, 2: 2, 4: 2}.get(len(panels), 3)
    rows = -(-len(panels) // columns)
    size = (_PANEL_INCHES[0] * columns, _PANEL_INCHES[1] * rows)
    figure = new_figure(size, is_shown=path is None)
    grid = figure.add_gridspec(rows, columns)
    for index, panel in enumerate(panels):
        panel(figure, grid[index])
    return completed(figure, path, title)


def new_figure(inches: tuple[float, float], *, is_shown: bool) -> Figure:
    """Only one that is to be shown belongs to pyplot, which keeps it until it is closed."""
    if not is_shown:
        return Figure(figsize=inches, layout="constrained")
    from matplotlib import pyplot

    return pyplot.figure(figsize=inches, layout="constrained")


def completed(figure: Figure, path: str | os.PathLike[str] | None, title: str | None) -> Figure:
    """With its title, and saved if there is a `path`."""
    if title:
        figure.suptitle(literal(title))
    if path is not None:
        with atomic(path) as draft, draft.open("wb") as file, warnings.catch_warnings():
            # A name in a script that the font lacks shows as boxes, which says it already.
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            figure.savefig(file, format=os.path.splitext(path)[1][1:] or "png", dpi=110)
    return figure
