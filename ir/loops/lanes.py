"""How the values in a loop differ between iterations that run side by side."""

from __future__ import annotations

from anfjit.ir.loops import ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.node import Expr, leaves, postorder
from anfjit.ir.loops.opcodes import ACROSS_LANES, Op


class Lanes:
    """A value is uniform across the lanes, or moves by a stride per lane, or just varies."""

    def __init__(self, loop: st.For) -> None:
        self.loop = loop
        self.inner = st.defined_in(loop.body) | {loop.index}
        self.variables = {reduction.variable for reduction in loop.reductions}  # those that vary
        while True:
            known = len(self.variables)
            self._strides: dict[Expr, Expr | None] = {loop.index: ops.ONE}
            for statement in st.walk(loop.body):
                match statement:
                    case st.Load(result=result, address=address) if self.varies(address):
                        self._strides[result] = None
                    case st.Get(result=result, variable=variable) if variable in self.variables:
                        self._strides[result] = None
                    case st.Set(variable=variable, value=value) if self.varies(value):
                        self.variables.add(variable)
            if len(self.variables) == known:
                break

    def varies(self, expr: Expr) -> bool:
        return self.stride(expr) is not ops.ZERO

    def stride(self, root: Expr) -> Expr | None:
        """The difference between neighbouring lanes, if it is the same for all of them."""
        for expr in postorder([root], self._strides):
            self._strides[expr] = _stride(expr, [self._strides[arg] for arg in expr.args])
        return self._strides[root]

    def descends(self, address: Expr, size: int) -> bool:
        """Whether each lane accesses the element before that of the lane before."""
        return self.stride(address) is ops.const(-size)

    def interleaving(self, address: Expr, size: int) -> int | None:
        """2 if the lanes access every second element, as of complex numbers, and so on up to 4."""
        stride = self.stride(address)
        return next((k for k in (2, 3, 4) if stride is ops.const(k * size)), None)

    def adjacent(self, address: Expr, size: int) -> Expr:
        """The test, on values from outside the loop, that the lanes access adjacent elements."""
        if self.descends(address, size):
            return ops.TRUE
        stride = self.stride(address)
        if stride is None or not self.inner.isdisjoint(leaves([stride])):
            return ops.FALSE
        # A stride that is a multiple of an extent is hardly ever that of one element.
        return (
            ops.FALSE
            if stride.lo >= 0 and stride.hi > size and stride.op is Op.SUM
            else stride.eq(size)
        )


def _stride(expr: Expr, steps: list[Expr | None]) -> Expr | None:
    if expr.op is Op.PREVIOUS:
        return None
    if expr.op in ACROSS_LANES or all(step is ops.ZERO for step in steps):
        return ops.ZERO
    known = [step for step in steps if step is not None]
    if len(known) < len(steps) or (expr.type is not ops.ZERO.type and expr.op is not Op.OFFSET):
        return None
    match expr.op:
        case Op.SUM:
            return sum((step * k for step, k in zip(known, expr.value[0], strict=True)), ops.ZERO)
        case Op.ADD | Op.OFFSET:
            return known[0] + known[1]
        case Op.SELECT if known[0] is ops.ZERO:
            return ops.select(expr.args[0], known[1], known[2])
        case Op.ASSUME:
            return known[0]
        case Op.MUL if ops.ZERO in known:
            return known[0] * expr.args[1] + known[1] * expr.args[0]
    return None


def access(statement: st.Statement) -> tuple[Expr, int] | None:
    """The address and size of a load or a store."""
    if isinstance(statement, st.Load):
        return statement.address, statement.result.type.size
    if isinstance(statement, st.Store):
        return statement.address, statement.value.type.size
    return None
