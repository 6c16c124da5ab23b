"""What an exception does on its way out of a generator, or of an adapter such as `filter`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from anfjit.ir import prim
from anfjit.ir.errors import LeavesNativeRange
from anfjit.ir.graph import CNode, Node, ValueNode, all_nodes
from anfjit.ir.types.abstract import NEVER, NONE, OBJECT, Const, Tuple, members_of
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.lattice import join
from anfjit.passes.library.meta import S
from anfjit.passes.library.registry import macro
from anfjit.passes.parse import intrinsics
from anfjit.passes.parse.generators import RUNNING

ADAPTER = "adapter"  # the label of a generator that stands for an iterator written in C
HANDLERS = ("handlers",)  # the key of a site that is set if the user's code catches anything


@macro(intrinsics.generator)
def _generator(s: S, resume: Node, current: Node) -> Node:
    return s.record(Kind.GENERATOR, ADAPTER if s.in_library else None, resume, current)


@macro(intrinsics.check_resumable)
def _check_resumable(s: S, state: Node) -> Node:
    """A generator ends at an exception, but most adapters go on."""
    is_doubtful = s.in_library and s.site(*HANDLERS).item != NEVER
    return s.call(_refuse_if_raised, state) if is_doubtful else ValueNode(None)


def _refuse_if_raised(state: int) -> None:
    if state == RUNNING:
        raise LeavesNativeRange("an iterator is used again after it has raised")


@macro()
def advance(s: S, generator: Node) -> Node:
    """Run on to the next item, and say whether there is one."""
    handler = stop_is_an_error
    if getattr(generator.type, "label", None) == ADAPTER:
        handler = _leave_at_stop if s.can_redo else _end_adapter
    return catching_stops(s, lambda: s.call(s.item(generator, 0)), handler)


def _leave_at_stop(error: Any) -> bool:
    """Each adapter around this one has its own idea of whether the end is for good."""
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
        tried = s.region("try", run)
        caught = s.region("except", lambda error: s.call(handler, error), [("error", OBJECT)])
        return s.write(join(tried.output.type, caught.output.type), prim.try_except, tried, caught)
    try:
        return run()
    finally:
        # The record of a `switch` holds regions that have no types.
        written = [node for node in graph.order[first:] if node.callee is not prim.make_record]
        inner = (x for node in written for own in node.graphs for x in all_nodes(own))
        if any(map(_raises_stop, (*written, *inner))):
            site.item = NONE


def _raises_stop(node: CNode) -> bool:
    raised = members_of(node.operands[0].type) if node.callee is prim.raise_ else ()
    return any(
        issubclass(kind.label, StopIteration)
        if isinstance(kind, Tuple)
        else isinstance(kind, Const) and isinstance(kind.value, StopIteration)
        for kind in raised
    )
