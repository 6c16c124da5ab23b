"""Alias analysis: which allocations each value may point into, whatever the path taken.

A root is the node that allocates an array or a container, or CALLER for all memory that comes
from Python. Records are followed item by item. What goes into any container is `kept`, and what
comes out of one may be anything kept.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeAlias

from anfjit.ir import prim
from anfjit.ir.graph import (
    CNode,
    FuncGraph,
    Node,
    Parameter,
    ValueNode,
    all_graphs,
    loop_parts,
    record_items,
)
from anfjit.ir.primitive import Result
from anfjit.ir.types.abstract import Marker, has_memory
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.values import known_value
from anfjit.passes.analysis.cache import analysis

CALLER = Marker("caller")
RANKS = Marker("ranks")  # no value points into it, but each collective reads and writes it
Roots: TypeAlias = frozenset[CNode | Marker]
_Target: TypeAlias = "Roots | tuple[_Target, ...]"
NO_ROOTS: Roots = frozenset()
_FROM_CALLER: Roots = frozenset({CALLER})


class Aliases:
    _KEPT_AT_FIRST = _FROM_CALLER

    def __init__(self, top: FuncGraph) -> None:
        self._targets: dict[Node, _Target] = {}
        self._relevant: dict[FuncGraph, list[CNode]] = {}
        self.kept = self._KEPT_AT_FIRST
        self._visited: set[FuncGraph] = set()
        self._open: set[FuncGraph] = set()
        self._has_recursion = self._has_read_kept = False
        self._is_stale = True  # something has grown since it was read, so another round is due
        for parameter in top.parameters:
            self._flow(self._from_caller(parameter), parameter)
        while self._is_stale:
            self._is_stale = self._has_read_kept = False
            self._visited.clear()
            self._visit(top)
        self.escaping = self.kept | self.roots(top.output)
        nodes = (node for relevant in self._relevant.values() for node in relevant)
        self.written = NO_ROOTS.union(*map(self.writes, nodes))

    def roots(self, node: Node) -> Roots:
        return _flatten(self._target(node))

    def reads(self, node: CNode) -> Roots:
        """What the node's own primitive reads. Regions and callees do not count."""
        if isinstance(node.callee, FuncGraph):
            return NO_ROOTS
        if node.callee.opaque:
            return self.kept.union(*map(self.roots, node.operands))
        if node.callee.communicates:
            return frozenset({RANKS}).union(*map(self.roots, node.operands))
        # A string stands for the code points that its array holds when it is made.
        is_string = node.callee is prim.make_record and getattr(node.type, "kind", None) == Kind.STR
        reads = node.callee.reads or is_string
        return NO_ROOTS.union(*map(self.roots, node.operands)) if reads else NO_ROOTS

    def writes(self, node: CNode) -> Roots:
        if isinstance(node.callee, FuncGraph):
            return NO_ROOTS
        if node.callee.opaque:
            return self.kept
        if node.callee.communicates:
            return frozenset({RANKS})
        return self.roots(node.inputs[1]) if node.callee.writes else NO_ROOTS

    def is_value(self, node: Node) -> bool:
        """Whether nothing could tell this node's memory from a copy of it."""
        roots = self.roots(node)
        return roots.isdisjoint(self.written) and roots.isdisjoint(self.escaping)

    def _from_caller(self, node: Node) -> Roots:
        return _FROM_CALLER

    def _target(self, node: Node) -> _Target:
        if isinstance(node, ValueNode):
            return self._from_caller(node) if has_memory(node.type) else NO_ROOTS
        return self._targets.get(node, NO_ROOTS)

    def _flow(self, target: _Target, into: Node) -> None:
        if target and has_memory(into.type):
            old = self._target(into)
            if (new := _merge(old, target)) != old:
                self._targets[into] = new
                is_late = isinstance(into, Parameter) and into.graph in self._visited
                self._is_stale |= is_late or self._has_recursion

    def _contents(self) -> Roots:
        self._has_read_kept = True
        return self.kept

    def _visit(self, graph: FuncGraph) -> _Target:
        if graph in self._open and not self._has_recursion:
            self._has_recursion = self._is_stale = True
        if graph not in self._visited:
            self._visited.add(graph)
            self._open.add(graph)
            if graph not in self._relevant:
                self._relevant[graph] = [node for node in graph.order if _involves_memory(node)]
            for node in self._relevant[graph]:
                for target in self._results(node):
                    self._flow(target, node)
            self._open.remove(graph)
        return self._target(graph.output)

    def _results(self, node: CNode) -> Iterator[_Target]:
        callee, operands = node.callee, node.operands
        if isinstance(callee, FuncGraph):
            for operand, parameter in zip(operands, callee.parameters, strict=True):
                self._flow(self._target(operand), parameter)
            yield self._visit(callee)
        elif callee.is_loop:
            body, carried, initial = loop_parts(node)
            for operand, state in zip(initial, carried):
                self._flow(self._target(operand), state)
            output = self._visit(body)
            for position, state in enumerate(carried):
                self._flow(_item(output, position + 1), state)
            yield tuple(map(self._target, carried))
        elif callee in (prim.branch, prim.try_except):
            for region in node.regions:
                for error in region.parameters:
                    self._flow(self._contents(), error)
                yield self._visit(region)
        elif callee is prim.custom_rule:
            self._visit(node.regions[0])
            yield self._target(operands[1])
        elif (items := record_items(node)) is not None:
            yield tuple(map(self._target, items))
        elif callee is prim.tuple_get:
            yield _item(self._target(operands[0]), known_value(operands[1].type))
        else:
            if callee.keeps:
                kept = self.kept.union(*map(self.roots, operands[callee.writes :]))
                self._is_stale |= self._has_read_kept and kept != self.kept
                self.kept = kept
            if callee.result is Result.OPERANDS:
                yield self._target(operands[0])
            else:
                yield self._contents() if callee.result is Result.CONTENTS else frozenset({node})


def _involves_memory(node: CNode) -> bool:
    callee = node.callee
    if has_memory(node.type) or node.graphs:
        return True
    return callee.keeps or callee.writes or callee.communicates  # type: ignore[no-any-return]


def _flatten(target: _Target) -> Roots:
    return NO_ROOTS.union(*map(_flatten, target)) if isinstance(target, tuple) else target


def _item(target: _Target, position: int) -> _Target:
    if not isinstance(target, tuple):
        return target
    return target[position] if position < len(target) else NO_ROOTS


def _merge(a: _Target, b: _Target) -> _Target:
    if not a or not b:
        return a or b
    if isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b):
        return tuple(map(_merge, a, b))
    return _flatten(a) | _flatten(b)


def annotate_aliases(top: FuncGraph) -> None:
    """The `alias` pass: notes on each node, for dumps, which memory it may point into."""
    aliases = analysis(Aliases, top)
    numbers: dict[object, int] = {}
    for graph in all_graphs(top):
        for node in graph.order:
            names = sorted(
                "caller" if root is CALLER else f"m{numbers.setdefault(root, len(numbers))}"
                for root in aliases.roots(node)
            )
            node.note = f"in {', '.join(names)}" if names else None
