"""Time the Wiener mean beside nifty.cl and nifty.re, all to a relative error of 1e-3.

    python benchmarks/wiener_speed.py [--seed N] [--size 512] [--nside 128]

Our time covers everything from the spectrum and the mask to the mean. The peers get all cores and
their quickest form, conjugate gradients on the white latent variables. They are stopped at the
first step that reaches the accuracy, and their set-up and JAX's compilation are not counted.
"""

import argparse
import logging
import os
import time

import jax
import nifty.cl as cl
import nifty.re as re
import numpy as np
from nifty.re.correlated_field import get_sht, hartley

import ift

ACCURACY = 1e-3
ROWS = [(4, 0.1), (3, 0.1), (3.5, 1.0)]
CORES = len(os.sched_getaffinity(0))


def timed(function, repeats):
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = np.asarray(function())
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


class Problem:
    """A field of unit variance, with a fifth of a grid in 25 holes or a fifth of the sky cut."""

    def __init__(self, space, slope, sigma, rng):
        self.space, self.sigma, self.is_sky = space, sigma, isinstance(space, ift.HPSpace)
        variance = ift.Covariance(space, lambda k: (1 + (k / 4) ** 2) ** (-slope / 2)).diagonal()
        self.spectrum = lambda k: (1 + (k / 4) ** 2) ** (-slope / 2) / variance.values.flat[0]
        if self.is_sky:
            self.seen = np.abs(np.cos(space.coordinates()[0])) > 0.2
        else:
            distances = space.distance(space.positions(), rng.random((25, 1, 2)))
            self.seen = (distances > 0.053).all(axis=0).reshape(space.shape)
        R, N, S = self.operators()
        self.data = R(S.sample(rng)) + N.sample(rng)
        self.image = np.zeros(space.shape)
        self.image[self.seen] = self.data.values
        self.exact = ift.WienerFilter(R, N, S, tolerance=1e-7)(self.data).values

    def operators(self):
        R = ift.Mask(self.space, self.seen)
        return R, ift.Noise(R.target, self.sigma), ift.Covariance(self.space, self.spectrum)

    def error(self, mean):
        return np.linalg.norm(mean - self.exact) / np.linalg.norm(self.exact)

    def by_estimator(self):
        return ift.WienerFilter(*self.operators())(self.data)

    def by_formula(self):
        R, N, S = self.operators()
        return (S.inverse + R.adjoint @ N.inverse @ R).inverse(R.adjoint(N.inverse(self.data)))


def with_nifty_cl(problem, repeats):
    """Seconds, error and steps."""
    space = problem.space
    pixels = cl.HPSpace(space.nside) if problem.is_sky else cl.RGSpace(space.shape)
    harmonic = cl.LMSpace(space.lmax) if problem.is_sky else pixels.get_default_codomain()
    # NIFTy's harmonics on the sphere are smaller than healpy's by √(4π).
    power = problem.spectrum(np.asarray(harmonic.get_k_length_array().val.asnumpy())) * space.volume
    color = cl.HarmonicTransformOperator(harmonic, pixels) @ cl.makeOp(
        cl.makeField(harmonic, power**0.5)
    )
    weight = cl.makeOp(cl.makeField(pixels, problem.seen / problem.sigma**2))
    curvature = cl.SandwichOperator.make(color, weight) + cl.ScalingOperator(harmonic, 1.0)
    source = color.adjoint(weight(cl.makeField(pixels, problem.image)))

    def solve(controller):
        energy = cl.QuadraticEnergy(0 * source, curvature, source)
        return color(
            cl.ConjugateGradient(controller, nreset=10**9)(energy)[0].position
        ).val.asnumpy()

    class UntilAccurate(cl.IterationController):
        steps = 0

        def start(self, energy):
            return self.CONTINUE

        def check(self, energy):
            self.steps += 1
            error = problem.error(color(energy.position).val.asnumpy())
            if self.steps > 20_000:
                raise RuntimeError(f"nifty.cl stays {error:.2g} from our mean")
            return self.CONVERGED if error <= ACCURACY else self.CONTINUE

    solve(counter := UntilAccurate())
    seconds, mean = timed(
        lambda: solve(cl.GradientNormController(iteration_limit=counter.steps)), repeats
    )
    return seconds, problem.error(mean), counter.steps, power**0.5


def with_nifty_re(problem, steps, amplitude, repeats):
    """Seconds, error and compile time, for the same iteration as nifty.cl's."""
    space = problem.space
    if problem.is_sky:
        transform = get_sht(space.nside, 0, space.lmax, space.lmax, CORES)
        amplitude = amplitude / space.volume
    else:
        transform = hartley

    def color(latent):
        return transform(amplitude * latent)

    def solve(image, weight):
        transpose = jax.linear_transpose(color, amplitude)

        def curvature(latent):
            return latent + transpose(weight * color(latent))[0]

        source = transpose(weight * image)[0]
        return color(re.static_cg(curvature, source, miniter=steps, maxiter=steps, tol=0)[0])

    arguments = problem.image, problem.seen / problem.sigma**2
    start = time.perf_counter()
    compiled = jax.jit(solve).lower(*arguments).compile()
    compiling = time.perf_counter() - start
    seconds, mean = timed(lambda: compiled(*arguments), repeats)
    return seconds, problem.error(mean), compiling


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--size", type=int, default=512)
    parser.add_argument("--nside", type=int, default=128)
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    logging.disable(logging.ERROR)
    cl.set_nthreads(CORES)
    rng = np.random.default_rng(options.seed)
    spaces = {
        f"{options.size}², holes": ift.RGSpace((options.size,) * 2, periodic=True),
        f"nside {options.nside}, cut": ift.HPSpace(options.nside),
    }
    print(
        "| Space | Slope, σ | Estimator | Formula | nifty.cl (steps) "
        "| nifty.re (+ compile) | Speed-up | Errors / 1e-3 |"
    )
    print("|---" * 8 + "|")
    for label, space in spaces.items():
        for slope, sigma in ROWS:
            problem = Problem(space, slope, sigma, rng)
            (estimator, a), (formula, b) = (
                timed(problem.by_estimator, 3),
                timed(problem.by_formula, 3),
            )
            repeats = 3 if sigma >= 1 else 1
            in_cl, cl_error, steps, amplitude = with_nifty_cl(problem, repeats)
            in_re, re_error, compiling = with_nifty_re(problem, steps, amplitude, repeats)
            errors = max(problem.error(a), problem.error(b)), cl_error, re_error
            print(
                f"| {label} | {slope}, {sigma} | {estimator:.2f} s | {formula:.2f} s "
                f"| {in_cl:.1f} s ({steps}) | {in_re:.1f} s (+ {compiling:.1f}) "
                f"| {min(in_cl, in_re) / max(estimator, formula):.1f}× "
                f"| {', '.join(f'{error / ACCURACY:.1f}' for error in errors)} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
