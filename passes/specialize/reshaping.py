"""`a.shape = ...`. A type cannot change, so a view takes the place of an array that is new."""

from __future__ import annotations

import numpy as np

from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode, local_graphs
from anfjit.ir.types.abstract import Array, Const, has_memory
from anfjit.passes.analysis.identity import maker_of
from anfjit.passes.specialize.interpreter import Environment, Interpreter


def assigns_own_shape(s: Interpreter, callee: object, operands: list[Node]) -> bool:
    """Only this function's variables may refer to the array, so that all can be told."""
    if callee is not setattr or len(operands) != 3 or operands[1].type != Const("shape"):
        return False
    array = operands[0]
    if not (isinstance(array, CNode) and isinstance(array.type, Array) and array.type.c_contiguous):
        return False
    return array.graph is s.graph and maker_of(array) is not None and not _is_held(array, s.graph)


def assign_shape(s: Interpreter, values: Environment, array: Node, shape: Node) -> Node:
    view = s.call(np.reshape, array, shape)
    values.update({name: view for name, value in values.items() if value is array})
    return ValueNode(None)


def _is_held(array: Node, graph: FuncGraph) -> bool:
    graphs = local_graphs(graph)
    users = [node for inner in graphs for node in inner.order if array in node.inputs]
    return any(inner.output is array for inner in graphs[1:]) or any(map(_may_hold, users))


def _may_hold(user: CNode) -> bool:
    is_users = isinstance(user.callee, FuncGraph) and not user.callee.is_library
    keeps = is_users or user.traits.keeps or user.traits.opaque
    return keeps or (has_memory(user.type) and maker_of(user) is None)
