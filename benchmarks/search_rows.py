"""The rows of the speed table for the nested sampler and the source detector."""

import contextlib
import io
import logging
import warnings
from functools import partial

from timing import Row, Timing, fastest, measured


def jobs(seed):
    for ndim in (2, 20):
        yield f"Nested sampler {ndim}D", partial(shells, ndim, seed)
    for side in (2048, 6480):
        yield f"Detector {side}", partial(catalogue, side, seed)


def shells(ndim, seed, limits):
    import nested_speed

    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    problem = nested_speed.problems.shells(ndim)

    def run(sampler):
        with contextlib.redirect_stdout(io.StringIO()):
            return f"± {sampler(problem, seed)[1]:.2f}"

    result, seconds, megabytes = measured(partial(run, nested_speed.ours))
    ours = Timing("ift", seconds, megabytes, f"ln Z {result}")
    peers = {"dynesty": nested_speed.dynesty, "UltraNest": nested_speed.ultranest}
    peer = fastest({name: partial(run, sampler) for name, sampler in peers.items()}, limits[1])
    return [Row("Nested sampler", f"Two shells, {ndim}D", ours, peer)]


def catalogue(side, seed, limits):
    """sep's `matched` filter takes a noise map; its `conv` filter is the same for even noise."""
    import detection_peers as peers

    sparse = peers.simulated.SPARSE
    survey = sparse._replace(side=side, count=sparse.count * (side / sparse.side) ** 2)
    draw = survey.draw(seed)

    def timing(program, finder):
        found, seconds, megabytes = measured(partial(finder, draw[0]))
        share = peers.completeness(lambda _: found, [draw])
        return Timing(
            program, seconds, megabytes, f"{share:.1%}" + " complete" * (program == "ift")
        )

    def detect(image):
        table = survey.detector().posterior(image, rng=seed).catalog
        return table["x"], table["y"], table["log_bayes"]

    ours, case = timing("ift", detect), f"{side}², {survey.count:.0f} sources"
    return [
        Row(
            "Detector",
            case,
            ours,
            timing(f"sep, `{kind}`", partial(peers.sep_matched, width=3.5, kind=kind)),
        )
        for kind in ("matched", "conv")
    ]
