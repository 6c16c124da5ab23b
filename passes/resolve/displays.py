"""Finds displays that need not be built item by item: large constant ones, and searched sets."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterator
from typing import Any

from anfjit.ir import prim
from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode, is_call
from anfjit.ir.manager import Manager
from anfjit.passes.library.python.literals import LONG
from anfjit.passes.parse import intrinsics
from anfjit.passes.parse.intrinsics import Display

_BUILDERS = (list, set, intrinsics.make_dict, prim.make_tuple, prim.negative)
_PLAIN = (type(None), bool, int, float, complex, str)


def fold_displays(graph: FuncGraph, manager: Manager) -> None:
    """`[[1, 2], [3], ...]` becomes one call of `literal`, which makes all the lists anew."""
    values: dict[Node, Any] = {}
    for node in graph.order:
        if not any(node.callee is builder for builder in _BUILDERS):
            continue
        inner = [x for x in node.operands if isinstance(x, CNode)]
        if all(x in values and manager.users(x) == [node] for x in inner):
            operands = [values[x] if x in values else _constant(x) for x in node.operands]
            if (value := _value(node, operands)) is not NotImplemented:
                values[node] = value
    dropped: set[CNode] = set()
    for node in reversed(graph.order):  # outer ones first
        if (
            node not in dropped
            and type(value := values.get(node)) is Display
            and _size(value) > LONG
        ):
            if any(type(values[part]) is Display for part in _parts(node)):
                dropped.update(_parts(node))
                node.inputs = [ValueNode(intrinsics.literal), ValueNode(value)]
    graph.order = [node for node in graph.order if node not in dropped]


def fold_searches(graph: FuncGraph, manager: Manager) -> None:
    """`x in {1, 2}` becomes one call, which need not make the set each time."""
    dropped = set()
    for made, search in itertools.pairwise(graph.order):
        is_display = made.callee is set and any(is_call(x, prim.make_tuple) for x in made.operands)
        if is_display and search.callee is operator.contains and len(made.operands) == 1:
            if search.inputs[1] is made is not search.inputs[2] and manager.users(made) == [search]:
                search.inputs[:2] = ValueNode(intrinsics.in_set_display), made.inputs[1]
                dropped.add(made)
    graph.order = [node for node in graph.order if node not in dropped]


def _parts(node: CNode) -> Iterator[CNode]:
    for operand in node.operands:
        if isinstance(operand, CNode):
            yield from (operand, *_parts(operand))


def _constant(node: Node) -> Any:
    return (
        node.value if isinstance(node, ValueNode) and type(node.value) in _PLAIN else NotImplemented
    )


def _value(node: CNode, operands: list[Any]) -> Any:
    if any(operand is NotImplemented for operand in operands):
        return NotImplemented
    callee = node.callee
    if callee is prim.make_tuple:
        return tuple(operands)
    if callee is prim.negative and type(operands[0]) in (int, float, complex):
        return -operands[0]
    if callee is intrinsics.make_dict:
        return Display(dict, tuple(zip(operands[::2], operands[1::2])))
    is_display = len(operands) == 1 and is_call(node.inputs[1], prim.make_tuple)
    if is_display and callee is not prim.negative:
        return Display(callee, operands[0])
    return NotImplemented


def _size(value: Any) -> int:
    items = value.items if type(value) is Display else value if type(value) is tuple else ()
    return 1 + sum(map(_size, items))
