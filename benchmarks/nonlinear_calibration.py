"""Coverage and RMSE of `ift.infer` over standard censuses, with the spectrum unknown and known.

python benchmarks/nonlinear_calibration.py [--seed N] [--runs N]
"""

import argparse

import numpy as np
from estimator_rows import infer_census
from nonlinear_census import simulate_census, spectrum
from nonlinear_peers import level_prior

import ift


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--runs", type=int, default=20)
    options = parser.parse_args()
    scores = []
    for seed in range(options.seed, options.seed + options.runs):
        census = simulate_census(seed)
        space, level = census.space, level_prior(census)
        unknown = ift.priors.CorrelatedField("field", space, mean=level)
        known = ift.priors.GaussianField("field", space, spectrum) + level
        fits = [infer_census(census, field, seed) for field in (unknown, known)]
        scores.append([(*census.scores(p.mean, p.std), p.converged) for p in fits])
        print(seed, np.round(scores[-1], 3).tolist(), flush=True)

    print("| Spectrum | RMSE | Within ±std | Converged |\n|---|---|---|---|")
    for name, rows in zip(("unknown", "known"), np.swapaxes(scores, 0, 1), strict=True):
        rmse, coverage, converged = rows.mean(axis=0)
        error = rows[:, 1].std(ddof=1) / np.sqrt(len(rows))
        print(f"| {name} | {rmse:.3f} | {coverage:.1%} ± {error:.1%} | {converged:.0%} |")


if __name__ == "__main__":
    main()
