"""Lets Python's integers pass 64 bits on the way to a remainder or a mask."""

from __future__ import annotations

from collections import Counter

from anfjit.ir import prim
from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode, all_graphs
from anfjit.ir.types.abstract import INT, Const, scalar_of

_WIDE = {prim.remainder: prim.product_remainder, prim.bitwise_and: prim.product_and}


def drop_masked(top: FuncGraph, masked: set[Node]) -> None:
    """Remove the operations whose low bits alone are used, lest they report an overflow."""
    graphs = all_graphs(top) if masked else []
    uses = _count_uses(graphs)
    for graph in graphs:
        for node in graph.order[::-1]:
            if node in masked and not uses[node]:
                graph.order.remove(node)
                uses.subtract(node.inputs)


def _count_uses(graphs: list[FuncGraph]) -> Counter[Node]:
    uses = Counter(item for graph in graphs for node in graph.order for item in node.inputs)
    uses.update(graph.output for graph in graphs)
    return uses


def use_128_bit_products(top: FuncGraph) -> None:
    """Finds `(a * b + c) % m` and `(a * b + c) & mask`."""
    uses = _count_uses(graphs := all_graphs(top))
    for graph in graphs:
        absorbed: set[Node] = set()
        for node in graph.order:
            if node.callee in _WIDE and _is_integer_operation(node):
                value, limit = node.operands
                if node.callee is prim.bitwise_and and _factors(limit, graph, uses):
                    value, limit = limit, value
                if found := _product_and_term(value, graph, uses):
                    node.inputs = [ValueNode(_WIDE[node.callee]), *found[0], limit]
                    absorbed.update(found[1])
        graph.order = [node for node in graph.order if node not in absorbed]


def _is_integer_operation(node: CNode) -> bool:
    return all(scalar_of(operand.type) == INT for operand in node.operands)


def _private(node: Node, graph: FuncGraph, uses: Counter[Node]) -> CNode | None:
    """An operation on Python ints whose result nothing else uses."""
    is_own = isinstance(node, CNode) and node.graph is graph and uses[node] == 1
    return node if is_own and _is_integer_operation(node) else None  # type: ignore[return-value,arg-type]


def _factors(node: Node, graph: FuncGraph, uses: Counter[Node]) -> list[Node] | None:
    product = _private(node, graph, uses)
    if product is not None and product.callee is prim.multiply:
        return product.operands
    if product is not None and product.callee is prim.left_shift:
        count = product.operands[1].type
        if isinstance(count, Const) and 0 <= count.value < 63:
            return [product.operands[0], ValueNode(1 << count.value)]
    return None


def _product_and_term(
    node: Node, graph: FuncGraph, uses: Counter[Node]
) -> tuple[list[Node], list[Node]] | None:
    """`a`, `b` and `c`, and the nodes that they replace."""
    if factors := _factors(node, graph, uses):
        return [*factors, ValueNode(0)], [node]
    total = _private(node, graph, uses)
    if total is not None and total.callee is prim.add:
        for product, term in (total.operands, total.operands[::-1]):
            if factors := _factors(product, graph, uses):
                return [*factors, term], [total, product]
    return None
