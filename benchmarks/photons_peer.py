"""nifty.re's correlated field plus inverse-gamma points, on the standard photon simulation."""

import logging

import numpy as np
from photons_simulation import MEDIAN_COUNT, PIXEL, PSF_PIXELS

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
ITERATIONS, PAIRS, FINAL_PAIRS, NEWTON_STEPS, CG_STEPS = 6, 2, 4, 12, 60


def nifty_re(sky, seed):
    """The diffuse flux per pixel, its error and the points' flux, by MGVI.

    Points start from the peaks of a matched filter, as from noise few are ever found.
    """
    import jax

    jax.config.update("jax_enable_x64", True)
    import jax.numpy as jnp
    import nifty.re as jft

    jft.logger.setLevel(logging.ERROR)
    size = sky.space.shape[0]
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
    cg = {"name": None, "maxiter": CG_STEPS}
    newton = {"name": None, "absdelta": 0.5, "cg_kwargs": cg, "maxiter": NEWTON_STEPS}
    samples, _ = jft.optimize_kl(
        likelihood,
        jft.Vector(position),
        key=second,
        n_total_iterations=ITERATIONS,
        n_samples=lambda iteration: FINAL_PAIRS if iteration == ITERATIONS - 1 else PAIRS,
        sample_mode="linear_resample",
        draw_linear_kwargs={
            "cg_name": None,
            "cg_kwargs": {"absdelta": 0.05, "maxiter": 2 * CG_STEPS},
        },
        kl_kwargs={"minimize_kwargs": newton},
    )
    maps, lights = (np.array([part(sample) for sample in samples]) for part in (diffuse, points))
    return maps.mean(0), maps.std(0, ddof=1), lights.mean(0)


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
