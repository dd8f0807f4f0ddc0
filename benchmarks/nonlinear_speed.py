"""Time, RMSE and coverage of `ift.infer` and of NIFTy on one standard census.

python benchmarks/nonlinear_speed.py [--seed N] [--geovi]
"""

import argparse
import time

import numpy as np
from nonlinear_census import simulate_census
from nonlinear_peers import Result, level_prior, nifty_cl, nifty_re, power_law_field

import ift


def fit(census, field, method, seed):
    """The posterior of ln density, whose prior is `field`."""
    space = census.space
    R = ift.Mask(ift.DataSpace(space.shape), census.seen) @ ift.Exposure(space, 1.0)
    likelihood = ift.PoissonLikelihood(census.counts[census.seen])
    return ift.infer(R @ np.exp(field), likelihood, field, method=method, rng=seed)


def ours(census, model, method, seed):
    start, space = time.perf_counter(), census.space
    if model == "correlated":
        field = ift.priors.CorrelatedField("field", space, mean=level_prior(census))
    else:
        field = power_law_field(census)
    posterior = fit(census, field, method, seed)
    return Result(posterior.mean.values, posterior.std.values, time.perf_counter() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--geovi", action="store_true", help="also NIFTy's geoVI, which is slower")
    options = parser.parse_args()
    census = simulate_census(options.seed)
    runs = [("ift.infer", ours, method) for method in ("geovi", "mgvi")]
    for method in ("mgvi", "geovi") if options.geovi else ("mgvi",):
        runs += [("nifty.cl", nifty_cl, method), ("nifty.re", nifty_re, method)]

    print("| Model | Library | Method | Seconds | Compiling, besides | RMSE | Within ±std |")
    print("|---|---|---|---|---|---|---|")
    for model in ("power law", "correlated"):
        for name, run, method in runs:
            result = run(census, model, method, options.seed)
            rmse, coverage = census.scores(result.mean, result.std)
            print(
                f"| {model} | {name} | {method} | {result.seconds:.1f} | "
                f"{result.compile_seconds:.1f} | {rmse:.3f} | {coverage:.0%} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
