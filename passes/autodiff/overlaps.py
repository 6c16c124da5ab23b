"""Checks at run time what the analysis assumes: what comes from outside and gets a value that
depends on the input is not also reached by another way."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from anfjit.ir import prim
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.types.abstract import INT, Array, Container
from anfjit.ir.types.lattice import family
from anfjit.passes.analysis.leaves import Group, Mark, content_types
from anfjit.passes.autodiff.activity import Activity
from anfjit.passes.specialize.writer import Writer

_SHARED = ValueError(
    "cannot differentiate this call: the function changes an argument or a global that may share "
    "memory with another"
)


def check_overlaps(w: Writer, activity: Activity) -> list[Node]:
    """Returns the nodes that fail."""
    copied = {
        leaf.group
        for node in activity.nodes
        if node.callee is prim.track
        for operand in node.operands
        for leaf in activity[operand].values()
    }
    groups = {g: kind for g, kind in activity.outside_groups.items() if g not in copied}
    checks: list[Node] = []

    def check(value: Node, rivals: set[Group]) -> None:
        """It meets itself once."""
        count = w.emit(prim.full, INT.dtype.type(0), ())
        test = prim.may_overlap if isinstance(value.type, Array) else prim.same_object

        def compare(other: Node) -> None:
            w.emit(prim.store, count, w.add([w.emit(prim.load, count), w.emit(test, value, other)]))

        _each(w, activity, rivals, compare)
        is_shared = w.emit(prim.as_python, w.emit(prim.greater, w.emit(prim.load, count), 1), bool)
        w.when(is_shared, lambda: w.fail(_SHARED))
        checks.append(w.graph.order[-1])

    for group, kind in groups.items():
        if group.writers and not activity.varied.isdisjoint(group.with_contents()):
            rivals = {other for other, own in groups.items() if _could_coincide(kind, own)}
            if len(rivals) > 1 or len(group.origins) > 1 or Mark.STORED in group.marks:
                _each(w, activity, {group}, lambda value: check(value, rivals))  # noqa: B023
    return checks


def _could_coincide(a: Any, b: Any) -> bool:
    if isinstance(a, Array) and isinstance(b, Array):
        return a.dtype.kind in "fc" and b.dtype.kind in "fc"
    return family(a) == family(b)


def _each(w: Writer, activity: Activity, wanted: set[Group], then: Callable[[Node], None]) -> None:
    """Write `then(value)` for each array or container from outside in one of the groups."""

    def leads_there(group: Group, kind: Any) -> bool:
        inside = content_types(kind).items() if isinstance(kind, Container) else ()
        return group in wanted or any(leads_there(group.content(p), own) for p, own in inside)

    def enter(holder: Node, path: Any, group: Group) -> None:
        w.within(holder, path, lambda value: visit(value, group))

    def visit(value: Node, group: Group) -> Node:
        kind = value.type
        if group in wanted:
            then(value)
        for path, own in content_types(kind).items() if isinstance(kind, Container) else ():
            if leads_there(content := group.content(path), own):
                w.for_held(value, path[0], lambda held: enter(held, path[1:], content))  # noqa: B023
        return ValueNode(None)

    for node in activity.outside:
        for path, leaf in activity[node].items():
            if leads_there(leaf.group, leaf.type):
                enter(node, path, leaf.group)
