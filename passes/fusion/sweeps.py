"""Finds the loop nests that can share one pass over a large array, and brings them together.

Sibling reductions, such as `x.sum()` and `(x * x).sum()`, share all their loops. The members of a
sweep, such as the two products of `A.T @ (A @ x)`, share only the loop over blocks of rows.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Mapping
from enum import Enum, auto
from typing import TypeAlias

from anfjit.ir import prim
from anfjit.ir.graph import CNode, FuncGraph, Node, dependencies
from anfjit.ir.placement import Placement, Sweep, Window
from anfjit.ir.types.abstract import NEVER, Array, Extent
from anfjit.ir.types.values import known_value
from anfjit.passes.analysis.effects import Effects
from anfjit.passes.fusion.axes import count_along, is_at_most, moving_axes
from anfjit.passes.fusion.demands import (
    Demand,
    has_no_loop,
    iteration_space,
    only_maps_indices,
    outer_loop,
    reduced_axes,
)

MAX_SIBLINGS, MAX_MEMBERS = 4, 12
MAX_DISTANCE = 200  # nodes that are looked through
SMALL, CACHED = 4 << 10, 1 << 20  # bytes that are not worth a shared loop, or a shared pass
MIN_ROWS, MAX_ROW_BYTES = 64, 1 << 18

Unit: TypeAlias = list[CNode]  # one node, or siblings


class _Verdict(Enum):
    JOINS = auto()
    STAYS = auto()
    SINKS = auto()  # it needs a member's result, so it moves behind the last


def _gather(
    units: list[Unit], first: int, effects: Effects, judge: Callable[[Unit, set[Node]], _Verdict]
) -> tuple[list[Unit], set[Node], int]:
    """The members from `first` on, the nodes that must sink, and where the search ended.

    `judge` gets a unit and what has sunk. Nothing passes a write, and exceptions keep their order.
    """
    members: list[Unit] = [units[first]]
    sunk: set[Node] = set()
    has_sunk_raise = False
    for position in range(first + 1, min(len(units), first + MAX_DISTANCE)):
        unit = units[position]
        needs_sunk = any(not sunk.isdisjoint(dependencies(node)) for node in unit)
        raises = any(effects[node].raises for node in unit)
        if any(effects[node].writes for node in unit):
            return members, sunk, position
        verdict = _Verdict.SINKS if needs_sunk else judge(unit, sunk)
        if verdict is _Verdict.SINKS:
            sunk.update(unit)
            has_sunk_raise |= raises
        elif raises and has_sunk_raise:
            return members, sunk, position
        elif verdict is _Verdict.JOINS:
            members.append(unit)
    return members, sunk, len(units)


def _sink(units: list[Unit], first: int, last: Unit, sunk: set[Node]) -> None:
    stop = units.index(last, first) + 1
    units[first:stop] = sorted(units[first:stop], key=lambda unit: unit[0] in sunk)


def _source(reduction: CNode) -> Array:
    kind = reduction.inputs[2].type
    assert isinstance(kind, Array)
    return kind


def _is_regrouped(node: CNode) -> bool:
    """Whether it is a reduction that may take its terms in any order."""
    if node.callee is not prim.reduce or not isinstance(node.inputs[2].type, Array):
        return False
    return known_value(node.inputs[1].type) is not prim.multiply


def find_siblings(
    graph: FuncGraph, effects: Effects, has_own_nest: Callable[[CNode], bool]
) -> list[Unit]:
    """Put siblings next to each other. Returns the graph's nodes in their new order."""
    units = [[node] for node in graph.order]
    inputs = {
        node: _large_inputs(node.inputs[2])
        for node in graph.order
        if _is_regrouped(node) and not is_at_most(_source(node), SMALL) and has_own_nest(node)
    }
    for start in list(inputs) if len(inputs) > 1 else ():
        if [start] not in units:
            continue
        group = [start]

        def judge(unit: Unit, _: set[Node], group: Unit = group) -> _Verdict:
            if any(x in group for node in unit for x in dependencies(node)):
                return _Verdict.SINKS
            is_alike = unit[0] in inputs and _loops(unit[0]) == _loops(group[0])
            if not is_alike or len(group) + len(unit) > MAX_SIBLINGS:
                return _Verdict.STAYS
            if all(inputs[unit[0]].isdisjoint(inputs[node]) for node in group):
                return _Verdict.STAYS
            group += unit
            return _Verdict.JOINS

        first = units.index([start])
        members, sunk, _ = _gather(units, first, effects, judge)
        _sink(units, first, members[-1], sunk)
        for unit in members[:-1]:
            units.remove(unit)
        members[-1][:] = [node for unit in members for node in unit]
    graph.order = [node for unit in units for node in unit]
    return units


def _loops(reduction: CNode) -> object:
    source = _source(reduction)
    return source.shape, source.order, reduced_axes(reduction)


def _large_inputs(array: Node) -> set[Node]:
    """The arrays as large as this one that it may be computed from, element by element."""
    found, pending = {array}, [array]
    for node in pending:
        if isinstance(node, CNode) and (node.traits.is_fusible or only_maps_indices(node)):
            for operand in node.operands if reduced_axes(node) is None else ():
                is_large = isinstance(kind := operand.type, Array) and not is_at_most(kind, SMALL)
                if is_large and operand not in found and _rank(operand) >= _rank(array):
                    found.add(operand)
                    pending.append(operand)
    return found


def _rank(array: Node) -> int:
    assert isinstance(array.type, Array)
    return len(moving_axes(array.type))


class Sweeps:
    """Marks the sweeps of one block, once its arrays have their placements."""

    def __init__(self, effects: Effects, demands: Mapping[Node, set[Demand]]) -> None:
        self.effects, self.demands = effects, demands
        self.numbers = itertools.count(1)
        self.reads: defaultdict[CNode, dict[Node, bool]] = defaultdict(dict)

    def mark(self, graph: FuncGraph, units: list[Unit], only_siblings: bool) -> None:
        for unit in units:
            if len(unit) > 1:
                self._label(unit)
        large = (_is_regrouped(node) and is_uncached(_source(node)) for node in graph.order)
        if only_siblings or not any(large):
            return
        self._note_reads()
        for start in [unit for unit in units if self._can_join(unit) and self._matrices(unit)]:
            if start not in units or not self._can_join(start):
                continue
            first = units.index(start)
            members, sunk = self._sweep_from(units, first)
            if members:
                _sink(units, first, members[-1], sunk)
                self._label([node for unit in members for node in unit])
                for unit in members:
                    del self.reads[unit[-1]]  # so that it joins no other
        graph.order = [node for unit in units for node in unit]

    def _label(self, nodes: list[CNode]) -> None:
        sweep = Sweep(next(self.numbers))
        for node in nodes:
            node.placement = sweep

    def _note_reads(self) -> None:
        """For each root, the arrays that it reads, and whether row by row with its outer loop."""
        self.reads.clear()
        for array, demands in self.demands.items():
            axes = moving_axes(array.type) if isinstance(array.type, Array) else []
            for demand in demands:
                own = self.reads[demand.root]
                is_in_step = bool(axes) and demand.follows_outer_loop(axes[0])
                own[array] = own.get(array, True) and is_in_step

    def _can_join(self, unit: Unit) -> bool:
        node = unit[-1]
        if node not in self.reads or NEVER in node.operand_types:
            return False
        placements = (x.placement for x in self.reads[node] if isinstance(x, CNode))
        if any(isinstance(own, Window) or own is Placement.RUNNING for own in placements):
            return False
        if len(unit) == 1 and node.placement not in (None, Placement.STACK):
            return False
        if node.callee is prim.reduce:
            return _is_regrouped(node)
        return node.traits.is_fusible and node.callee is not prim.gather

    def _matrices(self, unit: Unit) -> set[Node]:
        """The stored arrays beyond the cache that the unit goes through row by row."""
        found = [array for array, is_in_step in self.reads[unit[-1]].items() if is_in_step]
        return {
            array
            for array in (*found, *(node for node in unit if node.callee is not prim.reduce))
            if isinstance(array.type, Array) and is_uncached(array.type)
            if not (isinstance(array, CNode) and _is_computed_on_demand(array))
        }

    def _sweep_from(self, units: list[Unit], first: int) -> tuple[list[Unit], set[Node]]:
        matrices, rows = self._matrices(units[first]), _rows(units[first][0])
        results: set[Node] = set(units[first])
        waiting = set(results)  # with the views and fused arrays that read them
        heavy = [units[first]]

        def judge(unit: Unit, _: set[Node]) -> _Verdict:
            node = unit[-1]
            needs = waiting.intersection(x for own in unit for x in dependencies(own))
            if node.callee is prim.extent:
                return _Verdict.STAYS
            if any(x in results and not _gives_rows(x) for x in needs):
                return _Verdict.SINKS
            if needs and _is_lazy(node):
                waiting.add(node)
                return _Verdict.STAYS
            if self._can_join(unit) and _rows(node) == rows and len(results) < MAX_MEMBERS:
                is_in_step = all(self.reads[node].get(result, True) for result in results)
                is_heavy = not matrices.isdisjoint(self._matrices(unit))
                if is_in_step and (needs or is_heavy):
                    heavy.extend([unit] * is_heavy)
                    matrices.update(self._matrices(unit))
                    results.update(unit)
                    waiting.update(unit)
                    return _Verdict.JOINS
            return _Verdict.SINKS if needs else _Verdict.STAYS

        members, sunk, _ = _gather(units, first, self.effects, judge)
        heavy = [unit for unit in heavy if unit in members]
        if len(heavy) < 2 or not any(unit[0].callee is prim.reduce for unit in heavy):
            return [], sunk
        return members[: members.index(heavy[-1]) + 1], sunk


def _is_lazy(node: CNode) -> bool:
    """Whether lowering it reads no element yet. A gather checks its indices at once."""
    is_eager = node.placement is Placement.SNAPSHOT or node.callee is prim.gather
    return has_no_loop(node) and not is_eager


def _is_computed_on_demand(node: CNode) -> bool:
    return has_no_loop(node) and not only_maps_indices(node)


def _rows(root: CNode) -> Extent:
    space = iteration_space(root)
    return space.shape[axes[0]] if space and (axes := moving_axes(space)) else 1


def _gives_rows(root: Node) -> bool:
    """Whether each block of rows finishes a part of its result."""
    loop = outer_loop(root) if isinstance(root, CNode) else None
    return loop is not None and loop[1] >= 0


def is_uncached(kind: Array) -> bool:
    """Whether it may be beyond the cache, and has enough rows, of which a few fit."""
    axes = moving_axes(kind)
    if len(axes) < 2 or is_at_most(kind, CACHED):
        return False
    rows, row = count_along(kind, axes[:1]), count_along(kind, axes[1:])
    return (rows is None or rows >= MIN_ROWS) and (row or 0) * kind.dtype.itemsize <= MAX_ROW_BYTES
