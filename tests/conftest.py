import os
import sys
from pathlib import Path

import matplotlib
import pytest
from hypothesis import settings

import ift

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

# Parallel test workers already use every core.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    ift.set_threads(1)


@pytest.fixture(scope="session")
def data_folder():
    """The folder of public data files; tests that need it skip without it."""
    if not os.environ.get("IFT_TEST_DATA"):
        pytest.skip("IFT_TEST_DATA is not set")
    return Path(os.environ["IFT_TEST_DATA"])


@pytest.fixture(autouse=True)
def closed_figures():
    """Demos and examples leave pyplot's figures open, which later tests would find."""
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
