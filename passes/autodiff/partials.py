"""Applies the partial derivatives that elementwise primitives state in NumPy's notation."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.graph import CNode, Node, as_node
from anfjit.ir.prim.elementwise import Elementwise, element_type
from anfjit.ir.prim.formulas import Symbolic
from anfjit.ir.types.abstract import Const
from anfjit.passes.specialize.writer import Writer


class Term(Symbolic):
    """A node that writes further nodes when NumPy's operators and ufuncs are applied to it."""

    def __init__(self, w: Writer, node: Node) -> None:
        self.w, self.node = w, node

    def apply(self, primitive: Elementwise, *operands: Any) -> Term:
        nodes = [_node(operand) for operand in operands]
        if primitive is prim.power and _constant(nodes[1]) == 1:
            return Term(self.w, nodes[0])
        return Term(self.w, self.w.emit(primitive, *nodes))

    def scale(self, other: Any) -> Term:
        return Term(self.w, scale(self.w, self.node, _node(other)))

    @property
    def is_complex(self) -> bool:
        return element_type(self.node.type).dtype.kind == "c"

    def like(self, other: Term) -> Term:
        return Term(self.w, self.w.cast(self.node, element_type(other.node.type).dtype))


def _node(value: Any) -> Node:
    if isinstance(value, Term):
        return value.node
    return as_node(value.item() if isinstance(value, np.generic) else value)  # weak, for float32


def _constant(node: Node) -> Any:
    return node.type.value if isinstance(node.type, Const) else None


def scale(w: Writer, change: Node, slope: Node) -> Node:
    """Their product, in which a zero annihilates a NaN or an infinity."""
    if element_type(slope.type).dtype.kind == "b":
        return w.emit(prim.where, slope, change, 0)
    for known, other in ((slope, change), (change, slope)):
        if (value := _constant(known)) == 1:
            return other
        if value is not None and value != 0 and np.isfinite(value):
            return w.emit(prim.multiply, other, known)
    return w.emit(prim.scale, change, slope)


def slope(w: Writer, node: CNode, position: int, values: list[Node]) -> Node:
    """The partial derivative by one operand. `values` are the operands and then the result."""
    primitive: Elementwise = node.callee
    signature = primitive.signature(node.operand_types)
    dtypes = (*signature.inputs, signature.output)
    terms = [Term(w, w.cast(value, dtype)) for value, dtype in zip(values, dtypes, strict=True)]
    assert primitive.derivative is not None
    partial = primitive.derivative[position]
    assert partial is not None
    return _node(partial(*terms))


def has_slope(node: CNode, position: int) -> bool:
    return node.callee.derivative[position] is not None
