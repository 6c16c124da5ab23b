"""Moves a product with a vector above an assignment, to share a pass with an earlier product.

In `x += a @ u; y += v @ a` the arguments might overlap. So the second product is taken early, and
again in its own place if a test at run time finds that the assignment reaches its operands.
"""

from __future__ import annotations

from anfjit.ir import prim
from anfjit.ir.graph import CNode, FuncGraph, Node
from anfjit.ir.types.abstract import Array
from anfjit.passes.analysis.effects import Effects
from anfjit.passes.analysis.selections import is_elementwise
from anfjit.passes.emitter import Emitter
from anfjit.passes.fusion.demands import only_maps_indices
from anfjit.passes.fusion.editing import emitter_at, replace_node, write_before
from anfjit.passes.fusion.sweeps import is_uncached


def hoist_products(top: FuncGraph, products: list[CNode]) -> list[CNode]:
    """Returns the products, which come in order, with early ones in place of those that moved."""
    effects, found = None, list(products)
    for position, late in enumerate(products[1:], 1):
        first, order = found[position - 1], late.graph.order
        if first.graph is not late.graph or _matrices(first).isdisjoint(_matrices(late)):
            continue
        between = order[order.index(first) + 1 : order.index(late)]
        if any(node.callee is prim.assign for node in between):
            effects = effects or Effects(top)
            if (early := _hoist(late, between, effects)) is not None:
                found[position], effects = early, None
    return found


def _base(array: Node) -> Node:
    while isinstance(array, CNode) and only_maps_indices(array):
        array = array.inputs[1]
    return array


def _matrices(product: CNode) -> set[Node]:
    return {_base(x) for x in product.operands if isinstance(x.type, Array) and is_uncached(x.type)}


def _hoist(product: CNode, between: list[CNode], effects: Effects) -> CNode | None:
    writers = [node for node in between if effects[node].writes]
    if len(writers) != 1 or (writer := writers[0]).callee is not prim.assign:
        return None
    steps, needed = [product], set(product.operands)
    for node in reversed(between[between.index(writer) :]):
        if node in needed:
            steps.insert(0, node)
            needed.update(node.operands)
    is_simple = all(only_maps_indices(node) or is_elementwise(node) for node in steps[:-1])
    target, inputs = writer.inputs[1], [x for n in steps for x in n.operands if x not in steps]
    at_risk = [
        x for x in dict.fromkeys(inputs) if effects.aliases.roots(x) & effects[writer].writes
    ]
    if not is_simple or any(effects[node].raises for node in steps):
        return None
    if not at_risk or _base(target) in map(_base, at_risk):
        return None

    def repeat(e: Emitter) -> CNode:
        copies: dict[Node, CNode] = {}
        for node in steps:
            inputs = (copies.get(x, x) for x in node.inputs)
            copies[node] = e.graph.new_cnode(*inputs, abstract=node.type, span=node.span)
        return copies[product]

    ahead, e = emitter_at(product), emitter_at(product)
    early = repeat(ahead)
    write_before(product.graph, product.graph.order.index(writer), ahead)
    clash, *others = (e.emit(prim.may_overlap, target, x) for x in at_risk)
    for other in others:
        clash = e.emit(prim.bitwise_or, clash, other)
    replace_node(product, e.branch(clash, lambda: repeat(e), lambda: early), e)
    return early
