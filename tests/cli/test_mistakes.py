import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ift
from ift.inference import StoredPosterior


@pytest.fixture
def fits_made(run, monkeypatch):
    """Puts a trivial estimator in place of the real one, and lists the posteriors that it gave."""
    Path("a.csv").write_text("t,v\n1,2\n2,3\n3,5\n4,4\n")
    np.save("a.npy", np.arange(6.0).reshape(2, 3))
    made = []

    class Estimator:
        converged = True

        def __init__(self, R, N, executor):
            self.one = ift.Field(R.domain, 1.0)

        def posterior(self, d, rng):
            made.append(
                StoredPosterior(mean=self.one, std=self.one, noise=1.0, converged=self.converged)
            )
            return made[-1]

    monkeypatch.setattr(ift, "CriticalFilter", Estimator)
    return made


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("absent.csv", "absent.csv does not exist"),
        (".", "is a folder"),
        ("a.csv --value w", "no column 'w'; it has 't', 'v'"),
        ("a.csv --sigma -1", "sigma must be positive"),
        ("a.csv --sigma nan", "sigma must be positive"),
        ("a.csv --mask a.npy", "has the shape (2, 3)"),
        ("a.csv --missing 2 --missing 3", "at least 3"),
        ("a.npy --x t", "--x does not apply"),
        ("a.npy --shape 5000x5000", "give a smaller --shape"),
        ("a.npy -o a.csv/out", "a.csv is a file"),
    ],
)
def test_a_mistake_gives_one_line_before_any_work(run, fits_made, arguments, cause):
    result = run("reconstruct", "-o", "out", *arguments.split(), status=1)
    assert cause in result.stderr
    assert result.stderr.count("\n") == 1
    assert not fits_made and not Path("out").exists()


def test_an_earlier_result_is_replaced_only_on_request_and_then_wholly(run, fits_made):
    run("reconstruct", "a.csv", "-o", "out")
    Path("out/notes.txt").write_text("mine")
    before = contents("out")
    assert "--overwrite" in run("reconstruct", "a.npy", "-o", "out", status=1).stderr
    assert (contents("out"), len(fits_made)) == (before, 1)
    run("reconstruct", "a.npy", "-o", "out", "--overwrite")
    assert set(contents("out")) == {name.replace(".csv", ".npy") for name in before}


def test_an_input_is_never_replaced(run, fits_made):
    Path("a.csv").rename("mean.csv")
    assert (
        "is an input" in run("reconstruct", "mean.csv", "-o", ".", "--overwrite", status=1).stderr
    )
    assert not fits_made


@pytest.mark.parametrize("step", ["CriticalFilter", "plot"])
def test_ctrl_c_leaves_the_earlier_result(run, fits_made, monkeypatch, step):
    def interrupt(*_arguments, **_options):
        raise KeyboardInterrupt

    run("reconstruct", "a.csv", "-o", "out")
    before = contents("out")
    monkeypatch.setattr(ift, step, interrupt)
    result = run("reconstruct", "a.npy", "-o", "out", "--overwrite", status=130)
    assert "Interrupted" in result.stderr
    assert contents("out") == before


def test_ctrl_c_while_the_command_loads_gives_no_traceback():
    program = """
import runpy, signal, sys
sys.addaudithook(
    lambda event, what: event == "import" and what[0] == "click" and signal.raise_signal(2)
)
signal.signal(2, signal.default_int_handler)
runpy.run_module("ift", run_name="__main__")
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.returncode == 130
    assert result.stderr.strip().splitlines() == ["Interrupted. No file was left half written."]


def test_a_fit_that_did_not_converge_is_written_and_fails(run, fits_made):
    ift.CriticalFilter.converged = False
    assert "did not converge" in run("reconstruct", "a.csv", "-o", "out", status=3).stderr
    assert json.loads(Path("out/summary.json").read_text())["converged"] is False
    assert ift.load("out").converged is False


def test_help_loads_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "ift", "reconstruct", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--sigma" in result.stdout
    assert not any(name in result.stderr for name in ("numpy", "astropy", "matplotlib"))
