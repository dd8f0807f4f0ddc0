"""Predict hidden values of two public data sets, with the defaults of `ift reconstruct`.

python benchmarks/reconstruct_accuracy.py FOLDER
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import ift


def report(label, dataset, hidden_sets):
    """Fit anew without each set of rows, and print the RMSE and the standardised errors' rms."""
    errors, pulls = [], []
    for hidden in hidden_sets:
        rest = dataset.masked(~hidden)
        posterior = ift.CriticalFilter(rest.response).posterior(rest.data, rng=0)
        at = ift.Interpolation(dataset.space, dataset.positions[hidden])
        error = dataset.values[hidden] - at(posterior.mean).values
        errors += list(error)
        pulls += list(error / np.hypot(at(posterior.std).values, posterior.noise))
    rmse, rms = np.sqrt(np.mean(np.square([errors, pulls]), axis=1))
    print(f"{label}: RMSE {rmse:.3f}, standardised errors {rms:.2f}", flush=True)


def main(folder):
    zinc = ift.read(folder / "scattered/meuse.csv", x=["x", "y"], value="zinc")
    zinc = replace(zinc, values=np.log(zinc.values))
    report("ln zinc", zinc, np.eye(len(zinc.values), dtype=bool))

    header, rows = (folder / "series/co2-mm-mlo.csv").read_text().split("\n", 1)
    with tempfile.TemporaryDirectory() as scratch:
        mended = Path(scratch) / "co2.csv"
        mended.write_text(f"{header},Uncertainty\n{rows}")
        co2 = ift.read(mended, x="Decimal Date", value="Average")
    years = np.floor(co2.positions[:, 0])
    report("CO2", co2, [years == year for year in range(1965, 2020, 6)])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
