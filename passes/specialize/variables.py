"""Variables that are not values in the graph: Python's own cells, and globals that get assigned.

The parser reads and writes each as a cell. What stands for the cell decides what that means.
"""

from __future__ import annotations

from anfjit.ir import prim
from anfjit.ir.errors import CompileError
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.primitive import Primitive
from anfjit.ir.types.abstract import NEVER, NONE, OBJECT, OUTSIDE, UNBOUND, Const
from anfjit.ir.types.models import Model
from anfjit.ir.types.opaque import UNNAMED
from anfjit.passes.library.python.models import Reads
from anfjit.passes.parse import intrinsics
from anfjit.passes.resolve.symbols import MISSING, Symbol
from anfjit.passes.specialize.interpreter import Interpreter


def access(s: Interpreter, primitive: Primitive, operands: list[Node]) -> Node | None:
    """The primitive's result, if it is applied to such a variable."""
    if primitive not in (prim.append, prim.list_get, prim.list_set):
        return None
    cell, stored = operands[0], None if primitive is prim.list_get else operands[-1]
    if isinstance(cell.type, Const) and isinstance(symbol := cell.type.value, Symbol):
        return _read(s, symbol) if stored is None else _write(s, symbol, stored)
    if cell.type != OBJECT:
        return None
    if s.in_library:
        raise CompileError(f"cannot compile this operation on {UNNAMED}")
    why = CompileError("cannot compile a variable that Python code shares", s.span)
    if stored is None:
        return s.hand_over(intrinsics.read_cell, cell, reason=why)
    return s.hand_over(intrinsics.write_cell, cell, stored, reason=why)


def _read(s: Interpreter, symbol: Symbol) -> Node:
    if OUTSIDE in s.heap.shared:
        s.bindings.forget(symbol)
        return s.hand_over(Symbol.load, symbol, reason=s.heap.shared[OUTSIDE])
    s.state(Reads).variables |= not isinstance(symbol.owner, Model)
    if s.site("variable", symbol.place).item == NEVER:
        if (value := s.bindings.value(symbol)) is MISSING:
            s.fail(symbol.undefined())
        return s.outside(ValueNode(value))
    held = s.emit(prim.field_get, *_holder(s, symbol))
    return s.split(
        [held], lambda one: s.fail(symbol.undefined()) if one.type == Const(UNBOUND) else one
    )


def _write(s: Interpreter, symbol: Symbol, value: Node) -> Node:
    if value.type == Const(UNBOUND):
        raise CompileError(f"cannot compile `del {symbol}`, which belongs to Python")
    s.bindings.assigned.add(symbol.place)
    if OUTSIDE in s.heap.shared:
        return s.hand_over(Symbol.store, symbol, value, reason=s.heap.shared[OUTSIDE])
    s.state(Reads).variables = True
    s.site("variable", symbol.place).item = NONE  # so reads that took it for a constant are redone
    return s.call(prim.field_set, *_holder(s, symbol), value)


def _holder(s: Interpreter, symbol: Symbol) -> tuple[Node, str]:
    holder, field = s.bindings.holder(symbol)
    return s.outside(ValueNode(holder)), field
