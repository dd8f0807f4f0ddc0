"""RESOLVE beside a log-normal correlated field in NIFTy, on one simulated radio galaxy.

python benchmarks/radio_speed.py [--seed 900] [--iterations 6] [--steps 100]

NIFTy is told the noise. It works on an unpadded periodic grid, with MGVI, and with ducc0's
non-uniform FFT at the accuracy of 1e-7.
"""

import argparse
import logging
import time

import numpy as np
from radio_simulation import simulate

import ift

SIZE = 128
CORRELATED = {"fluctuations": (3.0, 1.0), "loglogavgslope": (-4.0, 1.0), "flexibility": (1.0, 0.5)}


def ours(observation):
    R = observation.response(SIZE)
    posterior = ift.Resolve(R, ift.Noise(R.target, observation.sigma)).posterior(
        observation.data, 0
    )
    return posterior.mean.values, posterior.std.values


def nifty_cl(observation, iterations=6, steps=100, threads=2):
    """Each iteration takes 10 Newton steps, and every solve up to `steps`."""
    import nifty.cl as cl
    from ducc0.nufft import plan

    cl.logger.setLevel(logging.ERROR)
    cl.set_nthreads(threads)
    uv, grid = observation.uv, cl.RGSpace((SIZE, SIZE), 1 / SIZE)
    transform = plan(
        nu2u=True,
        coord=2 * np.pi * uv / SIZE,
        grid_shape=grid.shape,
        epsilon=1e-7,
        nthreads=threads,
    )
    # The middle cell lies half a cell from the phase centre.
    gains = np.exp(-1j * np.pi * uv.sum(axis=1) / SIZE) / SIZE**2

    class Response(cl.LinearOperator):
        _domain = cl.makeDomain(grid)
        _target = cl.makeDomain(cl.UnstructuredDomain(len(uv)))
        _capability = cl.LinearOperator.TIMES | cl.LinearOperator.ADJOINT_TIMES

        def apply(self, x, mode):
            if mode == self.TIMES:
                result = gains * transform.u2nu(grid=x.asnumpy() + 0j, forward=True)
            else:
                result = transform.nu2u(points=gains.conj() * x.asnumpy(), forward=False).real
            return cl.makeField(self._tgt(mode), np.ascontiguousarray(result))

    response = Response()
    sky = cl.SimpleCorrelatedField(grid, -2.0, (3.0, 0.1), **CORRELATED, asperity=None).exp()
    weight = cl.ScalingOperator(response.target, observation.sigma**-2, np.complex128)
    energy = cl.GaussianEnergy(cl.makeField(response.target, observation.data), weight)
    newton = cl.AbsDeltaEnergyController(0.5, iteration_limit=10)
    with cl.random.Context(0):
        samples = cl.optimize_kl(
            energy @ response @ sky,
            iterations,
            lambda iteration: 8 if iteration == iterations - 1 else 2,
            cl.NewtonCG(newton, max_cg_iterations=steps),
            cl.AbsDeltaEnergyController(0.05, iteration_limit=steps),
            nonlinear_sampling_minimizer=None,
            plot_energy_history=False,
            plot_minisanity_history=False,
            sanity_checks=False,
        )
    maps = np.array([sample.asnumpy() for sample in samples.iterator(sky)])
    return maps.mean(axis=0), maps.std(axis=0, ddof=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=900)
    parser.add_argument("--iterations", type=int, default=6)
    parser.add_argument("--steps", type=int, default=100)
    options = parser.parse_args()
    observation = simulate("galaxy", options.seed)
    print("| Library | Seconds | L2 error | Within ±std |\n|---|---|---|---|")
    for name, run in {
        "ift.Resolve": lambda: ours(observation),
        "nifty.cl": lambda: nifty_cl(observation, options.iterations, options.steps),
    }.items():
        start = time.perf_counter()
        mean, std = run()
        seconds, inside = time.perf_counter() - start, observation.coverage(mean - std, mean + std)
        print(
            f"| {name} | {seconds:.1f} | {observation.error(mean):.3f} | {inside:.0%} |", flush=True
        )


if __name__ == "__main__":
    main()
