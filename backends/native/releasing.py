"""Writes the drops of references, on the usual path and on the way out after an exception.

Exits share chains of blocks that drop one reference each. Where many references are alive at once,
those chains would grow with the square of their number. So such references also stand in a table,
and an exit drops a stretch of that.
"""

from __future__ import annotations

import functools

from anfjit.backends.native.values import ValueWriter
from anfjit.ir.loops import ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.types import I64, PTR, REF

Owner = Expr | st.Variable
LONGEST_CHAIN = 24


class Releases:
    """Of one function. `slots` has the addresses of its variables."""

    def __init__(self, values: ValueWriter, slots: dict[st.Variable, str]) -> None:
        self._values, self._slots = values, slots
        self._blocks: dict[tuple[str, str, bool], str] = {}
        self.lines: list[str] = []  # of the chains
        self._places: dict[Expr, int] = {}  # in the table, in the order of their definitions
        self._table = ""

    def open_table(self, body: st.Body) -> None:
        exits = (s for s in st.walk(body) if isinstance(s, st.Exit))
        if owners := set().union(*(s.drops for s in exits if len(s.drops) > LONGEST_CHAIN)):
            defined = (s.defines for s in st.walk(body) if s.defines in owners)
            self._places = {
                owner: place for place, owner in enumerate(defined) if owner is not None
            }
            kind = f"[{len(self._places)} x ptr]"
            self._table = self._values.alloca(kind)
            self._values.line(f"store {kind} zeroinitializer, ptr {self._table}")

    def _address(self, place: int) -> str:
        return self._values.instruction(f"getelementptr ptr, ptr {self._table}, i64 {place}")

    def take(self, defined: Expr | None) -> None:
        """Note a value that a statement has just defined."""
        if defined in self._places:
            address = self._address(self._places[defined])
            self._values.line(f"store {self._values.typed(defined)}, ptr {address}")

    def drop(self, statement: st.Drop) -> None:
        if isinstance(owner := statement.owner, Expr) and owner in self._places:
            self._values.line(f"store ptr null, ptr {self._address(self._places[owner])}")
        if not statement.moves:
            self._values.lines += self._release(*self._operand_of(owner))

    def leave(self, target: str, drops: tuple[Owner, ...]) -> None:
        """All that was defined between two of the `drops` is among them, or is dropped by now."""
        if places := [self._places[x] for x in drops if isinstance(x, Expr) and x in self._places]:
            first, count = self._address(min(places)), max(places) - min(places) + 1
            routine = self._values.module.function(_release_all())
            self._values.instruction(f"call i64 {routine}(ptr {first}, i64 {count})")
        for owner in reversed(drops):
            if owner not in self._places:
                key = target, *self._operand_of(owner)
                if key not in self._blocks:
                    self._blocks[key] = name = self._values.fresh("cleanup")
                    self.lines += [f"{name}:", *self._release(*key[1:]), f"  br label %{target}"]
                target = self._blocks[key]
        self._values.jump(target)

    def _operand_of(self, owner: Owner) -> tuple[str, bool]:
        if isinstance(owner, st.Variable):
            return self._slots[owner], True
        return self._values.value(owner), False

    def _release(self, operand: str, is_slot: bool) -> list[str]:
        release = self._values.module.external("anfjit_release", "void", ["ptr"])
        if not is_slot:
            return [f"  call void {release}(ptr {operand})"]
        held = self._values.fresh()
        return [f"  {held} = load ptr, ptr {operand}", f"  call void {release}(ptr {held})"]


@functools.cache
def _release_all() -> st.Function:
    b = Builder("release_all", [PTR, I64], I64)
    first, count = b.function.parameters
    with b.count(0, count) as place:
        address = ops.offset(first, 8 * place)
        b.emit(st.Drop(b.load(REF, address, takes=True)))
        b.store(address, ops.NO_REF)
    b.set(b.function.output, 0)
    return b.function
