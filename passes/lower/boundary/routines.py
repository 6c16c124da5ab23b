"""Functions that a module has once for each layout of Python's containers."""

from __future__ import annotations

from collections.abc import Callable

from anfjit.ir.loops import ops
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.types import I64, PTR
from anfjit.passes.analysis.crossing import Use
from anfjit.passes.lower.context import Lowering


def call(c: Lowering, routine: Callable[..., None], use: Use, *arguments: Expr) -> None:
    """Call `routine(c, use, *arguments)`, which may raise."""
    if (routine, use) not in c.unit.functions:
        name = f"{routine.__name__.strip('_')} {use.kind.kind}"
        b = Builder(name, [PTR, *(argument.type for argument in arguments)], I64)
        c.unit.functions[routine, use] = b.function
        b.function.is_crossing = True
        record, *given = b.function.parameters
        inner = Lowering(c.unit, b, record, ops.ZERO)
        b.set(b.function.output, 1)
        with inner.catching():
            routine(inner, use, *given)
            b.set(b.function.output, 0)
    status = c.b.call(I64, c.unit.functions[routine, use], c.record, *arguments)
    c.b.exit_if(status.ne(0), c.handler, rare=True)
