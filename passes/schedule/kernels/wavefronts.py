"""Runs the iterations of a loop in vector lanes, although the loop inside it is serial.

Call those iterations rows. They go in groups, a lane for each, and each trails the one before by
the skew. Where not all the rows of a group have work, at its two ends, they run one by one.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce

from anfjit.ir.kernels import Kernel, Wavefront
from anfjit.ir.kernels.kernel import buffers_in, element_of, elements_in, loops_in
from anfjit.ir.loops import ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.builder import Builder, loop_index
from anfjit.ir.loops.node import Expr, Substitution, leaves, postorder
from anfjit.ir.loops.opcodes import Op
from anfjit.ir.loops.types import BOOL, U8
from anfjit.passes.schedule.copying import Copier
from anfjit.passes.schedule.dependence import MissedOptimization
from anfjit.passes.schedule.kernels.distances import (
    IllegalSchedule,
    dependences,
    may_raise,
    references,
)
from anfjit.passes.schedule.kernels.forwarding import Forwarding
from anfjit.passes.schedule.kernels.nests import loop_named, put_in_place
from anfjit.passes.schedule.predication import Predication
from anfjit.passes.schedule.ranges import Ranges
from anfjit.passes.schedule.vectorize_nests import use_vector_forms

MAX_SKEW = 4


class Rows:
    """A loop whose body is a `head`, one `inner` loop and a `tail`. It is a copy."""

    def __init__(self, loop: st.For) -> None:
        self.outer: st.For = Copier().copy([loop])[0]  # type: ignore[assignment]
        body = self.outer.body
        loops = loops_in(body)
        if len(loops) != 1 or loops[0] not in body or loops[0].reductions:
            raise IllegalSchedule("it does not hold exactly one loop, on single elements")
        self.inner, position = loops[0], body.index(loops[0])
        self.head, self.tail = body[:position], body[position + 1 :]
        if not st.defined_in(body).isdisjoint(leaves([self.inner.start, self.inner.stop])):
            raise IllegalSchedule("the range of the inner loop depends on data")
        self._hold_accumulators()
        self.outer.body = early = [*self.head, self.inner]
        if may_raise(early) or (may_raise(self.tail) and elements_in(early, st.Store)):
            raise IllegalSchedule("it may raise after a later iteration has stored")
        self.outer.body = [*early, *self.tail]
        exprs = postorder(x for s in st.walk(self.inner.body) for x in s.operands)
        if any(expr.op in (Op.APPLY, Op.LIBM) for expr in exprs):
            raise IllegalSchedule("an operation in it has no vector form")
        self.ranges = Ranges(self.outer)

    def _hold_accumulators(self) -> None:
        """An element that the inner loop keeps updating, and reaches in no other way, becomes a
        variable."""
        ranges, accessed = Ranges(self.inner), elements_in(self.inner.body)
        for element in elements_in(self.inner.body, st.Store):
            others = [x for x in accessed if x.value == element.value and x is not element]
            differ = (
                any(p.eq(q) is ops.FALSE for p, q in zip(x.args, element.args)) for x in others
            )
            if ranges.varies(element) or not all(differ):
                continue
            own = [s for s in st.walk(self.inner.body) if element_of(s) is element]
            before, after, scope = Builder.scratch(), Builder.scratch(), own[0].alias_scope  # type: ignore[attr-defined]
            variable = before.variable_of(before.load(element.value.type, element, scope))
            after.store(element, after.get(variable), scope)
            for body in st.all_bodies(self.inner.body):
                body[:] = [st.on_variable(s, variable) if s in own else s for s in body]
            self.head += before.function.body
            self.tail[:0] = after.function.body

    def least_skew(self) -> int:
        """The head counts as running just before the inner loop's range, and the tail just after.

        A head runs before all of the later rows, and a tail after all of the earlier ones.
        """
        row, inner = self.outer.index, self.inner
        own = {s.variable for s in [*self.head, *self.tail] if isinstance(s, st.Declare)}
        before, after = inner.start - 1, inner.stop
        parts: list[tuple[st.Body, Expr]] = [
            (self.head, before),
            ([inner], inner.index),
            (self.tail, after),
        ]
        found = [
            reference
            for body, place in parts
            for reference in references(body, [row, place], [row])
            if reference.memory not in own
        ]
        least = 0
        for source, sink, (rows, steps) in dependences(found, self.ranges):
            places = source.point[1], sink.point[1]
            if rows == 0 or places[0] is before or places[1] is after:
                continue
            if not isinstance(steps, int):
                raise IllegalSchedule("a step may depend on any step of an earlier iteration")
            # In one step of the lanes, all the loads come before all the stores.
            needed = (source.writes and places == (inner.index, inner.index)) - steps
            least = max(least, -(-needed // (rows if isinstance(rows, int) else 1)))
        return least

    @property
    def can_restart(self) -> bool:
        """Whether a row can be taken up anywhere, by running its head again."""
        written = buffers_in(self.outer.body, st.Store)
        loaded = (element_of(s) if isinstance(s, st.Load) else None for s in self.head)
        bounds = self.inner.start, self.inner.stop
        is_plain = not self.tail and not any(map(self.ranges.varies, bounds))
        own = {s.variable for s in st.walk(self.inner.body) if isinstance(s, st.Declare)}
        sets = (s.variable for s in st.walk(self.inner.body) if isinstance(s, st.Set))
        return (
            is_plain
            and own.issuperset(sets)
            and all(x is not None and x.value not in written for x in loaded)
        )


def wavefront(kernel: Kernel, step: Wavefront) -> None:
    loop = loop_named(kernel, step.loop)
    rows = Rows(loop)
    if not (least := rows.least_skew()) <= step.skew <= MAX_SKEW:
        raise IllegalSchedule(f"the skew must be at least {least}, and at most {MAX_SKEW}")
    if step.lanes not in (2, 4, 8, 16, 32):
        raise IllegalSchedule("the lanes must be a power of two, from 2 to 32")
    if step.tile and (min(step.tile) < 1 or not rows.can_restart):
        raise IllegalSchedule("only a plain rectangular nest can be cut into tiles")
    use_vector_forms(rows.inner)
    put_in_place(kernel, loop, _Writer(rows, step).write())


class _Writer:
    def __init__(self, rows: Rows, step: Wavefront) -> None:
        self.rows, self.skew, self.lanes, self.tile = rows, step.skew, step.lanes, step.tile
        self.b, self.forwarding = Builder.scratch(), Forwarding(rows.outer, rows.inner, step.skew)
        later = list(st.walk([rows.inner, *rows.tail]))
        used = leaves(x for s in later for x in s.operands)
        # What the head leaves for the rest of its row.
        self.values = [x for s in rows.head if (x := s.defines) is not None and x in used]
        self.variables = [s.variable for s in rows.head if isinstance(s, st.Declare)]
        if any(value.type.kind == "p" for value in self.values):
            raise IllegalSchedule("its iterations have scratch memory")
        self.slots: dict[Expr | st.Variable, Expr] = {}  # which hold those for each row of a group

    def write(self) -> st.Body:
        outer = self.rows.outer
        self.b.span = outer.span
        if self.tile is None:
            self._groups(outer.start, outer.stop, None)
        else:
            with self._tiles(*self.tile) as (first, last, steps):
                self._groups(first, last, steps)
        return self.b.function.body

    @contextmanager
    def _tiles(self, height: int, width: int) -> Iterator[tuple[Expr, Expr, tuple[Expr, Expr]]]:
        """Parallelograms, by diagonals. Yields a tile's rows, and the range of its first row."""
        b, outer, inner = self.b, self.rows.outer, self.rows.inner
        down = ops.ceiling_quotient(ops.maximum(outer.stop - outer.start, 0), height)
        slant = self.skew * height
        pitch, length = ops.const(width + slant), ops.maximum(inner.stop - inner.start, 0) + slant
        with b.count(0, ops.ceiling_quotient(down * pitch + length, width)) as diagonal:
            reached = diagonal * width
            low = ops.quotient(ops.maximum(reached - length, 0), pitch)
            high = ops.minimum(ops.ceiling_quotient(reached + width, pitch), down)
            with b.count(low, high, independent=True, grain=ops.ONE) as band:
                first, left = outer.start + band * height, inner.start + reached - band * pitch
                yield first, ops.minimum(first + height, outer.stop), (left, left + width)

    def _groups(self, first: Expr, last: Expr, limits: tuple[Expr, Expr] | None) -> None:
        b, rows, skew, lanes = self.b, self.rows, self.skew, self.lanes

        def steps_of(row: Expr) -> tuple[Expr, Expr]:
            start, stop = map(
                Substitution({rows.outer.index: row}), (rows.inner.start, rows.inner.stop)
            )
            if limits is None:
                return start, stop
            left, right = (end - (row - first) * skew for end in limits)
            return ops.maximum(start, left), ops.minimum(stop, right)

        with b.count(0, ops.ceiling_quotient(ops.maximum(last - first, 0), lanes)) as group:
            top = first + group * lanes
            ends = [
                [end + lane * skew for end in steps_of(top + lane)] for lane in self._extremes()
            ]
            start = reduce(ops.maximum, (own[0] for own in ends)) + self.forwarding.depth
            stop = reduce(ops.minimum, (own[1] for own in ends))
            is_full = (top + lanes <= last) & (start < stop)
            held: list[Expr | st.Variable] = [*self.values, *self.variables]
            self.slots = {own: b.stack(lanes * own.type.size) for own in held}
            with b.count(0, ops.select(is_full, ops.const(2), 1)) as phase:
                is_first = phase.eq(0)
                with b.count(0, ops.minimum(last - top, lanes)) as lane:
                    low, high = steps_of(top + lane)
                    low = ops.select(is_first, low, stop - lane * skew)
                    high = ops.select(is_first & is_full, start - lane * skew, high)
                    self._part_of_row(top + lane, lane, low, high, is_first, ~(is_first & is_full))
                with b.when(is_first & is_full):
                    self._in_lanes(top, start, stop)

    def _extremes(self) -> range:
        """The lanes among which are the one that starts last, and the one that ends first."""
        bounds = self.rows.inner.start, self.rows.inner.stop
        moving = [x for x in postorder(bounds) if self.rows.ranges.varies(x)]
        is_linear = all(x.op in (Op.TEMP, Op.SUM, Op.ASSUME) for x in moving)
        return range(0, self.lanes, self.lanes - 1 if is_linear else 1)

    def _slot(self, held: Expr | st.Variable, lane: Expr) -> Expr:
        return ops.offset(self.slots[held], lane * held.type.size)

    def _save(self, b: Builder, held: Expr | st.Variable, lane: Expr, value: Expr) -> None:
        b.store(self._slot(held, lane), ops.convert(value, U8) if held.type is BOOL else value)

    def _save_variables(self, b: Builder, copier: Copier, lane: Expr) -> None:
        for variable in self.variables:
            self._save(b, variable, lane, b.get(copier.renamed[variable]))  # type: ignore[arg-type]

    def _resume(self, b: Builder, row: Expr, lane: Expr) -> Copier:
        copier = self._copier(row)
        for held in self.slots:
            stored = b.load(U8 if held.type is BOOL else held.type, self._slot(held, lane))
            value = ops.convert(stored, held.type)
            if isinstance(held, Expr):
                copier.expr.done[held] = value
            else:
                copier.renamed[held] = b.variable_of(value)
        return copier

    def _copier(self, row: Expr) -> Copier:
        copier = Copier(forwards=False)
        copier.expr.done[self.rows.outer.index] = row
        return copier

    def _part_of_row(
        self, row: Expr, lane: Expr, start: Expr, stop: Expr, is_first: Expr, is_last: Expr
    ) -> None:
        b, rows = self.b, self.rows
        with b.when(is_first):
            copier = self._copier(row)
            b.bodies[-1] += copier.copy(rows.head)
            for value in self.values:
                self._save(b, value, lane, copier.expr(value))
            self._save_variables(b, copier, lane)
        copier = self._resume(b, row, lane)
        with b.count(start, stop) as index:
            copier.expr.done[rows.inner.index] = index
            b.bodies[-1] += copier.copy(rows.inner.body)
        self._save_variables(b, copier, lane)
        with b.when(is_last):
            b.bodies[-1] += copier.copy(rows.tail)

    def _in_lanes(self, top: Expr, start: Expr, stop: Expr) -> None:
        b, count = Builder.scratch(), ops.const(self.lanes)
        lane = loop_index(ops.ZERO, count, 1)
        copier = self._resume(b, top + lane, lane)
        self.forwarding.write(b, copier, top, lane, start, stop)
        self._save_variables(b, copier, lane)
        try:
            found = Predication(st.For(lane, ops.ZERO, count, b.function.body))
        except MissedOptimization as obstacle:
            raise IllegalSchedule(str(obstacle)) from None
        self.forwarding.drop_dead_stores(found.body, found.index, self.lanes)
        self.b.emit(
            st.For(
                found.index,
                ops.ZERO,
                count,
                found.body,
                simd=ops.TRUE,
                lanes=self.lanes,
                span=self.b.span,
            )
        )
