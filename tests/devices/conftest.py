"""The device: array-api-strict's second, which NumPy cannot read; with IFT_TEST_GPU, CuPy's."""

import math
import os
import sys

import array_api_strict as strict
import numpy as np
import pytest

from ift.spaces import devices

ON_GPU = bool(os.environ.get("IFT_TEST_GPU"))
DEVICE = strict.Device("device1")
if ON_GPU:
    import cupy


@pytest.fixture(scope="session")
def send():
    """Copies a NumPy array to the device."""
    if ON_GPU:
        return lambda values: cupy.asarray(np.array(values))
    return lambda values: strict.asarray(np.array(values), device=DEVICE)


@pytest.fixture(scope="session")
def fetch():
    """Copies an array back, and fails unless it was on the device."""

    def copy(array):
        if ON_GPU:
            return array.get()
        assert array.device == DEVICE
        return np.asarray(array.to_device(strict.Device("CPU_DEVICE")))

    return copy


class Transfers(list):
    """The size of each array that has crossed, and apart those that were `fetched` to the host."""

    def __init__(self):
        self.fetched = []


@pytest.fixture
def transfers(monkeypatch):
    sizes, xp, to_host = Transfers(), cupy if ON_GPU else strict, devices.to_host
    upload = xp.asarray

    def counted_upload(values, *args, **options):
        if isinstance(values, np.ndarray):
            sizes.append(values.size)
        return upload(values, *args, **options)

    def counted_download(array):
        if devices.on_device(array):
            sizes.append(math.prod(array.shape))
            sizes.fetched.append(sizes[-1])
        return to_host(array)

    monkeypatch.setattr(xp, "asarray", counted_upload)
    for name, module in list(sys.modules.items()):
        if name.startswith("ift.") and vars(module).get("to_host") is to_host:
            monkeypatch.setattr(module, "to_host", counted_download)
    return sizes
