"""Which arrays a statement on the host reads and writes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeAlias

from anfjit.ir.loops import ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.node import Expr, leaves
from anfjit.ir.loops.types import PTR
from anfjit.passes.schedule.dependence import allocates
from anfjit.passes.schedule.device.memory import BOOKKEEPING, Owners

EVERYTHING = ops.NULL  # as an owner
Needs: TypeAlias = dict[Expr, bool]  # each owner, and whether its memory is written

# Any other routine of CPython's may run code that can reach any array.
_BLIND = ("PyGILState_", "PyEval_", "PyErr_", "PyException_", "PyLong_", "PyFloat_")
_COUNTING = ("Py_IncRef", "Py_DecRef")  # not even the object that they are given


def stretches(body: st.Body) -> Iterator[st.Body]:
    """Each statement alone, but together those that hold the GIL. No request may come among them:
    Python's error may be set there, and one that failed would leave without giving the GIL back."""
    start = depth = 0
    for stop, statement in enumerate(body, 1):
        callee = getattr(statement, "callee", None)
        depth += (callee == "PyGILState_Ensure") - (callee == "PyGILState_Release")
        if not depth or stop == len(body):
            yield body[start:stop]
            start = stop


class Accesses:
    def __init__(self, function: st.Function, summaries: dict[st.Function, bool]) -> None:
        """`summaries` says of some functions whether they touch arrays; it gets more entries."""
        self.function, self.summaries, self.owners = function, summaries, Owners(function)
        self._given = {function.record, *function.parameters}
        self._tables: dict[Expr, list[Expr]] = {}  # scratch memory that holds arrays' addresses
        for body in st.all_bodies(function.body):
            made_here = {s.result for s in body if isinstance(s, st.Stack)}
            for store in (s for s in body if isinstance(s, st.Store)):
                held = self.owners.of_all([store.value])
                for table in self.owners.of(store.address) if held else ():
                    if table in self.owners.stack_sizes:
                        own = held if table in made_here else [EVERYTHING]  # still in scope
                        self._tables.setdefault(table, []).extend(own)

    def needs(self, statement: st.Statement) -> Needs:
        """In terms of the values that there are ahead of it."""
        inside = list(st.walk([statement]))
        later = st.defined_in([statement])
        new = {s.defines for s in inside if isinstance(s, st.Stack) or allocates(s)}
        found: Needs = {}
        for owner, writes in (pair for own in inside for pair in self._touched(own)):
            if owner not in new:
                owner = owner if later.isdisjoint(leaves([owner])) else EVERYTHING
                found[owner] = found.get(owner, False) or writes
        return found

    def _touched(self, statement: st.Statement) -> Iterator[tuple[Expr, bool]]:
        if isinstance(statement, st.Load | st.Store):
            value = statement.result if isinstance(statement, st.Load) else statement.value
            if statement.alias_scope not in BOOKKEEPING and value.type.kind != "p":
                is_given = ops.base_and_offset(statement.address)[0] in self._given
                for owner in self.owners.of(statement.address) or [EVERYTHING] * (not is_given):
                    yield owner, isinstance(statement, st.Store)
        elif isinstance(statement, st.Call) and statement.callee not in _COUNTING:
            given = self.owners.of_all(x for x in statement.arguments if x.type is PTR)
            given += [owner for table in given for owner in self._tables.get(table, ())]
            yield from ((owner, True) for owner in given)
            if self._reaches_further(statement.callee):
                yield EVERYTHING, True

    def _reaches_further(self, callee: st.Function | str) -> bool:
        if isinstance(callee, str):
            return callee.startswith(("Py", "_Py")) and not callee.startswith(_BLIND)
        if callee.is_cold or callee.is_crossing:
            return False
        if callee not in self.summaries:
            self.summaries[callee] = True  # for a recursion
            needs = Accesses(callee, self.summaries).needs(st.Block(st.Label(), callee.body))
            self.summaries[callee] = bool(needs)
        return self.summaries[callee]
