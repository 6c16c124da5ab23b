"""What lowering writes for a device. The loops themselves are offloaded later."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from anfjit.ir.abi.devices import Answer, Request
from anfjit.ir.kernels.device import Offloading
from anfjit.ir.loops import ops
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.types import BOOL, I64, PTR
from anfjit.passes.lower import locks
from anfjit.passes.lower.context import POLL_SCOPE, SAVED, Lowering, Unit
from anfjit.passes.lower.exceptions import holding_the_gil, record_python_error

PRODUCT = "device product"  # a call that `offload` replaces; no C function has such a name
Axis = tuple[Expr, Expr, Expr, Expr]  # an extent, and its strides in the operands and the result


class Product(NamedTuple):
    """result[batch, row, column] is the sum of left[batch, row, term] * right[batch, term, column].

    Each of those indices is a list of axes. If it `scales`, a zero annihilates a NaN.
    """

    left: Expr
    right: Expr
    result: Expr
    zero: Expr
    scales: Expr
    batch: Sequence[Axis]
    rows: Sequence[Axis]
    terms: Sequence[Axis]
    columns: Sequence[Axis]

    @property
    def groups(self) -> list[Sequence[Axis]]:
        return [self.batch, self.rows, self.terms, self.columns]

    def arguments(self) -> list[Expr]:
        groups = ([ops.const(len(own)), *(x for axis in own for x in axis)] for own in self.groups)
        head = self.left, self.right, self.result, self.zero, self.scales
        return [*head, *(x for group in groups for x in group)]

    @staticmethod
    def of(arguments: Sequence[Expr]) -> Product:
        rest = iter(arguments[5:])
        groups = [[tuple(next(rest) for _ in range(4)) for _ in range(n.value)] for n in rest]
        return Product(*arguments[:5], *groups)  # type: ignore[arg-type, call-arg]


@contextmanager
def unless_offloaded(c: Lowering, product: Product | None) -> Iterator[None]:
    """Around the host's own way to the product."""
    is_done = ops.FALSE
    if c.unit.device is not None and product is not None:
        is_done = c.b.call(BOOL, PRODUCT, *product.arguments())
    with c.b.when(~is_done):
        yield


def link(unit: Unit) -> None:
    b = Builder("device request", [PTR, I64, PTR], I64)
    device = unit.device = Offloading(b.function, unit.position(object()), unit.record_size)
    b.function.is_crossing = True
    unit.functions["device request"], unit.record_size = b.function, unit.record_size + 8
    c = Lowering(unit, b, b.function.parameters[0], ops.ZERO)
    message = b.words(b.function.parameters)
    b.set(b.function.output, -1)
    with holding_the_gil(b):
        locks.release_all(c)
        packed = b.call(PTR, "PyBytes_FromStringAndSize", message, 24)
        with b.when(packed.ne(ops.NULL)):
            server = c.object_at(ops.const(device.server))
            answer = b.call(PTR, "PyObject_CallOneArg", server, packed)
            b.run("Py_DecRef", packed)
            with b.when(answer.ne(ops.NULL)):
                b.set(b.function.output, b.call(I64, "PyLong_AsLongLong", answer))
                b.run("Py_DecRef", answer)
        with b.when(b.get(b.function.output) < 0, rare=True):
            record_python_error(c)


def prepare(c: Lowering) -> None:
    if (device := c.unit.device) is not None:
        c.b.store(c.field(device.state), ops.const(Answer.UNUSED), POLL_SCOPE)


def begin(c: Lowering) -> None:
    """A weight, or another library's array, may be on the device already."""
    if (device := c.unit.device) is not None:
        status = c.b.call(I64, device.request, c.record, Request.BEGIN, c.field(SAVED))
        c.b.store(c.field(device.state), status, POLL_SCOPE)
        c.b.exit_if(status < 0, c.handler, rare=True)


def finish(c: Lowering, has_failed: bool) -> None:
    """Ctrl-C may strike a request before it has done anything, so a failed call tries again."""
    if (device := c.unit.device) is None:
        return
    b, state = c.b, c.field(device.state)
    for _ in range(1 + has_failed):
        with b.when(b.load(I64, state, POLL_SCOPE).ne(Answer.UNUSED)):
            words = b.words([ops.const(has_failed)])
            b.store(
                state,
                status := b.call(I64, device.request, c.record, Request.FINISH, words),
                POLL_SCOPE,
            )
            if not has_failed:
                b.exit_if(status < 0, c.handler, rare=True)
