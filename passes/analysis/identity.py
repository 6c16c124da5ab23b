"""Finds the views that need an identity: Python may get them twice, or `is` asks about them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from anfjit.ir import prim
from anfjit.ir.graph import CNode, FuncGraph, Node, all_nodes
from anfjit.ir.primitive import Primitive, Result
from anfjit.ir.types.abstract import OUTSIDE, Abstract, Array, Container, parts_of
from anfjit.passes.analysis.alias import Aliases


class _Objects(Aliases):
    """A view is a root of its own."""

    def _results(self, node: CNode) -> Iterator[Any]:
        return iter([frozenset({node})]) if node.traits.is_view else super()._results(node)


def maker_of(value: Node) -> Primitive | None:
    """The primitive that makes a value as a new object, perhaps inside a library function."""
    if not isinstance(value, CNode) or value.regions:
        return None
    if isinstance(callee := value.callee, FuncGraph):
        return maker_of(callee.output) if callee.is_library else None
    is_new = callee.is_view or (callee.result is Result.FRESH and callee.first_item is None)
    return callee if is_new else None


def views_handed_out(top: FuncGraph) -> frozenset[Any]:
    result = parts_of(top.output.type)
    stores = (node.operands for node in all_nodes(top) if node.traits.keeps)
    holders = [x[0].type for x in stores if any(_count_arrays(value.type) for value in x[1:])]
    is_held = any(OUTSIDE in getattr(kind, "sites", ()) for kind in holders) or (
        bool(holders) and any(isinstance(part, Container) for part in result)
    )
    asked = [x for node in all_nodes(top) if node.callee is prim.identities for x in node.operands]
    if not is_held and not asked and _count_arrays(top.output.type) < 2:
        return frozenset()
    objects = _Objects(top)
    roots = objects.escaping if is_held else objects.roots(top.output)
    roots = roots.union(*map(objects.roots, asked))
    return frozenset(root for root in roots if isinstance(root, CNode) and root.traits.is_view)


def _count_arrays(abstract: Abstract) -> int:
    return sum(isinstance(part, Array) for part in parts_of(abstract))
