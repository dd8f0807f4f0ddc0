"""Pickles that can hold lambdas, and that keep a broadcast array as small as it is in memory."""

import io
from typing import Any

import cloudpickle
import numpy as np


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, thing: Any) -> Any:
        if type(thing) is np.ndarray and thing.size > 1:
            stored = thing[tuple(slice(None) if step else slice(1) for step in thing.strides)]
            if stored.size < thing.size:
                return np.broadcast_to, (stored, thing.shape)
        return super().reducer_override(thing)


def packed(thing: Any) -> bytes:
    _Pickler(file := io.BytesIO(), protocol=5).dump(thing)
    return file.getvalue()
