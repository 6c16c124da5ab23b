"""Reverse mode: a sweep through the function notes a step per node, and they run backwards."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.cloning import splice
from anfjit.ir.graph import CNode, Node, ValueNode
from anfjit.ir.prim.elementwise import Elementwise, element_type
from anfjit.ir.types.abstract import INT, NEVER, Array, Scalar, Tuple
from anfjit.ir.types.values import known_value
from anfjit.passes.analysis.leaves import Group, Leaf, Mark
from anfjit.passes.autodiff import partials
from anfjit.passes.autodiff.activity import Activity, is_opaque
from anfjit.passes.autodiff.control import Control
from anfjit.passes.autodiff.cotangents import Cotangents
from anfjit.passes.autodiff.shadows import Shadowing
from anfjit.passes.autodiff.tape import Tapes
from anfjit.passes.fusion.fuse import operation_cost
from anfjit.passes.library.autodiff import transposes
from anfjit.passes.library.autodiff.derivatives import IDENTITIES, PRODUCTS, TRANSPOSES
from anfjit.passes.library.registry import TRANSPOSED, owner_of
from anfjit.passes.specialize.writer import derivative_type

CHEAP = 8  # the cost up to which a value is computed again rather than saved


class Reverse(Shadowing):
    def __init__(self, activity: Activity, essential: set[Node], budget: int | None) -> None:
        super().__init__(activity, essential)
        self.cotangents = Cotangents(self)
        self.tapes = Tapes(self.w, activity.top)
        self.control = Control(self, self.cotangents, self.tapes, budget)
        self.slots: dict[np.dtype[Any], CNode] = {}
        self._uses = Counter(item for node in activity.nodes for item in node.inputs)
        self._uses.update(graph.output for node in activity.nodes for graph in node.graphs)
        self._uses[activity.top.output] += 1

    def run(self) -> None:
        super().run()
        top = self.activity.top
        if top.output.type != NEVER:
            with self.w.writing(top):
                self.control.run_steps(self.cotangents.scope)

    def later(self, step: Callable[[], None]) -> None:
        self.cotangents.scope_of(self.w.graph).steps.append((self.w.span, step))

    def shadows_array(self, group: Group) -> bool:
        return self.activity.needs_shadow(group)

    def shadows_number(self, group: Group) -> bool:
        return Mark.STORED in group.marks

    def number_shadow_type(self, kind: Scalar) -> Scalar:
        """A number in a container has a slot for its cotangent. Slot 0 is for those with none."""
        return INT

    def _slots(self, leaf: Leaf) -> Node:
        dtype = leaf.type.dtype
        if dtype not in self.slots:
            top = self.activity.top
            stack = self.slots[dtype] = self.tapes.new_stack(Scalar(dtype))
            with self.w.writing(top):
                self.w.emit(prim.append, stack, dtype.type(0))
            top.order.insert(1, top.order.pop())
        return self.slots[dtype]

    def into_container(self, leaf: Leaf) -> Node:
        w, slots = self.w, self._slots(leaf)
        slot = w.emit(prim.length, slots)
        w.emit(prim.append, slots, leaf.type.dtype.type(0))
        self.later(lambda: self.cotangents.add(leaf, w.emit(prim.list_pop, slots, -1)))
        return slot

    def out_of_container(self, leaf: Leaf, held: Node) -> None:
        w, slots = self.w, self._slots(leaf)

        def step() -> None:
            if (cotangent := self.cotangents.take(leaf)) is not None:
                total = w.add([w.emit(prim.list_get, slots, held), cotangent])
                w.emit(prim.list_set, slots, held, total)

        self.later(step)

    def branch(self, node: CNode, tells_side: bool = False) -> Node | None:
        if (step := self.control.branch(node, super().branch)) is not None:
            self.later(step)
        return None

    def loop(self, node: CNode, counts: Any = None) -> Any:
        if (step := self.control.loop(node, super().loop)) is not None:
            self.later(step)

    def call(self, node: CNode) -> None:
        if (step := self.control.call(node, super().call)) is not None:
            self.later(step)

    def unpack(self, node: CNode) -> None:
        self.tapes.repeatable.add(node)

    def same_view(self, node: CNode, array: Node) -> Node:
        self.tapes.repeatable.add(view := super().same_view(node, array))
        return view

    def view(self, node: CNode) -> None:
        super().view(node)
        self.tapes.repeatable.add(node)
        ct, leaf = self.cotangents, self.activity.leaf(node)
        source = self.activity.leaf(node.inputs[1])

        def step() -> None:
            assert leaf is not None
            if (cotangent := ct.scope.sums.pop(leaf, None)) is None or not ct.wants(source):
                return
            if leaf not in ct.buffers and (undone := self._undo_view(node, cotangent)) is not None:
                ct.add(source, undone)
            else:
                ct.add_in_place(leaf, cotangent)

        if leaf is not None and ct.is_value(leaf):
            self.later(step)

    def _undo_view(self, node: CNode, cotangent: Node) -> Node | None:
        """The cotangent of the source, if the view shows all of it or nearly."""
        w, source, rest = self.w, node.inputs[1], node.inputs[2:]
        if not isinstance(cotangent.type, Array):
            return None
        if node.traits.invert:
            return w.emit(node.callee, cotangent, node.traits.invert(known_value(rest[0].type)))
        if node.callee is prim.reshape:
            return w.call(transposes.reshape, cotangent, source)
        parts = [part.type for part in rest]
        is_local = (
            getattr(source, "graph", None) is node.graph and source not in self.activity.outside
        )
        starts = transposes.corner(source.type, cotangent.type, parts)
        if (key := transposes.inverse_key(source.type, parts)) is None and is_local and starts:
            return w.emit(prim.embed, cotangent, starts, source.type.shape)  # type: ignore[attr-defined]
        return None if key is None else w.emit(prim.view, cotangent, *key)

    def compute(self, node: CNode) -> None:
        activity, callee = self.activity, node.callee
        is_cheap = node.traits.is_cheap and operation_cost(node) <= CHEAP
        read = [node] if callee in (prim.extent, prim.stride) else [node, *node.operands]
        if is_cheap and not any(activity.changes_after(x, node) for x in read):
            self.tapes.repeatable.add(node)
        self.give_blanks(node)
        if callee in _STATEMENTS:
            _STATEMENTS[callee](self, node)
        elif (leaf := activity.leaf(node)) is not None and self.cotangents.wants(leaf):
            wanted = [
                i for i, x in enumerate(node.operands) if self.cotangents.wants(activity.leaf(x))
            ]
            pull = self._pullback(node, wanted) if wanted else None

            def step() -> None:
                if (cotangent := self.cotangents.take(leaf)) is not None and pull is not None:
                    pull(cotangent)

            self.later(step)

    def _kept(self, value: Node, node: CNode) -> Node:
        """A value as it is now. The copy goes away if the backward pass does not read it."""
        return self.w.copy(value) if self.activity.changes_after(value, node) else value

    def _pullback(self, node: CNode, wanted: list[int]) -> Callable[[Node], None]:
        w, ct, callee = self.w, self.cotangents, node.callee
        leaves: list[Any] = [self.activity.leaf(x) for x in node.operands]
        values = [self._kept(value, node) for value in (*node.operands, node)]

        def elementwise(cotangent: Node) -> None:
            for position in wanted:
                if partials.has_slope(node, position):
                    slope = partials.slope(w, node, position, values)
                    if element_type(slope.type).dtype.kind == "c":
                        slope = w.emit(prim.conjugate, slope)
                    self._give(node.operands[position], partials.scale(w, cotangent, slope), node)

        def linear(cotangent: Node) -> None:
            for place, position in enumerate(node.traits.linear_in(node.operand_types)):
                if position in wanted:
                    found = cotangent
                    if callee not in IDENTITIES:
                        found = w.call(TRANSPOSES[callee][place], cotangent, *values[:-1])
                    self._give(node.operands[position], found, node if callee in PRODUCTS else None)

        def linear_function(cotangent: Node) -> None:
            [position] = wanted  # or a rule would have replaced the call
            transpose = TRANSPOSED[owner_of(callee.derivative)][position]
            self._give(node.operands[position], w.call(transpose, cotangent, *values[:-1]))

        def pack(cotangent: Node) -> None:
            for position, index in enumerate(np.ndindex(known_value(node.inputs[1].type)), 1):
                if position in wanted:
                    is_array = isinstance(cotangent.type, Array)
                    ct.add(
                        leaves[position],
                        w.emit(prim.load, cotangent, *index) if is_array else cotangent,
                    )

        def indexed(cotangent: Node) -> None:
            add = transposes.add_at if callee is prim.load else transposes.scatter_add
            w.call(add, ct.memory(leaves[0]), w.tuple_of(values[1:-1]), cotangent)

        if isinstance(callee, Elementwise):
            return elementwise
        if is_opaque(callee):
            return linear_function
        return {prim.pack: pack, prim.load: indexed, prim.gather: indexed}.get(callee, linear)

    def _give(self, operand: Node, cotangent: Node, broadcaster: CNode | None = None) -> None:
        """Add a cotangent, summed over the axes along which the operand was broadcast."""
        w, kind = self.w, operand.type
        cotangent = w.cast(cotangent, element_type(kind).dtype)
        if isinstance(cotangent.type, Array):
            # An unknown extent may turn out to be 1, which matters if another operand's is not.
            others = broadcaster.operands if broadcaster else []
            rivals = tuple(other.type for other in others if other is not operand)
            is_product = broadcaster is not None and broadcaster.callee in PRODUCTS
            cotangent = w.call(transposes.unbroadcast, cotangent, operand, rivals, 2 * is_product)
        self.cotangents.add(self.activity.leaf(operand), cotangent)

    def _track(self, node: CNode) -> None:
        w, ct, sink = self.w, self.cotangents, node.inputs[1]
        leaf = self.activity.leaf(node)
        assert leaf is not None
        ct.sinks[leaf] = sink

        def step() -> None:
            if (gradient := ct.take(leaf)) is not sink:
                w.emit(prim.assign, sink, 0 if gradient is None else gradient)

        self.later(step)

    def _seed(self, node: CNode) -> None:
        output, cotangent = node.operands
        self.replaced[node] = ValueNode(None)
        leaf = self.activity.leaf(output)
        if self.cotangents.wants(leaf):
            self.later(lambda: self.cotangents.add(leaf, self.w.spread(cotangent, output, False)))

    def _store_element(self, node: CNode) -> None:
        w, (array, value, *indices) = self.w, node.operands
        if (shadow := self.shadows.get(self.activity.leaf(array))) is None:  # type: ignore[arg-type]
            return

        def step() -> None:
            self.cotangents.add(self.activity.leaf(value), w.emit(prim.load, shadow, *indices))
            w.emit(prim.store, shadow, element_type(shadow.type).dtype.type(0), *indices)

        self.later(step)

    def _assign(self, node: CNode) -> None:
        w, (target, source) = self.w, node.operands
        if (shadow := self.shadows.get(self.activity.leaf(target))) is None:  # type: ignore[arg-type]
            return
        addend = self._addend(node)
        given = source if addend is None else addend

        def step() -> None:
            wanted = self.cotangents.wants(self.activity.leaf(given))
            cotangent = self._copy_for(given, shadow)
            if addend is None:
                w.emit(prim.assign, shadow, 0)
            elif source.callee is prim.subtract:  # type: ignore[attr-defined]
                cotangent = w.emit(prim.negative, cotangent)
            if wanted:
                self._give(given, cotangent, node)

        self.later(step)

    def _copy_for(self, source: Node, shadow: Node) -> Node:
        """A copy that changed the layout is undone here, once, so that later loops run in order."""
        own, wanted = shadow.type, derivative_type(source.type)
        is_alike = isinstance(own, Array) and getattr(wanted, "shape", None) == own.shape
        if is_alike and None not in wanted.shape and wanted.order[-1:] != own.order[-1:]:  # type: ignore[attr-defined]
            return self.w.laid_out(shadow, shadow, replace(wanted, dtype=own.dtype))  # type: ignore[attr-defined]
        return self.w.copy(shadow)

    def _addend(self, assignment: CNode) -> Node | None:
        """In `a += b`, the cotangent of `a` stays as it is. Returns `b`."""
        activity, (target, source) = self.activity, assignment.operands
        if not isinstance(source, CNode) or source.callee not in (prim.add, prim.subtract):
            return None
        is_adjacent = activity.position[source] + 1 == activity.position[assignment]
        is_plain = is_adjacent and self._uses[source] == 1 and source.graph is assignment.graph
        is_own = source.inputs[1] is target and element_type(source.type) == element_type(
            target.type
        )
        return source.inputs[2] if is_plain and is_own else None

    def _custom_rule(self, node: CNode) -> None:
        w, ct, activity = self.w, self.cotangents, self.activity
        outputs, inputs = node.inputs[2:]
        if not activity.is_active(node):
            return  # it is for an outer derivative
        backward = node.regions[0]
        node.inputs = [ValueNode(prim.narrow), outputs, ValueNode(outputs.type)]
        assert isinstance(node.type, Tuple)

        def step() -> None:
            given = [ct.take_as_own_type(leaf) for leaf in activity[node].values()]
            nodes, result = splice(backward, given, w.graph, None)
            w.graph.order += nodes
            self.essential.update(nodes)
            for path, leaf in activity[inputs].items():
                ct.add(leaf, w.part(result, path[1]))  # type: ignore[arg-type]

        self.later(step)


_STATEMENTS: dict[Any, Callable[[Reverse, CNode], None]] = {
    prim.track: Reverse._track,
    prim.seed: Reverse._seed,
    prim.store: Reverse._store_element,
    prim.assign: Reverse._assign,
    prim.custom_rule: Reverse._custom_rule,
}
