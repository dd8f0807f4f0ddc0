"""Finds the stationary fields in a Jacobian, so that its metric reaches the structured solvers."""

import operator
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from ift.operators.algebra import Chain, Scaled, Sum, joined
from ift.operators.covariance import Coloring
from ift.operators.diagonal import Cellwise, Identity
from ift.operators.linear import LinearOperator
from ift.operators.stationary import FieldJacobian
from ift.operators.structure import response_from
from ift.runtime import Array
from ift.solvers.latent import LatentMetric, restricted, white_model
from ift.solvers.model import Model
from ift.solvers.prior import Prior
from ift.solvers.response import Response
from ift.spaces import NamedSpace, Space
from ift.spaces.arrays import flattened

# So many unknowns are columns beside a large field; a model of up to _ALL_COLUMNS has only columns.
_MOST_COLUMNS, _ALL_COLUMNS, _COLUMN_ENTRIES = 96, 300, 2e7
# Up to this many data × unknowns, the whole of K is built row by row.
_DENSE_DATA, _DENSE_ENTRIES = 1000, 2e6
_ROUNDING = 1e-7


def latent_metric(J: LinearOperator, previous: LatentMetric | None = None) -> LatentMetric:
    """1 + JᵀJ, for a real J. A `previous` metric of the same model saves some of the set-up."""
    size = J.domain.size
    jacobian = Response(
        J.target.size, flattened(J.apply, J.domain.shape), flattened(J.pull_back, J.target.shape)
    )
    few = few_unknowns(J.domain, jacobian.size)
    if len(few) == size:
        return LatentMetric(jacobian, size, few, None, True)

    large = restricted(jacobian, ~np.isin(np.arange(size), few, kind="table"))
    model, share = _strongest_field(J, large)
    is_complete = abs(share - 1) < _ROUNDING
    if not is_complete and large.size <= _DENSE_DATA and large.size * size <= _DENSE_ENTRIES:
        model, is_complete = white_model(large, size), True
    if model and previous and previous.model:
        model = replace(model, lessons=previous.model.lessons)
    return LatentMetric(jacobian, size, few, model, is_complete)


def fields_in(J: LinearOperator) -> dict[Any, FieldJacobian | Coloring]:
    """The derivatives of the stationary fields that J holds, by the fields themselves."""
    if isinstance(J, FieldJacobian | Coloring):
        return {_field_of(J): J}
    inner = J.links if isinstance(J, Chain) else J.terms if isinstance(J, Sum) else ()
    return reduce(operator.or_, map(fields_in, [J.inner] if isinstance(J, Scaled) else inner), {})


def _field_of(J: LinearOperator) -> Any:
    return J.field if isinstance(J, FieldJacobian) else J


def few_unknowns(domain: Space, data: int) -> Array:
    """The indices of the unknowns that are few enough to be columns."""
    cells = np.arange(domain.size)
    if domain.size <= _ALL_COLUMNS and domain.size * data <= _COLUMN_ENTRIES:
        return cells
    slices = domain.slices.values() if isinstance(domain, NamedSpace) else ()
    few = cells[:0]
    for part in sorted((cells[part] for part in slices), key=len):
        if len(few) + len(part) <= _MOST_COLUMNS:
            few = np.concatenate([few, part])
    return few


def _strongest_field(J: LinearOperator, large: Response) -> tuple[Model | None, float]:
    """The linear model of the field that makes up most of J₀J₀ᵀ, and its share of that."""
    probe = np.random.default_rng(0).standard_normal((1, large.size))
    whole = np.sum(large.transpose(probe) ** 2)
    best: tuple[Model | None, float] = (None, 0.0)
    for field, leaf in fields_in(J).items():
        B = _response_to(field, J)
        if B is None or B.domain.is_complex:
            continue
        prior = Prior.of_waves(leaf.waves, None)
        response = response_from(B)
        share = np.sum(prior.color_transpose(response.transpose(probe)) ** 2) / (whole or np.inf)
        # A share above 1 shows that the field is not driven by white unknowns.
        if best[1] < share < 1 + _ROUNDING:
            best = Model(prior, response), share
    return best


def _response_to(field: Any, J: LinearOperator) -> LinearOperator | None:
    """The derivative of the data by the values of `field`."""
    if _field_of(J) is field:
        return Identity(J.target)
    if isinstance(J, Scaled):
        inner = _response_to(field, J.inner)
        return inner and Cellwise(J.target, J.target, np.asarray(J.factor) * 1.0) @ inner
    if isinstance(J, Sum):
        terms = [B for term in J.terms if (B := _response_to(field, term))]
        return reduce(operator.add, terms) if terms else None
    for index, link in enumerate(J.links if isinstance(J, Chain) else ()):
        if B := _response_to(field, link):
            return joined((*J.links[:index], B))  # type: ignore[attr-defined]
    return None
