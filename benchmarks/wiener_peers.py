"""NIFTy's two halves on a Wiener `Problem`, by conjugate gradients on the white latent variables.

They get the box that ift pads to, so the answer is the same, and a blur is folded into their
spectrum. nifty.cl runs until it first reaches the accuracy, with the clock stopped while its error
is checked. nifty.re does the same arithmetic, and is timed for as many steps; a long run is scaled
from a shorter one, since all steps cost the same. On a GPU, nifty.re runs alone.
"""

import logging
import os
import time
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import nifty.cl as cl
import nifty.re as re
import numpy as np
from nifty.re.correlated_field import get_sht, hartley
from timing import Timing, measured

import ift

CORES = len(os.sched_getaffinity(0))
_LONGEST_RE_RUN = 1.5
_CELLS_AT_ONCE = 1 << 18

jax.config.update("jax_enable_x64", True)
logging.disable(logging.ERROR)


class Progress(NamedTuple):
    steps: int
    seconds: float
    error: float


def faster_half(problem, accuracies, limit):
    """The time for one solve to each of `accuracies`, a list of (relative error, how many)."""
    cl.set_nthreads(CORES)
    least = min(accuracy for accuracy, _ in accuracies)
    runs = []
    _, _, megabytes = measured(lambda: runs.append(_cl_path(problem, least, limit)))
    set_up, path = min(runs, key=lambda run: run[0] + run[1][-1].seconds)

    in_cl, in_re, compiling, re_megabytes = set_up, 0.0, 0.0, 0.0
    for accuracy, count in accuracies:
        steps, per_step = _steps_to(accuracy, path), path[-1].seconds / path[-1].steps
        in_cl += count * steps * per_step
        batch = int(np.clip(_CELLS_AT_ONCE / np.prod(problem.box), 1, count))
        run = int(np.clip(_LONGEST_RE_RUN / per_step / batch, min(steps, 5), steps))
        seconds, compiled, peak = _re_seconds(problem, run, batch)
        in_re += seconds * steps / run * count / batch
        compiling, re_megabytes = compiling + compiled, max(re_megabytes, peak)
    in_re += measured(lambda: _amplitudes(problem))[1]
    result, finished = _outcome(path, least)
    if in_cl < in_re:
        return Timing("nifty.cl", in_cl, megabytes, result, 0.0, finished)
    return Timing("nifty.re", in_re, re_megabytes, result, compiling, finished)


def re_alone(problem, accuracy, limit):
    """nifty.re on JAX's default device. Its arrays are made before the clock starts."""
    path = _re_path(problem, accuracy, limit)
    steps = _steps_to(accuracy, path)
    run = int(np.clip(_LONGEST_RE_RUN * path[-1].steps / path[-1].seconds, min(steps, 5), steps))
    seconds, compiling, megabytes = _re_seconds(problem, run, 1)
    result, finished = _outcome(path, accuracy)
    return Timing("nifty.re", seconds * steps / run, megabytes, result, compiling, finished)


def _steps_to(accuracy, path):
    """The step after the last check that failed is the first that can have passed."""
    return [point for point in path if point.error > accuracy][-1].steps + 1


def _outcome(path, accuracy):
    finished = path[-1].error <= accuracy
    return f"{path[-1].steps} steps" + f", error {path[-1].error:.1e}" * (not finished), finished


def _amplitudes(problem):
    """The standard deviation of each wave, and the gain of any blur on it."""
    space = problem.space
    if problem.is_sky:
        degrees = cl.LMSpace(space.lmax).get_k_length_array().asnumpy()
        # NIFTy's harmonics on the sphere are smaller than healpy's by √(4π).
        return np.sqrt(problem.spectra[0](degrees) / space.volume), None
    sizes, powers = iter(problem.box), []
    for factor, spectrum in zip(space.factors, problem.spectra, strict=True):
        axes = [np.fft.fftfreq(next(sizes), d) for d in factor.distances]
        k = np.sqrt(reduce(np.add.outer, [axis**2 for axis in axes]))
        powers.append(spectrum(k) * np.prod([axis[1] for axis in axes]))
    gain = problem.transfer(k) if problem.case.coverage == "PSF" else None
    return np.sqrt(reduce(np.multiply.outer, powers)), gain


def _on_box(problem, values):
    """Data or weights on the padded box, with 0 where nothing is seen."""
    image = np.zeros(problem.space.shape if problem.is_sky else problem.box)
    image[tuple(map(slice, problem.space.shape))][problem.seen] = values
    return image


def _cl_path(problem, accuracy, limit):
    """The seconds of set-up, and the progress at each check."""
    start, space = time.perf_counter(), problem.space
    if problem.is_sky:
        pixels, harmonic = cl.HPSpace(space.nside), cl.LMSpace(space.lmax)
        volume = space.volume
    else:
        pixels = cl.RGSpace(problem.box, sum((f.distances for f in space.factors), ()))
        harmonic, volume = pixels.get_default_codomain(), pixels.total_volume
    amplitude, gain = _amplitudes(problem)
    transform = cl.HarmonicTransformOperator(harmonic, pixels)
    color = transform @ cl.makeOp(cl.makeField(harmonic, volume * amplitude))
    response = color if gain is None else color @ cl.makeOp(cl.makeField(harmonic, gain))
    if problem.seen is None:
        centred = problem.positions - np.divide(space.distances, 2)
        response = cl.LinearInterpolator(pixels, centred.T) @ response
        weight = cl.ScalingOperator(response.target, problem.sigma**-2)
        data = cl.makeField(response.target, problem.data.values)
    else:
        weight = cl.makeOp(cl.makeField(pixels, _on_box(problem, problem.sigma**-2.0)))
        data = cl.makeField(pixels, _on_box(problem, problem.data.values))
    curvature = cl.SandwichOperator.make(response, weight) + cl.ScalingOperator(harmonic, 1.0)
    source = response.adjoint(weight(data))
    energy, path = cl.QuadraticEnergy(0 * source, curvature, source), [Progress(0, 0.0, 1.0)]

    class UntilAccurate(cl.IterationController):
        def start(self, energy):
            self.steps, self.resumed = 0, time.perf_counter()
            return self.CONTINUE

        def check(self, energy):
            self.steps += 1
            if self.steps < 1.03 * path[-1].steps:
                return self.CONTINUE
            seconds = path[-1].seconds + time.perf_counter() - self.resumed
            mean = color(energy.position).asnumpy()[tuple(map(slice, space.shape))]
            path.append(Progress(self.steps, seconds, problem.error(mean)))
            self.resumed = time.perf_counter()
            is_over = path[-1].error <= accuracy or seconds > limit
            return self.CONVERGED if is_over else self.CONTINUE

    set_up = time.perf_counter() - start
    cl.ConjugateGradient(UntilAccurate(), nreset=10**9)(energy)
    return set_up, path


def _re_system(problem):
    """Arrays on JAX's device; and a function of them that gives the curvature, source and color."""
    space = problem.space
    transform = (
        get_sht(space.nside, 0, space.lmax, space.lmax, CORES) if problem.is_sky else hartley
    )
    amplitude, gain = _amplitudes(problem)
    cells = shares = None
    if problem.seen is None:
        box = ift.RGSpace(problem.box, space.distances, periodic=True)
        cells, shares, _ = box.stencil(problem.positions)
        data, weight = problem.data.values, problem.sigma**-2
    else:
        data, weight = (
            _on_box(problem, x) for x in (np.asarray(problem.data), problem.sigma**-2.0)
        )

    def system(data, weight, amplitude, seen_amplitude, cells, shares):
        def response(latent):
            field = transform(seen_amplitude * latent)
            return field if cells is None else (field.ravel()[cells] * shares).sum(axis=1)

        transpose = jax.linear_transpose(response, amplitude)
        return (
            lambda latent: latent + transpose(weight * response(latent))[0],
            transpose(weight * data)[0],
            lambda latent: transform(amplitude * latent),
        )

    seen_amplitude = amplitude if gain is None else amplitude * gain
    return jax.device_put((data, weight, amplitude, seen_amplitude, cells, shares)), system


def _re_path(problem, accuracy, limit):
    """The progress of plain conjugate gradients, which is what nifty.re computes."""
    arguments, system = _re_system(problem)
    exact, grid = jax.device_put(problem.exact), tuple(map(slice, problem.space.shape))

    def advance(state, steps, arguments, exact):
        curvature, _, color = system(*arguments)

        def step(_, state):
            latent, residual, direction = state
            product, energy = curvature(direction), jnp.vdot(residual, residual)
            length = energy / jnp.vdot(direction, product)
            latent, residual = latent + length * direction, residual - length * product
            return latent, residual, residual + jnp.vdot(residual, residual) / energy * direction

        state = jax.lax.fori_loop(0, steps, step, state)
        return state, jnp.linalg.norm(color(state[0])[grid] - exact) / jnp.linalg.norm(exact)

    source, path = jax.jit(lambda *arrays: system(*arrays)[1])(*arguments), [Progress(0, 0.0, 1.0)]
    state = 0 * source, source, source
    advance = jax.jit(advance).lower(state, 1, arguments, exact).compile()
    start = time.perf_counter()
    while path[-1].error > accuracy and path[-1].seconds < limit:
        steps = max(int(0.03 * path[-1].steps), 1)
        state, error = advance(state, steps, arguments, exact)
        error = float(error)
        path.append(Progress(path[-1].steps + steps, time.perf_counter() - start, error))
    return path


def _re_seconds(problem, steps, batch):
    """Seconds, compile time and megabytes, for `steps` steps on a `batch` of data sets."""
    arguments, system = _re_system(problem)

    def solve(*arguments):
        curvature, source, color = system(*arguments)
        return color(re.static_cg(curvature, source, miniter=steps, maxiter=steps, tol=0)[0])

    if batch > 1:
        solve = jax.vmap(solve, (0, *[None] * 5))
        arguments = jnp.stack([arguments[0]] * batch), *arguments[1:]
    start = time.perf_counter()
    compiled = jax.jit(solve).lower(*arguments).compile()
    compiling = time.perf_counter() - start
    _, seconds, megabytes = measured(lambda: compiled(*arguments).block_until_ready())
    return seconds, compiling, megabytes
