"""A preconditioner for the data covariance K that knows where the data are, on any space."""

import numpy as np

from ift.solvers.model import Model, Response
from ift.spaces.arrays import ArrayMap, flattened


def has_local_structure(model: Model) -> bool:
    return bool(model.response.stencils and model.prior.nearby and not model.noise)


def preconditioner(model: Model) -> ArrayMap | None:
    if not has_local_structure(model):
        return None
    stencils, nearby = model.response.stencils, model.prior.nearby()
    modes, power = nearby.modes, stencils.blurred(nearby.power)
    reads = Response.of_rows(stencils.rows)
    weights = stencils.cell_weights()
    w = np.mean(weights[weights > 0]) * modes.cells_per_volume
    h = 1 - 1 / np.sqrt(1 + w * power)
    G = flattened(modes.filter(h / w), modes.cells)
    level = reads.apply(np.ones((1, model.prior.size)))
    seen = reads.apply(G(reads.transpose(level)))
    h0 = h.flat[0]
    c = h0 * level / np.maximum(seen, 0.2 * h0 * level)

    def apply(r):
        u = r - c * reads.apply(G(reads.transpose(r)))
        return u - reads.apply(G(reads.transpose(c * u)))

    return apply
