"""Lets a loop carry a small array as its elements, so that `x = x + v` allocates nothing."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from anfjit.ir import prim
from anfjit.ir.graph import (
    CNode,
    FuncGraph,
    Node,
    Parameter,
    ValueNode,
    all_graphs,
    is_call,
    loop_parts,
)
from anfjit.ir.primitive import Result
from anfjit.ir.types.abstract import BOOL, Array, Scalar, Tuple
from anfjit.ir.types.values import is_known, known_value
from anfjit.passes.analysis.effects import Effects
from anfjit.passes.emitter import Emitter
from anfjit.passes.fusion.editing import emitter_at, replace_node, substitute, write_before

_READERS = (prim.load, prim.extent, prim.matmul, prim.solve, prim.scan)
_Users = dict[Node, list[CNode | FuncGraph]]  # a graph uses its output


def small_states(loop: CNode, most: int) -> list[int]:
    """The positions of the arrays of at most so many elements that each iteration makes anew."""
    body, carried, initial = loop_parts(loop)
    if not is_call(body.output, prim.make_tuple) or not isinstance(loop.type, Tuple):
        return []
    return [
        position
        for position, (state, after) in enumerate(zip(carried, body.output.operands[1:]))  # type: ignore[attr-defined]
        if isinstance(kind := state.type, Array)
        and 0 < (kind.size or 0) <= most
        and isinstance(initial[position].type, Array)
        and kind.dtype.isnative
        and kind.dtype.char != "e"
        and Array.fresh(kind.dtype, kind.shape) == kind == after.type == loop.type.items[position]
        and isinstance(after, CNode)
        and after.graph is body
        and _computes(after)
    ]


def carry_elements(top: FuncGraph, loop: CNode, positions: list[int]) -> bool:
    """For those of the arrays that are only read, so that their identity cannot show."""
    users: _Users = defaultdict(list)
    for graph in all_graphs(top):
        users[graph.output].append(graph)
        for node in graph.order:
            for operand in node.operands:
                users[operand].append(node)
    if not all(isinstance(x, CNode) and x.callee is prim.tuple_get for x in users[loop]):
        return False
    body, carried, initial = loop_parts(loop)
    output = body.output
    if not isinstance(output, CNode) or users[output] != [body]:
        return False

    def is_only_read(position: int) -> bool:
        users[after := output.operands[1 + position]].remove(output)
        found = _is_only_read(carried[position], users) and _is_only_read(after, users)
        users[after].append(output)
        return found

    if not (positions := list(filter(is_only_read, positions))):
        return False
    # The first iteration would see a write to the initial array through another name.
    effects = Effects(top)
    positions = [
        k for k in positions if not effects.aliases.roots(initial[k]) & effects[loop].writes
    ]
    results = [x for x in users[loop] if isinstance(x, CNode)]
    for position in positions:
        _carry(loop, position, [x for x in results if known_value(x.inputs[2].type) == position])
    return bool(positions)


def _computes(node: CNode) -> bool:
    traits = node.traits
    return traits.result is Result.FRESH and (traits.is_fusible or traits in _READERS)


def _is_only_read(array: Node, users: _Users) -> bool:
    def reads(user: CNode) -> bool:
        if user.traits.is_view:
            return _is_only_read(user, users)
        return _computes(user) or (user.callee is prim.assign and user.inputs[1] is not array)

    return all(isinstance(user, CNode) and reads(user) for user in users[array])


def _elements(e: Emitter, array: Node, kind: Array) -> list[Node]:
    return [e.emit(prim.load, array, *index) for index in np.ndindex(kind.shape)]  # type: ignore[arg-type]


def _carry(loop: CNode, position: int, results: list[CNode]) -> None:
    """The elements go to the end of the state. The array's place tells if an iteration has run."""
    body, carried, initial = loop_parts(loop)
    state, output, kind = carried[position], body.output, carried[position].type
    assert isinstance(kind, Array) and isinstance(output, CNode) and isinstance(loop.type, Tuple)

    first = _elements(e := emitter_at(loop), initial[position], kind)
    write_before(loop.graph, loop.graph.order.index(loop), e)
    loop.inputs[position - len(initial)] = ValueNode(False)
    loop.inputs += first

    body.parameters[position - len(carried)] = Parameter(body, "has_run", BOOL)
    elements = [body.add_parameter(None, Scalar(kind.dtype)) for _ in first]
    packed = (e := emitter_at(loop)).emit(prim.pack, kind.shape, *elements)
    substitute(body, 0, {state: packed})
    write_before(body, 0, e)
    kinds = [*loop.type.items, *(x.type for x in elements)]
    kinds[position] = BOOL
    loop.abstract = Tuple(tuple(kinds))

    items: list[Node] = output.operands
    following = _elements(e := emitter_at(output), items[1 + position], kind)
    items[1 + position] = ValueNode(True)
    replace_node(output, e.pack(*items, *following), e)

    if results:
        e, places = emitter_at(loop), range(len(carried), len(kinds))
        final = _final(e, loop, position, initial[position], kind, places)
        for result in results:
            result.graph.order.remove(result)
        onward = loop.graph.order.index(loop) + 1
        substitute(loop.graph, onward, dict.fromkeys(results, final))
        write_before(loop.graph, onward, e)


def _final(e: Emitter, loop: CNode, position: int, initial: Node, kind: Array, at: range) -> Node:
    """After no iteration, the result is the initial array itself."""

    def packed() -> Node:
        return e.emit(prim.pack, kind.shape, *(e.item(loop, place) for place in at))

    bounds = loop.operand_types[:3] if loop.callee is prim.for_range else []
    if all(map(is_known, bounds)) and (not bounds or range(*map(known_value, bounds))):
        return packed()
    return e.branch(e.item(loop, position), packed, lambda: initial)
