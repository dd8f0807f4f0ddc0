"""What a command prints and writes about a dataset and its posterior."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import ift
from ift.cli.messages import NOT_CONVERGED, say

if TYPE_CHECKING:
    from ift.inference import Posterior
    from ift.io import Dataset

MOST_CELLS = 1 << 24


def refuse_past(most_cells: int, dataset: Dataset, remedy: str = "") -> None:
    """Refuse a result that would be too large to compute."""
    if dataset.space.size > most_cells:
        raise ValueError(
            f"the map of {dataset.source} would have {dataset.space.size:,} cells, and the limit "
            f"is {most_cells:,}{remedy and ': '}{remedy}"
        )


def check_cells(dataset: Dataset) -> None:
    """For the commands that take --shape."""
    refuse_past(MOST_CELLS, dataset, "give a smaller --shape")


def result_names(dataset: Dataset, maps: Iterable[str] = ("mean", "std")) -> list[str]:
    """The files that `write_result` writes."""
    return [*(name + dataset.form.suffix for name in maps), "result.npz", "summary.png"]


def write_result(
    folder: Path,
    posterior: Posterior,
    dataset: Dataset,
    maps: Iterable[str] = ("mean", "std"),
) -> None:
    """The posterior's fields named in `maps` in the input's form, all of it, and its picture."""
    for name in maps:
        path = folder / (name + dataset.form.suffix)
        ift.save(getattr(posterior, name), path, like=dataset, name=name)
    ift.save(posterior, folder / "result.npz")
    ift.plot(posterior, folder / "summary.png", data=dataset, title=Path(dataset.source).name)


def describe_input(dataset: Dataset) -> dict[str, Any]:
    """Say what was read, and return it for the summary."""
    used, left_out = int(dataset.seen.sum()), int((~dataset.seen).sum())
    coordinates = [axis.name for axis in reversed(dataset.axes)]
    where = f" against {', '.join(coordinates)}" if dataset.positions is not None else ""
    unused = f" ({left_out} missing or masked)" if left_out else ""
    what = "" if dataset.quantity == "value" else f" of {dataset.quantity!r}"
    say(f"Read {used} values{what}{where} from {dataset.source}{unused}")
    return {
        "input": dataset.source,
        "value": dataset.quantity,
        "unit": dataset.unit,
        "coordinates": coordinates,
        "data_used": used,
        "data_left_out": left_out,
        "space": describe_space(dataset.space),
    }


def write_points(folder: Path, catalog: Any, flux_unit: str) -> None:
    """The catalogue, whose fluxes keep this unit from here on."""
    for column in ("flux", "flux_error"):
        catalog[column].unit = flux_unit or None
    ift.save(catalog, folder / "catalog.ecsv")


def write_detections(folder: Path, catalog: Any) -> None:
    """The catalogue, and for an image its DS9 regions."""
    ift.save(catalog, folder / "catalog.ecsv")
    if "y" in catalog.colnames:
        ift.save(catalog, folder / "catalog.reg")


def describe_space(space: Any) -> dict[str, Any]:
    return {"type": type(space).__name__, **space.parameters()}


def describe_fit(posterior: Posterior) -> dict[str, Any]:
    """The posterior's numbers, for the summary."""
    names = ("noise", "log_evidence", "log_evidence_error", "converged")
    return {name: getattr(posterior, name) for name in names}


def finish(folder: Path, summary: Mapping[str, Any]) -> None:
    """Say where the result is, and exit non-zero if its fit did not converge."""
    say(f"Wrote the results to {folder}")
    if not summary["converged"]:
        click.echo("Error: the fit did not converge, so treat these results with care", err=True)
        raise click.exceptions.Exit(NOT_CONVERGED)
