"""Interchange, tiles and unroll-and-jam of loop nests."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from anfjit.ir.kernels import Jam, Kernel, Reorder, Tile
from anfjit.ir.kernels.kernel import buffers_in, element_of, loops_in
from anfjit.ir.loops import ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.builder import Builder, loop_index
from anfjit.ir.loops.node import Expr, Substitution, leaves
from anfjit.passes.schedule.copying import Copier
from anfjit.passes.schedule.kernels.distances import (
    Distance,
    IllegalSchedule,
    carrier,
    distances,
    may_raise,
    never_backward,
)


def loop_named(kernel: Kernel, name: str) -> st.For:
    if (loop := kernel.loops.get(name)) is None:
        raise IllegalSchedule(f"there is no loop `{name}` (there are {', '.join(kernel.loops)})")
    return loop


def put_in_place(kernel: Kernel, loop: st.For, new: st.Body) -> None:
    body = next(body for body in st.all_bodies(kernel.body) if loop in body)
    position = body.index(loop)
    body[position : position + 1] = new


def perfect_nest(outer: st.For) -> list[st.For]:
    """The one that it starts. Between its loops may be loads of what it never writes."""
    nest, written = [outer], buffers_in(outer.body, st.Store)
    while nest[-1].body:
        *between, inner = nest[-1].body
        loaded = (element_of(s) if isinstance(s, st.Load) else None for s in between)
        if not isinstance(inner, st.For) or any(x is None or x.value in written for x in loaded):
            break
        nest.append(inner)
    return nest


def _nest_of(kernel: Kernel, names: Sequence[str]) -> list[st.For]:
    """From the outermost of the named loops to the innermost."""
    named = {loop_named(kernel, name) for name in names}
    nest = perfect_nest(next(loop for loop in kernel.loops.values() if loop in named))
    if not named.issubset(nest) or len(named) < len(names):
        raise IllegalSchedule("the loops are not one perfect nest")
    nest = nest[: 1 + max(map(nest.index, named))]
    if may_raise(nest[0].body) or any(loop.reductions for loop in nest):
        raise IllegalSchedule("the nest may raise, or regroups a reduction")
    return nest


def _bounds_use(loop: st.For, values: set[Expr]) -> bool:
    return not values.isdisjoint(leaves([loop.start, loop.stop]))


def check_order(nest: list[st.For], order: list[st.For]) -> set[Distance]:
    """Returns the distances in the new order."""
    loaded = st.defined_in([s for loop in nest[:-1] for s in loop.body[:-1]])
    for position, loop in enumerate(order):
        if _bounds_use(loop, loaded | {inner.index for inner in order[position:]}):
            raise IllegalSchedule(f"the range of `{loop.name}` depends on a loop inside it")
    moved = {tuple(own[nest.index(loop)] for loop in order) for own in distances(nest)}
    if not all(never_backward(own[carrier(own)]) for own in moved):
        raise IllegalSchedule("an iteration would run before one that it depends on")
    return moved


def reorder(kernel: Kernel, step: Reorder) -> None:
    nest = _nest_of(kernel, step.loops)
    named = iter([loop_named(kernel, name) for name in step.loops])
    order = [next(named) if loop.name in step.loops else loop for loop in nest]
    carriers = set(map(carrier, check_order(nest, order)))
    bodies: list[st.Body] = [[] for _ in order]
    for position, loop in enumerate(nest):  # a load stays inside all the loops that it was in
        deepest = max(map(order.index, nest[: position + 1]))
        bodies[deepest] += loop.body if loop is nest[-1] else loop.body[:-1]
    put_in_place(kernel, nest[0], [order[0]])
    for position, loop in enumerate(order):
        loop.body = [*bodies[position], *order[position + 1 : position + 2]]
        loop.independent &= position not in carriers


def check_tiles(nest: list[st.For], tiled: list[st.For]) -> set[Distance]:
    if any(_bounds_use(loop, st.defined_in([nest[0]])) for loop in tiled):
        raise IllegalSchedule("the range of a tiled loop differs within the nest")
    found = distances(nest)
    if not all(never_backward(own[nest.index(loop)]) for own in found for loop in tiled):
        raise IllegalSchedule("a tile would run before one that it depends on")
    return found


def tile(kernel: Kernel, step: Tile) -> None:
    nest = _nest_of(kernel, list(step.sizes))
    tiled = [loop_named(kernel, name) for name in step.sizes]
    if min(step.sizes.values()) < 1:
        raise IllegalSchedule("a tile must have at least one iteration")
    found, b = check_tiles(nest, tiled), Builder.scratch()
    with ExitStack() as loops:
        for loop, size in zip(tiled, step.sizes.values(), strict=True):
            b.span = loop.span
            is_free = all(own[nest.index(loop)] == 0 for own in found)
            count = ops.ceiling_quotient(ops.maximum(loop.stop - loop.start, 0), size)
            number = loops.enter_context(b.count(0, count, is_dependence_free=is_free))
            loop.start += number * size
            loop.stop = ops.minimum(loop.start + size, loop.stop)
        b.emit(nest[0])
    put_in_place(kernel, nest[0], b.function.body)


def check_jam(loop: st.For) -> None:
    if may_raise(loop.body) or loop.reductions:
        raise IllegalSchedule("the loop may raise, or regroups a reduction")
    nest = perfect_nest(loop)
    if distances([loop]):
        is_perfect = not loops_in(nest[-1].body)
        if not is_perfect or any(own[0] != 0 and any(own[1:]) for own in distances(nest)):
            raise IllegalSchedule("its iterations depend on each other across the inner loops")


def jam(kernel: Kernel, step: Jam) -> None:
    loop, factor, b = loop_named(kernel, step.loop), step.factor, Builder.scratch()
    if not 1 <= factor <= 16:
        raise IllegalSchedule("the factor must be from 1 to 16")
    check_jam(loop)
    groups = ops.quotient(ops.maximum(loop.stop - loop.start, 0), ops.const(factor))
    index = loop_index(ops.ZERO, groups, 1)
    copiers = [Copier(forwards=False) for _ in range(factor)]
    for position, copier in enumerate(copiers):
        copier.expr.done[loop.index] = loop.start + index * factor + position
    body = _in_lockstep(loop.body, copiers, st.defined_in([loop]))
    b.emit(replace(loop, index=index, start=ops.ZERO, stop=groups, body=body))
    if (loop.stop - loop.start - groups * factor).constant != 0:
        rest = Copier().copy([loop])[0]
        assert isinstance(rest, st.For)
        rest.start += groups * factor
        for inner in loops_in([rest]):
            inner.name = ""
        b.emit(rest)
    put_in_place(kernel, loop, b.function.body)


def _in_lockstep(body: st.Body, copiers: list[Copier], differing: set[Expr]) -> st.Body:
    """One copy for each copier, of all but the loops whose ranges are the same for all."""
    for position, loop in enumerate(body):
        if isinstance(loop, st.For) and not loop.reductions and not _bounds_use(loop, differing):
            before = [new for copier in copiers for new in copier.copy(body[:position])]
            start, stop = map(copiers[0].expr, (loop.start, loop.stop))
            index = copiers[0].fresh(loop.index)
            for copier in copiers:
                copier.expr.done[loop.index] = index
            inner = _in_lockstep(loop.body, copiers, differing - {loop.index})
            shared = replace(loop, index=index, start=start, stop=stop, body=inner)
            return [*before, shared, *_in_lockstep(body[position + 1 :], copiers, differing)]
    return _forwarded([new for copier in copiers for new in copier.copy(body)])


def _forwarded(body: st.Body) -> st.Body:
    """Straight-line code, less the loads of values that it has, and the stores that it repeats."""
    if any(element_of(statement) is None for statement in body):
        return body
    change = Substitution({})
    kept: st.Body = []
    known: dict[Expr, Expr] = {}
    unread: dict[Expr, st.Statement] = {}
    for statement in body:
        statement.rewrite(change)
        assert isinstance(statement, st.Load | st.Store)
        element = statement.address
        if isinstance(statement, st.Store):
            known = {x: value for x, value in known.items() if not _may_be_one(x, element)}
            if element in unread:
                kept.remove(unread[element])
            known[element], unread[element] = statement.value, statement
        elif element in known:
            change.done[statement.result] = known[element]
            continue
        else:
            unread = {x: store for x, store in unread.items() if not _may_be_one(x, element)}
            known[element] = statement.result
        kept.append(statement)
    return kept


def _may_be_one(a: Expr, b: Expr) -> bool:
    return a.value == b.value and all(x.eq(y) is not ops.FALSE for x, y in zip(a.args, b.args))
