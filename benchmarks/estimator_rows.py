"""The rows of the speed table for estimators that infer a spectrum. Times include the error map."""

from functools import partial

import numpy as np
from nonlinear_census import simulate_census, simulate_survey
from nonlinear_peers import nifty_cl, nifty_re, power_law_field
from timing import Row, Timing, allowed, fastest, measured

import ift

# NIFTy has reached our accuracy once its RMSE is within this factor of ours.
RMSE_MARGIN = 1.05
SMALL, LARGE = 128, 400


def jobs(seed):
    def surveys(sigma, is_linear):
        return {
            f"{size}², one hole, σ {sigma:g}": partial(
                simulate_survey, seed, size, sigma, is_linear
            )
            for size in (SMALL, LARGE)
        }

    census = {"128², 60 plots": partial(simulate_census, seed)}
    full = {"512², all counted": partial(simulate_census, seed, 512, None)}
    for task, fit, cases, model in [
        ("Critical filter", critical_filter, surveys(0.3, True), "correlated"),
        ("Log-normal filter", log_normal_filter, surveys(3.0, False), "correlated"),
        ("D³PO-light", d3po_light, census | full, "correlated"),
        ("`ift.infer`, NIFTy's model", infer_power_law, census, "power law"),
    ]:
        yield task, partial(compare, task, fit, cases, model, seed)


def critical_filter(survey):
    R = ift.Mask(survey.space, survey.seen)
    found = ift.CriticalFilter(R, ift.Noise(R.target, survey.sigma))
    found = found.posterior(survey.counts[survey.seen], 0)
    return found.mean.values + np.log(survey.space.size), found.std.values


def log_normal_filter(survey):
    R = ift.Mask(survey.space, survey.seen) * (1 / survey.space.size)
    found = ift.LogNormalFilter(R, ift.Noise(R.target, survey.sigma))
    found = found.posterior(survey.counts[survey.seen], 0).log
    return found.mean.values, found.std.values


def d3po_light(census):
    found = ift.D3POLight(ift.Exposure(census.space, census.seen)).posterior(census.counts, 0).log
    return found.mean.values, found.std.values


def infer_power_law(census):
    found = infer_census(census, power_law_field(census))
    return found.mean.values, found.std.values


def infer_census(census, field, seed=0):
    """The posterior of ln density, whose prior is `field`."""
    space = census.space
    R = ift.Mask(ift.DataSpace(space.shape), census.seen) @ ift.Exposure(space, 1.0)
    likelihood = ift.PoissonLikelihood(census.counts[census.seen])
    return ift.infer(R @ np.exp(field), likelihood, field, rng=seed)


def compare(task, fit, cases, model, seed, limits):
    """Both halves of NIFTy run the first case, and the faster runs any larger one."""
    halves, rows = {"nifty.cl": nifty_cl, "nifty.re": nifty_re}, []
    for label, simulate in cases.items():
        census = simulate()
        estimate, seconds, megabytes = measured(partial(fit, census))
        rmse = census.scores(*estimate)[0]
        ours = Timing("ift", seconds, megabytes, f"RMSE {rmse:.3f}")

        def run(half, census=census, goal=RMSE_MARGIN * rmse):
            return f"{census.scores(*half(census, model, 'mgvi', seed, goal))[0]:.3f}"

        peer = fastest(
            {name: partial(run, half) for name, half in halves.items()}, allowed(ours, limits)
        )
        halves = {peer.program: halves[peer.program]}
        rows.append(Row(task, label, ours, peer))
    return rows
