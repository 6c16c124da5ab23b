"""The blocks into which the iterations of a loop are grouped."""

from __future__ import annotations

from collections.abc import Callable

from anfjit.ir import prim
from anfjit.ir.graph import CNode, Node, ValueNode
from anfjit.ir.types.abstract import Const
from anfjit.passes.emitter import Emitter

BLOCK = 64  # iterations


def has_fewer_iterations(loop: CNode, count: int) -> bool:
    start, stop = loop.operand_types[:2]
    return isinstance(start, Const) and isinstance(stop, Const) and stop.value - start.value < count


def at_first_of_block(e: Emitter, loop: CNode, size: int, work: Callable[[Node], object]) -> Node:
    """Write `work(length of the block)`. Returns the place of the iteration in its block."""
    (start, stop, *_), index = loop.operands, loop.regions[0].parameters[0]
    place = e.emit(prim.remainder, e.emit(prim.subtract, index, start), size)

    def first() -> Node:
        work(e.emit(prim.minimum, e.emit(prim.subtract, stop, index), size))
        return ValueNode(None)

    e.branch(e.emit(prim.equal, place, 0), first, lambda: ValueNode(None))
    return place
