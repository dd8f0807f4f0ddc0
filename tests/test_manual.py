"""Every code block of the README and of docs/, on the stand-in files of stand_ins.py."""

import json
import re
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
import stand_ins
from click.testing import CliRunner

import ift
from ift.cli import main

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text("utf-8")
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
}
# These install or open things. What they do for ift itself, .ci/run does too.
SET_UP = {"python3.14", "source", "pip", "pytest", "jupyter", "jupytext"}


def blocks(text):
    return re.findall(r"^ *```(\w*)\n(.*?)^ *```", text, re.DOTALL | re.MULTILINE)


def shell_commands(text):
    for language, code in blocks(text):
        for line in code.replace("\\\n", " ").splitlines() if language == "sh" else ():
            for part in line.split("&&"):
                if words := shlex.split(part, comments=True):
                    yield (Path(words[0]).name, *words[1:])


SCRIPTS = {
    page: script
    for page, text in PAGES.items()
    if (script := "\n".join(code for language, code in blocks(text) if language == "python"))
}
COMMANDS = sorted({words for text in PAGES.values() for words in shell_commands(text)})


@pytest.fixture
def files_for(tmp_path, monkeypatch):
    """Writes the stand-ins that some code names, in an empty folder, and returns their truths."""
    monkeypatch.chdir(tmp_path)

    def write(code):
        names = set(re.findall(r"[\w.-]+", code)) & stand_ins.WRITERS.keys()
        return {name: stand_ins.WRITERS[name](name, np.random.default_rng(0)) for name in names}

    yield write
    plt.close("all")


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def assert_recovers(posterior, truth):
    """Much closer than a constant, and within the error bars."""
    if callable(truth):
        truth = truth(*posterior.mean.space.coordinates())
    error = posterior.mean.values - np.asarray(truth)
    assert posterior.converged
    assert rms(error) < 0.6 * np.std(np.asarray(truth))
    assert rms(error / posterior.std.values) < 1.5


def assert_lists_the_sources(catalog):
    found = np.column_stack([catalog["y"], catalog["x"]])[catalog["probability"] > 0.9]
    assert len(found) == len(stand_ins.SOURCES)
    assert np.linalg.norm(found[:, None] - stand_ins.SOURCES, axis=-1).min(axis=0).max() < 0.5


def check_readme(names):
    wiener = ift.WienerFilter(names["R"], names["N"], names["S"]).posterior(names["d"])
    assert rms((names["m"] - wiener.mean) / wiener.std) < 0.05
    assert rms((names["posterior"].mean - wiener.mean) / wiener.std) < 0.5
    assert plt.imread("posterior.png").std() > 0


def check_files(names):
    assert_recovers(ift.load("result.npz"), stand_ins.zinc)
    written = np.loadtxt("mean.csv", delimiter=",", skiprows=1)[:, -1]
    np.testing.assert_allclose(written, names["posterior"].mean.values.ravel(), rtol=1e-6)


def check_nested_sampling(names):
    result = ift.load("run.npz")
    assert abs(result.log_z - 235.856) < 4 * result.log_z_error
    assert len(result.modes) == 18
    assert len(np.loadtxt("chains/run_dead-birth.txt")) == len(result.dead.samples)


def check_detection(names):
    assert_lists_the_sources(names["found"].catalog)
    assert len(re.findall(r"circle|ellipse", Path("sources.reg").read_text())) >= 3
    assert np.abs(names["run"].modes[0].mean[1::-1] - stand_ins.SOURCES).max(axis=1).min() < 1


def check_radio(names):
    posterior = names["posterior"]
    assert abs(posterior.total - 0.3 * np.pi) < 3 * posterior.total_error < 0.1


# For the pages whose examples hold no assertion of their own.
PAGE_CHECKS = {
    "README.md": check_readme,
    "docs/files.md": check_files,
    "docs/nested-sampling.md": check_nested_sampling,
    "docs/detection.md": check_detection,
    "docs/radio.md": check_radio,
    "docs/nonlinear.md": lambda n: assert_recovers(n["posterior"], n["s"](n["truth"])),
}


@pytest.mark.parametrize("page", SCRIPTS)
def test_python_examples(page, files_for):
    script = SCRIPTS[page]
    assert page in PAGE_CHECKS or re.search("assert |check_operator", script), "nothing is checked"
    files_for(script)
    names = {"__name__": "manual", "image": stand_ins.starlight(*np.indices((44, 48))) / 3}
    exec(compile(script, page, "exec"), names)
    if page in PAGE_CHECKS:
        PAGE_CHECKS[page](names)


def check_demo(folder, truth):
    summary = json.loads((folder / "summary.json").read_text())
    for name in ("line", "plane", "sphere"):
        assert summary[name]["rmse"] < 0.5 < summary[name]["within_one_sigma"] < 0.85
        assert plt.imread(folder / f"{name}.png").std() > 0


def check_d3po(folder, truth):
    (row,) = ift.load(folder).catalog
    for name, value in truth.items():
        assert abs(row[name] - value) < 4 * row[f"{name}_error"]


def check_resolve(folder, truth):
    assert ift.load(folder).mean.values.sum() == pytest.approx(truth, rel=0.05)


COMMAND_CHECKS = {
    "d3po": check_d3po,
    "resolve": check_resolve,
    "demo": check_demo,
    "reconstruct": lambda folder, truth: assert_recovers(ift.load(folder), truth),
    "census": lambda folder, truth: assert_recovers(ift.load(folder), truth),
    "detect": lambda folder, truth: assert_lists_the_sources(ift.load(folder).catalog),
}


@pytest.mark.parametrize("words", [w for w in COMMANDS if w[0] == "ift"], ids=" ".join)
def test_commands(words, files_for):
    _, command, *arguments = words
    truths = files_for(" ".join(arguments))
    result = CliRunner().invoke(main, [command, *arguments, "--seed", "0"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    (summary,) = Path().glob("*/summary.json")
    COMMAND_CHECKS[command](summary.parent, truths[arguments[0]] if arguments else None)


@pytest.mark.parametrize("words", [w for w in COMMANDS if w[0] != "ift"], ids=" ".join)
def test_other_shell_lines_name_scripts_and_options_that_exist(words):
    """Demos have tests of their own, and benchmarks take too long."""
    program, *arguments = words
    if program == "python":
        source = (ROOT / arguments[0]).read_text("utf-8")
        assert all(f'"{word}"' in source for word in arguments if word.startswith("--"))
    else:
        assert program in SET_UP


@pytest.mark.parametrize("page", PAGES)
def test_no_block_and_no_page_is_overlooked(page):
    found = blocks(PAGES[page])
    assert 2 * len(found) == PAGES[page].count("```")
    assert {language for language, _ in found} <= {"python", "sh", "text"}
    assert page == "README.md" or f"]({page})" in PAGES["README.md"]
