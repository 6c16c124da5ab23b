"""Runs consecutive nests, and consecutive time steps, over a few rows before it moves on.

Each nest is a *stage* over rows, and trails the stages that it depends on. For the threads the rows
are cut into bands, by split tiling: first each band does all that needs no other band, which is a
trapezoid in rows and time, and then the triangles between the trapezoids are filled in.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce

from anfjit.ir.abi import layout
from anfjit.ir.kernels import Fuse, Kernel, TimeTile
from anfjit.ir.kernels.kernel import buffers_in, element_of, elements_in
from anfjit.ir.loops import ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.buffers import Buffer
from anfjit.ir.loops.builder import Builder, loop_index
from anfjit.ir.loops.node import Expr, Substitution, leaves, postorder
from anfjit.ir.loops.opcodes import Op
from anfjit.passes.schedule.copying import Copier
from anfjit.passes.schedule.kernels.distances import (
    IllegalSchedule,
    conflicts,
    may_raise,
    references,
)
from anfjit.passes.schedule.kernels.nests import loop_named, put_in_place
from anfjit.passes.schedule.ranges import Ranges

MAX_SHIFT, MAX_STEPS = 64, 1 << 16  # rows, and iterations of a time loop
BLOCK_BYTES = 4 << 10  # that a stage advances by at a time, in whole rows
COLUMN_BLOCK = 8  # rows, if it does one element of each: enough chains to keep the core busy
BAND_BYTES = 512 << 10  # the least, over all its steps, that is worth a thread's while
MIN_BANDS, MAX_BANDS = 4, 256
ROWS_PER_EDGE = 64  # in a band, for each row that it leaves to a triangle
MIN_FOLDED_ROW = 128  # bytes


@dataclass
class Stage:
    """A loop over rows; or statements on one `row`. In a band it starts `lead` rows late, and
    ends `lag` rows early."""

    body: st.Body
    row: Expr
    loop: st.For | None = None
    lead: int = 0
    lag: int = 0

    @property
    def range(self) -> tuple[Expr, Expr]:
        return (self.loop.start, self.loop.stop) if self.loop else (self.row, self.row + 1)


def row_of(element: Expr) -> Expr:
    buffer = element.value
    return ops.affine(element.args[buffer.rotates]) if buffer.shape else ops.ZERO


def row_bytes(buffer: Buffer) -> Expr:
    return reduce(ops.multiply, buffer.shape[:0:-1], ops.const(buffer.type.size))


class Stages:
    """The body of a `time` loop as stages, with their shifts. Each step adds `lead` and `lag`."""

    def __init__(self, time: st.For) -> None:
        self.time, self.ranges = time, Ranges(time)
        if may_raise(time.body):
            raise IllegalSchedule("the nests may raise")
        self.written = buffers_in(time.body, st.Store)
        self.inputs: st.Body = []  # loads of what is never written
        self.stages: list[Stage] = []
        self._split()
        self.lead = self.lag = 0
        self._shift()

    def _split(self) -> None:
        pending: st.Body = []
        for statement in self.time.body:
            element = element_of(statement)
            is_input = element is not None and element.value not in self.written
            known = st.defined_in(self.inputs) | {self.time.index}
            moving = filter(self.ranges.varies, leaves(statement.operands))
            if is_input and known.issuperset(moving):
                self.inputs.append(statement)
                continue
            pending.append(statement)
            if stored := elements_in([statement], st.Store):
                self.stages.append(self._stage(pending, stored[0]))
                pending = []
        defined = [st.defined_in(stage.body) for stage in self.stages]
        for position, stage in enumerate(self.stages):
            used = leaves(x for s in st.walk(stage.body) for x in s.operands)
            if not all(earlier.isdisjoint(used) for earlier in defined[:position]):
                raise IllegalSchedule("one nest hands a value to another")
        if pending or not self.stages:
            raise IllegalSchedule("not all its statements store to rows of arrays")

    def _stage(self, body: st.Body, stored: Expr) -> Stage:
        loop, row = body[0], row_of(stored)
        is_over_rows = isinstance(loop, st.For) and loop.index in leaves([row])
        found = Stage(loop.body, loop.index, loop) if is_over_rows else Stage(body, row)  # type: ignore[attr-defined,arg-type]
        if any(map(self.ranges.varies, found.range)):
            raise IllegalSchedule("the rows of a nest differ from step to step")
        return found

    def _shift(self) -> None:
        """Each stage keeps within what the stages before it have done, at both ends of a band."""
        found = [references(own.body, [self.time.index, own.row], [own.row]) for own in self.stages]
        across: list[tuple[Stage, Stage, int]] = []  # from one step to a later one
        for later, sink in enumerate(self.stages):
            for earlier, source in enumerate(self.stages):
                for _, _, (steps, rows) in conflicts(found[earlier], found[later], self.ranges):
                    if rows is None or len(rows) > 1 or abs(gap := min(rows)) > MAX_SHIFT:
                        raise IllegalSchedule("a row may depend on any other")
                    across.append((source, sink, gap))
                    if earlier <= later and (steps is None or 0 in steps):
                        if source is sink and gap:
                            raise IllegalSchedule("the rows of one nest depend on each other")
                        sink.lead = max(sink.lead, source.lead + gap)
                        sink.lag = max(sink.lag, source.lag - gap)
        for source, sink, gap in across:
            self.lead = max(self.lead, source.lead + gap - sink.lead)
            self.lag = max(self.lag, source.lag - gap - sink.lag)

    @property
    def walks_along_rows(self) -> bool:
        """Whether each step stores to other elements of the same rows, as `a[:, t] = ...` does."""
        stored = elements_in(self.time.body, st.Store)
        return self.time.index in leaves(x for own in stored for x in own.args[own.value.rotates :])

    @property
    def is_down_columns(self) -> bool:
        inner = (s for stage in self.stages for s in st.walk(stage.body))
        return self.walks_along_rows and not any(isinstance(s, st.For) for s in inner)

    def shifts(self, step: Expr) -> tuple[Expr, Expr]:
        """The largest lead and lag up to a step."""
        lead, lag = max(s.lead for s in self.stages), max(s.lag for s in self.stages)
        return step * self.lead + lead, step * self.lag + lag

    def offsets(self, buffer: Buffer) -> list[tuple[Stage, int]] | None:
        """How far from its own row each stage accesses the buffer, if that is known of all."""
        found = [
            (stage, (row_of(element) - stage.row).constant)
            for stage in self.stages
            for element in elements_in(stage.body)
            if element.value == buffer
        ]
        return None if any(gap is None or abs(gap) > MAX_SHIFT for _, gap in found) else found


def once(body: st.Body) -> st.For:
    """As a time loop of one step."""
    return st.For(loop_index(ops.ZERO, ops.ONE, 1), ops.ZERO, ops.ONE, body)


def fuse(kernel: Kernel, _: Fuse) -> None:
    kernel.body = _Bands(kernel, Stages(once(kernel.body)), 1).write()


def time_tile(kernel: Kernel, step: TimeTile) -> None:
    time = loop_named(kernel, step.loop)
    if not 1 <= step.steps <= MAX_STEPS:
        raise IllegalSchedule(f"the steps must be from 1 to {MAX_STEPS}")
    put_in_place(kernel, time, _Bands(kernel, Stages(time), step.steps).write())


class _Bands:
    def __init__(self, kernel: Kernel, plan: Stages, steps: int) -> None:
        self.kernel, self.plan, self.b = kernel, plan, Builder.scratch()
        starts, stops = zip(*(stage.range for stage in plan.stages), strict=True)
        self.first, self.last = reduce(ops.minimum, starts), reduce(ops.maximum, stops)
        rows = ops.maximum(self.last - self.first, 0)
        widest = reduce(ops.maximum, map(row_bytes, plan.written))
        self.block = max(1, BLOCK_BYTES // max(widest.hi, 1))
        if plan.is_down_columns:
            self.block = max(self.block, COLUMN_BLOCK)

        # Fewer steps at a time, if the bands would otherwise be too few.
        self.steps = ops.const(steps)
        if slope := plan.lead + plan.lag:
            fitting = ops.quotient(rows, ops.const(2 * MIN_BANDS * slope))
            self.steps = ops.maximum(ops.minimum(fitting, steps), 1)
        self.folded = self._foldable(kernel)
        farthest = max((abs(gap) for own in self.folded.values() for _, gap in own), default=0)
        lead, lag = plan.shifts(self.steps - 1)
        self.edge = ops.maximum(lead, lag) + farthest
        passes = ops.ONE if plan.walks_along_rows else self.steps
        worthwhile = ops.quotient(ops.const(BAND_BYTES), ops.maximum(widest * passes, 1))
        thrifty = ops.minimum(ROWS_PER_EDGE * self.edge, ops.quotient(rows, ops.const(MIN_BANDS)))
        least = ops.maximum(ops.quotient(rows, ops.const(MAX_BANDS)), worthwhile)
        least = ops.maximum(least, ops.maximum(4 * self.edge, thrifty))
        bands = ops.quotient(rows, ops.maximum(least, 1))
        self.bands = ops.maximum(bands & -2, 1)
        self.height = ops.quotient(rows, self.bands)

    def _foldable(self, kernel: Kernel) -> dict[Buffer, list[tuple[Stage, int]]]:
        """The temporaries that nothing else in the kernel uses."""
        inside = set(st.walk(self.plan.time.body))
        others = (element_of(s) for s in st.walk(kernel.body) if s not in inside)
        taken = {element.value for element in others if element is not None}
        views = buffers_in(kernel.body)
        found = {}
        for buffer in self.plan.written:
            owner = _owner(buffer)
            is_whole = sum(_owner(view) is owner for view in views) == 1 and buffer not in taken
            is_outermost = kernel.body in ([self.plan.time], self.plan.time.body)
            if owner in kernel.temporaries and is_whole and is_outermost and len(buffer.shape) > 1:
                is_dense = buffer.strides[0] is row_bytes(buffer)
                is_dense &= buffer.data[0] is ops.offset(owner, layout.BUFFER_DATA)
                offsets = self.plan.offsets(buffer)
                if offsets and is_dense and row_bytes(buffer).hi >= MIN_FOLDED_ROW:
                    found[buffer] = offsets
        return found

    def write(self) -> st.Body:
        b, time = self.b, self.plan.time
        b.span = time.span or self.kernel.span
        trips = ops.maximum(time.stop - time.start, 0)
        is_sloped = any(own is not ops.ZERO for own in self.plan.shifts(self.steps - 1))
        with b.count(0, ops.ceiling_quotient(trips, self.steps)) as number:
            start = time.start + number * self.steps
            stop = ops.minimum(start + self.steps, time.stop)
            with (
                b.count(0, 1 + is_sloped) as phase,
                b.count(phase, self.bands, independent=True, grain=ops.ONE) as band,
            ):
                self._tile(phase.eq(1), band, start, stop)
        return b.function.body

    def _tile(self, is_triangle: Expr, band: Expr, start: Expr, stop: Expr) -> None:
        """A triangle lies across the first row of its band."""
        b, plan, block = self.b, self.plan, self.block
        low, is_last = self.first + band * self.height, band.eq(self.bands - 1)
        high = ops.select(is_last, self.last, low + self.height)
        lead, lag = plan.shifts(stop - start - 1)
        end = ops.select(is_triangle, low + lead + lag, high + ops.select(is_last, lag, 0))
        with b.count(0, ops.ceiling_quotient(ops.maximum(end - low, 0), block)) as wave:
            front = low + wave * block
            with b.count(start, stop) as time:
                copier, step = Copier(forwards=False), time - start
                copier.expr.done[plan.time.index] = time
                b.bodies[-1] += copier.copy(plan.inputs)
                for stage in plan.stages:
                    slope, lag = low + step * plan.lead + stage.lead, step * plan.lag + stage.lag
                    first = ops.maximum(front - lag, stage.range[0])
                    last = ops.minimum(ops.minimum(front + block, end) - lag, stage.range[1])
                    first = ops.select(is_triangle | band.eq(0), first, ops.maximum(first, slope))
                    last = ops.select(is_triangle, ops.minimum(last, slope), last)
                    self._rows(stage, copier, first, last)
                self._fold(band, low, high, step)

    def _rows(self, stage: Stage, copier: Copier, first: Expr, last: Expr) -> None:
        if stage.loop is None:
            with self.b.when(first < last):
                self.b.bodies[-1] += copier.copy(stage.body)
            return
        index = copier.fresh(stage.row)
        self.b.emit(
            replace(stage.loop, index=index, start=first, stop=last, body=copier.copy(stage.body))
        )

    def _fold(self, band: Expr, low: Expr, high: Expr, step: Expr) -> None:
        """A row near the edge of a band has a place of its own, since a triangle may need it. The
        others take turns in a ring, of which each step of each band has one."""
        statements, edge = list(st.walk(self.b.bodies[-1])), self.edge
        change = Substitution({})
        for buffer, offsets in self.folded.items():
            ages = [stage.lag - gap for stage, gap in offsets]
            ring = 1 << (max(ages) - min(ages) + self.block - 1).bit_length()
            # Steps that do not trail each other never need their rows at the same time.
            is_trailing = self.plan.lag or max(ages) > min(ages)
            rings, own = (self.steps, step) if is_trailing else (ops.ONE, ops.ZERO)
            kept = 2 * edge + rings * ring
            rows = self.bands * kept + 2 * edge + 1
            self.kernel.temporaries[_owner(buffer)] = rows * row_bytes(buffer)
            smaller = replace(buffer, shape=(rows, *buffer.shape[1:]))
            for element in postorder(x for s in statements for x in s.operands):
                if element.op is Op.ELEMENT and element.value == buffer:
                    row, *rest = element.args
                    turn = edge + own * ring + (row & (ring - 1))
                    slot = ops.select(high - row <= edge, kept + row - high, turn)
                    slot = ops.select(row - low < edge, row - low, slot)
                    change.done[element] = smaller.element([edge + band * kept + slot, *rest])
        for statement in statements if self.folded else ():
            statement.rewrite(change)


def _owner(buffer: Buffer) -> Expr:
    return ops.base_and_offset(buffer.data[0])[0]
