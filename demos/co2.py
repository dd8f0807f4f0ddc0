"""Fill three hidden years of the CO₂ record of Mauna Loa, with no model of trend or seasons.

python demos/co2.py co2-mm-mlo.csv [PICTURE]

The table is that of https://github.com/datasets/co2-ppm (NOAA and Scripps; PDDL).
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import ift

GAP = (2000, 2003)


def reconstruct(year, ppm):
    """The posterior on a grid of half months, from all data outside the gap."""
    start = np.floor(year.min())
    space = ift.RGSpace(24 * int(year.max() + 1 - start), 1 / 24, origin=start)
    hidden = (GAP[0] < year) & (year < GAP[1])
    R = ift.Interpolation(space, year[~hidden])
    return ift.CriticalFilter(R).posterior(ppm[~hidden], rng=0), hidden


def main(table, picture="co2.png"):
    # By position, since the published header has one name too few.
    year, ppm = np.loadtxt(table, delimiter=",", skiprows=1, usecols=(1, 2), unpack=True)
    posterior, hidden = reconstruct(year, ppm)

    figure = Figure(figsize=(10, 3.4), layout="constrained")
    series, power = figure.subplots(1, 2, width_ratios=(3, 2))
    (t,) = posterior.mean.space.coordinates()
    shown, near = (abs(times - np.mean(GAP)) < 5 for times in (t, year))
    mean, std = posterior.mean.values[shown], posterior.std.values[shown]
    series.plot(year[near & ~hidden], ppm[near & ~hidden], "k.", ms=4, label="data")
    series.plot(year[hidden], ppm[hidden], "C1.", ms=5, zorder=3, label="hidden from the fit")
    series.plot(t[shown], mean, "C0", lw=1, label="posterior mean")
    series.fill_between(t[shown], mean - 2 * std, mean + 2 * std, alpha=0.3, lw=0, label="±2σ")
    series.set(xlabel="year", ylabel="CO₂ (ppm)", title="Ten years of the record")
    series.legend(loc="upper left", frameon=False)

    spectrum = posterior.spectrum
    band = (spectrum.k > 0) & (spectrum.k < 5)
    k = spectrum.k[band]
    power.loglog(k, spectrum.power[band], lw=1)
    power.fill_between(k, spectrum.lower[band], spectrum.upper[band], alpha=0.3, lw=0)
    power.set(xlabel="cycles per year", ylabel="power (ppm² year)")
    power.set_title("Inferred spectrum, with 68% band")
    figure.savefig(picture, dpi=90)
    return posterior, year[hidden], ppm[hidden]


if __name__ == "__main__":
    main(*sys.argv[1:])
