"""The rows of the speed table for fixed costs: imports, commands, and one small operator."""

import compileall
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
from timing import Row, Timing, measured

import ift


def jobs(seed):
    yield "Start, imports and commands", starts
    yield "Start, small operator", small_operator
    yield "Start, whole command", partial(whole_command, seed)


def _process(program, *arguments):
    command = [sys.executable, *arguments]
    seconds = measured(lambda: subprocess.run(command, check=True, capture_output=True))[1]
    return Timing(program, seconds, -1)


def starts(limits):
    from ift.cli import main

    # As pip has done for the peer; a checkout may have no bytecode.
    compileall.compile_dir(Path(ift.__file__).parent, quiet=1)
    peer = _process("nifty.cl", "-c", "import nifty.cl")
    helps = [_process("ift", "-m", "ift", name, "--help") for name in main.commands]
    return [
        Row("Start", "`import ift`", _process("ift", "-c", "import ift"), peer),
        Row(
            "Start",
            "The same, and `ift.WienerFilter`",
            _process("ift", "-c", "import ift; ift.WienerFilter"),
            peer,
        ),
        Row("Start", "The slowest command's `--help`", max(helps, key=lambda run: run.seconds)),
    ]


def small_operator(limits):
    import nifty.cl as cl

    def per_call(program, operator, field):
        return Timing(program, min(timeit.repeat(lambda: operator(field), number=1000)) / 1000, -1)

    values = np.random.default_rng(0).standard_normal(512)
    space, line = ift.RGSpace(512, periodic=True), cl.RGSpace(512)
    S = ift.Covariance(space, lambda k: (1 + k**2) ** -2)
    transform = cl.HartleyOperator(line)
    power = cl.create_power_operator(transform.target, lambda k: (1 + k**2) ** -2)
    ours = per_call("ift", S, ift.Field(space, values))
    peer = per_call(
        "nifty.cl", cl.SandwichOperator.make(transform, power), cl.makeField(line, values)
    )
    return [Row("One operator", "A covariance on 512 cells", ours, peer)]


def whole_command(seed, limits):
    from estimator_rows import SMALL
    from nonlinear_census import simulate_survey

    survey = simulate_survey(seed, SMALL, 0.3, is_linear=True)
    with tempfile.TemporaryDirectory() as folder:
        np.save(image := Path(folder, "image.npy"), np.where(survey.seen, survey.counts, np.nan))
        arguments = "reconstruct", image, "--sigma", "0.3", "-o", Path(folder, "result")
        timing = _process("ift", "-m", "ift", *arguments)
    return [Row("`ift reconstruct`", "The critical filter's 128², with files and picture", timing)]
