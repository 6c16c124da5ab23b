"""Keeps `x[mask]` from being packed where it is only reduced, or stored under the same mask.

The *unpacked* form of a selection is the same function of the whole arrays. That is written at each
use, where it fuses.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from anfjit.ir import prim
from anfjit.ir.graph import (
    CNode,
    FuncGraph,
    Node,
    ValueNode,
    all_graphs,
    all_nodes,
    dependencies,
    is_call,
    local_graphs,
)
from anfjit.ir.prim.elementwise import Elementwise
from anfjit.ir.types.abstract import INT
from anfjit.ir.types.values import known_value
from anfjit.passes.analysis.selections import Selections, is_elementwise
from anfjit.passes.emitter import Emitter
from anfjit.passes.fusion.axes import is_at_most
from anfjit.passes.fusion.editing import (
    array_type,
    emitter_at,
    replace_node,
    substitute,
    write_before,
)
from anfjit.passes.optimize.cse import cse
from anfjit.passes.optimize.rewriting import forget_effect_edges

CHEAP = 16  # operations, up to which a reduction also computes the terms that it leaves out
SPARSE, MIN_SPARSE = 64, 1 << 14  # one element in so many, of a mask of at least so many


def unpack_selections(top: FuncGraph) -> None:
    forget_effect_edges(top)
    _forward_updates(top)
    _Unpacker(top).run()
    cse(top)


def _use_counts(top: FuncGraph) -> Counter[Node]:
    uses = Counter(x for node in all_nodes(top) for x in node.operands)
    return uses + Counter(graph.output for graph in all_graphs(top))


def _forward_updates(top: FuncGraph) -> None:
    """`z[mask] += y` updates its selection in place. The sum can take that one's place instead."""
    found, uses = Selections(top), _use_counts(top)
    masks = found.masks
    for update in [node for node in all_nodes(top) if node.callee is prim.assign]:
        (old, new), graph = update.operands, update.graph
        if old not in masks or masks.get(new) is not masks[old] or uses[new] > 1:
            continue
        earlier = graph.order[: graph.order.index(update)]
        users = [node for node in earlier if old in dependencies(node)]
        only_read = all(is_elementwise(n) or n.callee in (prim.extent, prim.reduce) for n in users)
        both = [node for node in earlier if node in (old, new) and found.holds_at(node, update)]
        if len(both) == 2 and only_read:
            e = emitter_at(update)
            value = new if new.type == old.type else e.emit(prim.astype, new, array_type(old).dtype)
            if value.type == old.type:
                masks[value] = masks[old]
                graph.order.remove(update)
                substitute(graph, len(earlier), {old: value, update: ValueNode(None)})
                write_before(graph, len(earlier), e)


class _Unpacker:
    def __init__(self, top: FuncGraph) -> None:
        self.top, self.found = top, Selections(top)
        self.effects, self.masks = self.found.effects, self.found.masks
        self.stores = dict(self._masked_stores())
        self.counts: dict[Node, Node] = {}

    def _masked_stores(self) -> Iterator[tuple[CNode, CNode]]:
        """Each `spread_masked` that only stands for `z[mask] = values`, with that assignment."""
        uses = _use_counts(self.top)
        for node in all_nodes(self.top):
            if node.callee is prim.assign and is_call(choice := node.inputs[2], prim.where):
                assert isinstance(choice, CNode)
                mask, spread, other = choice.operands
                if isinstance(spread, CNode) and spread.callee is prim.spread_masked:
                    fits = other is node.inputs[1] and spread.inputs[2] is mask
                    is_alone = uses[choice] == uses[spread] == 1 and spread.graph is node.graph
                    if fits and is_alone and self._runs_straight(spread, node):
                        yield spread, node

    def _runs_straight(self, first: CNode, last: CNode) -> bool:
        order = first.graph.order
        return not any(
            self.effects[x].writes for x in order[order.index(first) : order.index(last)]
        )

    def run(self) -> None:
        users: defaultdict[Node, list[CNode]] = defaultdict(list)
        for node in all_nodes(self.top):
            for operand in dict.fromkeys(node.operands):
                users[operand].append(node)
        outputs = {graph.output for graph in all_graphs(self.top)}
        plans = []
        for family in self.found.families():
            uses = [(x, user) for x in family for user in users[x] if user not in family]
            is_private = all(self.effects.aliases.is_value(x) and x not in outputs for x in family)
            has_one_length = all(self.found.holds_at(x, x) for x in family)
            if is_private and has_one_length and (plan := self._plan(uses)) is not None:
                plans.append((family, *plan))
        for family, uses, arm in plans:
            if arm is not None:
                self._pack_in(arm, family)
            for selection, user in uses:
                self._rewrite(selection, user)
            for node in family:
                node.graph.order.remove(node)
        for spread in list(self.stores):
            self._store(spread, None)

    def _plan(
        self, uses: list[tuple[CNode, CNode]]
    ) -> tuple[list[tuple[CNode, CNode]], FuncGraph | None] | None:
        """The uses to rewrite, and the one arm of a branch that may pack for itself."""
        arms = {self.found.arm(x, user) for x, user in uses if not self._can_unpack(x, user)}
        if not arms:
            return uses, None
        if len(arms) > 1 or (arm := arms.pop()) is None:
            return None
        inside = local_graphs(arm)
        outside = [(x, user) for x, user in uses if user.graph not in inside]
        needed = (x for x, user in uses if user.graph in inside)
        is_valid = all(
            x.graph not in inside and self.found.holds_at(x, self.found.owners[arm]) for x in needed
        )
        is_whole = all(x.graph not in inside for x in self.masks if isinstance(x, CNode))
        return (outside, arm) if outside and is_valid and is_whole else None

    def _can_unpack(self, selection: CNode, user: CNode) -> bool:
        if user.callee in (prim.extent, prim.may_overlap):
            return user.inputs[1] is not user.inputs[2]
        if user in self.stores:
            is_same = user.inputs[2] is self.masks[selection] and user.inputs[2] is not selection
            return is_same and self.found.holds_at(selection, user)
        if user.callee is not prim.reduce or known_value(user.inputs[3].type) != (0,):
            return False
        is_complex = array_type(selection).dtype.kind == "c"
        if is_complex and known_value(user.inputs[1].type) is not prim.add:
            return False
        cost = sum(x.traits.cost_for(x.operand_types) for x in self.found.chain(selection))
        return cost <= CHEAP and self.found.holds_at(selection, user)

    def _unpacked(self, e: Emitter, selection: CNode, done: dict[Node, Node]) -> Node:
        if selection.callee is prim.select_masked:
            return selection.inputs[1]
        if selection not in done:
            parts: dict[Node, Node] = {
                x: self._unpacked(e, x, done) for x in self.found.parts(selection)
            }
            done[selection] = e.emit(
                selection.callee, *(parts.get(x, x) for x in selection.operands)
            )
        return done[selection]

    def _count(self, selection: CNode) -> Node:
        """It is taken where the mask was read."""
        origin = next(x for x in self.found.chain(selection) if x.callee is prim.select_masked)
        if origin not in self.counts:
            e, mask = emitter_at(origin), origin.inputs[2]
            ones = e.emit(prim.astype, mask, INT.dtype)
            total = e.emit(prim.reduce, prim.add, ones, tuple(range(array_type(mask).ndim)))
            # As an extent, and not just any integer, it is known not to overflow.
            self.counts[origin] = e.emit(prim.extent, e.emit(prim.iota, total), 0)
            write_before(origin.graph, origin.graph.order.index(origin), e)
        return self.counts[origin]

    def _pack_in(self, arm: FuncGraph, family: list[CNode]) -> None:
        e, used = emitter_at(self.found.owners[arm]), set(dependencies(self.found.owners[arm]))
        packed: dict[Node, Node] = {
            x: e.write(x.type, prim.select_masked, self._unpacked(e, x, {}), self.masks[x])
            for x in family
            if x in used and any(x in dependencies(node) for node in arm.order)
        }
        substitute(arm, 0, packed)
        write_before(arm, 0, e)

    def _rewrite(self, selection: CNode, user: CNode) -> None:
        if user not in user.graph.order:  # it had two selections for operands
            return
        if user in self.stores:
            return self._store(user, selection)
        e = emitter_at(user)
        if user.callee is prim.reduce:
            value = self._reduce(e, known_value(user.inputs[1].type), selection)
        else:
            value = self._count(selection) if user.callee is prim.extent else ValueNode(False)
        replace_node(user, value, e)

    def _reduce(self, e: Emitter, operation: Elementwise, selection: CNode) -> Node:
        assert operation.identity is not None and operation.ufunc is not None
        mask, dtype = self.masks[selection], array_type(selection).dtype
        neutral = np.array(operation.identity(dtype)).astype(dtype)[()]

        def of_all() -> Node:
            terms = e.emit(prim.where, mask, self._unpacked(e, selection, {}), neutral)
            return e.emit(prim.reduce, operation, terms, tuple(range(array_type(mask).ndim)))

        def of_few() -> Node:
            terms = e.emit(prim.select_masked, self._unpacked(e, selection, {}), mask)
            return e.emit(prim.reduce, operation, terms, (0,))

        is_sparse = self._sparseness(e, selection)
        total = of_all() if is_sparse is None else e.branch(is_sparse, of_few, of_all)
        if operation.ufunc.identity is None:
            message = (
                f"zero-size array to reduction operation {operation.name} which has no identity"
            )
            is_empty = e.emit(prim.equal, self._count(selection), 0)
            e.branch(is_empty, lambda: e.fail(ValueError(message)), lambda: ValueNode(None))
        return total

    def _sparseness(self, e: Emitter, selection: CNode) -> Node | None:
        """A test for whether packing reads much less. It cannot if whole arrays are computed."""
        mask, chain = self.masks[selection], self.found.chain(selection)
        arrays = [x for node in chain if node.callee is prim.select_masked for x in node.operands]
        is_computed = any(isinstance(x, CNode) and is_elementwise(x) for x in arrays)
        if is_computed or is_at_most(array_type(mask), MIN_SPARSE):
            return None
        size: Node = ValueNode(np.int64(1))
        for axis in range(array_type(mask).ndim):
            size = e.emit(prim.multiply, size, e.emit(prim.extent, mask, axis))
        is_few = e.emit(prim.less, self._count(selection), e.emit(prim.floor_divide, size, SPARSE))
        return e.emit(prim.as_python, is_few, bool)

    def _store(self, spread: CNode, selection: CNode | None) -> None:
        store, e = self.stores.pop(spread), emitter_at(spread)
        (values, mask), (target, choice) = spread.operands, store.operands
        values = values if selection is None else self._unpacked(e, selection, {})
        done = e.emit(prim.assign_masked, target, mask, values, selection is None)
        replace_node(store, done, e)
        store.graph.order = [x for x in store.graph.order if x not in (spread, choice)]
