"""NIFTy's two halves on a `Census`, each on a periodic grid of twice the size along both axes.

`model` is "correlated" for NIFTy's correlated field, or "power law" for the model of
`power_law_field`, which is written with the same priors in all three libraries.
"""

import logging
import time
from typing import NamedTuple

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


class Effort(NamedTuple):
    """NIFTy's own settings. The last iteration draws `final_pairs`, which give the error map."""

    iterations: int = 5
    pairs: int = 2
    final_pairs: int = 8
    newton_steps: int = 8
    cg_steps: int = 100

    def pairs_at(self, iteration):
        return self.final_pairs if iteration == self.iterations - 1 else self.pairs


class Result(NamedTuple):
    """The mean and standard deviation of ln density. `seconds` leaves out the compile time."""

    mean: np.ndarray
    std: np.ndarray
    seconds: float
    compile_seconds: float = 0.0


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


def nifty_re(census, model="correlated", method="mgvi", seed=0, effort=Effort()):  # noqa: B008
    import jax

    jax.config.update("jax_enable_x64", True)
    import jax.numpy as jnp
    import nifty.re as jft

    jft.logger.setLevel(logging.ERROR)
    compiling = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, seconds, **_: compiling.append(seconds * ("backend_compile" in event))
    )
    start, size = time.perf_counter(), census.space.shape[0]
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
    expected = jft.Model(lambda x: jnp.exp(field(x)[cells]), domain=domain, white_init=True)
    likelihood = jft.Poissonian(census.counts[cells]).amend(expected)
    first, second = jax.random.split(jax.random.PRNGKey(seed))
    cg = {"name": None, "maxiter": effort.cg_steps}
    newton = {"name": None, "absdelta": 0.5, "cg_kwargs": cg}
    samples, _ = jft.optimize_kl(
        likelihood,
        0.1 * jft.Vector(jft.random_like(first, domain)),
        key=second,
        n_total_iterations=effort.iterations,
        n_samples=lambda iteration: effort.pairs_at(iteration),
        sample_mode="linear_resample" if method == "mgvi" else "nonlinear_resample",
        draw_linear_kwargs={
            "cg_name": None,
            "cg_kwargs": {"absdelta": 0.05, "maxiter": effort.cg_steps},
        },
        nonlinearly_update_kwargs={
            "minimize_kwargs": {"name": None, "xtol": 1e-3, "maxiter": 3, "cg_kwargs": cg}
        },
        kl_kwargs={"minimize_kwargs": newton | {"maxiter": effort.newton_steps}},
    )
    maps = np.array([field(sample)[:size, :size] for sample in samples])
    return _result(census, maps, time.perf_counter() - start - sum(compiling), sum(compiling))


def nifty_cl(census, model="correlated", method="mgvi", seed=0, effort=Effort(), threads=2):  # noqa: B008
    import nifty.cl as cl

    cl.logger.setLevel(logging.ERROR)
    cl.set_nthreads(threads)
    start, size = time.perf_counter(), census.space.shape[0]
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
    counts = cl.makeField(mask.target, census.counts[census.seen])

    def newton(steps):
        stop = cl.AbsDeltaEnergyController(0.5, iteration_limit=steps)
        return cl.NewtonCG(stop, max_cg_iterations=effort.cg_steps)

    with cl.random.Context(seed):
        samples = cl.optimize_kl(
            cl.PoissonianEnergy(counts) @ (mask @ field).exp(),
            effort.iterations,
            effort.pairs_at,
            newton(effort.newton_steps),
            cl.AbsDeltaEnergyController(0.05, iteration_limit=effort.cg_steps),
            nonlinear_sampling_minimizer=None if method == "mgvi" else newton(3),
            plot_energy_history=False,
            plot_minisanity_history=False,
            sanity_checks=False,
        )
    maps = np.array([sample.asnumpy()[:size, :size] for sample in samples.iterator(field)])
    return _result(census, maps, time.perf_counter() - start)


def _result(census, log_counts, *seconds):
    mean = log_counts.mean(axis=0) + np.log(census.space.size)
    return Result(mean, log_counts.std(axis=0, ddof=1), *seconds)
