"""Corner, trace and live-point plots of a nested-sampling run."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter

from ift.plotting.layout import new_figure
from ift.plotting.panel import literal
from ift.runtime import Array
from ift.sampling import NestedResult

_MOST_SHOWN = 8
_MOST_DOTS = 5000


def plot_nested(
    result: NestedResult,
    kind: str = "corner",
    *,
    parameters: Sequence[int | str] | None = None,
    iterations: Sequence[int] | None = None,
    is_shown: bool = True,
) -> Figure:
    """Plot the posterior ("corner"), the run ("trace"), or its live points ("live").

    `parameters` lists names or indices, by default the first eight; "live" shows the first two,
    at each of `iterations`. Colours tell the modes apart. The figure is pyplot's if `is_shown`.
    """
    wanted = range(min(len(result.names), _MOST_SHOWN)) if parameters is None else parameters
    columns = [_column(result, parameter) for parameter in wanted]
    if not columns:
        raise ValueError("parameters must name at least one parameter")
    kinds: dict[str, Any] = {
        "corner": _corner,
        "trace": _trace,
        "live": partial(_live, iterations=iterations),
    }
    if kind not in kinds:
        raise ValueError(f"kind must be 'corner', 'trace' or 'live', not {kind!r}")
    figure = new_figure((1, 1), is_shown=is_shown)
    kinds[kind](figure, result, columns)
    caveat = "" if result.converged else " (not converged)"
    figure.suptitle(f"ln Z = {result.log_z:.3f} ± {result.log_z_error:.3f}{caveat}")
    return figure


def _column(result: NestedResult, parameter: int | str) -> int:
    for index, name in enumerate(result.names):
        if parameter in (index, name):
            return index
    raise ValueError(f"there is no parameter {parameter!r} among {result.names}")


def _grid(
    figure: Figure, rows: int, columns: int, width: float, height: float, **options: Any
) -> Any:
    figure.set_size_inches(max(4.5, width * columns), height * rows + 0.6)
    return figure.subplots(rows, columns, squeeze=False, **options)


def _dots(axes: Any, x: Array, y: Array, modes: Array) -> None:
    some = slice(None, None, 1 + len(x) // _MOST_DOTS)
    colours = colormaps["tab10"](modes[some] % 10)
    axes.scatter(x[some], y[some], s=3, c=colours, linewidths=0, rasterized=True)


def _span(values: Array, weights: Array) -> tuple[float, float]:
    low, high = np.quantile(values, [0.001, 0.999], weights=weights, method="inverted_cdf")
    margin = 0.05 * (high - low) or 0.5
    return low - margin, high + margin


def _corner(figure: Figure, result: NestedResult, columns: list[int]) -> None:
    count, weights = len(columns), result.weights
    grid = _grid(figure, count, count, 2.1, 2.1 if count > 1 else 3, sharex="col")
    values = result.samples[:, columns].T
    spans = [_span(column, weights) for column in values]
    bins = 40 if result.modes[0].probability > 0.99 else 80
    for (row, column), axes in np.ndenumerate(grid):
        index = columns[row]
        if column > row:
            axes.remove()
        elif column == row:
            axes.hist(
                values[row], bins, range=spans[row], weights=weights, histtype="step", color="C0"
            )
            value = f"{result.mean[index]:.4g} ± {result.std[index]:.2g}"
            axes.set_title(f"{literal(result.names[index])} = {value}", fontsize="medium")
            axes.set(yticks=[], xlim=spans[row])
        else:
            density = np.histogram2d(
                values[row], values[column], bins, [spans[row], spans[column]], weights=weights
            )[0]
            _credible_regions(axes, gaussian_filter(density, 1), (*spans[column], *spans[row]))
            axes.set(ylabel=literal(result.names[index]) if column == 0 else None, ylim=spans[row])
            axes.tick_params(labelleft=column == 0)
    for axes, index in zip(grid[-1], columns, strict=True):
        axes.set_xlabel(literal(result.names[index]))
        axes.locator_params(axis="x", nbins=4)


def _credible_regions(axes: Any, density: Array, extent: tuple[float, ...]) -> None:
    """Shade the regions that hold 68% and 95% of the posterior."""
    ordered = np.sort(density, axis=None)
    outer, inner = ordered[np.searchsorted(np.cumsum(ordered), ordered.sum() * np.r_[0.05, 0.32])]
    levels = [outer, max(inner, 1.001 * outer), 2 * ordered[-1]]
    axes.contourf(density, levels, extent=extent, origin="lower", colors=["#b5d4ea", "C0"])


def _trace(figure: Figure, result: NestedResult, columns: list[int]) -> None:
    dead = result.dead
    depth = -dead.log_volumes
    grid = _grid(figure, len(columns) + 2, 1, 7.5, 1.5, sharex=True)
    likelihood, mass, *rest = grid[:, 0]
    likelihood.plot(depth, np.exp(dead.log_likelihoods - dead.log_likelihoods[-1]))
    likelihood.set_ylabel("L / max L")
    mass.plot(depth, np.cumsum(dead.weights))
    mass.set_ylabel("share of Z")
    for axes, index in zip(rest, columns, strict=True):
        _dots(axes, depth, dead.samples[:, index], dead.modes)
        axes.set_ylabel(literal(result.names[index]))
    rest[-1].set_xlabel("−ln X (prior volume inside the contour)")


def _live(
    figure: Figure, result: NestedResult, columns: list[int], iterations: Sequence[int] | None
) -> None:
    dead = result.dead
    if iterations is None:
        # Most of what can be seen on the scale of the prior happens early.
        iterations = sorted({int(f * result.n_iterations) for f in (0, 0.1, 0.2, 0.3, 0.5, 1)})
    alive = [dead.live_at(iteration) for iteration in iterations]
    across = min(len(alive), 3)
    grid = _grid(figure, -(-len(alive) // across), across, 3.2, 3, sharex=True, sharey=True)
    names = [literal(result.names[index]) for index in columns] + ["ln L"]
    x, y = np.column_stack([dead.samples[:, columns], dead.log_likelihoods]).T[:2]
    for axes, iteration, live in zip(grid.flat, iterations, alive, strict=False):
        _dots(axes, x[live], y[live], dead.modes[live])
        axes.set_title(f"iteration {iteration}", fontsize="medium")
        axes.set(xlabel=names[0], ylabel=names[1])
        axes.label_outer()
    for axes in grid.flat[len(alive) :]:
        axes.remove()
