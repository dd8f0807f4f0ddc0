"""A stand-in for an accelerator: array-api-strict's second device, which NumPy cannot read."""

import math

import array_api_strict as xp
import numpy as np
import pytest

DEVICE = xp.Device("device1")


@pytest.fixture(scope="session")
def send():
    """Copies a NumPy array to the device."""
    return lambda values: xp.asarray(np.array(values), device=DEVICE)


@pytest.fixture(scope="session")
def fetch():
    """Copies an array back, and fails unless it was on the device."""

    def copy(array):
        assert array.device == DEVICE
        return np.asarray(array.to_device(xp.Device("CPU_DEVICE")))

    return copy


@pytest.fixture
def transfers(monkeypatch):
    """A list that gains the size of each array that crosses between the host and the device."""
    sizes, array_type = [], type(xp.asarray(0))
    upload, download = xp.asarray, array_type.__dlpack__

    def counted_upload(values, **options):
        if isinstance(values, np.ndarray):
            sizes.append(values.size)
        return upload(values, **options)

    def counted_download(array, **options):
        sizes.append(math.prod(array.shape))
        return download(array, **options)

    monkeypatch.setattr(xp, "asarray", counted_upload)
    monkeypatch.setattr(array_type, "__dlpack__", counted_download)
    return sizes
