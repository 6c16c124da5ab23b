"""What an exception does on its way out of a generator, or of an adapter such as `filter`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from anfjit.ir import prim
from anfjit.ir.errors import LeavesNativeRange
from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode
from anfjit.ir.types.abstract import NEVER, NONE, Const, Tuple, members_of
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import S
from anfjit.passes.library.registry import macro
from anfjit.passes.parse import intrinsics
from anfjit.passes.parse.generators import RUNNING

ADAPTER = "adapter"  # the label of a generator that stands for an iterator written in C
HANDLERS = ("handlers",)  # the key of a site that is set if the user's code catches anything
_REENTERS = ("reenters",)  # and of one that is set if a generator's body may resume its own code


class _Resuming(list[Any]):
    """The code of the user's generators that are under way."""


@macro(intrinsics.generator)
def _generator(s: S, resume: Node, current: Node) -> Node:
    return s.record(Kind.GENERATOR, ADAPTER if s.in_library else None, resume, current)


@macro(intrinsics.check_resumable)
def _check_resumable(s: S, state: Node) -> Node:
    """One that is still running has either raised, or is asked for an item by its own body."""
    may_reenter = not s.in_library and s.site(*_REENTERS).item != NEVER
    if not (may_reenter or (s.in_library and s.can_redo)):
        return ValueNode(None)
    if s.site(*HANDLERS).item == NEVER:
        return s.call(_refuse_reentry, state) if may_reenter else ValueNode(None)
    return s.call(_leave_if_running, state) if s.can_redo else ValueNode(None)


def _refuse_reentry(state: int) -> None:
    if state == RUNNING:
        raise ValueError("generator already executing")


def _leave_if_running(state: int) -> None:
    """A generator ends at an exception, but most adapters go on."""
    if state == RUNNING:
        raise LeavesNativeRange("an iterator is used again after it has raised")


@macro()
def advance(s: S, generator: Node) -> Node:
    """Run on to the next item, and say whether there is one."""
    resume, under_way = s.item(generator, 0), s.state(_Resuming)
    if getattr(generator.type, "label", None) == ADAPTER:
        handler = _leave_at_stop if s.can_redo else _end_adapter
        return catching_stops(s, lambda: s.call(resume), handler)
    if (code := getattr(resume.type, "label", None)) in under_way:
        s.site(*_REENTERS).item = NONE
    under_way.append(code)
    try:
        return catching_stops(s, lambda: s.call(resume), stop_is_an_error)
    finally:
        under_way.pop()


def _leave_at_stop(error: Any) -> bool:
    """Adapters differ on whether they resume after a StopIteration, so Python redoes the call."""
    if not isinstance(error, StopIteration):
        raise error
    raise LeavesNativeRange("a function has ended an iterator")


def _end_adapter(error: Any) -> bool:
    if not isinstance(error, StopIteration):
        raise error
    return False


def stop_is_an_error(error: Any) -> bool:
    if not isinstance(error, StopIteration):
        raise error
    raise RuntimeError("generator raised StopIteration")


def catching_stops(s: S, run: Callable[[], Node], handler: Callable[[Any], bool]) -> Node:
    """`run()`, inside a `try` only if an earlier round saw that it may raise `StopIteration`."""
    site, graph, first = s.site("stops", *s.path), s.graph, len(s.graph.order)
    if site.item != NEVER:
        return s.try_except(run, lambda error: s.call(handler, error))
    try:
        return run()
    finally:
        if _may_stop(graph.order[first:]):
            site.item = NONE


def _may_stop(nodes: list[CNode]) -> bool:
    seen: set[FuncGraph] = set()
    for node in nodes:
        if node.callee is not prim.make_record:  # that of a `switch` holds untyped regions
            nodes += [x for inner in node.graphs if inner not in seen for x in inner.order]
            seen.update(node.graphs)
    return any(map(_raises_stop, nodes))


def _raises_stop(node: CNode) -> bool:
    raised = members_of(node.operands[0].type) if node.callee is prim.raise_ else ()
    return any(
        issubclass(kind.label, StopIteration)
        if isinstance(kind, Tuple)
        else isinstance(kind, Const) and isinstance(kind.value, StopIteration)
        for kind in raised
    )
