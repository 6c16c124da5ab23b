"""Chooses each kernel's schedule, from its dependences, its strides and the sizes of the caches."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from anfjit.ir.kernels import Fuse, Jam, Kernel, Reorder, Tile, TimeTile, Transpose, Wavefront
from anfjit.ir.kernels.kernel import buffers_in, elements_in, loops_in
from anfjit.ir.kernels.schedule import Step
from anfjit.ir.loops import linear, ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.buffers import Buffer
from anfjit.ir.loops.hardware import Hardware
from anfjit.ir.loops.node import Expr, cost_of, leaves, postorder
from anfjit.ir.loops.opcodes import Op
from anfjit.passes.schedule.accumulators import accumulators
from anfjit.passes.schedule.dependence import MissedOptimization
from anfjit.passes.schedule.kernels import nests, transposing
from anfjit.passes.schedule.kernels.distances import IllegalSchedule, distances
from anfjit.passes.schedule.kernels.lowering import apply_schedule, is_bounded
from anfjit.passes.schedule.kernels.split_tiling import MAX_STEPS, Stages, once, row_bytes
from anfjit.passes.schedule.kernels.wavefronts import MAX_SKEW, Rows

MIN_STEPS, STEPS, MAX_SLOPE = 8, 8, 12  # of a tile along rows; of one in time; its rows per step
MIN_REUSE = 32  # reads of each element of a buffer that is worth a transposed copy
MIN_TRIPS = 32  # of a loop that gets vector lanes by a schedule
SCATTERED = 8  # the cost of an access that is not next to the one before, where that costs 1
LIGHT = 24  # operations in a body that is worth unrolling
WAVEFRONT_TILE, MIN_TILED_CELLS = (64, 512), 1 << 21
ROW_TILE, ROWS, TERMS, SQUARE = 4 << 10, 32, 64, 64  # bytes; and iterations of outer loops
_SLOW = (Op.QUOT, Op.REM, Op.WIDE_REM)


def schedule_kernels(module: st.Module) -> None:
    for kernel in module.kernels:
        kernel.schedule = kernel.schedule or choose_schedule(kernel, module.hardware)


def choose_schedule(kernel: Kernel, hardware: Hardware) -> list[Step]:
    chooser = _Chooser(kernel, hardware)
    if len(kernel.body) > 1 and (steps := chooser.attempt(chooser.fused, once(kernel.body))):
        return steps
    if staged := _transposed(kernel):
        kernel = apply_schedule(replace(kernel, schedule=staged))
    return [*staged, *_Chooser(kernel, hardware).within(kernel.body)]


def _transposed(kernel: Kernel) -> list[Step]:
    """For a loop that could have lanes but for a matrix that it reads down columns, many times."""
    steps: list[Step] = []

    def visit(body: st.Body, around: list[st.For]) -> None:
        for statement in body:
            inside = [*around, statement] if isinstance(statement, st.For) else around
            for inner in statement.bodies:
                visit(inner, inside)
            if len(inside) > len(around) > 0 and _is_worth_a_copy(kernel, inside):
                steps.append(Transpose(inside[-1].name))

    visit(kernel.body, [])
    return steps


def _is_worth_a_copy(kernel: Kernel, nest: list[st.For]) -> bool:
    *around, loop = nest
    stored, inner = elements_in(loop.body, st.Store), loops_in(loop.body)
    if _trips(loop) < MIN_TRIPS or not stored or any(_stride_cost(x, loop) != 1 for x in stored):
        return False
    buffers = {buffer for buffer, _ in transposing.columns(kernel, loop)}
    read = [x for x in elements_in(loop.body) if x.value in buffers and _stride_cost(x, loop) > 1]
    if not read or any(own.independent or own.reductions for own in inner) or distances([loop]):
        return False
    for element in read:
        reuse = math.prod(_trips(own) for own in around if not _stride_cost(element, own))
        walked = math.prod(_trips(own) for own in [*nest, *inner] if _stride_cost(element, own))
        if reuse < MIN_REUSE or 4 * walked < ops.product(element.value.shape).hi:
            return False
    return True


def _has_many_rows(plan: Stages) -> bool:
    """Threads share the rows, and nothing within them."""
    return all(stage.loop and _trips(stage.loop) >= MIN_TRIPS for stage in plan.stages)


def _bytes(buffers: list[Buffer]) -> int:
    """At most."""
    return sum(len(x.data) * x.type.size * ops.product(x.shape).hi for x in buffers)


def _trips(loop: st.For) -> int:
    return (loop.stop - loop.start).hi


def _stride_cost(element: Expr, loop: st.For) -> int:
    """0 if the element stays the same along the loop."""
    buffer, stride = element.value, ops.ZERO
    for subscript, step in zip(element.args[::-1], buffer.strides[::-1]):
        if loop.index in leaves([subscript]):
            factor = linear.form_of(ops.affine(subscript))[0].get(loop.index)
            stride += step * (SCATTERED if factor is None else factor)
    if stride is ops.ZERO:
        return 0
    is_last = stride is buffer.strides[-1] and not stride.is_const
    return 1 if is_last or ops.magnitude(stride).hi <= 2 * buffer.type.size else SCATTERED


class _Chooser:
    def __init__(self, kernel: Kernel, hardware: Hardware) -> None:
        self.kernel, self.hardware = kernel, hardware

    def within(self, body: st.Body) -> list[Step]:
        found: list[Step] = []
        for statement in body:
            steps: list[Step] = []
            if isinstance(statement, st.For) and loops_in(statement.body):
                for way in (self.in_time, self.for_caches, self.along_rows, self.in_lanes):
                    steps = steps or self.attempt(way, statement)
            found += steps or [step for inner in statement.bodies for step in self.within(inner)]
        return found

    def attempt(self, way: Callable[[st.For], list[Step]], loop: st.For) -> list[Step]:
        with suppress(IllegalSchedule):
            return way(loop)
        return []

    def _has_large_temporaries(self) -> bool:
        sizes = self.kernel.temporaries.values()
        return sum(size.hi for size in sizes) > self.hardware.core_cache // 4

    def fused(self, time: st.For) -> list[Step]:
        if not self._has_large_temporaries():
            return []
        return [Fuse()] if _has_many_rows(Stages(time)) else []

    def along_rows(self, time: st.For) -> list[Step]:
        """For steps that each go down a column: a few rows at a time go through all of them."""
        stored = elements_in(time.body, st.Store)
        columns = [own for own in time.body if isinstance(own, st.For)]
        if time.independent or not columns or not all(own.independent for own in columns):
            return []
        moving = [element for element in stored if _stride_cost(element, time)]
        if not moving or any(_stride_cost(element, time) > 1 for element in moving):
            return []
        if _bytes(buffers_in(time.body)) <= self.hardware.core_cache or _trips(time) < MIN_STEPS:
            return []
        plan = Stages(time)
        is_level = plan.shifts(ops.ONE) == (ops.ZERO, ops.ZERO)
        return (
            [TimeTile(time.name, min(_trips(time), MAX_STEPS))]
            if is_level and _has_many_rows(plan)
            else []
        )

    def in_time(self, time: st.For) -> list[Step]:
        """For steps that each go over the same arrays, if those do not fit in the cache."""
        if time.independent:
            return []
        is_large = _bytes(buffers_in(time.body)) > 2 * self.hardware.shared_cache
        if not (is_large or self._has_large_temporaries()):
            return []
        plan = Stages(time)
        has_rows = any(stage.loop and _trips(stage.loop) >= MIN_TRIPS for stage in plan.stages)
        if plan.walks_along_rows or not has_rows or not all(map(is_bounded, loops_in(time.body))):
            return []
        slab = sum(len(x.data) * (row_bytes(x).constant or 0) for x in buffers_in(time.body))
        steps = min(self.hardware.shared_cache // max(slab * max(plan.lag, 1), 1), STEPS)
        if plan.lead + plan.lag > MAX_SLOPE or not is_large:
            steps = 1
        is_useful = min(steps, _trips(time)) > 1 or self._has_large_temporaries()
        return [TimeTile(time.name, max(steps, 1))] if is_useful else []

    def for_caches(self, outer: st.For) -> list[Step]:
        """Interchange for adjacent elements; then tiles, in caches and registers, for reuse."""
        nest, elements = nests.perfect_nest(outer), elements_in(outer.body)
        is_plain = all(loop.is_user_loop or loop.independent for loop in loops_in([outer]))
        if not is_plain or any(loop.reductions for loop in loops_in([outer])):
            return []
        if _bytes(buffers_in(outer.body)) <= self.hardware.core_cache or len(nest) < 2:
            return []
        found = distances(nest)
        free = [loop for at, loop in enumerate(nest) if all(own[at] == 0 for own in found)]
        if loops_in(nest[-1].body):
            return self._checked(self._around_sums(nest, free))
        order = self._by_strides(nest, free, elements)
        steps: list[Step] = [Reorder(tuple(x.name for x in order))] if order != nest else []
        inner = order[-1]
        if inner in free:
            steps += self._for_reuse(order, free, nest[-1].body, elements) or self._across(
                order, free, elements
            )
        if len(steps) == 1 and order != nest and order[0] not in free and inner in free:
            steps.append(Tile({inner.name: ROW_TILE // 8}))  # for the threads
        return self._checked(steps)

    def _checked(self, steps: list[Step]) -> list[Step]:
        """Less those that are illegal."""
        kept: list[Step] = []
        scheduled = self.kernel
        for step in steps:
            try:
                scheduled = apply_schedule(replace(scheduled, schedule=[step]))
                kept.append(step)
            except IllegalSchedule:
                if isinstance(step, Reorder):
                    break
        return kept

    def _by_strides(
        self, nest: list[st.For], free: list[st.For], elements: list[Expr]
    ) -> list[st.For]:
        def cost(loop: st.For) -> int:
            return sum(_stride_cost(element, loop) for element in elements)

        last = nest[-1]
        able = [x for x in nest if _trips(x) >= MIN_TRIPS and (x in free or last not in free)]
        best = min(able, key=lambda loop: (cost(loop), loop not in free), default=last)
        is_better = cost(best) + SCATTERED // 2 <= cost(last)
        return [*(loop for loop in nest if loop is not best), best] if is_better else nest

    def _for_reuse(
        self, order: list[st.For], free: list[st.For], body: st.Body, elements: list[Expr]
    ) -> list[Step]:
        """As for a matrix product: one loop repeats what is stored, and another what is loaded."""
        *outer, inner = order
        stored = elements_in(body, st.Store)
        long = [loop for loop in outer if _trips(loop) >= MIN_TRIPS]
        terms = [k for k in long if any(not _stride_cost(x, k) for x in stored)]
        if not terms:
            return []
        streams = [x for x in elements if _stride_cost(x, inner) and _stride_cost(x, terms[-1])]
        rows = [i for i in long if i in free and any(not _stride_cost(x, i) for x in streams)]
        if not rows:
            is_light = _operations(body) <= LIGHT and _trips(inner) >= MIN_TRIPS and streams
            return [Jam(terms[-1].name, 4)] if is_light and terms[-1] is outer[-1] else []
        i, k = rows[-1], terms[-1]
        row = ROW_TILE // max(element.value.type.size for element in stored)
        steps: list[Step] = [Tile({i.name: ROWS, inner.name: row, k.name: TERMS})]
        if _operations(body) <= LIGHT:
            steps += [Jam(loop.name, 2 if loop is i else 4) for loop in outer if loop in (i, k)]
        return steps

    def _across(self, order: list[st.For], free: list[st.For], elements: list[Expr]) -> list[Step]:
        """As in a transposition: what is scattered along one loop is adjacent along another."""
        *outer, inner = order
        scattered = [x for x in elements if _stride_cost(x, inner) == SCATTERED]
        along = [i for i in outer if i in free and any(_stride_cost(x, i) == 1 for x in scattered)]
        if not along or _trips(inner) <= 2 * SQUARE:
            return []
        if _trips(along[-1]) < MIN_TRIPS:
            return [Tile({inner.name: ROW_TILE})] if along[-1] is order[0] else []
        return [Tile({along[-1].name: SQUARE, inner.name: SQUARE})]

    def _around_sums(self, nest: list[st.For], free: list[st.For]) -> list[Step]:
        """Rows that each go through the same matrix, in a serial loop, do so together."""
        (i, j), (k, *deeper) = nest[-2:], loops_in(nest[-1].body)
        if deeper or not (i in free and j in free and k.is_user_loop):
            return []
        loaded = [x for x in elements_in(k.body) if _stride_cost(x, j) and _stride_cost(x, k)]
        if min(map(_trips, (i, j, k))) < MIN_TRIPS or all(_stride_cost(x, i) for x in loaded):
            return []
        steps: list[Step] = [Tile({i.name: 2 * ROWS, j.name: TERMS})]
        return [*steps, Jam(i.name, 4)] if _operations(j.body) <= LIGHT else steps

    def in_lanes(self, outer: st.For) -> list[Step]:
        """For a serial loop in a serial loop: neither would get lanes by itself."""
        inner, *deeper = loops_in(outer.body)
        if deeper or not (outer.is_user_loop and inner.is_user_loop):
            return []
        if min(_trips(inner), 2 * _trips(outer)) < MIN_TRIPS:
            return []
        if not distances([outer]) or not distances([inner]) or _only_counts(inner):
            return []
        exprs = postorder(
            x for s in st.walk(inner.body) for x in s.operands if x.op is not Op.ELEMENT
        )
        if any(expr.op in _SLOW for expr in exprs):
            return []
        rows = Rows(outer)
        if (skew := rows.least_skew()) > MAX_SKEW:
            return []
        # A step waits for the one before, so it takes several registers to keep the core busy.
        is_light = skew == 1 and len(elements_in(inner.body, st.Store)) == 1
        lanes = min(
            self.hardware.vector_bytes // (2 if is_light and _trips(inner) >= 256 else 4), 16
        )
        is_large = _trips(outer) * _trips(inner) >= MIN_TILED_CELLS
        is_wide = _trips(inner) >= 3 * WAVEFRONT_TILE[1]
        tile = WAVEFRONT_TILE if is_large and is_wide and rows.can_restart else None
        return self._checked([Wavefront(outer.name, skew, lanes, tile)])


def _operations(body: st.Body) -> int:
    statements = list(st.walk(body))
    return cost_of(postorder(x for s in statements for x in s.operands)) + len(statements)


def _only_counts(loop: st.For) -> bool:
    """Whether it hands on only sums of integers, which vector lanes can take in any order."""
    try:
        sums = accumulators(loop)
    except MissedOptimization:
        return False
    return bool(sums) and all(own.variable.type.kind != "f" for own in sums)
