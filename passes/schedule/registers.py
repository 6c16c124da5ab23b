"""Register promotion: of an element that a loop keeps updating, or reads one iteration later."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from anfjit.ir.loops import ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import Substitution, leaves
from anfjit.ir.loops.types import REF
from anfjit.passes.schedule.copying import is_check, walk_usual
from anfjit.passes.schedule.dependence import Access, Pairs
from anfjit.passes.schedule.ranges import Ranges, Unbounded


class Promotion:
    """For a loop whose checks on indices have been made ahead of it."""

    def __init__(self, loop: st.For, disjoint: Pairs, private_scopes: frozenset[int]) -> None:
        self.loop, self.disjoint, self.private_scopes = loop, disjoint, private_scopes
        self.ranges = Ranges(loop)
        self.usual = list(walk_usual(loop.body))
        self.accesses = {s: Access.of(s) for s in self.usual if isinstance(s, st.Load | st.Store)}
        self.before, self.after = Builder.scratch(), Builder.scratch()

    def run(self) -> st.Body | None:
        """What replaces the loop, if anything does."""
        if (self.loop.start < self.loop.stop) is ops.FALSE or not self._is_safe():
            return None
        for store in [s for s in self.accesses if isinstance(s, st.Store)]:
            if store in self.accesses and store.alias_scope and store.value.type is not REF:
                if not self.ranges.varies(store.address):
                    self._hold(store)
                elif not self.ranges.varies(self.accesses[store].base):
                    self._carry(store)
        if not self.before.function.body:
            return None
        b = Builder.scratch()
        with b.when(self.loop.start < self.loop.stop), b.block():
            b.bodies[-1] += [*self.before.function.body, self.loop, *self.after.function.body]
        return b.function.body

    def _is_safe(self) -> bool:
        """Whether every address that does not depend on data is valid, and no call sees memory."""
        data = {s.defines for s in self.usual}
        labels = {s.label for s in self.usual if isinstance(s, st.Block)}
        self.checks = [s for s in self.usual if is_check(s)]
        self.breaks = any(isinstance(s, st.Exit) and s.label not in labels for s in self.usual)
        for statement in self.usual:
            if isinstance(statement, st.Call) or getattr(statement, "independent", False):
                return False
            if isinstance(statement, st.If):
                used = leaves([statement.test])
                if not self.ranges.varies(statement.test) or (
                    is_check(statement) and data.isdisjoint(used)
                ):
                    return False
        return not any(isinstance(s, st.Call) for check in self.checks for s in st.walk([check]))

    def _rivals(self, own: Access) -> Iterator[tuple[st.Statement, Access]]:
        return (
            (s, other) for s, other in self.accesses.items() if own.may_meet(other, self.disjoint)
        )

    def _hold(self, store: st.Store) -> None:
        own = self.accesses[store]
        if self.breaks or (self.checks and own.alias_scope not in self.private_scopes):
            return
        same = []
        for statement, other in self._rivals(own):
            gap = (other.offset - own.offset).constant if other.base is own.base else None
            if gap == 0 and _type(statement) is store.value.type:
                same.append(statement)
            elif (gap is None or -other.size < gap < own.size) and not self._never_meet(own, other):
                return
        variable = self.before.variable_of(
            self.before.load(store.value.type, store.address, own.alias_scope)
        )
        self.after.store(store.address, self.after.get(variable), own.alias_scope)
        self._replace({s: [st.on_variable(s, variable)] for s in same})

    def _never_meet(self, own: Access, other: Access) -> bool:
        try:
            return own.base is other.base and ops.TRUE in (
                self.ranges.exceeds(own.offset, other.offset, ops.const(own.size)),
                self.ranges.exceeds(other.offset, own.offset, ops.const(other.size)),
            )
        except Unbounded:
            return False

    def _carry(self, store: st.Store) -> None:
        own, index = self.accesses[store], self.loop.index
        if any(leaf is not index and self.ranges.varies(leaf) for leaf in leaves([own.offset])):
            return
        earlier = Substitution({index: index - 1})(own.offset)
        stride = (own.offset - earlier).constant
        rivals = dict(self._rivals(own))
        stores = [s for s, other in rivals.items() if other.writes]
        loads = [
            s
            for s, other in rivals.items()
            if isinstance(s, st.Load)
            and (other.base, other.offset, _type(s)) == (own.base, earlier, store.value.type)
        ]
        if not loads or abs(stride or 0) < own.size or any(rivals[s] != own for s in stores):
            return
        if any(_type(s) is not store.value.type for s in stores) or not always_runs(
            self.loop.body, stores
        ):
            return
        first = Substitution({index: self.loop.start})(loads[0].address)
        variable = self.before.variable_of(
            self.before.load(store.value.type, first, own.alias_scope)
        )
        last = Builder.scratch()
        copy = last.variable_of(last.get(variable))
        self.loop.body[:0] = last.function.body
        changes: dict[st.Statement, st.Body] = {s: [st.on_variable(s, copy)] for s in loads}
        self._replace(changes | {s: [s, st.on_variable(s, variable)] for s in stores})

    def _replace(self, changes: dict[st.Statement, st.Body]) -> None:
        for body in st.all_bodies(self.loop.body):
            body[:] = [new for old in body for new in changes.get(old, [old])]
        for old, new in changes.items():
            if old not in new:
                del self.accesses[old]  # type: ignore[arg-type]


def _type(statement: st.Statement) -> object:
    return statement.value.type if isinstance(statement, st.Store) else statement.result.type  # type: ignore[attr-defined]


def always_runs(body: st.Body, stores: Sequence[st.Statement]) -> bool:
    return any(
        statement in stores
        or (
            isinstance(statement, st.If)
            and all(always_runs(arm, stores) for arm in statement.bodies)
        )
        for statement in body
    )
