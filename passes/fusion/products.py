"""Rewrites a product with a vector as a sum of elementwise products, which fuses like any other."""

from __future__ import annotations

from anfjit.ir import prim
from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode, all_nodes
from anfjit.ir.types.abstract import Array
from anfjit.passes.emitter import Emitter
from anfjit.passes.fusion.editing import array_type
from anfjit.passes.fusion.hoisting import hoist_products
from anfjit.passes.optimize.rewriting import functions_of, rewrite

_WHOLE = slice(None)


def expand_vector_products(top: FuncGraph) -> set[Node]:
    """Returns the sums that it has made."""
    sums: set[Node] = set()
    products = set(hoist_products(top, list(filter(_has_a_vector, all_nodes(top)))))

    def expand(node: CNode) -> tuple[list[CNode], Node] | None:
        if node not in products:
            return None
        e = Emitter()
        e.span, (a, b) = node.span, node.operands
        if node.traits.may_raise(node.operand_types):
            _check_sizes(e, a, b)
        if array_type(b).shape[1] == 1:
            terms = e.emit(prim.multiply, a, e.emit(prim.transpose, b, (1, 0)))
            axis, key = 1, [_WHOLE, None]
        else:
            terms = e.emit(prim.multiply, e.emit(prim.transpose, a, (1, 0)), b)
            axis, key = 0, [None, _WHOLE]
        total = e.emit(prim.reduce, prim.add, terms, (axis,))
        result = e.emit(prim.view, total, *key)
        if result.type != node.type:
            return None
        sums.add(total)
        if node.callee is prim.scaled_matmul:  # few products have a NaN, so only those are redone
            has_nan = e.emit(prim.reduce, prim.logical_or, e.emit(prim.isnan, total), (0,))
            test, plain = e.emit(prim.as_python, has_nan, bool), result
            result = e.branch(test, lambda: e.emit(prim.scaled_matmul, a, b), lambda: plain)
        return e.graph.order, result

    for function in functions_of(top) if products else ():
        rewrite(function, expand)
    return sums


def _has_a_vector(node: CNode) -> bool:
    """Complex numbers are left to BLAS, which has better vector code for them."""
    if node.traits not in (prim.matmul, prim.scaled_matmul) or not all(
        isinstance(x, Array) for x in node.operand_types
    ):
        return False
    a, b = map(array_type, node.operands)
    inner = {n for n in (a.shape[-1], b.shape[-2]) if isinstance(n, int)}
    is_plain = a.ndim == b.ndim == 2 and a.dtype.kind == "f" and len(inner) < 2
    return is_plain and 1 in (a.shape[0], b.shape[1])


def _check_sizes(e: Emitter, a: Node, b: Node) -> None:
    """An elementwise product would broadcast a size of 1."""
    differ = e.emit(prim.not_equal, e.emit(prim.extent, a, 1), e.emit(prim.extent, b, 0))
    error = ValueError("matmul: the sizes of the operands do not match")
    e.branch(differ, lambda: e.fail(error), lambda: ValueNode(None))
