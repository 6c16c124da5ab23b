"""Finds the look-ups of a key that an earlier one has answered, as in `if k in d: d[k] += 1`."""

from __future__ import annotations

from anfjit.ir import prim
from anfjit.ir.graph import CNode, FuncGraph, Node, all_graphs
from anfjit.ir.primitive import Primitive
from anfjit.ir.types.abstract import OUTSIDE, Array, Container
from anfjit.ir.types.kinds import Kind

_LOOKUPS = (prim.dict_has, prim.dict_get, prim.dict_set, prim.dict_remove)
_HOLD_NO_KEYS = (Kind.LIST, Kind.DEQUE, Kind.CELL)
_Answered = dict[tuple[Node, Node], CNode]  # the first look-up, by table and key


def repeated_lookups(top: FuncGraph) -> dict[CNode, CNode]:
    """For each such node, the look-up that always runs before it and knows the key's position."""
    repeated: dict[CNode, CNode] = {}
    for graph in all_graphs(top):
        if not graph.is_region:
            _visit(graph, {}, repeated)
    return repeated


def _visit(graph: FuncGraph, answered: _Answered, repeated: dict[CNode, CNode]) -> _Answered:
    """Returns what still holds at the end of the graph."""
    for node in graph.order:
        if node.callee is prim.branch:
            yes, no = (_visit(arm, answered, repeated) for arm in node.regions)
            answered = {k: x for k, x in answered.items() if yes.get(k) is x is no.get(k)}
        elif node.callee in _LOOKUPS and _is_own(node.inputs[1]):
            first = answered.get(subject := (node.inputs[1], node.inputs[2]), node)
            if first is not node:
                repeated[node] = first
            # A store notes the position of its own key, but may move those of the others.
            answered = {} if node.traits.writes else answered
            if node.callee is not prim.dict_remove:
                answered = answered | {subject: first}
        elif not _leaves_tables_alone(node):
            answered = {}
            for region in node.regions:
                _visit(region, {}, repeated)
    return answered


def _is_own(table: Node) -> bool:
    """A proxy of Python's table changes whenever another of its keys is fetched."""
    return isinstance(table.type, Container) and OUTSIDE not in table.type.sites


def _leaves_tables_alone(node: CNode) -> bool:
    if not isinstance(node.callee, Primitive) or node.callee.opaque or node.regions:
        return False
    if not node.callee.writes:
        return True
    target = node.inputs[1].type
    return isinstance(target, Array) or (
        isinstance(target, Container) and target.kind in _HOLD_NO_KEYS
    )
