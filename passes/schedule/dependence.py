"""Whether the iterations of a loop touch different memory, as a test made ahead of the loop."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from anfjit.ir.loops import linear, ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.lanes import access
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.opcodes import Op
from anfjit.ir.loops.types import I64
from anfjit.passes.schedule.copying import walk_usual
from anfjit.passes.schedule.ranges import Ranges, Unbounded, distributed

Pairs: TypeAlias = frozenset[frozenset[Expr]]  # of bases whose accesses are known not to meet
_NEAR = 64  # iterations


class MissedOptimization(Exception):
    """Why a loop is left as it is, in the user's terms."""


@dataclass(frozen=True)
class Access:
    base: Expr
    offset: Expr
    size: int
    alias_scope: int
    writes: bool

    @staticmethod
    def of(statement: st.Load | st.Store) -> Access:
        address, size = access(statement)  # type: ignore[misc]
        return Access(
            *ops.base_and_offset(address),
            size,
            statement.alias_scope,
            isinstance(statement, st.Store),
        )

    def may_meet(self, other: Access, disjoint: Pairs) -> bool:
        if self.alias_scope and other.alias_scope and self.alias_scope != other.alias_scope:
            return False
        return frozenset((self.base, other.base)) not in disjoint


def shared_accesses(loop: st.For, record: Expr | None) -> list[Access]:
    """Those to the program's memory, less what each iteration allocates for itself."""
    statements = list(walk_usual(loop.body))
    own = {s.defines for s in statements if isinstance(s, st.Stack) or allocates(s)} | {record}
    found = (Access.of(s) for s in statements if isinstance(s, st.Load | st.Store))
    return [item for item in dict.fromkeys(found) if item.base not in own]


def allocates(statement: st.Statement) -> bool:
    return isinstance(statement, st.Call) and statement.callee == "anfjit_buffer"


class Dependence:
    def __init__(self, loop: st.For, record: Expr | None, disjoint: Pairs) -> None:
        self.loop, self.ranges, self.disjoint = loop, Ranges(loop), disjoint
        self.by_base: defaultdict[Expr, list[Access]] = defaultdict(list)
        for item in shared_accesses(loop, record):
            self.by_base[item.base].append(item)

    def separation(self) -> tuple[Expr, Pairs]:
        """The test that no array that is written overlaps another, and what is then known."""
        tests, pairs = [], set(self.disjoint)
        for (a, first), (b, second) in itertools.combinations(self.by_base.items(), 2):
            clashes = (
                x.may_meet(y, self.disjoint) for x in first for y in second if x.writes or y.writes
            )
            if not any(clashes):
                continue
            if self.ranges.varies(a) or self.ranges.varies(b):
                raise MissedOptimization("it picks its arrays as it goes, so they may overlap")
            (low, high, holds), (other_low, other_high, too) = map(self._span, (first, second))
            before = ops.offset(a, high) <= ops.offset(b, other_low)
            tests += [before | (ops.offset(b, other_high) <= ops.offset(a, low)), holds, too]
            pairs.add(frozenset((a, b)))
        return ops.all_of(dict.fromkeys(tests)), frozenset(pairs)

    def _span(self, accesses: list[Access]) -> tuple[Expr, Expr, Expr]:
        try:
            return self.ranges.span([(item.offset, item.size) for item in accesses])
        except Unbounded:
            raise MissedOptimization(
                "the elements that it reaches cannot be bounded ahead of it"
            ) from None

    def independence(self) -> Expr:
        """The test that, within each array, no iteration touches what another writes."""
        tests = []
        for base, accesses in self.by_base.items():
            for first, second in itertools.combinations_with_replacement(accesses, 2):
                if first.writes or second.writes:
                    tests.append(
                        ops.FALSE if self.ranges.varies(base) else self._pair(first, second)
                    )
                    if tests[-1] is ops.FALSE:
                        raise MissedOptimization(
                            "one iteration may read or write an element that another writes"
                        )
        return ops.all_of(dict.fromkeys(tests))

    def lockstep(self) -> Expr:
        """The test that a few iterations at a time can run side by side: an element that one of
        them stores is loaded by no later one. A load must then come before the store."""
        tests = []
        accesses = [Access.of(s) for s in walk_usual(self.loop.body) if access(s)]  # type: ignore[arg-type]
        for first, second in itertools.combinations_with_replacement(accesses, 2):
            if first.base is second.base and (first.writes or second.writes):
                if self.ranges.varies(first.base):
                    return ops.FALSE
                tests.append(self._in_lockstep(first, second))
        return ops.all_of(dict.fromkeys(tests))

    def _in_lockstep(self, a: Access, b: Access) -> Expr:
        first, second = self.terms(a.offset), self.terms(b.offset)
        stride = _moving(first).get(self.loop.index, ops.ZERO).constant or 0
        is_plain = _moving(first) == _moving(second) == {self.loop.index: ops.const(stride)}
        if not is_plain or abs(stride) < max(a.size, b.size):
            return self._pair(a, b)
        ahead = (first.get(ops.ONE, ops.ZERO) - second.get(ops.ONE, ops.ZERO)) * (
            1 if stride > 0 else -1
        )
        far = st.MAX_LANES * abs(stride)
        return (ahead <= -far) | (ahead.eq(0) | (ahead >= far) if a.writes else ahead >= 0)

    def _pair(self, a: Access, b: Access) -> Expr:
        first, second = self.terms(a.offset), self.terms(b.offset)
        stride, other = (terms.pop(self.loop.index, ops.ZERO) for terms in (first, second))
        distance = first.get(ops.ONE, ops.ZERO) - second.get(ops.ONE, ops.ZERO)
        ways: list[Callable[..., Expr]] = []
        if stride is other and stride is not ops.ZERO:
            if _is_some_iterations_off(distance, stride) and _moving(first) == _moving(second):
                return ops.FALSE
            ways += [self._in_rows, self._in_columns]
        found = ops.FALSE
        for way in [*ways, *[self._in_stretches] * (a.offset is not b.offset)]:
            try:
                test = way(a, b, stride, first, second)
            except Unbounded:
                continue
            if test is ops.TRUE:
                return test
            found |= test
        return found

    def terms(self, value: Expr) -> dict[Expr, Expr]:
        """As a sum of what varies, each times what does not. The rest stands under ONE."""
        if not self.ranges.varies(value):
            return {ops.ONE: value}
        parts: list[tuple[Expr, Expr]]
        if value.op is Op.SUM:
            form, constant = linear.form_of(value)
            parts = [(term, ops.const(k)) for term, k in form.items()] + [
                (ops.ONE, ops.const(constant))
            ]
        elif value.op in (Op.ADD, Op.SUB) and value.type is I64:
            parts = [
                (value.args[0], ops.ONE),
                (value.args[1], ops.const(1 if value.op is Op.ADD else -1)),
            ]
        elif value.op is Op.ASSUME:
            parts = [(value.args[0], ops.ONE)]
        elif value.op is Op.MUL and not all(map(self.ranges.varies, value.args)):
            a, b = value.args
            parts = [(a, b) if self.ranges.varies(a) else (b, a)]
        else:
            return {value: ops.ONE}
        found: defaultdict[Expr, Expr] = defaultdict(lambda: ops.ZERO)
        for part, factor in parts:
            for term, coefficient in self.terms(part).items():
                found[term] += distributed(coefficient, factor)
        return {term: k for term, k in found.items() if k is not ops.ZERO}

    def _in_stretches(self, a: Access, b: Access, *_: object) -> Expr:
        """All that one touches lies before all that the other does."""
        before = self.ranges.exceeds(a.offset, b.offset, ops.const(a.size))
        return before | self.ranges.exceeds(b.offset, a.offset, ops.const(b.size))

    def _in_rows(self, a: Access, b: Access, stride: Expr, *terms: dict[Expr, Expr]) -> Expr:
        """Each iteration stays within its own stride, as `a[i, :]` does in a C-ordered array."""
        first, second = (sum((term * k for term, k in own.items()), ops.ZERO) for own in terms)
        room = ops.magnitude(stride)
        return self.ranges.exceeds(first, second, a.size - room) & self.ranges.exceeds(
            second, first, b.size - room
        )

    def _in_columns(self, a: Access, b: Access, stride: Expr, *terms: dict[Expr, Expr]) -> Expr:
        """All else moves by multiples of a step that the whole loop does not span."""
        distance = terms[0].get(ops.ONE, ops.ZERO) - terms[1].get(ops.ONE, ops.ZERO)
        steps = [k for own in terms for k in _moving(own).values()]
        if not steps or a.size != b.size:
            return ops.FALSE
        step = ops.magnitude(min(steps, key=lambda k: abs(k.constant or 0)))
        exact = (k for k in dict.fromkeys([*steps, distance]) if k not in (step, -step, ops.ZERO))
        iterations, room = self.loop.stop - self.loop.start, ops.magnitude(stride)
        small = (iterations >= 0) & (iterations < 2**30) & (room < 2**30) & (room >= a.size)
        fits = distributed(iterations, room) <= step
        return ops.all_of(
            [fits, small, *(ops.remainder(ops.magnitude(k), step).eq(0) for k in exact)]
        )


def _moving(terms: dict[Expr, Expr]) -> dict[Expr, Expr]:
    return {term: k for term, k in terms.items() if term is not ops.ONE}


def _is_some_iterations_off(distance: Expr, stride: Expr) -> bool:
    """A small constant distance, as from `a[i - 1]` to `a[i]`, is a carried dependence."""
    if stride.is_const:
        gap = distance.constant
        return bool(gap) and gap % stride.value == 0 and abs(gap // stride.value) < _NEAR
    return not linear.form_of(distance)[0].keys().isdisjoint(linear.form_of(stride)[0])
