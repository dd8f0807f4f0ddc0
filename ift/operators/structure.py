"""Reads the structure of operator expressions, and hands it to the solvers as plain arrays."""

import math
from dataclasses import replace

import numpy as np

from ift.operators.algebra import Scaled, Sum, joined, links_of
from ift.operators.convolution import Convolution
from ift.operators.covariance import Covariance
from ift.operators.factor import OnFactor
from ift.operators.linear import LinearOperator
from ift.runtime import Array
from ift.solvers.model import Prior, Response, Stencils
from ift.spaces import Space
from ift.spaces.arrays import ArrayMap, flattened
from ift.spaces.modes import Modes, ProductModes


def prior_from(S: LinearOperator) -> Prior:
    """The covariance matrix of any operator that has a `sqrt`."""
    if isinstance(S, Covariance):
        return Prior.of_waves(S.waves, lambda: S.nearby)
    if isinstance(S, Scaled) and isinstance(S.inner, Covariance) and S.factor > 0:
        inner = S.inner
        return Prior.of_waves(inner.waves * S.factor, lambda: inner.nearby * S.factor)
    space, root = S.domain, S.sqrt
    prior = Prior(
        space.size,
        root.domain.size,
        flattened(lambda x: S.apply(x / space.cell_volume), space.shape),
        flattened(root.apply, root.domain.shape),
        flattened(root.pull_back, space.shape),
    )
    parts = [prior_from(term) for term in S.terms] if isinstance(S, Sum) else []
    if parts and all(part.terms for part in parts):
        return replace(
            prior,
            variance=lambda: np.sum([part.diagonal() for part in parts], axis=0),
            terms=sum((part.terms for part in parts), ()),
        )
    return prior


def response_from(B: LinearOperator) -> Response:
    """The matrix of an operator from real fields to a real `DataSpace`."""
    if B.sparse is not None and B.sparse.dtype.kind == "f":
        return Response.of_rows(B.sparse)
    return Response(
        B.target.size,
        _real(flattened(B.apply, B.domain.shape)),
        _real(flattened(B.pull_back, B.target.shape)),
        _stencils(B),
    )


def _real(function: ArrayMap) -> ArrayMap:
    def checked(rows: Array) -> Array:
        result = function(rows)
        if np.iscomplexobj(result):
            raise TypeError(
                "the response gives complex values, so its target must be complex: "
                "ift.DataSpace(shape, is_complex=True)"
            )
        return result

    return checked


def _stencils(B: LinearOperator) -> Stencils | None:
    """B as sparse rows after a blur, if it holds nothing but convolutions and sparse matrices."""
    if isinstance(B, Scaled):
        stencils = None if np.iscomplexobj(B.factor) else _stencils(B.inner)
        return stencils and stencils * B.factor
    links = links_of(B)
    blurs = [link for link in links if _is_blur(link, B.domain)]
    others = [link for link in links if not _is_blur(link, B.domain)]
    rows = joined(others).sparse if others else None
    if rows is None or rows.dtype.kind != "f":
        return None
    return Stencils(
        rows,
        lambda modes: math.prod((_gains(blur, modes) for blur in blurs), start=np.ones(())),
        is_exact=list(links) == others + blurs and all(isinstance(b, Convolution) for b in blurs),
    )


def _is_blur(link: LinearOperator, space: Space) -> bool:
    inner = link.operator if isinstance(link, OnFactor) else link
    return isinstance(inner, Convolution) and link.domain == space


def _gains(blur: LinearOperator, modes: Modes) -> Array:
    if isinstance(blur, OnFactor) and isinstance(modes, ProductModes):
        return modes.spread(_gains(blur.operator, modes.factors[blur.index]), blur.index)
    if isinstance(blur, OnFactor):
        return _gains(blur.operator, modes)
    assert isinstance(blur, Convolution)
    return blur.blur.power_gains(modes)
