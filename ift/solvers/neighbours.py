"""A sparse factor L with LᵀL close to K⁻¹, from each datum's nearest neighbours (Vecchia's).

The data are taken in a shuffled order, so that the first lie far apart and the last fill in the
detail. Row i of L subtracts from datum i what its nearest predecessors predict, and divides by the
error of that prediction. This needs only distances and the covariance of pairs of cells, and copes
with holes, scattered points and uneven noise alike.
"""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import numpy as np

from ift.runtime import Array, threads_for
from ift.solvers.model import Model, Stencils, Waves
from ift.spaces.modes import PairCovariance

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Each search tree holds this many times the data of the one before.
_GROWTH = 1.3
_WIDEST_STENCIL = 16
# Small systems are solved side by side, as many as fit in the cache.
_SIDE_BY_SIDE = 1024


def has_neighbours(model: Model) -> bool:
    """Whether each datum reads a few cells, and the prior can tell the covariance of two cells."""
    stencils, terms = model.response.stencils, model.prior.terms
    return bool(
        stencils
        and terms
        and not model.noise
        and all(waves.modes.has_points for waves in terms)
        and np.diff(stencils.rows.indptr).max(initial=0) <= _WIDEST_STENCIL
    )


def neighbour_factor(model: Model, count: int) -> csr_array:
    """L from `count` neighbours. It is triangular in the shuffled order."""
    from scipy.sparse import csr_array

    stencils, size = model.response.stencils, model.response.size
    assert stencils is not None
    cells, weights = _padded(stencils.rows)
    if stencils.gains is not None:
        # Near an open edge a blur loses signal, which a stationary covariance would not know.
        weights = weights * _edge_loss(model, stencils)
    terms = [stencils.blurred(waves) for waves in model.prior.terms]
    pairs = [waves.modes.pair_covariance(waves.power) for waves in terms]
    if count not in stencils.neighbours:
        stencils.neighbours[count] = _predecessors(_points(terms[0], cells, weights), count)
    members, step = stencils.neighbours[count], _SIDE_BY_SIDE // len(cells)

    def rows_of(start: int) -> Array:
        chosen = members[start : start + step].T.copy()
        present = np.where(chosen >= 0, weights.take(chosen, 1), 0)
        return _last_rows(_column_maker(pairs, cells.take(chosen, 1), present), chosen.shape).T

    with ThreadPoolExecutor(threads_for(4 * size)) as pool:
        entries = np.concatenate(list(pool.map(rows_of, range(0, size, step))))
    used = members >= 0
    starts = np.concatenate([[0], np.cumsum(used.sum(axis=1))]).astype(members.dtype)
    return csr_array((entries[used], members[used], starts), (size, size))


def _padded(rows: csr_array) -> tuple[Array, Array]:
    """The cells and weights of each datum, as arrays of shape (widest row, data)."""
    lengths = np.diff(rows.indptr)
    slots = np.arange(lengths.max())[:, None]
    places = np.minimum(rows.indptr[:-1] + slots, rows.nnz - 1)
    return rows.indices[places], np.where(slots < lengths, rows.data[places], 0)


def _edge_loss(model: Model, stencils: Stencils) -> Array:
    ones = np.ones((1, model.prior.size))
    waves = model.prior.terms[0]
    gain = np.sqrt(stencils.blurred(Waves(waves.modes, np.ones(waves.modes.shape))).power)
    stationary = gain.flat[0] * (stencils.rows @ ones[0])
    if gain.flat[0] < 0.5 * gain.max():
        return np.ones_like(stationary)
    found = model.response.apply(ones)[0]
    return np.divide(found, stationary, out=np.ones_like(found), where=stationary != 0)


def _points(waves: Waves, cells: Array, weights: Array) -> Array:
    """The centre of each datum, with each factor's axes in units of the scale that is resolved."""
    sizes = np.abs(weights) + np.finfo(float).tiny
    weight = np.sum(weights**2) / np.prod(waves.modes.cells)
    parts = zip(waves.modes.points(cells), waves.resolved_wavenumbers(weight), strict=True)
    points = np.concatenate([points * k for points, k in parts], axis=-1)
    return np.einsum("sd,sdx->dx", sizes / sizes.sum(axis=0), points)


def _predecessors(points: Array, count: int) -> Array:
    """For each datum, its nearest predecessors (−1 for none), and last the datum itself."""
    from scipy.spatial import KDTree

    size = len(points)
    order = np.random.default_rng(0).permutation(size)
    rank = np.append(np.argsort(order), size)
    members = np.empty((size, count + 1), np.int32 if size < 2**26 else np.int64)
    members[:, -1] = np.arange(size)
    start, stop = 0, min(size, count)
    while start < size:
        known, new = np.sort(order[:stop]), np.sort(order[start:stop])
        tree = KDTree(points[known], leafsize=count, balanced_tree=False, compact_nodes=False)
        nearest = tree.query(points[new], count, workers=threads_for(8 * len(new)))[1]
        found = np.append(known, size)[nearest]
        members[new, :-1] = np.where(rank[found] < rank[new, None], found, -1)
        start, stop = stop, min(size, int(_GROWTH * stop))
    return members


def _column_maker(
    pairs: list[PairCovariance], cells: Array, weights: Array
) -> Callable[[int], Array]:
    """A function that gives column j of each small K, from the diagonal down."""

    def column(j: int) -> Array:
        total = np.zeros(cells.shape[1:])[j:]
        for pair in pairs:
            covariance = pair(cells[:, None, j:], cells[None, :, j, None])
            total += np.einsum("abmn,amn,bn->mn", covariance, weights[:, j:], weights[:, j])
        total[0] += 1
        return total

    return column


def _last_rows(column: Callable[[int], Array], shape: tuple[int, ...]) -> Array:
    """The last row of the inverse Cholesky factor of many small matrices, held in the last axis."""
    size = shape[0]
    factor = np.empty((size, *shape))
    for j in range(size):
        rest = column(j) - np.einsum("kmn,kn->mn", factor[:j, j:], factor[:j, j])
        # No prediction beats the noise, whose variance is 1; only rounding can say otherwise.
        rest[0] = np.maximum(rest[0], 1)
        factor[j, j:] = rest / np.sqrt(rest[0])
    row = np.empty(shape)
    row[-1] = 1 / factor[-1, -1]
    for j in reversed(range(size - 1)):
        row[j] = -np.einsum("mn,mn->n", factor[j, j + 1 :], row[j + 1 :]) / factor[j, j]
    return row
