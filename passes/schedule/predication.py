"""Rewrites a loop's body so that it can run in vector lanes: branches become masks.

A check that any lane fails abandons the vector iteration, which the scalar loop then repeats. So
stores wait until the end of the iteration, and a body that has to store before a check is refused.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

from anfjit.ir.loops import ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import Expr, cost_of, postorder
from anfjit.ir.loops.opcodes import Op
from anfjit.ir.loops.types import BOOL, I32, I64, REF
from anfjit.passes.schedule.accumulators import Accumulator, accumulators
from anfjit.passes.schedule.copying import Copier, is_check, walk_usual
from anfjit.passes.schedule.dependence import Access, MissedOptimization
from anfjit.passes.schedule.ranges import Ranges

SKIPPED = 30  # the cost from which an arm is skipped when no lane takes it


@dataclass(frozen=True)
class _Waiting:
    """A store that has not been made. Its mask leaves out the branches around it."""

    place: Access
    address: Expr
    value: Expr
    mask: Expr


class Predication:
    """`body` is the new body, of `index`. It gives up an iteration by `abandon(builder, index)`.

    If it `may_reduce`, the new loop must take its `reductions`.
    """

    def __init__(
        self,
        loop: st.For,
        abandon: Callable[[Builder, Expr], None] | None = None,
        may_reduce: bool = False,
    ) -> None:
        self.b, self.copier, self.abandon = Builder.scratch(), Copier(), abandon
        self.expr = self.copier.expr
        self.index = self.copier.fresh(loop.index)
        self.values: dict[st.Variable, Expr | None] = {}  # None: not yet set
        self.branches = ops.TRUE
        self.open: dict[st.Label, tuple[st.Variable, set[st.Variable]]] = {}
        self.waiting: dict[tuple[Expr, Expr], _Waiting] = {}
        self.stores = self.checks = 0
        self._passing = st.defined_in(
            [loop]
        )  # what changes from iteration to iteration of the innermost loop
        self._ranges = Ranges(loop)
        self.reductions: list[st.Reduction] = []
        self._effects: list[st.Statement] = []
        self._reads = Counter(s.variable for s in st.walk(loop.body) if isinstance(s, st.Get))
        sums = accumulators(loop)
        self.values.update((total.variable, total.neutral) for total in sums)
        self._body(loop.body)
        self._flush(lambda _: True)
        for total in sums:
            self._accumulate(total, in_lanes=may_reduce and not self.checks)
        self.body = self.b.function.body + self._effects[:1]

    @property
    def alive(self) -> Expr:
        return ops.all_of(self._value(flag) for flag, _ in self.open.values())

    @property
    def mask(self) -> Expr:
        return self.branches & self.alive

    def _value(self, variable: st.Variable) -> Expr:
        value = self.values[variable]
        return ops.const(0, variable.type) if value is None else value

    def _accumulate(self, total: Accumulator, in_lanes: bool) -> None:
        """A relaxed total may stay `in_lanes`, unless the scalar loop may have to take over."""
        before, terms = self.b.get(total.variable), self._value(total.variable)
        if total.relaxed is not None and in_lanes:
            self.reductions.append(st.Reduction(total.variable, total.combine, total.neutral))
            self.b.set(total.variable, total.combine(before, terms))
        elif total.relaxed is not None:
            self.b.set(total.variable, ops.fold_in_any_order(total.relaxed, before, terms))
        elif total.flag is None:
            self.b.set(total.variable, ops.across_lanes(Op.FOLD, before, terms))
        else:
            is_set = ops.across_lanes(Op.ANY, terms.eq(total.flag))
            self.b.set(total.variable, ops.select(is_set, total.flag, before))

    def _body(self, body: st.Body) -> None:
        declared = {s.variable for s in body if isinstance(s, st.Declare)}
        for statement in body:
            self.b.span = statement.origin or self.b.span
            self._narrow(statement.operands)
            kinds = [
                x.type
                for x in (statement.defines, getattr(statement, "variable", None))
                if x is not None
            ]
            match statement:
                case _ if REF in kinds:
                    raise MissedOptimization("it makes or picks an array or a container")
                case st.Declare(variable=variable):
                    self.values[variable] = None
                case st.Get(result=result, variable=variable):
                    is_own = variable in self.values
                    self.expr.done[result] = (
                        self._value(variable) if is_own else self.b.get(variable)
                    )
                case st.Set(variable=variable, value=value):
                    self._set(variable, self.expr(value))
                case st.Load():
                    self._load(statement)
                case st.Store():
                    self._store(statement)
                case st.If() if is_check(statement):
                    self._check(self.expr(statement.test))
                case st.If(test=test) if not self._ranges.varies(test):
                    for arm, taken in zip(statement.bodies, (test, ~test), strict=True):
                        with self._region(arm, nullcontext, only_if=taken):
                            self._body(arm)
                case st.If():
                    self._branch(statement)
                case st.Block():
                    self._block(statement, declared)
                case st.Exit(label=label):
                    flag = self.open[label][0]
                    others = (self._value(own) for own, _ in self.open.values() if own is not flag)
                    self.values[flag] = self._value(flag) & ~ops.all_of(others)
                case st.For(independent=False, simd=None) | st.Loop():
                    self._loop(statement)
                case st.ColdBlock(is_poll=is_poll):
                    (self.b.bodies[-1] if is_poll else self._effects).extend(
                        self.copier.copy([statement])
                    )
                case _:
                    raise MissedOptimization("it calls a function, or works on whole arrays")

    def _set(self, variable: st.Variable, value: Expr) -> None:
        """A lane that has left a block keeps what it had, unless nothing reads that."""
        frozen = (self._value(flag) for flag, free in self.open.values() if variable not in free)
        old = self.values[variable]
        self.values[variable] = value if old is None else ops.select(ops.all_of(frozen), value, old)

    def _narrow(self, operands: list[Expr]) -> None:
        """Vectors turn floats into 32-bit integers only. A larger one abandons the iteration."""
        for expr in list(postorder(operands, self.expr.done)):
            if (
                expr.op is Op.CONVERT
                and expr.value is not None
                and self.abandon
                and not self.stores
            ):
                real = self.expr(expr.args[0])
                self._check(~(ops.float_op(Op.ABS, real) < 2.0**31 - 1))
                self.expr.done[expr] = ops.convert(ops.convert(real, I32), I64)

    def _forget(self, count: int) -> None:
        """What was narrowed under a mask holds only there."""
        while len(self.expr.done) > count:
            self.expr.done.popitem()

    def _check(self, test: Expr) -> None:
        if test is ops.FALSE:
            return
        if self.stores or self.abandon is None:
            raise MissedOptimization("it may raise after it has stored")
        self.checks += 1
        with self.b.when(ops.across_lanes(Op.ANY, test & self.mask), rare=True):
            self.abandon(self.b, self.index)

    def _place(self, statement: st.Load | st.Store) -> tuple[Expr, Access]:
        """Stores that might overlap it in another way than exactly are made first."""
        address = self.expr(statement.address)
        kind = statement.value if isinstance(statement, st.Store) else statement.result
        place = Access.of(st.Load(kind, address, statement.alias_scope))

        def interferes(other: _Waiting) -> bool:
            gap = (other.place.offset - place.offset).constant
            is_clear = gap is not None and (gap >= place.size or gap <= -other.place.size)
            return (
                other.place.base is place.base
                and not is_clear
                and (gap, other.value.type) != (0, kind.type)
            )

        self._flush(interferes)
        return address, place

    def _load(self, load: st.Load) -> None:
        address, place = self._place(load)
        value, mask = self.copier.fresh(load.result), self.mask
        self.b.emit(
            st.Load(value, address, load.alias_scope, mask=None if mask is ops.TRUE else mask)
        )
        if (stored := self.waiting.get((place.base, place.offset))) is not None:
            self.expr.done[load.result] = ops.select(stored.mask, stored.value, value)

    def _store(self, store: st.Store) -> None:
        address, place = self._place(store)
        value, mask = self.expr(store.value), self.alive
        if (old := self.waiting.get((place.base, place.offset))) is not None:
            value, mask = ops.select(mask, value, old.value), mask | old.mask
        self.waiting[place.base, place.offset] = _Waiting(place, address, value, mask)

    def _flush(self, chosen: Callable[[_Waiting], bool]) -> None:
        for key, store in list(self.waiting.items()):
            if chosen(store):
                mask = self.branches & self.waiting.pop(key).mask
                self.b.emit(
                    st.Store(
                        store.address,
                        store.value,
                        store.place.alias_scope,
                        None if mask is ops.TRUE else mask,
                    )
                )
                self.stores += 1

    def _branch(self, branch: st.If) -> None:
        test, around = self.expr(branch.test), self.branches
        start = self.values, self.waiting
        arms = []
        for body, taken in zip(branch.bodies, (test, ~test), strict=True):
            self.values, self.waiting, self.branches = (
                dict(start[0]),
                dict(start[1]),
                around & taken,
            )
            known = len(self.expr.done)
            if self._is_costly(body):
                with self._region(body, nullcontext):
                    self._body(body)
            elif taken is not ops.FALSE:
                self._body(body)
            arms.append((self.values, self.waiting))
            self._forget(known)
        (yes, stores), (no, others) = arms
        self.branches, self.waiting = around, {}
        self.values = {v: _either(test, yes[v], no[v]) for v in start[0]}
        for key, store in (stores | others).items():
            a, b = stores.get(key), others.get(key)
            value = _either(test, a.value if a else None, b.value if b else None)
            mask = ops.select(test, a.mask if a else ops.FALSE, b.mask if b else ops.FALSE)
            assert value is not None
            self.waiting[key] = _Waiting(store.place, store.address, value, mask)

    def _is_costly(self, arm: st.Body) -> bool:
        """A loop is skipped in any case, and a store would have to be made at once."""
        inside = list(walk_usual(arm))
        if any(isinstance(s, st.For | st.Loop | st.Store) for s in inside):
            return False
        moving = set(self._passing)
        for expr in postorder(x for s in inside for x in s.operands):
            if not moving.isdisjoint(expr.args):
                moving.add(expr)
        return cost_of(moving - self._passing) > SKIPPED

    def _block(self, block: st.Block, declared: set[st.Variable]) -> None:
        inside = list(st.walk(block.body))
        reads = Counter(s.variable for s in inside if isinstance(s, st.Get))
        free = {s.variable for s in inside if isinstance(s, st.Declare)}
        free |= {variable for variable in declared if reads[variable] == self._reads[variable]}
        flag = st.Variable(BOOL)
        self.open[block.label], self.values[flag] = (flag, free), ops.TRUE
        known = len(self.expr.done)
        self._body(block.body)
        self._forget(known)
        del self.open[block.label], self.values[flag]

    def _loop(self, loop: st.For | st.Loop) -> None:
        b, before = self.b, (self.stores, self.checks)
        ends_early = bool(self._left_by(loop.body))

        @contextmanager
        def repeating() -> Iterator[st.Label]:
            if isinstance(loop, st.Loop):
                with b.loop() as done:
                    yield done
                return
            index = self.copier.fresh(loop.index)
            with b.block() as done:
                with b.nested() as body:
                    yield done
                b.emit(
                    st.For(index, self.expr(loop.start), self.expr(loop.stop), body, span=loop.span)
                )

        outer, self._passing = self._passing, st.defined_in([loop])
        with self._region(loop.body, repeating, ends_early):
            self._body(loop.body)
        self._passing = outer
        if self.stores > before[0] and self.checks > before[1]:
            raise MissedOptimization("it may raise after it has stored")

    def _left_by(self, body: st.Body) -> list[st.Variable]:
        labels = dict.fromkeys(s.label for s in walk_usual(body) if isinstance(s, st.Exit))
        return [self.open[label][0] for label in labels if label in self.open]

    @contextmanager
    def _region(
        self,
        body: st.Body,
        repeating: Callable[[], AbstractContextManager[st.Label | None]],
        ends_early: bool = False,
        only_if: Expr = ops.TRUE,
    ) -> Iterator[None]:
        """Real control flow, entered if any lane is on. What it changes goes through variables."""
        b, inside = self.b, list(walk_usual(body))
        bases = {Access.of(s).base for s in inside if isinstance(s, st.Load | st.Store)}
        self._flush(lambda store: store.place.base in bases)
        changed = [
            s.variable for s in inside if isinstance(s, st.Set) and s.variable in self.values
        ]
        real = {
            v: b.variable_of(self._value(v)) for v in dict.fromkeys(changed + self._left_by(body))
        }
        outer, self.waiting, values = self.waiting, {}, dict(self.values)
        with b.when(only_if & ops.across_lanes(Op.ANY, self.mask)), repeating() as done:
            self.values.update((variable, b.get(own)) for variable, own in real.items())
            yield
            self._flush(lambda _: True)
            for variable, own in real.items():
                b.set(own, self._value(variable))
            if ends_early and done is not None:
                b.exit_if(~ops.across_lanes(Op.ANY, self.mask), done)
        self.waiting = outer
        self.values = values | {variable: b.get(own) for variable, own in real.items()}


def _either(test: Expr, a: Expr | None, b: Expr | None) -> Expr | None:
    return b if a is None else a if b is None else ops.select(test, a, b)
