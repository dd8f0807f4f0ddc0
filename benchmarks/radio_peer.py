"""A log-normal correlated field in nifty.cl, on a simulated radio observation.

NIFTy is told the noise. It works on an unpadded periodic grid, with MGVI, and with ducc0's
non-uniform FFT at the accuracy of 1e-7.
"""

import logging
import os

import numpy as np

CORRELATED = {"fluctuations": (3.0, 1.0), "loglogavgslope": (-4.0, 1.0), "flexibility": (1.0, 0.5)}


def nifty_cl(observation, size, iterations=6, steps=100):
    """Each iteration takes 10 Newton steps, and every solve up to `steps`."""
    import nifty.cl as cl
    from ducc0.nufft import plan

    cl.logger.setLevel(logging.ERROR)
    cl.set_nthreads(threads := len(os.sched_getaffinity(0)))
    uv, grid = observation.uv, cl.RGSpace((size, size), 1 / size)
    transform = plan(
        nu2u=True,
        coord=2 * np.pi * uv / size,
        grid_shape=grid.shape,
        epsilon=1e-7,
        nthreads=threads,
    )
    # The middle cell lies half a cell from the phase centre.
    gains = np.exp(-1j * np.pi * uv.sum(axis=1) / size) / size**2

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
    cl.random.push_sseq_from_seed(0)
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
