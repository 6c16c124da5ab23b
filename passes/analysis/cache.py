"""Keeps the result of an analysis until a pass changes the graph.

Passes edit nodes freely, so a change is found by comparing them, which is cheaper than analysing.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from anfjit.ir.graph import FuncGraph, all_graphs

T = TypeVar("T")

# For the graph that was last asked about: its state then, and the results by analysis.
_kept: contextvars.ContextVar[list[Any]] = contextvars.ContextVar("analyses")
_by_type: list[Any] = []


def cached_by_type(function: Callable[..., T]) -> Callable[..., T]:
    """Until the compilation ends: a type may hold a cell, and with it all its weights."""
    _by_type.append(cached := functools.lru_cache(maxsize=4096)(function))
    return cached


@contextlib.contextmanager
def keeping_analyses() -> Iterator[None]:
    """Outside this nothing is kept, so no graph outlives its compilation."""
    token = _kept.set([None, {}])
    try:
        yield
    finally:
        _kept.reset(token)
        for cached in _by_type:
            cached.cache_clear()


def analysis(make: Callable[[FuncGraph], T], top: FuncGraph) -> T:
    """`make(top)`, which may not depend on the order of the nodes within a graph."""
    if (kept := _kept.get(None)) is None:
        return make(top)
    if (state := _state(top)) != kept[0]:
        kept[:] = state, {}
    results = kept[1]
    if make not in results:
        results[make] = make(top)
    return results[make]  # type: ignore[no-any-return]


def _state(top: FuncGraph) -> dict[object, Any]:
    state: dict[object, Any] = {None: top}
    for graph in all_graphs(top):
        state[graph] = graph.output, *graph.parameters, *(x.abstract for x in graph.parameters)
        state.update({node: (graph, node.abstract, *node.inputs) for node in graph.order})
    return state
