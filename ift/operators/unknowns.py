"""Named unknowns, from which forward models are built."""

from functools import cached_property

from scipy.sparse import csr_array, eye_array

from ift.field import Field
from ift.operators.base import Operator
from ift.operators.linear import LinearOperator
from ift.runtime import Array
from ift.spaces import DataSpace, NamedSpace, Space, require_same
from ift.spaces.arrays import batch_of, reshaped
from ift.spaces.devices import namespace

SCALAR = DataSpace(())


class Unknown(Operator):
    """The unknown called `name`: one number, or a field on `space`.

    `ift.infer` gives each of its values a standard normal prior.
    """

    def __init__(self, name: str, space: Space = SCALAR) -> None:
        unknowns = NamedSpace({name: space})
        super().__init__(unknowns, space)
        self._reshape = Reshape(unknowns, space)

    def apply(self, x: Array) -> Array:
        return self._reshape.apply(x)

    def jacobian(self, x: Field) -> LinearOperator:
        return self._reshape


class Reshape(LinearOperator):
    """The same values on another space of as many cells."""

    def apply(self, x: Array) -> Array:
        return reshaped(x, batch_of(x, self.domain.shape) + self.target.shape)

    def apply_transpose(self, y: Array) -> Array:
        return reshaped(y, batch_of(y, self.target.shape) + self.domain.shape)

    @cached_property
    def sparse(self) -> csr_array:
        return eye_array(self.domain.size, format="csr")


class Selection(LinearOperator):
    """Picks some of the unknowns."""

    domain: NamedSpace
    target: NamedSpace

    def apply(self, x: Array) -> Array:
        return self.domain.select(x, self.target)

    def apply_transpose(self, y: Array) -> Array:
        x = namespace(y).zeros(y.shape[:-1] + self.domain.shape, dtype=y.dtype, device=y.device)
        for name, cells in self.target.slices.items():
            x[..., self.domain.slices[name]] = y[..., cells]
        return x


def on_common_domain(*operators: Operator) -> list[Operator]:
    """The same operators, each as a function of the unknowns of them all."""
    domain = operators[0].domain
    for op in operators[1:]:
        if isinstance(domain, NamedSpace) and isinstance(op.domain, NamedSpace):
            domain = domain | op.domain
        else:
            require_same(op.domain, domain, "the domain of an operand without named unknowns")
    return [op if op.domain == domain else op @ Selection(domain, op.domain) for op in operators]
