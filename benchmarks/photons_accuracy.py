"""How well does D³PO split simulated photons, and Fermi's of the Galactic centre?

    python benchmarks/photons_accuracy.py [--seed N] [--runs 10] [--kinds standard ...]
                                          [--refine RUNS] [--fermi FOLDER] [--memory SIZE]

FOLDER holds fermi-3fhl-gc-{counts,exposure,psf}.fits.gz from gammapy-data, and the 3FHL sources in
that field as 3fhl_in_gc_field.csv.
"""

import argparse
import resource
from pathlib import Path

import numpy as np
from census_accuracy import deviance
from photons_simulation import PIXEL, simulate_photons
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import cdist

import ift

KINDS = {
    "standard": {},
    "shallow": {"spectrum": lambda k: 0.008 * (1 + (k / 3) ** 2) ** -1.4},
    "steep": {"spectrum": lambda k: 0.06 * (1 + (k / 3) ** 2) ** -3},
    "peaked": {"spectrum": lambda k: 0.004 * np.exp(-((k - 8) ** 2) / 2) + 0.003 / (1 + k**2) ** 2},
    "no points": {"points_per_box": 0},
}
# The radii in pixels within which rows count as part of an extended source.
EXTENDED = {"3FHL J1804.7-2144e": 7.6, "3FHL J1800.5-2343e": 12.8, "3FHL J1745.8-3028e": 10.6}


def simulated(seed, **kind):
    """The three scores; the rows, their summed probability, and the true ones; convergence."""
    sky = simulate_photons(seed, **kind)
    found = ift.D3PO(sky.response()).posterior(sky.counts, seed)
    maps = (
        part.values * PIXEL**2
        for part in (found.diffuse.mean, found.diffuse.std, found.points.mean)
    )
    rows = np.column_stack([found.catalog["y"], found.catalog["x"]]) / PIXEL - 0.5
    is_true = cdist(rows, sky.places).min(axis=1, initial=np.inf) < 3
    chances = found.catalog["probability"]
    return *sky.scores(*maps), len(rows), chances.sum(), is_true.sum(), found.converged


def refined(seed):
    """The relative change of the diffuse and the point total when the cells are halved."""
    sky = simulate_photons(seed)
    fits = [ift.D3PO(sky.response(n)).posterior(sky.counts, seed) for n in (1, 2)]
    coarse, fine = (np.array([fit.diffuse.total, fit.points.total]) for fit in fits)
    return fine / coarse - 1


def read_fermi(folder):
    names = {
        name: Path(folder) / f"fermi-3fhl-gc-{name}.fits.gz"
        for name in ("counts", "exposure", "psf")
    }
    return ift.read_photons(names.pop("counts"), **names)


def fermi_matches(catalog, folder):
    """How many of the point sources above 6σ are found, of how many, and the other sure rows."""
    from astropy.table import Table

    known = Table.read(Path(folder) / "3fhl_in_gc_field.csv")
    distances = cdist(
        *(np.column_stack(xy) for xy in ((catalog["x"], catalog["y"]), (known["x0"], known["y0"])))
    )
    radii = np.array([EXTENDED.get(name, 3) for name in known["name"]])
    clear = (known["signif"] > 6) & (radii == 3)
    strays = (catalog["probability"] > 0.9) & np.all(distances > radii, axis=1)
    return np.sum(distances[:, clear].min(axis=0) < 2), clear.sum(), strays.sum()


def fermi_halves(photons, seed):
    """The deviance of half of the photons as the other half predicts it: ours, the best blur's."""
    counts = photons.counts.values
    half = np.random.default_rng(seed).binomial(counts.astype(int), 0.5)
    ours = ift.D3PO(0.5 * photons.response).posterior(half, seed).expected.values
    blurs = (
        gaussian_filter(half * 1.0, width, truncate=8) + 1e-6 for width in np.geomspace(0.7, 12, 40)
    )
    return deviance(counts - half, ours), min(deviance(counts - half, blur) for blur in blurs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--kinds", nargs="*", choices=KINDS, default=["standard"])
    parser.add_argument("--refine", type=int, default=0, metavar="RUNS")
    parser.add_argument("--fermi", metavar="FOLDER")
    parser.add_argument("--memory", type=int, metavar="SIZE", help="only the peak memory on SIZE²")
    options = parser.parse_args()
    if options.memory:
        diffuse, points, *_ = simulated(options.seed, size=options.memory)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(f"L1 diffuse {diffuse:.3f}, points {points:.3f}; peak memory {peak:.2f} GiB")
        return
    for name in options.kinds:
        runs = np.array([simulated(options.seed + i, **KINDS[name]) for i in range(options.runs)])
        (diffuse, points, held), (rows, sure, true, converged) = (
            runs[:, :3].mean(0),
            runs[:, 3:].sum(0),
        )
        print(
            f"{name}: L1 diffuse {diffuse:.3f}, points {points:.3f} (runs scatter by "
            f"{runs[:, 1].std():.2f}); coverage {held:.1%}; {rows:.0f} rows with a summed "
            f"probability of {sure:.0f}, {true:.0f} true; {converged:.0f} of {len(runs)} converged",
            flush=True,
        )
    for seed in range(options.seed, options.seed + options.refine):
        print(
            "Half the cell size: diffuse total {:+.1%}, point total {:+.1%}".format(*refined(seed))
        )
    if options.fermi:
        photons = read_fermi(options.fermi)
        catalog = ift.D3PO(photons.response).posterior(photons.counts, options.seed).catalog
        print(
            "Fermi: {} of {} found; {} other sure rows".format(
                *fermi_matches(catalog, options.fermi)
            )
        )
        print(
            "Fermi: deviance {:.4f}, best blur {:.4f}".format(*fermi_halves(photons, options.seed))
        )


if __name__ == "__main__":
    main()
