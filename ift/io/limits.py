"""The largest inputs that are read. Both are checked before memory is spent."""

import math
from collections.abc import Sequence

MAX_TABLE_BYTES = 100_000_000
MAX_CELLS = 1 << 28


def check_cells(shape: Sequence[int], what: object) -> None:
    if (cells := math.prod(shape)) > MAX_CELLS:
        raise ValueError(f"{what} has {cells:,} cells, and the limit is {MAX_CELLS:,}")
