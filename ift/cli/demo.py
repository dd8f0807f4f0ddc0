"""`ift demo`: one algorithm on simulated data on a line, in a plane and on the sphere."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import ift
from ift.cli import options
from ift.cli.folder import ResultFolder
from ift.cli.messages import say
from ift.cli.results import describe_fit, finish

if TYPE_CHECKING:
    from ift.inference import Posterior
    from ift.runtime import Array
    from ift.spaces import Space

NAMES = ("line", "plane", "sphere")


@click.command()
@options.output(default="ift-demo")
@options.seed
def demo(output: Path, overwrite: bool, seed: int) -> None:
    """Reconstruct simulated data, and draw the pictures.

    A random field on a line, in a plane and on the sphere is observed with noise and gaps. The
    same algorithm then infers the field, its spectrum and the noise level on each.
    """
    import numpy as np

    names = [*(f"{name}.png" for name in NAMES), "result.npz"]
    folder = ResultFolder(output, names, overwrite=overwrite)
    rng = np.random.default_rng(seed)
    runs = {name: _observe_and_infer(*case, rng) for name, case in _cases(rng).items()}
    summary: dict[str, Any] = {"command": "demo", "seed": seed}
    for name, (truth, _, posterior) in runs.items():
        error = (posterior.mean - truth).values
        covered = np.mean(np.abs(error) <= posterior.std.values)
        rmse = np.sqrt(np.mean(error**2))
        summary[name] = {"rmse": rmse, "within_one_sigma": covered, **describe_fit(posterior)}
        say(f"{name:>6}: rms error {rmse:.2f}; {covered:.0%} of the cells are within 1 sigma")
    summary["converged"] = all(summary[name]["converged"] for name in NAMES)
    with folder.writing(summary) as draft:
        for name, (truth, dataset, posterior) in runs.items():
            ift.plot(posterior, draft / f"{name}.png", data=dataset, truth=truth)
        ift.save({name: posterior for name, (*_, posterior) in runs.items()}, draft / "result.npz")
    finish(output, summary)


def _cases(rng: Any) -> dict[str, tuple[Space, Any, Array]]:
    """For each geometry: the space, a spectrum of about unit variance, and the cells seen."""
    line, plane, sphere = ift.RGSpace(256), ift.RGSpace((48, 48)), ift.HPSpace(8)
    (t,), (y, x), (theta, _) = line.coordinates(), plane.coordinates(), sphere.coordinates()
    gap, hole = abs(t - 0.6) < 0.05, (x - 0.6) ** 2 + (y - 0.4) ** 2 < 0.15**2
    cases = [
        (line, lambda k: 0.16 / (1 + (k / 4) ** 2) ** 2, ~gap & (rng.random(t.shape) < 0.5)),
        (plane, lambda k: 0.07 / (1 + (k / 3) ** 2) ** 3, ~hole & (rng.random(x.shape) < 0.25)),
        (sphere, lambda l: 1.0 / (1 + (l / 5) ** 2) ** 3, abs(theta - 1.57) > 0.2),
    ]
    return dict(zip(NAMES, cases, strict=True))


def _observe_and_infer(
    space: Space, spectrum: Any, seen: Array, rng: Any
) -> tuple[Any, Any, Posterior]:
    import numpy as np

    from ift.io import Dataset
    from ift.io.arrays import ArrayForm

    truth = ift.Covariance(space, spectrum).sample(rng)
    noisy = truth + ift.Noise(space, sigma=0.3).sample(rng)
    values = np.where(seen, noisy.values, np.nan)
    dataset = Dataset(
        source="simulation", space=space, pixels=space, values=values, form=ArrayForm()
    )
    return truth, dataset, ift.CriticalFilter(dataset.response).posterior(dataset.data, rng=rng)
