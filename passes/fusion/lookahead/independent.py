"""Gives the threads those systems and products of a loop that no iteration has to wait for.

What is done with the results, such as adding them up, stays in the loop and keeps its order.
"""

from __future__ import annotations

from anfjit.ir import prim
from anfjit.ir.cloning import splice
from anfjit.ir.graph import CNode, FuncGraph, Node, dependencies
from anfjit.ir.types.abstract import INT, Array, Scalar, Tuple
from anfjit.passes.analysis.effects import Effects
from anfjit.passes.emitter import Emitter
from anfjit.passes.fusion.editing import emitter_at, substitute, write_before
from anfjit.passes.fusion.lookahead.blocks import BLOCK, at_first_of_block, has_fewer_iterations

BUFFER_BYTES, MIN_BLOCK = 1 << 19, 8
# Multiply-adds. Below these a buffer does not pay, and above them one call has threads itself.
PRODUCT_WORK, SYSTEM_WORK = range(1 << 12, 1 << 19), range(1 << 9, 1 << 24)


def share_among_threads(loop: CNode, effects: Effects) -> bool:
    body = loop.regions[0]
    free = _free_of_order(loop, effects)
    moved: set[Node] = set()
    for node in free:
        if _is_worthwhile(node) or not moved.isdisjoint(dependencies(node)):
            moved.add(node)
    rest = [node for node in body.order if node not in free]
    if not moved or has_fewer_iterations(loop, MIN_BLOCK):
        return False
    if any(effects[node].raises for node in free):
        # The exception of a later iteration now comes before the rest of the earlier ones.
        is_seen = not effects[loop].writes.isdisjoint(effects.aliases.kept)
        if is_seen or any(_may_fail(node, effects) for node in rest):
            return False
    used = {body.output, *(x for node in rest for x in dependencies(node))}
    results = [node for node in free if node in moved and node in used]
    kinds = [_stacked(node, effects) for node in results]
    if not kinds or None in kinds:
        return False
    each = sum((kind.size or 0) * kind.dtype.itemsize for kind in kinds if kind)
    if (size := min(BUFFER_BYTES // max(each, 1), BLOCK)) < MIN_BLOCK:
        return False

    ahead = emitter_at(loop)
    buffers = {
        node: ahead.emit(prim.empty, kind.dtype, kind.order, size, *kind.shape[1:])
        for node, kind in zip(results, kinds, strict=True)
        if kind
    }
    write_before(loop.graph, loop.graph.order.index(loop), ahead)
    e = emitter_at(loop)
    place = at_first_of_block(e, loop, size, lambda n: _fill_buffers(e, body, n, free, buffers))
    taken = {node: _take(e, buffer, place, node) for node, buffer in buffers.items()}
    body.order = [node for node in body.order if node not in moved]
    substitute(body, 0, taken)  # type: ignore[arg-type]
    write_before(body, 0, e)
    return True


def _free_of_order(loop: CNode, effects: Effects) -> list[CNode]:
    """The nodes that depend on no earlier iteration, and on which no later one depends."""
    body, written = loop.regions[0], effects[loop].writes
    bound: set[Node] = set(body.parameters[1:])
    for node in body.order:
        effect = effects[node]
        is_plain = node.callee is prim.branch or not (node.graphs or node.traits.keeps)
        is_changed = effect.writes or effect.reads & written or node in written
        waits = is_changed or not bound.isdisjoint(dependencies(node))
        if waits or not is_plain or node.callee is prim.make_tuple:
            bound.add(node)
    return [node for node in body.order if node not in bound]


def _may_fail(node: CNode, effects: Effects) -> bool:
    """`narrow` only counts as raising, and a sum that starts as `0.0` has one."""
    if node.callee is prim.branch:
        return any(_may_fail(inner, effects) for arm in node.regions for inner in arm.order)
    return node.callee is not prim.narrow and effects[node].raises


def _is_worthwhile(node: CNode) -> bool:
    if node.traits not in (prim.matmul, prim.scaled_matmul, prim.solve):
        return False
    left, result = node.operand_types[0], node.type
    if not (isinstance(left, Array) and isinstance(result, Array) and left.size and result.size):
        return False
    terms = left.shape[-1]
    assert isinstance(terms, int)
    if node.callee is prim.solve:
        return terms**3 in SYSTEM_WORK
    return 1 not in result.shape[-2:] and result.size * terms in PRODUCT_WORK


def _stacked(node: CNode, effects: Effects) -> Array | None:
    """The type of a buffer for one such value, if a copy from that could stand for it."""
    kind = node.type
    if isinstance(kind, Scalar) and not kind.python:
        return Array.fresh(kind.dtype, (1,))
    if not isinstance(kind, Array) or not kind.size or not effects.aliases.is_value(node):
        return None
    if kind != Array.fresh(kind.dtype, kind.shape, kind.order):
        return None
    return Array(kind.dtype, (1, *kind.shape), (0, *(axis + 1 for axis in kind.order)))


def _fill_buffers(
    e: Emitter, body: FuncGraph, length: Node, free: list[CNode], buffers: dict[CNode, Node]
) -> None:
    part = FuncGraph(is_region=True)
    part.parameters, part.order = body.parameters[:1], list(free)
    kind = Tuple(tuple(node.type for node in buffers))
    part.output = part.new_cnode(prim.make_tuple, *buffers, abstract=kind)

    def iteration(place: Node) -> Node:
        nodes, results = splice(part, [e.emit(prim.add, body.parameters[0], place)], e.graph, None)
        e.graph.order += nodes
        for result, buffer in zip(e.items(results), buffers.values(), strict=True):
            e.emit(prim.assign, _slot(e, buffer, place), result)
        return e.pack(True)

    stop, region = e.emit(prim.parallel, length), e.region("body", iteration, [("index", INT)])
    e.graph.new_cnode(prim.for_range, 0, stop, 1, region, abstract=Tuple(()), span=e.span)


def _slot(e: Emitter, buffer: Node, place: Node) -> Node:
    assert isinstance(buffer.type, Array)
    return e.emit(prim.view, buffer, place, *[slice(None)] * (buffer.type.ndim - 1))


def _take(e: Emitter, buffer: Node, place: Node, like: CNode) -> Node:
    if not isinstance(like.type, Array):
        return e.emit(prim.load, buffer, place)
    return e.emit(prim.astype, _slot(e, buffer, place), like.type.dtype)
