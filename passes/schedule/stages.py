"""Splits a loop with several elementary functions into a short loop for each, over strips.

Each function is a long chain of dependent operations. The processor overlaps the chains of
successive elements only if the body is short enough for it to see that far ahead.
"""

from __future__ import annotations

from anfjit.ir.loops import ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import Expr, cost_of, postorder
from anfjit.ir.loops.opcodes import Op
from anfjit.passes.schedule.copying import Copier
from anfjit.passes.schedule.ranges import Ranges

STRIP = 256  # elements, so that the values between the stages stay in the first cache
MIN_PASSES, MAX_STAGES = 32, 16
WORTH_KEEPING = 6  # the cost from which a value is stored for later stages, and not computed again


def split_stages(module: st.Module) -> None:
    for function in module.functions:
        for body in st.all_bodies(function.body):
            for position, loop in enumerate(body):
                if isinstance(loop, st.For) and loop.independent and (stages := _stages(loop)):
                    body[position] = _in_stages(loop, stages)


def _stages(loop: st.For) -> list[list[Expr]]:
    """What each stage but the last leaves for later ones."""
    kinds = [type(statement) for statement in loop.body]
    if (
        not {*kinds} <= {st.Load, st.Store, st.Get, st.Set}
        or (loop.stop - loop.start).hi < MIN_PASSES
    ):
        return []
    results = [s.value for s in loop.body if isinstance(s, st.Store | st.Set)]
    functions = [expr for expr in postorder(results) if expr.op is Op.MATH]
    if len(functions) < 2 or (st.Store in kinds and st.Load in kinds[kinds.index(st.Store) :]):
        return []
    ranges = Ranges(loop)
    functions = list(filter(ranges.varies, functions))
    held = {s.result for s in loop.body if isinstance(s, st.Get)}
    addresses = [s.address for s in loop.body if isinstance(s, st.Load)]
    if len(functions) > MAX_STAGES or not held.isdisjoint(postorder(functions)):
        return []
    if any(expr.op is Op.MATH for expr in postorder(addresses)):
        return []
    stages = []
    done: set[Expr] = set()
    for function in functions[:-1]:
        own = [expr for expr in postorder([function], done) if ranges.varies(expr)]
        later = set(postorder(results, done | {function}))
        shared = [
            x for x in own if x in later and cost_of([x]) >= WORTH_KEEPING and x.type.kind == "f"
        ]
        stages.append([*shared, function])
        done.update(stages[-1])
    return stages


def _in_stages(loop: st.For, stages: list[list[Expr]]) -> st.Statement:
    b = Builder.scratch()
    buffers: dict[Expr, Expr] = {}
    count = ops.ceiling_quotient(
        ops.assume(ops.maximum(loop.stop - loop.start, 0), 0, 2**62), STRIP
    )
    b.span = loop.span
    with b.count(0, count, independent=not loop.reductions) as strip:
        start = loop.start + strip * STRIP
        stop = start + ops.minimum(loop.stop - start, STRIP)
        for outputs in [*stages, None]:
            fresh = {value: b.stack(STRIP * value.type.size) for value in outputs or ()}
            with b.count(start, stop, True, () if outputs else loop.reductions) as index:
                copier = Copier()
                copier.expr.done[loop.index] = index
                for value, buffer in buffers.items():
                    copier.expr.done[value] = b.load(
                        value.type, _slot(buffer, value, index - start)
                    )
                b.bodies[-1] += copier.copy(
                    [s for s in loop.body if not outputs or isinstance(s, st.Load)]
                )
                for value, buffer in fresh.items():
                    b.store(_slot(buffer, value, index - start), copier.expr(value))
            buffers.update(fresh)
    return b.function.body[0]


def _slot(buffer: Expr, value: Expr, position: Expr) -> Expr:
    return ops.offset(buffer, position * value.type.size)
