"""Do the critical filter's error bars hold, and what does not knowing the spectrum cost?

python benchmarks/critical_calibration.py [--seed N] [--runs 20]
"""

import argparse

import numpy as np

import ift

SPECTRA = {
    "shallow": lambda k, ndim: (1 + (k / 3) ** 2) ** (-(ndim + 1) / 2),
    "steep": lambda k, ndim: (1 + (k / 4) ** 2) ** (-(ndim + 4) / 2),
    "peaked": lambda k, ndim: np.exp(-0.5 * ((k - 10) / 1.5) ** 2) + 0.01 / (1 + (k / 5) ** 2) ** 2,
}
SPACES = {
    "line of 512": ift.RGSpace(512),
    "32²": ift.RGSpace((32, 32)),
    "nside 8": ift.HPSpace(8),
}
SIGMA, SEEN, LEVEL = 0.3, 0.6, 5.0


def calibrate(space, name, runs, rng, knows_noise=True):
    """The share of cells within one `std` of the truth, and the RMSE over the Wiener filter's."""
    variance = (
        ift.Covariance(space, lambda k: SPECTRA[name](k, space.ndim)).diagonal().values.mean()
    )
    S = ift.Covariance(space, lambda k: SPECTRA[name](k, space.ndim) / variance)
    held, squares = 0.0, np.zeros(2)
    for _ in range(runs):
        R = ift.Mask(space, rng.random(space.shape) < SEEN)
        N, truth = ift.Noise(R.target, SIGMA), LEVEL + S.sample(rng)
        d = R(truth) + N.sample(rng)
        posterior = ift.CriticalFilter(R, N if knows_noise else None).posterior(d, rng)
        known = ift.WienerFilter(R, N, S, mean=LEVEL)(d)
        held += np.mean((abs(posterior.mean - truth) < posterior.std).values) / runs
        squares += [(mean - truth).norm() ** 2 for mean in (posterior.mean, known)]
    return held, np.sqrt(squares[0] / squares[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=20)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    print(
        "| Space | Spectrum | In the 68% interval | RMSE over Wiener's | The same, noise inferred |"
    )
    print("|---|---|---|---|---|")
    for label, space in SPACES.items():
        for name in SPECTRA:
            given, inferred = (
                calibrate(space, name, options.runs, rng, knows) for knows in (True, False)
            )
            cells = f"{given[0]:.1%} | {given[1]:.3f} | {inferred[0]:.1%}, {inferred[1]:.3f}"
            print(f"| {label} | {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
