"""The `sharded` pass: a rank keeps one shard of each weight, gradient and optimiser's state.

It follows `optimize`, so nothing moves or merges its gathers.
"""

from __future__ import annotations

import functools
import itertools
import math
import zlib
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, cast

from anfjit.ir import prim
from anfjit.ir.abi import collectives, shards
from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode, all_nodes, local_graphs
from anfjit.ir.types.abstract import NEVER, Array, Const, Scalar
from anfjit.ir.types.models import Weight
from anfjit.ir.types.values import External, known_value
from anfjit.passes.analysis.alias import RANKS
from anfjit.passes.analysis.effects import Effects, may_raise
from anfjit.passes.distributed.hoisting import hoist
from anfjit.passes.distributed.messages import Gathers, Names, Scatters
from anfjit.passes.distributed.placement import (
    SUMMED,
    Place,
    Placement,
    base_of,
    is_mean,
    is_view,
    place_of,
    shape_of,
)
from anfjit.passes.library.autodiff.collectives import run_of, sum_over_ranks
from anfjit.passes.optimize.dce import dce
from anfjit.passes.optimize.rewriting import forget_effect_edges
from anfjit.passes.resolve.bindings import Bindings
from anfjit.passes.resolve.symbols import Symbol
from anfjit.passes.specialize.writer import Writer, refill


@dataclass
class Outcome:
    """The parameters that have shards, and why each other trained weight has none."""

    sharded: dict[Symbol, Weight] = field(default_factory=dict)
    updated: list[Weight] = field(default_factory=list)
    whole: list[tuple[Weight, str]] = field(default_factory=list)
    messages: int = 0  # a checksum of the collectives in order, and of the operations on shards

    def warning(self, name: str) -> str:
        (weight, why), *others = self.whole
        more = f" (as do {len(others)} more)" if others else ""
        return f"in `{name}`, {weight!r} stays whole on every rank{more}, since {why}"


def sharded(top: FuncGraph, weights: list[Weight], guards: Bindings) -> Outcome:
    """Code that `data_parallel` has left alone, or that runs alone, stays as it is."""
    trained = {Symbol("value", own): own for own in weights if own.for_type().ndim}
    if collectives.size() == 1 or not trained:
        return Outcome()
    if guards.calls_python:
        why = "the step calls Python, which might look at it"
        return Outcome(whole=[(weight, why) for weight in trained.values()])
    effects = Effects(top)
    placement = Placement(top, effects, set(trained), guards.assigned)
    # In the order of the source, which does not depend on the shapes that a rank compiles for.
    found = {x: cast(Weight, x.owner) for x in guards.externals if x in placement.sharded}
    whole = [(trained[x], _why_whole(placement, x, guards)) for x in trained if x not in found]
    updated = [weight for symbol, weight in found.items() if symbol in placement.update]
    operations = sorted(x.traits.name for x in placement.sharded if isinstance(x, CNode))
    if found:
        forget_effect_edges(top)
        _Block(_Step(top, placement, effects, found), top, set()).write()
        dce(top)
    return Outcome(found, updated, whole, zlib.crc32(repr([*_messages(top), operations]).encode()))


def _why_whole(placement: Placement, symbol: Symbol, guards: Bindings) -> str:
    if symbol.place in guards.assigned:
        return "the step gives it a new array; change the array in place, as `-=` does"
    if symbol in placement.kept_whole_by:
        node = placement.kept_whole_by[symbol]
        if node is None:
            return "it is the result of the step, or of a branch or a loop"
        if isinstance(node.callee, FuncGraph):
            return f"it goes to a function that is not inlined, at {node.span}"
        what = "written in part" if node.traits.writes and not node.traits.keeps else "handed on"
        return f"it is {what} at {node.span}"
    if symbol in placement.update:
        return "its elements do not fill one block of memory"
    return "this function does not change it; take the optimiser's step here too"


def _messages(graph: FuncGraph) -> Iterator[Any]:
    """Other shapes may give other code, with the same collectives in another order."""
    for node in graph.order:
        if node.callee in (prim.gather_shards, prim.scatter_means):
            yield known_value(node.inputs[1].type)
        elif node.callee in (prim.all_reduce, prim.same_on_all_ranks):
            yield node.callee.name
        for region in node.regions:
            if inner := list(_messages(region)):
                yield inner


class _Step:
    """What the blocks of a step share."""

    def __init__(
        self, top: FuncGraph, placement: Placement, effects: Effects, weights: dict[Symbol, Weight]
    ) -> None:
        self.placement, self.w = placement, Writer()
        self.effects = {node: effects[node] for node in all_nodes(top)}
        self.names = Names(list(weights), [node for node in all_nodes(top) if is_mean(node)])
        self.block_numbers = itertools.count()
        self.shards: dict[Place, Node] = {}
        for symbol, weight in weights.items():
            read = functools.partial(shards.shard_of, weight)
            kind = _shard(placement.parameters[symbol])
            self.shards[symbol] = ValueNode(External(f"{symbol.label}.shard", read, kind))


def _shard(kind: Any) -> Array:
    return Array.fresh(kind.dtype, (shards.length(kind.size),))


def _is_total(node: CNode) -> bool:
    is_sum = node.callee is prim.reduce and getattr(node.inputs[1], "value", None) is prim.add
    return is_sum and isinstance(node.type, Scalar) and node.type.dtype in SUMMED


class _Block:
    """A graph that all the ranks run together, and so may communicate in."""

    def __init__(self, step: _Step, graph: FuncGraph, compared: set[Hashable]) -> None:
        self._step, self._graph, self._compared = step, graph, set(compared)
        self._w, self._placement, self._shards = step.w, step.placement, step.shards
        self._number, self._marked = next(step.block_numbers), set[bool]()
        self._gathers = Gathers(self._w, step.names)
        self._scatters = Scatters(self._w, step.names, step.shards)

    def write(self) -> None:
        for node in [x for x in self._graph.order if is_mean(x) and x in self._placement.sharded]:
            hoist(self._graph.order, node, self._step.effects)
        with self._w.writing(self._graph):
            for node in refill(self._graph):
                self._w.span = node.span
                self._scatters.send_before(self._step.effects[node].writes - {RANKS})
                self._visit(node)
            if self._graph.output.type != NEVER:
                self._scatters.send_all()

    def _visit(self, node: CNode) -> None:
        w, sharded = self._w, self._placement.sharded
        first = node.inputs[1] if node.operands else node
        if is_view(node) and base_of(node) in sharded:
            if may_raise(node):
                self._read(node)
        elif node in sharded and is_mean(node):
            node.inputs[1] = self._read(first)
            self._scatters.add(node, self._step.effects[node].reads)
        elif node in sharded:
            self._shards[node] = self._compute(node)
        elif node.callee is prim.assign and place_of(first) in sharded:
            source = self._operand(node.inputs[2], first)
            self._mark_store(isinstance(place_of(first), Symbol))
            w.emit(prim.assign, self._shard_of(place_of(first)), source)
            self._gathers.forget()
        elif _is_total(node) and place_of(node.inputs[2]) in sharded:
            own = w.emit(prim.reduce, prim.add, self._shard_of(place_of(node.inputs[2])), (0,))
            node.inputs = [ValueNode(prim.load), w.call(sum_over_ranks, own)]
            self._graph.order.append(node)
        else:
            self._keep(node)
            if self._step.effects[node].raises:
                self._marked.clear()

    def _compute(self, node: CNode) -> Node:
        w, kind = self._w, _shard(node.type)
        if node.callee is prim.empty:
            return w.emit(prim.empty, kind.dtype, (0,), *kind.shape)
        if node.callee is prim.full:
            return w.emit(prim.full, self._operand(node.inputs[1], node), (0,), *kind.shape)
        result = w.raw(kind, node.callee, *[self._operand(x, node) for x in node.operands])
        result.is_users_operator = node.is_users_operator
        return result

    def _operand(self, operand: Node, result: Node) -> Node:
        """What goes into the shard of `result`."""
        if self._placement.is_shard_for(operand, result):
            return self._shard_of(place_of(operand))
        whole = self._read(operand)
        self._compare(whole)
        if not isinstance(whole.type, Array) or not whole.type.ndim:
            return whole
        shape = shape_of(result) or ()
        return self._w.call(run_of, whole, shape, *shards.bounds(math.prod(shape)))

    def _compare(self, value: Node) -> None:
        """An array may change, but a number is compared once."""
        key = value.type if isinstance(value.type, Const) else value
        if isinstance(value.type, Array) or key not in self._compared:
            self._compared.add(key)
            self._w.emit(prim.same_on_all_ranks, value, False)
            self._marked.clear()

    def _mark_store(self, is_parameter: bool) -> None:
        """So that no rank can skip a store unseen, by a branch or an exception."""
        if is_parameter not in self._marked:
            self._marked.add(is_parameter)
            self._w.emit(prim.same_on_all_ranks, self._number, is_parameter)

    def _shard_of(self, place: Place) -> Node:
        self._scatters.send_for(place)
        return self._shards[place]

    def _gathered(self, place: Place) -> Node:
        kind = self._placement.parameters[place] if isinstance(place, Symbol) else place.type
        assert isinstance(kind, Array)
        return self._gathers.whole(place, kind, self._shard_of(place))

    def _read(self, operand: Node, wholes: dict[Place, Node] | None = None) -> Node:
        """The operand, or if it is sharded the same view of a gathered copy."""
        if (place := base_of(operand)) not in self._placement.sharded:
            return operand
        if isinstance(operand, CNode) and is_view(operand):
            source = self._read(operand.inputs[1], wholes)
            return self._w.raw(operand.type, operand.callee, source, *operand.inputs[2:])
        return self._gathered(place) if wholes is None else wholes[place]

    def _keep(self, node: CNode) -> None:
        """Ranks may take different paths through a region that only reads, so it cannot gather."""
        lockstep = [region for region in node.regions if region in self._placement.lockstep]
        divergent = [
            x for region in node.regions if region not in lockstep for x in local_graphs(region)
        ]
        if lockstep:
            self._scatters.send_all()
        if lockstep and node.callee is not prim.branch:
            lockstep, divergent = node.regions, []
        inside = [inner for graph in divergent for inner in graph.order]
        used = (operand for own in (node, *inside) for operand in own.operands)
        places = dict.fromkeys(x for x in map(base_of, used) if x in self._placement.sharded)
        wholes = {place: self._gathered(place) for place in places}
        for graph in divergent:
            with self._w.writing(graph):
                for inner in refill(graph):
                    self._w.span = inner.span
                    self._append(inner, wholes)
        for region in lockstep:
            _Block(self._step, region, self._compared).write()
            self._gathers.forget()
        self._w.span = node.span
        self._append(node, wholes)

    def _append(self, node: CNode, wholes: dict[Place, Node]) -> None:
        if is_view(node) and base_of(node) in wholes:
            self._read(node, wholes)
        else:
            node.inputs[1:] = [self._read(operand, wholes) for operand in node.operands]
            self._w.graph.order.append(node)
