"""The application demos, at reduced size. Each truth is simulated on a grid that no fit uses."""

import re
from pathlib import Path

import numpy as np
import pytest

from demos import (
    cmb_non_gaussianity,
    computed_tomography,
    electron_density,
    self_calibration,
    weak_lensing,
)

ROOT = Path(__file__).parents[2]
DEMOS = [cmb_non_gaussianity, computed_tomography, electron_density, self_calibration, weak_lensing]


def assert_recovered(check, truth, most_error, least_misfit=0.7):
    """The error bars hold, are not inflated, and leave less than `most_error` of the signal."""
    assert check.coarse.converged and check.fine.converged
    misfit = check.residual(truth).values
    assert least_misfit < np.sqrt(np.mean(misfit**2)) < 1.3
    assert np.mean(abs(misfit) < 2) > 0.87
    assert np.std(misfit * check.fine.std.values) < most_error * np.std(truth.values)


def pictures(folder):
    return [path for path in folder.glob("*.png") if path.stat().st_size > 10_000]


def test_computed_tomography(tmp_path):
    check, truth = computed_tomography.main(tmp_path, cells=24, views=8)
    # The head is no Gaussian field, and its error bars come out wide.
    assert_recovered(check, truth, 0.3, least_misfit=0.5)
    assert check.fine.mean.integrate() == pytest.approx(truth.integrate(), rel=0.01)
    assert check.rms < 1 and len(pictures(tmp_path)) == 1


def test_electron_density(tmp_path):
    checks, truths = electron_density.main(tmp_path, cells=8, count=120)
    assert_recovered(checks["density"], truths["density"], 0.6)
    height = checks["height"]
    assert abs(height.residual(truths["height"]).values) < 2.5
    assert height.fine.std.values < 0.3 * height.fine.mean.values  # the prior's spread is 0.4
    # Eight layers cannot hold the disc, and the check must say so.
    assert not checks["density"].passed and len(pictures(tmp_path)) == 1


def test_weak_lensing(tmp_path):
    check, truth = weak_lensing.main(tmp_path, cells=16, density=6)
    assert_recovered(check, truth, 0.8)
    assert check.passed and len(pictures(tmp_path)) == 1


def test_self_calibration(tmp_path):
    checks, truths = self_calibration.main(tmp_path)
    for name, truth in truths.items():
        # A few modes, which gain and sky can trade, make up most of the error.
        assert_recovered(checks[name], truth, 0.25, least_misfit=0.5)
    assert checks.passed and len(pictures(tmp_path)) == 2


def test_cmb_non_gaussianity(tmp_path):
    checks, truths = cmb_non_gaussianity.main(tmp_path, nside=8)
    assert_recovered(checks["sky"], truths["sky"], 0.4)
    f_nl = checks["f_NL"]
    assert abs(f_nl.residual(truths["f_NL"]).values) < 2.5
    assert f_nl.fine.std.values < truths["f_NL"] / 2.5
    assert f_nl.rms < 1 and len(pictures(tmp_path)) == 2


@pytest.mark.parametrize("demo", DEMOS, ids=lambda demo: demo.__name__)
def test_the_demos_are_short_and_need_no_bookkeeping(demo):
    source = Path(demo.__file__).read_text("utf-8")
    assert len([line for line in source.splitlines() if line]) <= 60
    assert not re.search(r"\.values|\.weights|volume|fft|from ift|import ift\.|\._", source)


def test_the_gallery_lists_every_demo():
    page = (ROOT / "docs/gallery.md").read_text("utf-8")
    assert [path.name for path in (ROOT / "demos").glob("*.py") if path.name not in page] == []
