"""Keeps track of the containers that one call takes from Python, if it changes any.

Compiled code works on native copies. An object that is reached twice must get one copy, and on
every exit each copy that may have changed is written back to its object.
"""

from __future__ import annotations

from collections.abc import Callable

from anfjit.ir import prim
from anfjit.ir.abstract import OUTSIDE, Abstract, Container, parts_of
from anfjit.ir.errors import LeavesNativeRange
from anfjit.ir.graph import FuncGraph, all_nodes
from anfjit.ir.lattice import same_layout
from anfjit.ir.loops import ops
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.types import I32, I64, PTR, REF
from anfjit.ir.primitive import Primitive
from anfjit.passes.lower.context import ITEM_ZONE, Lowering
from anfjit.passes.lower.objects import containers
from anfjit.passes.lower.objects.boxing import Boxer


def _is_outside(abstract: Abstract) -> bool:
    return isinstance(abstract, Container) and OUTSIDE in abstract.sites


class Census:
    def __init__(self, c: Lowering, top: FuncGraph, inputs: list[Abstract]) -> None:
        self.c = c
        self.kinds: list[Container] = []  # one of each layout
        for part in (part for abstract in inputs for part in parts_of(abstract)):
            if isinstance(part, Container) and _is_outside(part) and self._number(part) is None:
                self.kinds.append(part)
        nodes = [n for n in all_nodes(top) if isinstance(n.callee, Primitive)] if self.kinds else []
        targets = {
            n.inputs[1].type for n in nodes if n.callee.writes and _is_outside(n.inputs[1].type)
        }
        self.written = [k for k in self.kinds if any(same_layout(k, t) for t in targets)]
        self.is_needed = bool(self.written) or any(n.callee is prim.same_object for n in nodes)
        if self.is_needed:
            self.lists = [containers.create(c, Container("list", kind)) for kind in self.kinds]
            # From an object's address to its kind and its position in that kind's list.
            self.places = c.b.call(PTR, "PyDict_New")
            c.fail_if(self.places.eq(ops.NULL), MemoryError())
            self.places = ops.anchor(self.places, c.b.call(REF, "anfjit_hold", self.places))

    def _number(self, kind: Container) -> int | None:
        return next((i for i, known in enumerate(self.kinds) if same_layout(kind, known)), None)

    def once(self, obj: Expr, kind: Container, unbox: Callable[[], Expr]) -> Expr:
        if not self.is_needed:
            return unbox()
        c, b, number, count = self.c, self.c.b, self._number(kind), len(self.kinds)
        assert number is not None
        copies, place = self.lists[number], b.variable_of(ops.const(-1))
        address = b.call(PTR, "PyLong_FromVoidPtr", obj)
        c.fail_if(address.eq(ops.NULL), MemoryError())
        address = ops.anchor(address, b.call(REF, "anfjit_hold", address))
        known = b.call(PTR, "PyDict_GetItem", self.places, address)
        with b.nested() as again:
            code = b.call(I64, "PyLong_AsLongLong", known)
            error = LeavesNativeRange(f"one {kind.kind} is passed as two types")
            c.fail_if(ops.remainder(code, ops.const(count)).ne(number), error)
            b.set(place, ops.quotient(code, ops.const(count)))
        with b.nested() as first:
            copies.append(c, [unbox()])
            b.set(place, copies.length() - 1)
            entry = b.call(PTR, "PyLong_FromLongLong", b.get(place) * count + number)
            c.fail_if(entry.eq(ops.NULL), MemoryError())
            status = b.call(I32, "PyDict_SetItem", self.places, address, entry)
            b.run("Py_DecRef", entry)
            c.fail_if(status.ne(0), MemoryError())
        b.branch(known.ne(ops.NULL), again, first)
        return b.load(REF, copies.item(b.get(place)), ITEM_ZONE)

    def write_back(self) -> None:
        b = self.c.b
        for kind in self.written:
            copies = self.lists[self.kinds.index(kind)]
            with b.count(0, copies.length()) as position:
                Boxer(self.c).write_back(b.load(REF, copies.item(position), ITEM_ZONE), kind)
