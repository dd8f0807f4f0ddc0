"""The peak memory of RESOLVE, with its errors, for a million visibilities on 512².

python benchmarks/radio_memory.py
"""

import resource
import time

from radio_simulation import simulate

import ift


def main():
    observation = simulate("galaxy", 900, times=2850, dynamic_range=300, longest=128)
    posterior = ift.Resolve(observation.response(512)).posterior(observation.data, rng=0)
    mean, std = posterior.mean.values, posterior.std.values
    print(
        f"{len(observation.uv):,} visibilities, converged: {posterior.converged}, "
        f"L2 error {observation.error(mean):.3f}, "
        f"{observation.coverage(mean - std, mean + std):.0%} within ±std, "
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB, "
        f"{time.process_time():.0f} CPU seconds"
    )


if __name__ == "__main__":
    main()
