import sys
from pathlib import Path

import pytest

import ift
import ift.runtime

sys.path[:0] = [str(Path(__file__).parent), str(Path(__file__).parents[1] / "detection")]


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """As on a worker. Rounding follows the number of threads, and these tests compare bits."""
    before = ift.runtime.threads_for(sys.maxsize)
    ift.set_threads(1)
    yield
    ift.set_threads(before)
