"""Gives a loop that the user wrote a second version, for when a test ahead of it holds.

In that version the indices need no checks and the arrays do not overlap. It is marked as such if
its iterations are independent but for sums, and may then go to threads or vector lanes.
"""

from __future__ import annotations

import contextlib

from anfjit.ir.abi.layout import ALGEBRA
from anfjit.ir.loops import ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.node import Expr
from anfjit.passes.lower.context import HEADER_SCOPE
from anfjit.passes.schedule.accumulators import accumulators
from anfjit.passes.schedule.checks import (
    conjuncts,
    drop_counter_checks,
    hoist_checks,
    simplify_remainders,
)
from anfjit.passes.schedule.copying import Copier, is_check, walk_usual
from anfjit.passes.schedule.dependence import Dependence, MissedOptimization, Pairs, allocates
from anfjit.passes.schedule.parallelize import LIGHT, work_of
from anfjit.passes.schedule.prune import prune
from anfjit.passes.schedule.registers import Promotion
from anfjit.passes.schedule.steady_state import around, steady_state, take_invariant_start

MAX_STATEMENTS = 1500  # in a loop that is copied
MIN_PASSES = 8  # of an innermost loop


def version_loops(module: st.Module) -> None:
    for function in module.functions:
        if any(isinstance(s, st.For) and not s.independent for s in st.walk(function.body)):
            drop_counter_checks(function)
    prune(module)
    for function in module.functions:
        _Versioner(module, function).visit(function.body, frozenset(), frozenset())


class _Versioner:
    def __init__(self, module: st.Module, function: st.Function) -> None:
        self.module, self.record = module, function.record
        self.wants_lanes = module.device is None  # a device needs whole, independent loops

    def visit(self, body: st.Body, disjoint: Pairs, known: frozenset[Expr]) -> None:
        changed: st.Body = []
        for statement in body:
            if isinstance(statement, st.For) and statement.is_user_loop:
                changed += self._loop(statement, disjoint, known)
                continue
            changed.append(statement)
            if not is_check(statement) and not getattr(statement, "is_fallback", False):
                for inner in statement.bodies:
                    self.visit(inner, disjoint, known)
        body[:] = changed

    def _loop(self, loop: st.For, disjoint: Pairs, known: frozenset[Expr]) -> st.Body:
        inside = list(st.walk(loop.body))
        is_innermost = not any(isinstance(s, st.For) for s in inside)
        is_short = (loop.stop - loop.start).hi < (MIN_PASSES if is_innermost else 2)
        if len(inside) > MAX_STATEMENTS or (is_short and not is_innermost):
            self.visit(loop.body, disjoint, known)
            return [loop]
        if is_innermost and not is_short and not loop.is_prange and self.wants_lanes:
            if ahead := take_invariant_start(loop, disjoint):
                runs = loop.start < loop.stop
                return [st.If(runs, [*ahead, *self._loop(loop, disjoint, known)])]
            with contextlib.suppress(MissedOptimization):
                return self._in_steady_state(loop, disjoint, known)
        hoisted, valid = hoist_checks(loop)
        fast: st.For = Copier(hoisted).copy([loop])[0]  # type: ignore[assignment]
        tests = [valid, simplify_remainders(fast)]
        try:
            independent, disjoint = self._prove_independent(fast, disjoint, is_innermost)
            tests.append(independent)
        except MissedOptimization as obstacle:
            fast.is_prange = fast.is_prange and _can_keep_promise(fast)
            if not fast.is_prange:
                self.module.remark(loop.span, "serial", str(obstacle))
                loop.is_prange = False
                if not is_innermost:
                    self.visit(loop.body, disjoint, known)
                    return self._promoted(loop, disjoint) or [loop]
                if (found := self._only_for_registers(fast, disjoint)) is not None:
                    tests.append(found[0])
                    disjoint = found[1]
        parts = dict.fromkeys(
            part for test in tests for part in conjuncts(test) if part not in known
        )
        test = ops.all_of(parts)
        if test is ops.FALSE or (is_short and test is not ops.TRUE):
            return [loop]
        loop.is_prange = False
        if hoisted and is_innermost:
            _drop_polls(fast)
        self.visit(fast.body, disjoint, known.union(parts))
        quick = self._promoted(fast, disjoint) or [fast]
        if test is ops.TRUE:
            return quick
        loop.is_fallback = True
        return [st.If(~test, [loop], quick, rare=True)]

    def _prove_independent(
        self, loop: st.For, disjoint: Pairs, is_innermost: bool
    ) -> tuple[Expr, Pairs]:
        """Marks the loop. Returns the test for that, and what is then known."""
        check_shape(loop)
        accumulators(loop)
        _check_calls(loop)
        dependence = Dependence(loop, self.record, disjoint)
        lockstep = _lockstep(loop, dependence) if is_innermost and self.wants_lanes else None
        independent = dependence.independence() if lockstep is None else ops.TRUE
        separate, disjoint = dependence.separation()
        loop.is_dependence_free, loop.lockstep = lockstep is None, lockstep
        return independent & separate, disjoint

    def _in_steady_state(self, loop: st.For, disjoint: Pairs, known: frozenset[Expr]) -> st.Body:
        """It pays only if that part then gets vector lanes."""
        if (found := steady_state(loop)) is None:
            raise MissedOptimization("it does not test its index")
        steady, is_right = found
        hoisted, valid = hoist_checks(steady)
        fast: st.For = Copier(hoisted).copy([steady])[0]  # type: ignore[assignment]
        tests = [is_right, valid, self._prove_independent(fast, disjoint, True)[0]]
        test = ops.all_of(
            dict.fromkeys(x for own in tests for x in conjuncts(own) if x not in known)
        )
        if test is ops.FALSE or any(own.keeps_order for own in accumulators(fast)):
            raise MissedOptimization("its steady state would be no faster")
        _drop_polls(fast)
        loop.is_fallback = True
        return around(loop, steady, test, [fast])

    def _promoted(self, loop: st.For, disjoint: Pairs) -> st.Body | None:
        return (
            None
            if loop.is_dependence_free or loop.lockstep is not None
            else Promotion(loop, disjoint, self.module.private_scopes).run()
        )

    def _only_for_registers(self, loop: st.For, disjoint: Pairs) -> tuple[Expr, Pairs] | None:
        """The test for overlap, if it would let an element stay in a register."""
        try:
            test, more = Dependence(loop, self.record, disjoint).separation()
        except MissedOptimization:
            return None
        trial: st.For = Copier().copy([loop])[0]  # type: ignore[assignment]
        return (test, more) if more != disjoint and self._promoted(trial, more) else None


def _lockstep(loop: st.For, dependence: Dependence) -> Expr | None:
    """For a loop that could get vector lanes in no other way; or that is too light for threads,
    and might fail their stricter test. A vector iteration in which a check fires is abandoned."""
    inside = list(walk_usual(loop.body))
    if loop.is_prange or any(isinstance(statement, st.Loop) for statement in inside):
        return None
    with contextlib.suppress(MissedOptimization):
        if dependence.independence() is ops.TRUE or (work_of(loop).constant or LIGHT) >= LIGHT:
            return None
    unchecked: st.For = Copier(set(filter(is_check, inside))).copy([loop])[0]  # type: ignore[assignment]
    test = Dependence(unchecked, None, frozenset()).lockstep()
    return None if test is ops.FALSE else test


def check_shape(loop: st.For) -> None:
    statements = list(walk_usual(loop.body))
    labels = {s.label for s in statements if isinstance(s, st.Block)}
    if any(isinstance(s, st.Exit) and s.label not in labels for s in statements):
        raise MissedOptimization("it may end early")
    rare = (
        x for s in statements if is_check(s) or isinstance(s, st.ColdBlock) for x in st.walk([s])
    )
    if any(isinstance(s, st.Exit) and s.label in labels for s in rare):
        raise MissedOptimization("it has a `try` inside")
    if any(isinstance(s, st.Retain) for s in statements):
        raise MissedOptimization("it stores in a container")


def _check_calls(loop: st.For, allowed: tuple[str, ...] = ()) -> None:
    for call in walk_usual(loop.body):
        if isinstance(call, st.Call) and not allocates(call) and not _sorts_its_own(call, loop):
            name = call.callee if isinstance(call.callee, str) else ""
            is_arithmetic = bool(call.arguments) and all(x.type.kind == "f" for x in call.arguments)
            if not name or name.startswith("Py") or not (is_arithmetic or name.startswith(allowed)):
                raise MissedOptimization(_describe(call))


def _sorts_its_own(call: st.Call, loop: st.For) -> bool:
    """Whether it is a sort from and to arrays that the iteration has made."""
    if not (isinstance(call.callee, str) and call.callee.startswith("anfjit_sort")):
        return False
    own = {s.defines for s in walk_usual(loop.body) if isinstance(s, st.Stack) or allocates(s)}
    return all(ops.base_and_offset(address)[0] in own for address in call.arguments[:2])


def _describe(call: st.Call) -> str:
    if not isinstance(call.callee, str):
        if call.callee.draws:
            return "it draws random numbers"
        return "it calls a function that is not inlined, or uses a dict or set"
    kinds = {
        "Py": "enters Python",
        "random": "draws random numbers",
        "anfjit_list": "makes a container",
    }
    return "it " + next(
        (v for k, v in kinds.items() if call.callee.startswith(k)), "calls BLAS or C"
    )


def _can_keep_promise(loop: st.For) -> bool:
    """`prange` vouches for the arrays. The rest is still ours to check."""
    try:
        check_shape(loop)
        accumulators(loop)
        _check_calls(loop, allowed=(*ALGEBRA, "anfjit_sort"))
    except MissedOptimization:
        return False
    return not any(
        isinstance(s, st.Store) and s.alias_scope == HEADER_SCOPE for s in walk_usual(loop.body)
    )


def _drop_polls(loop: st.For) -> None:
    """One plain pass over an array ends soon enough by itself."""
    statements = list(walk_usual(loop.body))
    is_plain = not any(isinstance(s, st.Loop | st.Call) for s in statements)
    ranges = Dependence(loop, None, frozenset())
    accesses = (item for group in ranges.by_base.values() for item in group)
    if is_plain and any(loop.index in ranges.terms(item.offset) for item in accesses):
        loop.body[:] = [s for s in loop.body if not (isinstance(s, st.ColdBlock) and s.is_poll)]
