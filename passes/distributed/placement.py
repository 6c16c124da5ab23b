"""Chooses the arrays of a training step of which a rank keeps only its shard.

An *update* is the elementwise arithmetic that leads into the trained weights, from their averaged
gradients and the optimiser's state. It is the same on every rank, so each can do its own part.
Large parameters that are only read have shards too, and so has arithmetic on shards alone. Any
other use reads a gathered copy, so an array that is stored, returned or partly written stays whole.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from anfjit.ir import prim
from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode, all_graphs, all_nodes, local_graphs
from anfjit.ir.prim.elementwise import Elementwise
from anfjit.ir.primitive import Result
from anfjit.ir.types.abstract import Array, Const, has_memory
from anfjit.ir.types.values import External, is_known, known_value
from anfjit.passes.analysis.effects import Effects
from anfjit.passes.resolve.symbols import Symbol

Place: TypeAlias = Node | Symbol  # the node that makes an array, or the name of a parameter's
SUMMED = tuple(map(np.dtype, "fdFD"))  # what every MPI can add up
_LARGE = 1 << 16  # bytes, from which a parameter that is only read is worth sharding


def symbol_of(node: Node) -> Symbol | None:
    """If the node is the array of a parameter."""
    value = node.value if isinstance(node, ValueNode) else None
    symbol = getattr(value.read, "__self__", None) if isinstance(value, External) else None
    return symbol if isinstance(symbol, Symbol) and symbol.weight is not None else None


def shape_of(node: Node) -> tuple[int, ...] | None:
    """If it is an array with axes and elements, whose extents are known."""
    kind = node.type
    return kind.shape if isinstance(kind, Array) and kind.ndim and kind.size else None  # type: ignore[return-value]


def is_view(node: Node) -> bool:
    return isinstance(node, CNode) and node.traits.is_view


def place_of(node: Node) -> Place:
    """Seen through the views that show every element where it is, such as `x[...]`."""
    while isinstance(node, CNode) and _shows_all(node):
        node = node.inputs[1]
    return symbol_of(node) or node


def base_of(node: Node) -> Place:
    """Seen through any views."""
    while is_view(node):
        node = node.inputs[1]  # type: ignore[attr-defined]
    return symbol_of(node) or node


def _shows_all(node: CNode) -> bool:
    kinds = node.operand_types[1:]
    if node.callee not in (prim.view, prim.transpose) or not all(map(is_known, kinds)):
        return False
    parts = list(map(known_value, kinds))
    if node.callee is prim.transpose:
        return list(parts[0]) == sorted(parts[0])
    return all(part == slice(None) for part in parts)


def is_mean(node: CNode) -> bool:
    is_reduced = node.callee is prim.all_reduce and node.inputs[2].type == Const("mean")
    return is_reduced and bool(shape_of(node)) and node.type.dtype in SUMMED  # type: ignore[attr-defined]


def _is_elementwise(node: CNode) -> bool:
    is_map = isinstance(node.callee, Elementwise) or node.callee is prim.astype
    return is_map and _is_safe_on_shards(node, node)


def _is_safe_on_shards(node: CNode, result: Node) -> bool:
    """Whether it cannot raise, once the operands have been broadcast to the shape of the result."""
    shape, kinds = shape_of(result), node.operand_types
    if not shape or any(isinstance(x, Array) and x.ndim > len(shape) for x in kinds):
        return False
    flat = {"shape": (2,), "order": (0,)}
    return not node.traits.may_raise(
        [replace(x, **flat) if isinstance(x, Array) else x for x in kinds]  # type: ignore[arg-type]
    )


class Placement:
    """`kept_whole_by` has the node, or None for a result, that keeps each of some arrays whole."""

    def __init__(
        self, top: FuncGraph, effects: Effects, trained: set[Symbol], assigned: set[object]
    ) -> None:
        self._top, self._effects = top, effects
        self._graphs = local_graphs(top)
        self._nodes = [node for graph in self._graphs for node in graph.order]
        self.parameters = {
            symbol: operand.type
            for node in self._nodes
            for operand in node.operands
            if (symbol := symbol_of(operand)) and symbol.place not in assigned and shape_of(operand)
        }
        targets = {base_of(node.inputs[1]) for node in self._nodes if node.traits.writes}
        self._trained = trained & targets & self.parameters.keys()
        self.update = _reached(self._trained, self._sources())
        self.kept_whole_by: dict[Place, CNode | None] = dict(self._named_in_callees())
        self.sharded: set[Place] = set()
        self.lockstep: set[FuncGraph] = set()  # the graphs that all the ranks must run together
        self._choose()
        while found := dict(self._misuses()):
            self.kept_whole_by |= found
            self._choose()

    def _sources(self) -> Mapping[Place, list[Place]]:
        """For each array, those whose elements go to the same positions in it."""
        sources = defaultdict(list)
        for node in self._nodes:
            if node.callee is prim.assign or _is_elementwise(node):
                target = node.inputs[1] if node.callee is prim.assign else node
                for operand in node.operands[node.callee is prim.assign :]:
                    if shape_of(operand) and shape_of(operand) == shape_of(target):
                        sources[place_of(target)].append(place_of(operand))
        return sources

    def _named_in_callees(self) -> Iterator[tuple[Place, CNode | None]]:
        for graph in set(all_graphs(self._top)).difference(self._graphs):
            for node in graph.order:
                yield from ((x, node) for x in map(symbol_of, node.operands) if x)
            if symbol := symbol_of(graph.output):
                yield symbol, None

    def _choose(self) -> None:
        self.sharded = {
            x for x in self.parameters if x not in self.kept_whole_by and self._suits(x)
        }
        if self.sharded.isdisjoint(self._trained):
            self.sharded = set()
            return
        self.lockstep = {self._top}
        for graph in reversed(self._graphs):
            if any(map(self._needs_all_ranks, graph.order)):
                self.lockstep.add(graph)
        for node in self._nodes:
            if (
                node.graph in self.lockstep
                and node not in self.kept_whole_by
                and self._has_shard(node)
            ):
                self.sharded.add(node)

    def _suits(self, symbol: Symbol) -> bool:
        kind = self.parameters[symbol]
        assert isinstance(kind, Array) and kind.size
        is_wanted = symbol in self.update or kind.size * kind.dtype.itemsize >= _LARGE
        return is_wanted and kind.dense and kind.is_plain

    def _needs_all_ranks(self, node: CNode) -> bool:
        if node.callee is prim.assign:
            return place_of(node.inputs[1]) in self.update
        return (is_mean(node) and node in self.update) or not self.lockstep.isdisjoint(node.regions)

    def _has_shard(self, node: CNode) -> bool:
        if is_mean(node) or node.callee in (prim.empty, prim.full):
            return node in self.update
        if not _is_elementwise(node) or not any(self.is_shard_for(x, node) for x in node.operands):
            return False
        # Even a constant may be this rank's own, such as the size of its batch.
        has_setting = node.callee in (prim.astype, prim.power) and is_known(node.inputs[2].type)
        arrays = node.operands[:1] if has_setting else node.operands
        return node in self.update or all(self.is_shard_for(x, node) for x in arrays)

    def is_shard_for(self, operand: Node, result: Node) -> bool:
        """Whether an operand has a shard, with the elements that the result's needs."""
        return place_of(operand) in self.sharded and shape_of(operand) == shape_of(result)

    def _misuses(self) -> Iterator[tuple[Place, CNode | None]]:
        for graph in self._graphs:
            for node in graph.order:
                for position, operand in enumerate(node.operands):
                    if base_of(operand) in self.sharded and not self._can_use(node, position):
                        yield base_of(operand), node
            if base_of(graph.output) in self.sharded:
                yield base_of(graph.output), None

    def _can_use(self, node: CNode, position: int) -> bool:
        operand, traits = node.operands[position], node.traits
        if isinstance(node.callee, FuncGraph):
            roots = self._effects.aliases.roots
            is_kept = any(inner.traits.keeps for inner in all_nodes(node.callee))
            return not is_kept and roots(operand).isdisjoint(
                self._effects[node].writes | roots(node)
            )
        if traits.writes and position == 0:
            place = place_of(operand)
            is_whole = node.callee is prim.assign and place in self.sharded and place in self.update
            return is_whole and node.graph in self.lockstep and _is_safe_on_shards(node, operand)
        if traits.is_view or not (has_memory(node.type) or traits.keeps):
            return not traits.is_loop
        is_record = traits.first_item is not None
        return traits.result is Result.FRESH and not (traits.keeps or is_record or node.regions)


def _reached(starts: Iterable[Place], edges: Mapping[Place, list[Place]]) -> set[Place]:
    found = set(pending := list(starts))
    while pending:
        new = set(edges.get(pending.pop(), ())) - found
        found |= new
        pending += new
    return found
