"""Multiples, chains and sums of linear operators. They keep the structure that solvers look for."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from ift.field import Field
from ift.operators.diagonal import Identity
from ift.operators.linear import LinearOperator, NoSquareRoot
from ift.runtime import Array, Seed
from ift.solvers.readout import Readout
from ift.spaces import DataSpace
from ift.spaces.arrays import end_to_end, taken_apart

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Scaled(LinearOperator):
    """A number times an operator."""

    def __init__(self, inner: LinearOperator, factor: Any) -> None:
        super().__init__(inner.domain, inner.target)
        # NumPy's own numbers belong to the host, while Python's multiply any array.
        self.inner, self.factor = inner, factor.item() if isinstance(factor, np.generic) else factor
        self.inverts = inner.inverts / factor if inner.inverts and factor else None

    def apply(self, x: Array) -> Array:
        return self.factor * self.inner.apply(x)

    def apply_transpose(self, y: Array) -> Array:
        return self.inner.pull_back(self.factor.conjugate() * y)

    @property
    def adjoint(self) -> LinearOperator:
        return super().adjoint if np.iscomplexobj(self.factor) else self.inner.adjoint * self.factor

    def invert(self, *, tolerance: float | None = None, method: str = "auto") -> LinearOperator:
        if self.factor == 0 or np.iscomplexobj(self.factor):
            return super().invert(tolerance=tolerance)
        return self.inner.invert(tolerance=tolerance, method=method) / self.factor

    @cached_property
    def sqrt(self) -> LinearOperator:
        if np.iscomplexobj(self.factor) or self.factor < 0:
            raise NoSquareRoot(f"{self.factor} times an operator is not a covariance")
        return self.inner.sqrt * np.sqrt(self.factor)

    @cached_property
    def sparse(self) -> csr_array | None:
        return None if self.inner.sparse is None else self.inner.sparse * self.factor

    @cached_property
    def readout(self) -> Readout | None:
        inner = None if np.iscomplexobj(self.factor) else self.inner.readout
        return inner and inner.scaled(float(self.factor))

    def diagonal(self, probes: int | None = None, rng: Seed = None) -> Field:
        return self.factor * self.inner.diagonal(probes, rng)

    def _times(self, factor: Any) -> LinearOperator:
        return Scaled(self.inner, self.factor * factor)

    def __repr__(self) -> str:
        return f"{self.factor} * {self.inner!r}"


def chain(outer: LinearOperator, inner: LinearOperator) -> LinearOperator:
    """outer @ inner as one flat chain, with real factors moved to the front."""
    if isinstance(outer, Scaled) and not np.iscomplexobj(outer.factor):
        return chain(outer.inner, inner) * outer.factor
    if isinstance(inner, Scaled) and not np.iscomplexobj(inner.factor):
        return chain(outer, inner.inner) * inner.factor
    return Chain(*links_of(outer), *links_of(inner))


def links_of(op: LinearOperator) -> tuple[LinearOperator, ...]:
    return op.links if isinstance(op, Chain) else (op,)


def joined(links: Any) -> LinearOperator:
    return reduce(operator.matmul, links)


class Chain(LinearOperator):
    """A product of operators, the last of which acts first."""

    def __init__(self, *links: LinearOperator) -> None:
        super().__init__(links[-1].domain, links[0].target)
        self.links = links

    def apply(self, x: Array) -> Array:
        return reduce(lambda x, link: link.apply(x), reversed(self.links), x)

    def apply_transpose(self, y: Array) -> Array:
        return reduce(lambda y, link: link.pull_back(y), self.links, y)

    @cached_property
    def adjoint(self) -> LinearOperator:
        return joined(link.adjoint for link in reversed(self.links))

    def invert(self, *, tolerance: float | None = None, method: str = "auto") -> LinearOperator:
        if any(link.domain.size != link.target.size for link in self.links):
            return super().invert(tolerance=tolerance)
        links = [link.invert(tolerance=tolerance, method=method) for link in self.links[::-1]]
        inverse = joined(links)
        inverse.inverts = self if any(link.inverts for link in links) else None
        return inverse

    @cached_property
    def sqrt(self) -> LinearOperator:
        """A @ C.sqrt, if the chain reads A @ C @ A.adjoint or A @ A.adjoint."""
        half = len(self.links) // 2
        left, right = self.links[:half], self.links[::-1][:half]
        if not all(a is b.adjoint or b is a.adjoint for a, b in zip(left, right, strict=True)):
            return super().sqrt
        middle = self.links[half] if len(self.links) % 2 else Identity(left[-1].domain)
        return joined((*left, middle.sqrt))

    @cached_property
    def sparse(self) -> csr_array | None:
        return _product(link.sparse for link in reversed(self.links))

    @cached_property
    def readout(self) -> Readout | None:
        return _product(link.readout for link in reversed(self.links))

    def __repr__(self) -> str:
        return " @ ".join(map(repr, self.links))


def _product(matrices: Iterable[Any]) -> Any:
    """Of matrices that act in this order, or None as soon as one is None."""
    product = None
    for matrix in matrices:
        if matrix is None:
            return None
        product = matrix if product is None else matrix @ product
    return product


class Sum(LinearOperator):
    """A sum of operators between the same spaces."""

    def __init__(self, *terms: LinearOperator) -> None:
        super().__init__(terms[0].domain, terms[0].target)
        self.terms: tuple[LinearOperator, ...] = sum(
            (term.terms if isinstance(term, Sum) else (term,) for term in terms), ()
        )

    def apply(self, x: Array) -> Array:
        return reduce(operator.add, (term.apply(x) for term in self.terms))

    def apply_transpose(self, y: Array) -> Array:
        return reduce(operator.add, (term.pull_back(y) for term in self.terms))

    def invert(self, *, tolerance: float | None = None, method: str = "auto") -> LinearOperator:
        from ift.operators.propagator import propagator

        # This sum may keep the result, which therefore holds a twin: a cycle would be freed late.
        twin = Sum(*self.terms)
        return propagator(twin, tolerance, method) or super().invert(tolerance=tolerance)

    @cached_property
    def sqrt(self) -> LinearOperator:
        return SideBySide(*(term.sqrt for term in self.terms))

    @cached_property
    def sparse(self) -> csr_array | None:
        if any(term.sparse is None for term in self.terms):
            return None
        return reduce(operator.add, (term.sparse for term in self.terms))

    def diagonal(self, probes: int | None = None, rng: Seed = None) -> Field:
        rng = np.random.default_rng(rng)
        return reduce(operator.add, (term.diagonal(probes, rng) for term in self.terms))

    def __repr__(self) -> str:
        return f"({' + '.join(map(repr, self.terms))})"


class SideBySide(LinearOperator):
    """The block row [A, B, ...]: each acts on its own part of the input, and the results add."""

    def __init__(self, *blocks: LinearOperator) -> None:
        super().__init__(DataSpace(sum(block.domain.size for block in blocks)), blocks[0].target)
        self.blocks, self._shapes = blocks, [block.domain.shape for block in blocks]

    def apply(self, x: Array) -> Array:
        parts = zip(self.blocks, taken_apart(x, self._shapes), strict=True)
        return reduce(operator.add, (block.apply(part) for block, part in parts))

    def apply_transpose(self, y: Array) -> Array:
        return end_to_end((block.pull_back(y) for block in self.blocks), self._shapes)

    @cached_property
    def sparse(self) -> csr_array | None:
        from scipy.sparse import hstack

        if any(block.sparse is None for block in self.blocks):
            return None
        return hstack([block.sparse for block in self.blocks], format="csr")
