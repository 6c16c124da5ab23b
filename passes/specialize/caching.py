"""Calls of the user's functions that `functools.lru_cache` has wrapped.

Python's own cache cannot be read from compiled code, so each call from Python starts with an empty
one. That is only as good if the function has no effects and reads nothing that can change.
"""

from __future__ import annotations

import types
from typing import Any

from anfjit.ir.errors import CompileError
from anfjit.ir.graph import FuncGraph, Node, ValueNode, all_constants, all_nodes
from anfjit.ir.types.abstract import Array, Container, Object, Tuple, has_memory, parts_of
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.values import External
from anfjit.passes.library.python.functional import call_cached
from anfjit.passes.specialize.functions import Instances
from anfjit.passes.specialize.interpreter import Interpreter


class _Caches(dict[Any, Node]):
    """The table of each wrapper."""


def call(s: Interpreter, wrapper: Any, positional: list[Node], keywords: dict[str, Node]) -> Node:
    s.refuse_if_shared(wrapper)
    if not isinstance(wrapper.__wrapped__, types.FunctionType):
        raise CompileError("cannot compile a cache around what is not a plain function")
    caches = s.state(_Caches)
    if wrapper not in caches:
        site = s.site("cache", wrapper)
        kind = Container(Kind.DICT, s.heap.assumed_items[site], frozenset({site}))
        caches[wrapper] = ValueNode(External("cache", dict, kind))
    typed = wrapper.cache_parameters()["typed"]
    options = caches[wrapper], wrapper.__wrapped__, None, typed
    return s.call(
        call_cached,
        *options,
        s.pack(*positional),
        s.record(Kind.OPTIONS, tuple(keywords), *keywords.values()),
    )


def impure(s: Interpreter) -> dict[object, CompileError]:
    """The wrappers that must be left to Python, and why."""
    caches = s.state(_Caches)
    tables = {getattr(table, "value", None) for table in caches.values()}
    found: dict[object, CompileError] = {}
    for wrapper in caches:
        source = s.bindings.graphs.get(wrapper.__wrapped__)
        graphs = (
            instance.graph
            for instance in s.state(Instances).by_key.values()
            if instance.source is source
        )
        for graph in (graph for graph in graphs if not _is_pure(graph, tables)):
            reason = "that calls Python, or uses or returns data that can change"
            found[wrapper] = CompileError(f"cannot compile a cached function {reason}", graph.span)
    return found


def _is_pure(graph: FuncGraph, tables: set[Any]) -> bool:
    outside = (value for value in all_constants(graph) if type(value) is External)
    parts = parts_of(graph.output.type)
    strings = sum(
        isinstance(part, Tuple) and part.kind == Kind.STR for part in parts
    )  # an array each
    return (
        sum(isinstance(part, Array | Container | Object) for part in parts) == strings
        and not any(getattr(node.callee, "opaque", False) for node in all_nodes(graph))
        and not any(has_memory(value.abstract) and value not in tables for value in outside)
    )
