"""The rows of the speed table for the nested sampler and the source detector."""

import contextlib
import io
import logging
import sys
import warnings
from functools import partial
from pathlib import Path

from timing import Row, Timing, fastest, measured

import ift


def jobs(seed):
    for ndim in (2, 20):
        yield f"Nested sampler {ndim}D", partial(shells, ndim, seed)
    for side in (2048, 6480):
        yield f"Detector {side}", partial(catalogue, side, seed)
    yield "Detector, one source", partial(one_source, seed)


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

    def detect(image, method="auto"):
        table = survey.detector(method=method).posterior(image, rng=seed).catalog
        return table["x"], table["y"], table["log_bayes"]

    ours, case = timing("ift", detect), f"{side}², {survey.count:.0f} sources"
    matched, conv = (
        timing(f"sep, `{kind}`", partial(peers.sep_matched, width=3.5, kind=kind))
        for kind in ("matched", "conv")
    )
    rows = [Row("Detector", case, ours, peer) for peer in (matched, conv)]
    if side == sparse.side:
        peaks = timing("photutils, peaks alone", partial(peers.photutils_peaks, width=3.5))
        nested = timing("ift", partial(detect, method="nested"))
        rows += [
            Row("Detector", case, ours, peaks),
            Row('`method="nested"`', case, nested, matched),
        ]
    return rows


def one_source(seed, limits):
    """A new draw of the paper's eight sources. UltraNest gets our own batched likelihood."""
    import nested_speed

    sys.path.insert(0, str(Path(__file__).parents[1] / "demos"))
    from detection_strategies import SOURCES

    logging.disable(logging.WARNING)
    space = ift.RGSpace((200, 200), 1.0, origin=-0.5)
    image = ift.SourceModel(space, count=8)(SOURCES) + ift.Noise(space, 2.0).sample(seed)
    detector = ift.SourceDetector(space, 2.0, amplitude=(1, 12.5), radius=(2, 9))
    run, *costs = measured(lambda: detector.one_source(image).sample(rng=seed))
    ours = Timing("ift", *costs, f"ln Z {run.log_z:.2f} ± {run.log_z_error:.2f}")

    def ultranest():
        with contextlib.redirect_stdout(io.StringIO()):
            return "{:.2f} ± {:.2f}".format(
                *nested_speed.ultranest(detector.one_source(image), seed)
            )

    return [
        Row("Detector", "One source on 200²", ours, fastest({"UltraNest": ultranest}, limits[1]))
    ]
