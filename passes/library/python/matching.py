"""How Python's containers compare their items: by identity first, and then by `==`."""

from __future__ import annotations

from typing import Any

from anfjit.ir.errors import LeavesNativeRange
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import S, kind
from anfjit.passes.library.python import instances
from anfjit.passes.library.registry import macro


@macro()
def _has_own_equality(s: S, item: Node) -> Node:
    return ValueNode(instances.special(s, item, "__eq__") is not None)


def matches(a: Any, b: Any) -> bool:
    if kind(a) == kind(b) == Kind.INSTANCE and _has_own_equality(a) and a is b:
        return True
    if kind(a) == kind(b) == Kind.ARRAY and a.size != 1 and a.shape == b.shape:
        if ((a == b) | (a != a)).all():
            raise LeavesNativeRange("two arrays in containers may be one and the same")
    return bool(a == b)
