"""Checks for the authors of operators and spaces."""

from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from ift.field import Field
from ift.operators import LinearOperator, Operator
from ift.operators.linear import NoSquareRoot
from ift.runtime import Seed
from ift.solvers import SolveError
from ift.spaces import Space
from ift.spaces.devices import on_device, placed

_SMALL = 512
_STEP = 1e-5


def check_operator(
    op: Operator, x: Field | ArrayLike | None = None, *, tolerance: float = 1e-8, rng: Seed = 0
) -> None:
    """Raise an AssertionError that names the first part of its contract which `op` breaks.

    Every operator must leave its input alone, give the same answer twice, and take batches. A
    linear one must be linear and have the right adjoint, and any square root, sparse matrix,
    diagonal and inverse that it offers must agree with it. Any other must have the Jacobian of
    finite differences at `x`, by default a random field. Errors are relative, up to `tolerance`.
    If `x` is on a device, the operator and its Jacobian must also give the host's results there.
    """
    rng = np.random.default_rng(rng)
    x = random_field(op.domain, rng) if x is None else op.accept(x)
    if on_device(x.values):
        check_operator(op, x.to_host(), tolerance=tolerance, rng=rng)
        return _check_device(op, x, tolerance, rng)
    before = x.values.copy()
    value = op(x)
    _require(np.array_equal(before, x.values), "it changes its input")
    _require(not value.batch_shape, f"one field gives a batch of shape {value.batch_shape}")
    _require(bool(np.isfinite(value.values).all()), "its output is not finite")
    _agree(op(x), value, tolerance, "two calls give different answers")

    members = [x, x * 1.01, x * 0.99]
    batch = op(np.stack([member.values for member in members])[:, None])
    _require(batch.batch_shape == (3, 1), f"a batch of (3, 1) becomes one of {batch.batch_shape}")
    for member, result in zip(members, batch, strict=True):
        _agree(result[0], op(member), tolerance, "a batch differs from its members one by one")

    at_x, jacobian = op.linearize(x)
    _agree(at_x, value, tolerance, "linearize gives another value than the call")
    spaces = (jacobian.domain, jacobian.target) == (op.domain, op.target)
    _require(spaces, "its Jacobian lies between other spaces")
    if not isinstance(op, LinearOperator):
        step = random_field(op.domain, rng) * (_STEP * (np.abs(x.values).max() or 1))
        difference = (op(x + step) - op(x - step)) / 2
        rule = "the Jacobian differs from finite differences"
        _agree(jacobian(step), difference, max(tolerance, 1e-5), rule)
    _check_linear(jacobian, tolerance, rng)
    if isinstance(op, LinearOperator):
        _check_extras(op, tolerance, rng)


def random_field(space: Space, rng: Seed = None) -> Field:
    """Standard normal values, complex on a complex space."""
    real, imaginary = np.random.default_rng(rng).standard_normal((2, *space.shape))
    return Field(space, real + 1j * imaginary if space.is_complex else real)


def _check_linear(op: LinearOperator, tolerance: float, rng: np.random.Generator) -> None:
    a, b, y = (random_field(space, rng) for space in (op.domain, op.domain, op.target))
    _agree(op(2 * a - 3 * b), 2 * op(a) - 3 * op(b), tolerance, "it is not linear")
    before = y.values.copy()
    back = op.adjoint(y)
    _require(np.array_equal(before, y.values), "its adjoint changes its input")
    forward, backward = y.vdot(op(a)), back.vdot(a)
    if op.domain.is_complex != op.target.is_complex:
        forward, backward = forward.real, backward.real
    scale = y.norm() * op(a).norm() / np.sqrt(max(op.target.size, 1))
    _require(
        abs(forward - backward) <= 10 * tolerance * max(scale, abs(forward)),
        f"the adjoint is wrong: y·Ax = {forward:.8g}, but A†y·x = {backward:.8g}. "
        "apply_transpose is the plain conjugate transpose, without volume weights",
    )
    pair = op.adjoint(np.stack([y.values, 2 * y.values]))
    _agree(pair[1], 2 * back, tolerance, "the adjoint of a batch differs from that of its members")
    _agree(op.adjoint.adjoint(a), op(a), tolerance, "the adjoint's adjoint is another operator")


def _check_extras(op: LinearOperator, tolerance: float, rng: np.random.Generator) -> None:
    x = random_field(op.domain, rng)
    y = op(x)
    with suppress(NoSquareRoot):
        _agree(op.sqrt(op.sqrt.adjoint(x)), y, tolerance, "sqrt @ sqrt.adjoint is another operator")
    if op.sparse is not None:
        by_matrix = Field(op.target, (op.sparse @ x.values.ravel()).reshape(op.target.shape))
        _agree(by_matrix, y, tolerance, "its sparse matrix is another operator")
    if op.domain.size > _SMALL:
        return
    if op.domain == op.target:
        exact = Field(op.domain, op.matrix().diagonal().reshape(op.domain.shape))
        _agree(op.diagonal() * op.domain.weights, exact, tolerance, "its diagonal is wrong")
    # An inverse may refuse, but must not give a wrong answer.
    with suppress(SolveError):
        _agree(op(op.inverse(y)), y, max(tolerance, 1e-4), "its inverse does not undo it")


def _check_device(op: Operator, x: Field, tolerance: float, rng: np.random.Generator) -> None:
    jacobian, host_jacobian = op.linearize(x)[1], op.linearize(x.to_host())[1]
    for there, here, y in (
        (op, op, x.to_host()),
        (jacobian, host_jacobian, random_field(op.domain, rng)),
        (jacobian.adjoint, host_jacobian.adjoint, random_field(op.target, rng)),
    ):
        result = there(placed(y.values, x.values))
        _require(on_device(result.values), "its result is not on the input's device")
        _agree(result.to_host(), here(y), tolerance, "the device and the host disagree")


def _agree(found: Field, expected: Field, tolerance: float, fault: str) -> None:
    error, size = (found - expected).norm(), expected.norm()
    _require(error <= tolerance * size, f"{fault} (off by {error:.3g} in a norm of {size:.3g})")


def _require(condition: bool, fault: str) -> None:
    if not condition:
        raise AssertionError(f"the operator breaks its contract: {fault}")
