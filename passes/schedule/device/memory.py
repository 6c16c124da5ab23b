"""Whose memory an address lies in."""

from __future__ import annotations

from collections.abc import Iterable

from anfjit.ir.abi.devices import COUNTED
from anfjit.ir.loops import ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.opcodes import Op
from anfjit.ir.loops.types import PTR, REF
from anfjit.passes.lower import context

# What a call keeps for itself and for containers. No array is ever in these.
BOOKKEEPING = frozenset(
    (context.HEADER_SCOPE, context.ITEM_SCOPE, context.TABLE_SCOPE, context.POLL_SCOPE)
) | {context.RANDOM_SCOPE}


class Owners:
    """The owner of an array is the reference that keeps it alive, or else its scratch memory."""

    def __init__(self, function: st.Function) -> None:
        stacks = (s for s in st.walk(function.body) if isinstance(s, st.Stack))
        self.stack_sizes = {s.result: s.size for s in stacks if s.result is not function.record}

    def of(self, pointer: Expr) -> list[Expr]:
        """All that it may have."""
        if pointer.op is Op.OFFSET:
            return self.of(pointer.args[0])
        if pointer.op is Op.ANCHOR:
            return self.of(pointer.args[1])
        if pointer.op is Op.SELECT:
            return list(dict.fromkeys([*self.of(pointer.args[1]), *self.of(pointer.args[2])]))
        is_owner = pointer in self.stack_sizes or (pointer.type is REF and not pointer.is_const)
        return [pointer] * is_owner

    def of_all(self, values: Iterable[Expr]) -> list[Expr]:
        return [owner for value in values if value.type is PTR for owner in self.of(value)]

    def words(self, pointer: Expr) -> tuple[Expr, Expr]:
        """The one that it has at run time, as a request names it."""
        if pointer.op in (Op.OFFSET, Op.ANCHOR):
            return self.words(pointer.args[pointer.op is Op.ANCHOR])
        if pointer.op is Op.SELECT:
            test, first, second = pointer.args[0], *map(self.words, pointer.args[1:])
            return ops.select(test, first[0], second[0]), ops.select(test, first[1], second[1])
        if pointer in self.stack_sizes:
            return pointer, ops.const(self.stack_sizes[pointer])
        return ops.offset(pointer, 0) if self.of(pointer) else ops.NULL, ops.const(COUNTED)
