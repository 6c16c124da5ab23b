"""Turns the products of each example of a `vmap` with one matrix into a single matrix product.

Such a product, and what it needs, is computed for all the examples ahead of the loop, which then
takes its row. All else stays in the loop, where it works on one example's data in the cache.
"""

from __future__ import annotations

from anfjit.ir import prim
from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode, all_graphs, all_nodes, is_call
from anfjit.ir.prim.elementwise import Elementwise
from anfjit.ir.types.abstract import Array, scalar_of
from anfjit.ir.types.values import known_value
from anfjit.passes.analysis.effects import Effects
from anfjit.passes.library.autodiff import mapping
from anfjit.passes.optimize.rewriting import forget_effect_edges, functions_of, rewrite
from anfjit.passes.specialize.writer import Writer, refill

_WHOLE = slice(None)


def batch_products(top: FuncGraph) -> None:
    forget_effect_edges(top)
    effects, w = Effects(top), Writer()
    replaced: dict[Node, Node] = {}
    for graph in reversed(all_graphs(top)):
        for node in list(graph.order):
            if node.callee is prim.for_range:
                _Batcher(w, node, effects, replaced).run()
    replaced.update((node, node.inputs[1]) for node in all_nodes(top) if node.callee is prim.mapped)
    for function in functions_of(top):
        rewrite(function, lambda node: ([], replaced[node]) if node in replaced else None)


class _Batcher:
    def __init__(
        self, w: Writer, loop: CNode, effects: Effects, replaced: dict[Node, Node]
    ) -> None:
        self.w, self.loop, self.body = w, loop, loop.regions[0]
        self.aliases, self.written, self.replaced = effects.aliases, effects[loop].writes, replaced
        self.varying: set[Node] = set()  # one value per example, which can be had for all at once
        self.fixed: set[Node] = set()  # in the loop, but the same for every example
        self.lifted: dict[Node, Node] = {}

    def run(self) -> None:
        for node in self.body.order:
            self._classify(node)
        products = [
            node for node in self.body.order if is_call(node, prim.matmul) and node in self.varying
        ]
        if not products:
            return
        w, graph = self.w, self.loop.graph
        needed: set[Node] = set(products)
        for node in reversed(self.body.order):
            if node in needed and (node in self.varying or node in self.fixed):
                needed.update(node.operands)
        order = refill(graph)
        graph.order = order[: order.index(self.loop)]
        with w.writing(graph):
            for node in self.body.order:
                if node in needed and (node in self.varying or node in self.fixed):
                    w.span = node.span
                    self.lifted[node] = self._lift(node)
        graph.order += order[order.index(self.loop) :]
        with w.writing(self.body):
            for node in refill(self.body):
                self.body.order.append(node)
                if node in products:
                    row = w.emit(
                        prim.view, self.lifted[node], self.body.parameters[0], _WHOLE, _WHOLE
                    )
                    self.replaced[node] = w.laid_out(row, row, node.type)

    def _is_fixed(self, node: Node) -> bool:
        is_outside = getattr(node, "graph", None) is not self.body
        return node in self.fixed or (
            is_outside and self.aliases.roots(node).isdisjoint(self.written)
        )

    def _is_index(self, node: Node) -> bool:
        return is_call(node, prim.mapped) and node.inputs[1] is self.body.parameters[0]  # type: ignore[attr-defined]

    def _classify(self, node: CNode) -> None:
        callee, operands = node.callee, node.operands
        varies = [x in self.varying for x in operands]
        if callee in (prim.view, prim.load) and len(operands) > 1 and self._is_index(operands[1]):
            if all(map(self._is_fixed, (operands[0], *operands[2:]))):
                self.varying.add(node)
            return
        if not all(own or self._is_fixed(x) for own, x in zip(varies, operands, strict=True)):
            return
        if not self.aliases.roots(node).isdisjoint(self.written):
            return
        if isinstance(callee, Elementwise) or callee is prim.astype:
            can_lift = not getattr(scalar_of(node.type), "python", False)
        elif callee is prim.matmul:
            can_lift = sum(varies) == 1 and all(x.type.ndim == 2 for x in operands)  # type: ignore[attr-defined]
            can_lift &= self.aliases.is_value(node)
        else:
            can_lift = bool(node.traits.batch) or (callee is prim.view and not any(varies[1:]))
        if can_lift:
            (self.varying if any(varies) else self.fixed).add(node)

    def _lift(self, node: CNode) -> Node:
        w, callee = self.w, node.callee
        given = [self.lifted.get(x, x) for x in node.operands]
        if node in self.fixed:
            return w.raw(node.type, callee, *given)
        if callee in (prim.view, prim.load):
            is_example = self._is_index(node.inputs[2])
            return w.emit(prim.view, given[0], _WHOLE, *given[1 + is_example :])
        if callee.batch:
            return w.emit(callee, *given[:-1], callee.batch(known_value(given[-1].type)))
        if callee is prim.matmul:
            on_left = node.inputs[1] in self.varying
            return w.call(
                mapping.rows_times_matrix if on_left else mapping.matrix_times_columns, *given
            )
        ndim = ValueNode(node.type.ndim if isinstance(node.type, Array) else 0)
        pairs = zip(node.operands, given, strict=True)
        return w.emit(
            callee,
            *(w.call(mapping.aligned, x, ndim) if own in self.varying else x for own, x in pairs),
        )
