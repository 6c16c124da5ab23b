"""Stretches of a graph that can be lowered as functions, and what makes two of them the same.

A graph's *steps* are the nodes that do something where they stand. The others are *deferred*: a
view, a record or a fused array is lowered again by each function that uses it.
"""

from __future__ import annotations

import sys
from collections.abc import Hashable
from typing import Any

from anfjit.ir import prim
from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode, all_nodes, dependencies, region_of
from anfjit.ir.placement import Placement, Sweep
from anfjit.ir.primitive import Primitive
from anfjit.ir.source import Span
from anfjit.ir.types.abstract import Abstract, Const, Container, Object, Union, parts_of, scalar_of
from anfjit.passes.analysis.cache import cached_by_type
from anfjit.passes.analysis.effects import may_raise
from anfjit.passes.fusion.demands import is_fused
from anfjit.passes.lower import values
from anfjit.passes.lower.context import Unit, calls_sampler

_LARGEST_TREE = 64  # of deferred nodes
# These only hand their operands on. A loop looks for the last among its bounds.
_HANDING_ON = (prim.make_tuple, prim.make_record, prim.tuple_get, prim.parallel)
_TAKE_ANY_NUMBER = (prim.view, prim.load, prim.store, prim.add, prim.subtract, prim.multiply)
_EAGER = (Placement.RUNNING, Placement.SNAPSHOT)
_LOOSE = sys.maxsize


class Steps:
    """Of a whole program."""

    def __init__(self, top: FuncGraph, unit: Unit) -> None:
        self.unit = unit
        self.deferred: dict[Node, int] = {}  # with the sizes of their trees
        self._lazy: set[Node] = set()  # their values are functions of indices, or hold such
        for node in all_nodes(top):
            self._classify(node)

    def _classify(self, node: CNode) -> None:
        operands, is_view = node.operands, node.traits.is_view
        is_derived = is_view or node.traits in _HANDING_ON
        is_of_registers = is_view and getattr(operands[0], "placement", None) is Placement.REGISTERS
        is_of_lazy = is_of_registers or (is_derived and not self._lazy.isdisjoint(operands))
        if is_fused(node) or node.placement is Placement.SNAPSHOT or is_of_lazy:
            self._lazy.add(node)
        is_eager = node.placement in _EAGER or node.callee is prim.gather  # it checks its indices
        if (is_derived or is_fused(node)) and not is_eager and self._is_plain(node):
            if (size := 1 + sum(self.deferred.get(x, 0) for x in operands)) <= _LARGEST_TREE:
                self.deferred[node] = size

    def _is_plain(self, node: CNode) -> bool:
        """Whether it needs no more of its surroundings than numbers and arrays."""
        callee = node.callee
        if not isinstance(callee, Primitive) or callee.opaque or callee.in_python or callee.draws:
            return False
        if callee is prim.try_except or calls_sampler(node) or node in self.unit.numbered_views:
            return False
        return all(_holds_only_numbers(own.type) for own in (node, *node.operands))

    def is_step(self, node: CNode) -> bool:
        """A deferred node is one too if it may raise, which it must do in its turn."""
        return node not in self.deferred or may_raise(node)

    def runs(self, graph: FuncGraph) -> list[list[CNode]]:
        """Its steps, in runs that cannot be cut: a lazy value cannot pass from one function to
        another, and a sweep is written at its last member."""
        steps: list[CNode] = []
        starts: list[int] = []
        ties: dict[object, int] = {}  # the earliest step that must be in one run with their users
        for node in graph.order:
            tie = min([ties.get(x, _LOOSE) for x in dependencies(node)])
            if node in self.deferred:
                ties[node] = tie
                if not self.is_step(node):
                    continue
            elif node in self._lazy:
                ties[node] = min(tie, len(steps))
            if isinstance(node.placement, Sweep):
                tie = min(tie, ties.setdefault(node.placement, len(steps)))
            starts.append(len(steps))
            while starts[-1] > tie:
                starts.pop()
            steps.append(node)
        return [steps[start:stop] for start, stop in zip(starts, [*starts[1:], len(steps)])]

    def can_move(self, stretch: Stretch) -> bool:
        """Into a function."""
        plans = self.unit.plans
        return self._lazy.isdisjoint(stretch.inputs) and all(
            self._is_plain(node) and plans.keys().isdisjoint(node.regions)
            for node in stretch.inside
            if node not in self.deferred
        )


@cached_by_type
def _holds_only_numbers(kind: Abstract) -> bool:
    return not any(type(part) in (Container, Object, Union) for part in parts_of(kind))


def place_of(span: Span | None) -> Hashable:
    return span and (span.file, span.line, span.column, span.function)


class Stretch:
    """Two with one `key` are lowered to the same code, given the same `inputs` and `numbers`.

    So the key has all that lowering asks about a node. What is numbered across the program, such as
    an alias scope, counts by where it first occurs in the stretch.
    """

    def __init__(self, program: Steps, steps: list[CNode]) -> None:
        self._program, self._unit, self.steps = program, program.unit, steps
        self.nodes: list[CNode] = []  # the steps, each after the deferred nodes that it needs
        self.inside: list[CNode] = []  # with the nodes of their regions
        self.inputs: list[Node] = []
        self.numbers: list[
            tuple[CNode, int]
        ] = []  # the places of constants that the key leaves out
        self._values: dict[object, int] = {}
        self._labels: dict[object, int] = {}
        self._key: list[Any] = []
        for step in steps:
            self._add(step)
        self.key = tuple(self._key)

    def _add(self, node: CNode, is_outermost: bool = True) -> None:
        operands = tuple(
            self._number(node, at) or self._operand(x) for at, x in enumerate(node.inputs)
        )
        placement, effects = node.placement, self._unit.effects
        self._key.append(
            (
                operands,
                self._define(node, node),
                self._label(placement) if isinstance(placement, Sweep) else placement,
                self._label(place_of(node.span)),
                (node.span is None, is_outermost, node.is_users_operator),
                (node in effects.stores, node in effects.undoable),
            )
        )
        self.inside.append(node)
        if is_outermost:
            self.nodes.append(node)

    def _define(self, name: object, node: Node) -> Hashable:
        self._values[name] = len(self._values)
        scope = self._unit.alias_scopes.get(node)
        return node.type, scope and (self._label(scope), scope in self._unit.private_scopes)

    def _label(self, thing: Hashable) -> int:
        return self._labels.setdefault(thing, len(self._labels))

    def _number(self, user: CNode, position: int) -> Abstract | None:
        """The type of a constant that may differ, as in `w[3]` or `x * 0.25`."""
        given = user.inputs[position]
        if type(given) is not ValueNode or user.traits not in _TAKE_ANY_NUMBER:
            return None
        if (kind := scalar_of(given.type) if type(given.type) is Const else None) is not None:
            self.numbers.append((user, position))
        return kind

    def _operand(self, node: Node) -> Hashable:
        name: object = node
        if type(node) is ValueNode:
            if (region := region_of(node)) is not None:
                return self._region(region)
            if not values.slots(node.type):
                return node.type
            name = id(node.value)
        if name not in self._values:
            if isinstance(node, CNode) and node in self._program.deferred:
                self._add(node)
            else:
                self.inputs.append(node)
                self._key.append(self._define(name, node))
        return self._values[name]

    def _region(self, region: FuncGraph) -> Hashable:
        start = len(self._key)
        self._key.append(tuple(self._define(own, own) for own in region.parameters))
        for node in region.order:
            self._add(node, is_outermost=False)
        return start, self._operand(region.output), len(self._key)
