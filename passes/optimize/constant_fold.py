"""Computes what is known: operations on constants, items of records, and settled branches."""

from __future__ import annotations

from anfjit.ir import prim
from anfjit.ir.errors import AlwaysRaises
from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode, all_nodes, record_items
from anfjit.ir.primitive import Primitive
from anfjit.ir.types.abstract import Const
from anfjit.ir.types.lattice import is_subtype
from anfjit.ir.types.values import known_value
from anfjit.passes.analysis.alias import Aliases
from anfjit.passes.analysis.cache import analysis
from anfjit.passes.analysis.folding import evaluate_constant
from anfjit.passes.optimize.rewriting import functions_of, rewrite


def constant_fold(top: FuncGraph) -> None:
    asks = any(node.callee is prim.may_overlap for node in all_nodes(top))
    aliases = analysis(Aliases, top) if asks else None

    def fold(node: CNode) -> tuple[list[CNode], Node] | None:
        if aliases is not None and node.callee is prim.may_overlap:
            first, second = map(aliases.roots, node.operands)
            return ([], ValueNode(False)) if first and second and first.isdisjoint(second) else None
        return _fold(node)

    for function in functions_of(top):
        rewrite(function, fold)


def _fold(node: CNode) -> tuple[list[CNode], Node] | None:
    callee, operands = node.callee, node.operands
    if callee is prim.branch and isinstance(operands[0].type, Const):
        taken = node.regions[0 if operands[0].type.value else 1]
        return taken.order, taken.output
    if callee is prim.tuple_get and (items := record_items(operands[0])) is not None:
        return [], items[known_value(operands[1].type)]
    if not isinstance(callee, Primitive):
        return None
    try:
        constant = evaluate_constant(callee, node.operand_types)
    except AlwaysRaises:
        return None  # it raises when it is reached, and not before
    if constant is None or not is_subtype(constant, node.type):
        return None
    return [], ValueNode(constant.value)
