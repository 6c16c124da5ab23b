"""What crossing between Python's objects and native values costs, roughly, in nanoseconds.

A call adds these up, for the choice between compiled code and Python. `explain` quotes them.
"""

from __future__ import annotations

from collections.abc import Iterator

from anfjit.ir.loops.node import Operand
from anfjit.ir.loops.types import I64
from anfjit.ir.types.abstract import Abstract, Array, Container, parts_of
from anfjit.ir.types.kinds import Kind
from anfjit.passes.analysis.crossing import Use
from anfjit.passes.analysis.ranges import Risk
from anfjit.passes.lower.context import CROSSING, POLL_SCOPE, Lowering, Unit

CONTAINER, INSTANCE, STRING, CALL, EXCEPTION = 300, 120, 30, 300, 3000
FIELD, ITEM, ENTRY, NEW_OBJECT = 30, 5, 50, 15
VIEW = 2000  # between an array and a buffer, a memmap or an `np.void`, by way of Python code
EXPORT = 10_000  # for another library to show its array
CHARACTER = 2  # it is widened to four bytes, which slows all that is then done with it


def charge(c: Lowering, nanoseconds: Operand) -> None:
    c.unit.is_charged = True
    total = c.b.load(I64, c.field(CROSSING), POLL_SCOPE) + nanoseconds
    c.b.store(c.field(CROSSING), total, POLL_SCOPE)


def of_boxing(kind: Abstract) -> int:
    return sum(
        INSTANCE if isinstance(part, Array | Container) else NEW_OBJECT for part in parts_of(kind)
    )


def describe(unit: Unit) -> Iterator[str]:
    for use in unit.crossing.uses:
        yield _of_use(use, unit.crossing.is_lazy)
    if unit.effects.after_stores:
        when = "" if unit.effects.after_stores is Risk.ALWAYS else " if it is given a large int"
        yield f"arrays that it updates are copied{when}, for Python to redo; it keeps the GIL"
    if unit.crossing.keeps_the_gil:
        yield "it keeps the GIL, since it both reads and resizes a container"


def _of_use(use: Use, is_lazy: bool) -> str:
    kind = use.kind
    if kind.kind == Kind.INSTANCE:
        count = len(use.fields.intersection(kind.label.names))
        return f"a `{kind.label}` takes about {INSTANCE + FIELD * count} ns to fetch"
    name, each = kind.label or kind.kind, ITEM if kind.kind in (Kind.LIST, Kind.SEQUENCE) else ENTRY
    if not use.is_read:
        return f"a {name} takes about {CONTAINER} ns, and none of its items is fetched"
    waits = is_lazy and not use.is_whole and kind.kind != Kind.DEQUE
    which = "that is touched" if waits and not (use.is_walked and each == ENTRY) else "in it"
    return f"a {name} takes about {CONTAINER} ns, and {each} ns for each item {which}"
