"""A list that only NumPy sees becomes a tuple, whose length and items' types are known.

The specialiser makes it a list again where the difference could show: see `specialize/thawing.py`.
"""

from __future__ import annotations

import operator
import types
from typing import Any, TypeGuard

import numpy as np

from anfjit.ir import prim
from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode
from anfjit.ir.manager import Manager
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.markers import RECOGNISED
from anfjit.passes import library
from anfjit.passes.parse import intrinsics

_ARRAY_ONLY_METHODS = ("reshape", "transpose")
_GRADIENTS = ("grad", "value_and_grad")  # for `argnums` and `weights`
BUILDERS = (tuple, intrinsics.frozen_list, prim.make_tuple, prim.make_record)


def _calls(node: Node | FuncGraph, callee: Any) -> TypeGuard[CNode]:
    return isinstance(node, CNode) and node.callee is callee


def makes_tuple(node: Node) -> TypeGuard[CNode]:
    return _calls(node, tuple) or _calls(node, intrinsics.frozen_list)


def is_frozen(node: Node) -> bool:
    """Whether the program has a list where this node has a tuple."""
    while _calls(node, prim.add) or _calls(node, prim.multiply):
        node = node.inputs[2 if _is_of_ranks(node.inputs[1]) else 1]
    return _calls(node, intrinsics.frozen_list) or _calls(node, intrinsics.with_item)


def holds_frozen(node: Node) -> TypeGuard[CNode]:
    if not isinstance(node, CNode):
        return False
    is_built = any(node.callee is builder for builder in BUILDERS)
    return is_frozen(node) or (is_built and any(map(holds_frozen, node.operands)))


def _constant(node: Node) -> Any:
    return node.value if isinstance(node, ValueNode) else None


def _is_literal_int(node: Node) -> bool:
    return type(_constant(node.inputs[1] if _calls(node, prim.negative) else node)) is int


def _is_attribute(node: Node, name: str) -> bool:
    return _calls(node, getattr) and _constant(node.inputs[-1]) == name


def takes_sequences(call: CNode) -> bool:
    head, callee = call.inputs[0], call.callee
    if callee is operator.getitem:
        return any(_constant(call.inputs[1]) is joiner for joiner in (np.r_, np.c_))
    if _calls(head, getattr):
        owner, name = map(_constant, head.operands[:2])
        return name != "at" if isinstance(owner, np.ufunc) else name in _ARRAY_ONLY_METHODS
    if isinstance(callee, types.FunctionType) and callee.__name__ in _GRADIENTS:
        return callee in RECOGNISED
    rule = library.rule_for(callee)
    if rule is None or rule.changes_lists:
        return False
    return rule.stands_alone or isinstance(callee, np.ufunc) or callee in (np.dtype, np.frombuffer)


def _is_display(node: Node) -> bool:
    return (
        _calls(node, list) and len(node.operands) == 1 and _calls(node.inputs[1], prim.make_tuple)
    )


def freeze_displays(call: CNode, manager: Manager) -> None:
    """Those that are written out in the call, however deep."""
    pending = [call]
    for node in pending:
        for position, item in enumerate(node.inputs):
            if not isinstance(item, CNode) or manager.users(item) != [node]:
                continue
            if _is_display(item):
                item.inputs[0] = ValueNode(intrinsics.frozen_list)
            if position and any(item.callee is builder for builder in BUILDERS):
                pending.append(item)


def _is_shape(node: Node) -> bool:
    """`x.shape`, a part of it, or a display that spreads such."""
    if _calls(node, operator.getitem) or (makes_tuple(node) and node.operands):
        return _is_shape(node.inputs[1])
    if _calls(node, intrinsics.join_tuples):
        return all(_is_shape(part) or _calls(part, prim.make_tuple) for part in node.operands)
    return _is_attribute(node, "shape")


def _is_of_ranks(node: Node) -> bool:
    """An integer that follows from ranks alone, such as `x.ndim - 1`, or a `range` of such."""
    if any(_calls(node, callee) for callee in (range, prim.add, prim.subtract)):
        assert isinstance(node, CNode)
        rest = [operand for operand in node.operands if not _is_literal_int(operand)]
        return bool(rest) and all(map(_is_of_ranks, reversed(rest)))  # a long sum leans to the left
    return _is_attribute(node, "ndim") or (_calls(node, len) and _is_shape(node.inputs[-1]))


def _makers(node: Node, manager: Manager) -> list[CNode]:
    """The calls of `list` that a list is made from, if its length follows from ranks alone."""
    if _calls(node, list) and len(node.operands) == 1:
        items = node.inputs[1]
        return [node] if _is_display(node) or _is_shape(items) or _is_of_ranks(items) else []
    if _calls(node, prim.multiply) and any(map(_is_of_ranks, node.operands)):
        parts = [x for x in node.operands if not _is_of_ranks(x)]
    elif _calls(node, prim.add):
        parts = node.operands
    else:
        return []
    found = [_makers(x, manager) if manager.users(x) == [node] else [] for x in parts]
    return [maker for makers in found for maker in makers] if all(found) else []


def _wants_a_tuple(user: CNode | FuncGraph, manager: Manager) -> bool:
    if _calls(user, prim.make_record) and _constant(user.inputs[1]) == Kind.KEYWORD:
        return all(_wants_a_tuple(call, manager) for call in manager.users(user))
    return isinstance(user, CNode) and (makes_tuple(user) or takes_sequences(user))


def freeze_named_list(node: CNode, manager: Manager) -> None:
    """A shape, axes or a key that is built up first. Each store to it then makes a new tuple."""
    users = manager.users(node)
    takers = [user for user in users if _wants_a_tuple(user, manager)]
    if not takers or not (makers := _makers(node, manager)):
        return
    stores = [u for u in users if _calls(u, operator.setitem) and node not in u.inputs[2:]]
    items = [u for u in users if _calls(u, operator.getitem) and _is_literal_int(u.inputs[2])]
    if {*takers, *stores, *items, *(u for u in users if _calls(u, len))} != set(users):
        return
    # A plain display may hold data, whose places are not known while compiling.
    if stores and (_is_display(node) or not set(users) <= set(node.graph.order)):
        return
    for maker in makers:
        maker.inputs[0] = ValueNode(intrinsics.frozen_list)
    latest = node
    for user in node.graph.order if stores else ():
        user.inputs[:] = [latest if item is node else item for item in user.inputs]
        if user in stores:
            user.inputs[0], latest = ValueNode(intrinsics.with_item), user
