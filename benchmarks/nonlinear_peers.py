"""NIFTy's two halves on a `Census`, each on a periodic grid of twice the size along both axes.

`model` is "correlated" for NIFTy's correlated field, or "power law" for the model of
`power_law_field`, which is written with the same priors in all three libraries.
"""

import logging
import os
from contextlib import suppress

import numpy as np
from nonlinear_census import MEDIAN_COUNT

import ift

# P = A (1 + (k / knee)²)^(−slope / 2). The median and ln spread, or the mean and the spread.
AMPLITUDE, KNEE, SLOPE = (0.03, 2.0), (2.0, 1.0), (4.0, 1.0)
LEVEL_SPREAD = 2.0
CORRELATED = {
    "fluctuations": (1.0, 0.5),
    "loglogavgslope": (-3.0, 1.0),
    "flexibility": (1.0, 0.5),
    "asperity": None,
}


class Schedule:
    """NIFTy's iterations: 2 pairs of samples each, then a last with 8 pairs for the error map.

    The last is the fifth; or, with a `goal` for the RMSE, the one after that is first reached.
    """

    newton_steps, cg_steps = 8, 100

    def __init__(self, census, goal):
        self.census, self.goal = census, goal
        self.iterations = 5 if goal is None else 12
        self.done, self.maps = 0, None

    def pairs_at(self, iteration):
        return 8 if iteration == self.iterations - 1 else 2

    def record(self, maps):
        """Takes an iteration's samples of ln expected count, and tells whether it was the last."""
        self.done, self.maps = self.done + 1, np.array(maps)
        if self.goal is not None and self.census.scores(*self.estimate())[0] <= self.goal:
            self.iterations = min(self.iterations, self.done + 1)
        return self.done >= self.iterations

    def estimate(self):
        """The mean and standard deviation of ln density."""
        mean = self.maps.mean(axis=0) + np.log(self.census.space.size)
        return mean, self.maps.std(axis=0, ddof=1)


class _Finished(Exception):
    pass


def level_prior(census):
    """The prior of the mean of ln density."""
    return ift.priors.Normal("level", np.log(MEDIAN_COUNT * census.space.size), LEVEL_SPREAD)


def power_law_field(census):
    amplitude = ift.priors.LogNormal("amplitude", *AMPLITUDE)
    knee, slope = ift.priors.LogNormal("knee", *KNEE), ift.priors.Normal("slope", *SLOPE)
    field = ift.priors.GaussianField(
        "field", census.space, lambda k: amplitude * (1 + (k / knee) ** 2) ** (-slope / 2)
    )
    return field + level_prior(census)


def nifty_re(census, model="correlated", method="mgvi", seed=0, goal=None):
    import jax

    jax.config.update("jax_enable_x64", True)
    import jax.numpy as jnp
    import nifty.re as jft

    jft.logger.setLevel(logging.ERROR)
    size = census.space.shape[0]
    padded, level = (2 * size, 2 * size), np.log(MEDIAN_COUNT)
    if model == "correlated":
        maker = jft.CorrelatedFieldMaker("")
        maker.set_amplitude_total_offset(level, (LEVEL_SPREAD, 0.1))
        maker.add_fluctuations(padded, 1 / size, **CORRELATED, non_parametric_kind="power")
        field = maker.finalize()
        domain = field.domain
    else:
        k = np.fft.fftfreq(2 * size, 1 / size)
        squares, index = np.unique(np.add.outer(k**2, k**2), return_inverse=True)
        domain = {"white": jft.ShapeWithDtype(padded), "few": jft.ShapeWithDtype((4,))}

        def field(x):
            a, b, c, d = x["few"]
            knee, slope = KNEE[0] * jnp.exp(KNEE[1] * b), SLOPE[0] + SLOPE[1] * c
            power = (
                AMPLITUDE[0] * jnp.exp(AMPLITUDE[1] * a) * (1 + squares / knee**2) ** (-slope / 2)
            )
            waves = jnp.fft.fft2(jnp.sqrt(power / 4)[index.reshape(padded)] * x["white"])
            return waves.real + waves.imag + level + LEVEL_SPREAD * d

    cells = np.nonzero(census.seen)
    link = jnp.asarray if census.is_linear else jnp.exp
    expected = jft.Model(lambda x: link(field(x)[cells]), domain=domain, white_init=True)
    data, sigma = census.counts[cells], census.sigma
    noise = jft.Gaussian(data, noise_std_inv=lambda x: x / sigma) if sigma else jft.Poissonian(data)
    first, second = jax.random.split(jax.random.PRNGKey(seed))
    schedule = Schedule(census, goal)
    cg = {"name": None, "maxiter": schedule.cg_steps}
    newton = {"name": None, "absdelta": 0.5, "cg_kwargs": cg}

    def inspect(samples, _):
        if schedule.record([field(sample)[:size, :size] for sample in samples]):
            raise _Finished

    with suppress(_Finished):
        jft.optimize_kl(
            noise.amend(expected),
            0.1 * jft.Vector(jft.random_like(first, domain)),
            key=second,
            n_total_iterations=schedule.iterations,
            n_samples=lambda iteration: schedule.pairs_at(iteration),
            sample_mode="linear_resample" if method == "mgvi" else "nonlinear_resample",
            draw_linear_kwargs={
                "cg_name": None,
                "cg_kwargs": {"absdelta": 0.05, "maxiter": schedule.cg_steps},
            },
            nonlinearly_update_kwargs={
                "minimize_kwargs": {"name": None, "xtol": 1e-3, "maxiter": 3, "cg_kwargs": cg}
            },
            kl_kwargs={"minimize_kwargs": newton | {"maxiter": schedule.newton_steps}},
            callback=inspect,
        )
    return schedule.estimate()


def nifty_cl(census, model="correlated", method="mgvi", seed=0, goal=None):
    import nifty.cl as cl

    cl.logger.setLevel(logging.ERROR)
    cl.set_nthreads(len(os.sched_getaffinity(0)))
    size = census.space.shape[0]
    padded, level = cl.RGSpace((2 * size, 2 * size), 1 / size), np.log(MEDIAN_COUNT)
    if model == "correlated":
        field = cl.SimpleCorrelatedField(padded, level, (LEVEL_SPREAD, 0.1), **CORRELATED)
    else:
        harmonic = padded.get_default_codomain()
        bands = cl.PowerSpace(harmonic)

        def normal(name, mean, spread, space=bands):
            everywhere = cl.ContractionOperator(space, None).adjoint
            return everywhere @ cl.NormalTransform(float(mean), spread, name)

        squares = cl.makeOp(cl.makeField(bands, bands.k_lengths**2))
        ratio = squares @ normal("knee", -2 * np.log(KNEE[0]), 2 * KNEE[1]).exp()
        log_power = normal("amplitude", np.log(AMPLITUDE[0]), AMPLITUDE[1])
        log_power = log_power - 0.5 * normal("slope", *SLOPE) * ratio.log1p()
        # The transform carries the volume of a harmonic cell, ¼, where its square root is due.
        amplitude = cl.PowerDistributor(harmonic, bands) @ (2 * (0.5 * log_power).exp())
        waves = amplitude * cl.FieldAdapter(harmonic, "white")
        field = cl.HartleyOperator(harmonic, padded) @ waves
        field = field + normal("level", level, LEVEL_SPREAD, padded)

    hidden = np.pad(~census.seen, (0, size), constant_values=True)
    mask = cl.MaskOperator(cl.makeField(padded, hidden))
    data, schedule = cl.makeField(mask.target, census.counts[census.seen]), Schedule(census, goal)
    if census.sigma:
        weight = cl.ScalingOperator(mask.target, census.sigma**-2, sampling_dtype=float)
        noise = cl.GaussianEnergy(data, weight)
    else:
        noise = cl.PoissonianEnergy(data)

    def newton(steps):
        stop = cl.AbsDeltaEnergyController(0.5, iteration_limit=steps)
        return cl.NewtonCG(stop, max_cg_iterations=schedule.cg_steps)

    def inspect(samples):
        if schedule.record([sample.asnumpy()[:size, :size] for sample in samples.iterator(field)]):
            raise _Finished

    cl.random.push_sseq_from_seed(seed)
    with suppress(_Finished):
        cl.optimize_kl(
            noise @ (mask @ field if census.is_linear else (mask @ field).exp()),
            schedule.iterations,
            schedule.pairs_at,
            newton(schedule.newton_steps),
            cl.AbsDeltaEnergyController(0.05, iteration_limit=schedule.cg_steps),
            nonlinear_sampling_minimizer=None if method == "mgvi" else newton(3),
            inspect_callback=inspect,
            plot_energy_history=False,
            plot_minisanity_history=False,
            sanity_checks=False,
        )
    return schedule.estimate()
