"""Traces a value that stands in the way of compiling back to a parameter, a global or a call."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from anfjit.ir import prim
from anfjit.ir.abi.python_calls import site_of
from anfjit.ir.errors import CompileError
from anfjit.ir.graph import CNode, Node, Parameter, ValueNode, dependencies
from anfjit.ir.source import Span
from anfjit.ir.types import opaque
from anfjit.ir.types.abstract import BOOL, NONE, OBJECT, Const, Site, has_memory, parts_of
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.typed_dicts import is_typed_dict
from anfjit.ir.types.values import External

_HINT = "take the numbers or arrays out of it first and pass those in"


class Blame:
    def __init__(self) -> None:
        self._frames: list[list[Node]] = []  # the arguments of the calls under way
        self.short_loops: dict[Node, Site] = {}  # by index; setting the item asks for unrolling

    @contextmanager
    def passing(self, arguments: list[Node]) -> Iterator[None]:
        """Around a call. What the callee wants to be constant is restated in the caller's terms."""
        self._frames.append(arguments)
        try:
            yield
        except CompileError as error:
            wanted = _arguments_for(error.wants_constant, arguments)
            error.wants_constant = self.deciding_parameters(wanted)
            raise
        finally:
            self._frames.pop()

    def deciding_parameters(self, nodes: list[Node]) -> frozenset[object]:
        """The function's parameters from which `nodes` are computed, if they come from no more.

        If they come from the index of a short loop, the next round unrolls that loop.
        """
        found, pending = set(nodes), list(nodes)
        for node in pending:
            if has_memory(node.type) and getattr(node.type, "kind", None) not in (
                Kind.STR,
                Kind.TEXT,
            ):
                return frozenset()
            if isinstance(node, Parameter) and node.graph.is_region:
                if node in self.short_loops:
                    self.short_loops[node].item = NONE
                return frozenset()
            fresh = set(dependencies(node)) - found if isinstance(node, CNode) else set()
            found |= fresh
            pending += fresh
        return frozenset(node for node in found if isinstance(node, Parameter))

    def can_be_constant(self, node: Node) -> bool:
        """Whether it would be one if some parameters of the top function were static."""
        nodes = [node]
        for arguments in reversed(self._frames):
            nodes = _arguments_for(self.deciding_parameters(nodes), arguments)
        return bool(self.deciding_parameters(nodes))

    def flags_behind(self, test: Node) -> frozenset[object]:
        """The function's parameters that a test depends on, and that are `bool`s of the top one."""
        return frozenset(filter(self._is_flag, _ancestors(test)))

    def _is_flag(self, node: Node) -> bool:
        if not isinstance(node, Parameter) or node.graph.is_region:
            return False
        parameters = frozenset[Any]({node})
        for arguments in reversed(self._frames):
            parameters = self.deciding_parameters(_arguments_for(parameters, arguments))
        return bool(parameters) and all(own.type == BOOL for own in parameters)

    def unroll_loops_behind(self, node: Node) -> bool:
        """Have the next round unroll the short loops whose indices a value comes from, if any."""
        sites = [self.short_loops[index] for index in _ancestors(node) if index in self.short_loops]
        for site in sites:
            site.item = NONE
        return bool(sites)

    def trace(self, error: CompileError, span: Span | None, operands: list[Node]) -> None:
        """Name the origin of the opaque operand of a call at `span`."""
        if error.origin is not None or error.culprit is not None:
            return
        if error.span not in (None, span):  # the cause lies within a function that was called
            return
        suspects = [node for node in operands if node.type == OBJECT]
        if not suspects and opaque.UNNAMED in error.reason:
            suspects = [node for node in operands if _holds_object(node)]
        if not suspects or (opaque.UNNAMED not in error.reason and error.hint is not None):
            return
        error.hint = error.hint or _HINT
        node: Node | None = suspects[0]
        steps, frames = "", list(self._frames)
        while node is not None:
            if isinstance(node, ValueNode):
                if isinstance(external := node.value, External):
                    opaque.name_culprit(error, external.read(), external.key, "global", steps)
                return
            if isinstance(node, CNode) and (site := site_of(node)):
                error.origin = f"it comes from `{site.name}` at {site.span}"
                return
            if isinstance(node, CNode):
                steps = _step(node) + steps
                node = _source(node)
            elif isinstance(node, Parameter) and not node.graph.is_region:
                position = node.graph.parameters.index(node)
                if not frames:
                    error.culprit = position, steps
                    return
                node = next(iter(frames.pop()[position:]), None)
            else:
                return


def _ancestors(node: Node) -> set[Node]:
    found, pending = {node}, [node]
    for own in pending:
        fresh = set(dependencies(own)) - found if isinstance(own, CNode) else set()
        found |= fresh
        pending += fresh
    return found


def _arguments_for(parameters: frozenset[Any], arguments: list[Node]) -> list[Node]:
    return [arguments[own.graph.parameters.index(own)] for own in parameters]


def _holds_object(node: Node) -> bool:
    return OBJECT in parts_of(node.type)


def _step(node: CNode) -> str:
    key = node.operands[1].type if len(node.operands) == 2 else None
    if not isinstance(key, Const):
        return ""
    if node.callee is prim.field_get and not is_typed_dict(node.operands[0].type):
        return f".{key.value}"
    is_item = node.callee in (prim.tuple_get, prim.list_get, prim.field_get)
    return f"[{key.value!r}]" if is_item else ""


def _source(node: CNode) -> Node | None:
    """The one value that its object can have come from."""
    sources = [x for x in dict.fromkeys(dependencies(node)) if _holds_object(x)]
    if not sources:
        sources = [x for x in node.operands if _holds_object(x)]
    return sources[0] if len(sources) == 1 else None
