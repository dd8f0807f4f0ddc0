"""Possible sources, as the steps of the search hand them on."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ift.runtime import Array


class Candidates(NamedTuple):
    rows: Array
    log_evidence: Array
    """ln(Z / Z₀) for one source per unit volume."""
    snr: Array

    def take(self, chosen: Any) -> Candidates:
        return Candidates(*(part[chosen] for part in self))

    @staticmethod
    def joined(parts: Iterable[Candidates]) -> Candidates:
        return Candidates(*map(np.concatenate, zip(*parts, strict=True)))
