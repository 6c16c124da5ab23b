"""Finds the uses of generators and iterators that only CPython gets right."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from anfjit.ir import prim
from anfjit.ir.graph import CNode, FuncGraph, all_graphs, all_nodes, local_graphs
from anfjit.ir.types.abstract import OUTSIDE, Container, Site
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.values import known_value
from anfjit.passes.parse.generators import RESUME

_REMOVALS = (prim.dict_remove, prim.clear)


def closing_handler(top: FuncGraph) -> CNode | None:
    """A `try` with a handler that Python would run on closing a generator."""
    generators = (graph for graph in all_graphs(top) if graph.name == RESUME)
    nodes = (node for own in generators for graph in local_graphs(own) for node in graph.order)
    return next((node for node in nodes if _catches_exit(node)), None)


def loop_that_replaces_keys(top: FuncGraph) -> CNode | None:
    """Over a dict. CPython then raises, skips keys or finishes, as its table's layout has it."""
    if not any(node.callee in _REMOVALS for node in all_nodes(top)):
        return None
    for loop in (node for node in all_nodes(top) if node.traits.is_loop):
        uses = list(_uses_of_dicts(loop.regions[0], set()))
        started: set[Site] = set()
        for use, sites in uses:
            started |= sites if use is prim.dict_compact else set()
            if use is prim.dict_entry and sites.isdisjoint(started):
                changes = {other for other, own in uses if own & sites}
                if prim.dict_set in changes and not changes.isdisjoint(_REMOVALS):
                    return loop
    return None


def _uses_of_dicts(
    graph: FuncGraph, seen: set[FuncGraph], is_resumed: bool = False
) -> Iterator[tuple[Any, set[Site]]]:
    """In program order. A generator starts its loop once, however often it is resumed."""
    seen.add(graph)
    for node in graph.order:
        kind = node.operands[0].type if node.operands else None
        if isinstance(kind, Container) and kind.kind == Kind.DICT:
            if not (is_resumed and node.callee is prim.dict_compact):
                yield node.callee, set(kind.sites) - {OUTSIDE}
        for inner in node.graphs:
            if inner not in seen:
                yield from _uses_of_dicts(inner, seen, is_resumed or inner.name == RESUME)


def _catches_exit(node: CNode) -> bool:
    if node.callee is not prim.try_except:
        return False
    handler = node.regions[1]
    nodes = (x for graph in local_graphs(handler) for x in graph.order)
    uses = [x for x in nodes if x.operands and x.operands[0] is handler.parameters[0]]
    tests = tuple(known_value(x.operands[1].type) for x in uses if x.callee is prim.is_instance)
    is_bare = not tests or all(x.callee is not prim.raise_ for x in uses)
    return is_bare or issubclass(GeneratorExit, tests)
