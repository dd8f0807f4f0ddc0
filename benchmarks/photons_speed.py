"""Time D³PO, with its error maps, beside nifty.re's correlated field plus inverse-gamma points.

    python benchmarks/photons_speed.py [--seed N] [--runs 1] [--fermi FOLDER] [--large 1024]

--fermi also times D³PO on the Fermi field (see photons_accuracy.py). --large runs D³PO alone on a
larger simulation, and gives the peak memory.
"""

import argparse
import logging
import resource
import time
from typing import NamedTuple

import numpy as np
from nonlinear_peers import Effort
from photons_accuracy import read_fermi
from photons_simulation import MEDIAN_COUNT, PIXEL, PSF_PIXELS, simulate_photons

import ift

# The field's priors are centred on the truth, which D³PO is not told.
CORRELATED = {
    "fluctuations": (1.0, 0.3),
    "loglogavgslope": (-3.5, 0.5),
    "flexibility": (1.0, 0.5),
    "asperity": None,
}
# With the true slope, this scale gives the true number of points above any flux: 40 · 30 / 128².
POINT_SHAPE, POINT_SCALE = 1.0, 0.073
PADDING = 32
EFFORT = Effort(iterations=6, pairs=2, final_pairs=4, newton_steps=12, cg_steps=60)


class Result(NamedTuple):
    """Fluxes per pixel. `seconds` leaves out the compile time."""

    diffuse: np.ndarray
    diffuse_std: np.ndarray
    points: np.ndarray
    seconds: float
    compile_seconds: float = 0.0


def timed_fit(response, counts, seed):
    start = time.perf_counter()
    found = ift.D3PO(response).posterior(counts, seed)
    fields = found.diffuse.mean, found.diffuse.std, found.points.mean, found.points.std
    return fields, time.perf_counter() - start


def d3po(sky, seed):
    fields, seconds = timed_fit(sky.response(), sky.counts, seed)
    return Result(*(field.values * PIXEL**2 for field in fields[:3]), seconds)


def nifty_re(sky, seed, effort=EFFORT):
    """MGVI. Points start from the peaks of a matched filter, as from noise few are ever found."""
    import jax

    jax.config.update("jax_enable_x64", True)
    import jax.numpy as jnp
    import nifty.re as jft

    jft.logger.setLevel(logging.ERROR)
    compiling = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, seconds, **_: compiling.append(seconds * ("backend_compile" in event))
    )
    start, size = time.perf_counter(), sky.space.shape[0]
    padded = (size + PADDING, size + PADDING)
    maker = jft.CorrelatedFieldMaker("")
    maker.set_amplitude_total_offset(np.log(MEDIAN_COUNT), (1.0, 0.1))
    maker.add_fluctuations(padded, PIXEL, **CORRELATED, non_parametric_kind="power")
    field = maker.finalize()
    points = jft.InvGammaPrior(POINT_SHAPE, POINT_SCALE, name="points", shape=(size, size))
    squares = np.add.outer(np.fft.fftfreq(padded[0]) ** 2, np.fft.rfftfreq(padded[1]) ** 2)
    transfer = np.exp(-2 * (np.pi * PSF_PIXELS) ** 2 * squares)

    def diffuse(x):
        return jnp.exp(field(x)[:size, :size])

    def expected(x):
        blurred = jnp.fft.irfft2(transfer * jnp.fft.rfft2(diffuse(x) + points(x), padded), padded)
        return sky.exposure * blurred[:size, :size]

    domain = field.domain | points.domain
    likelihood = jft.Poissonian(sky.counts).amend(
        jft.Model(expected, domain=domain, white_init=True)
    )
    first, second = jax.random.split(jax.random.PRNGKey(seed))
    position = {name: 0.1 * x for name, x in jft.random_like(first, domain).items()}
    position["points"] = jnp.asarray(seeded_points(sky))
    cg = {"name": None, "maxiter": effort.cg_steps}
    newton = {"name": None, "absdelta": 0.5, "cg_kwargs": cg, "maxiter": effort.newton_steps}
    samples, _ = jft.optimize_kl(
        likelihood,
        jft.Vector(position),
        key=second,
        n_total_iterations=effort.iterations,
        n_samples=lambda iteration: effort.pairs_at(iteration),
        sample_mode="linear_resample",
        draw_linear_kwargs={
            "cg_name": None,
            "cg_kwargs": {"absdelta": 0.05, "maxiter": 2 * effort.cg_steps},
        },
        kl_kwargs={"minimize_kwargs": newton},
    )
    maps, lights = (np.array([part(sample) for sample in samples]) for part in (diffuse, points))
    seconds = time.perf_counter() - start - sum(compiling)
    return Result(maps.mean(0), maps.std(0, ddof=1), lights.mean(0), seconds, sum(compiling))


def seeded_points(sky):
    """The white variables that put a point on each peak of the counts over their surroundings."""
    from scipy.ndimage import gaussian_filter, maximum_filter
    from scipy.stats import invgamma, norm

    narrow, wide = (gaussian_filter(sky.counts / sky.exposure, n * PSF_PIXELS) for n in (1, 2))
    area = 4 * np.pi * PSF_PIXELS**2
    flux = (narrow - wide) * area / 0.6
    is_peak = (flux == maximum_filter(flux, 5)) & (flux > 5 * np.sqrt(area * wide))
    chance = invgamma.sf(np.maximum(flux, 1), POINT_SHAPE, scale=POINT_SCALE)
    return np.where(is_peak, norm.isf(chance), 0.0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("--fermi", metavar="FOLDER")
    parser.add_argument("--large", type=int, metavar="SIZE")
    options = parser.parse_args()
    d3po(simulate_photons(0, 32), 0)  # SciPy's imports are no part of the work.

    print("| Library | Seconds | Compiling, besides | L1, diffuse | L1, points | Within ±std |")
    print("|---|---|---|---|---|---|")
    for name, run in [("D3PO", d3po), ("nifty.re", nifty_re)][: 1 if options.large else 2]:
        rows = []
        for seed in range(options.seed, options.seed + options.runs):
            sky = simulate_photons(seed, options.large or 128)
            result = run(sky, seed)
            rows.append([*result[3:], *sky.scores(*result[:3])])
        cells = "{:.1f} | {:.1f} | {:.3f} | {:.3f} | {:.0%}".format(*np.mean(rows, axis=0))
        print(f"| {name} | {cells} |", flush=True)
    if options.large:
        print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB")
    if options.fermi:
        photons = read_fermi(options.fermi)
        print(f"Fermi: {timed_fit(photons.response, photons.counts, options.seed)[1]:.1f} s")


if __name__ == "__main__":
    main()
