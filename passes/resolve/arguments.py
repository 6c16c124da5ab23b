"""Matches the arguments of a call with a function's parameters."""

from __future__ import annotations

import inspect
from collections.abc import Callable

from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.types.abstract import has_memory
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.values import External, Held, abstract_of


def bind_arguments(
    signature: inspect.Signature,
    positional: list[Node],
    keywords: dict[str, Node],
    record: Callable[..., Node],
) -> list[Node]:
    """One node per parameter. Raises TypeError where Python would."""
    given = signature.bind(*positional, **keywords).arguments
    nodes = []
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            nodes.append(record(Kind.TUPLE, None, *given.get(name, ())))
        elif parameter.kind is parameter.VAR_KEYWORD:
            named = given.get(name, {})
            nodes.append(record(Kind.OPTIONS, tuple(named), *named.values()))
        else:
            nodes.append(given[name] if name in given else default_node(parameter.default))
    return nodes


def default_node(value: object) -> Node:
    """A default argument. A mutable one is shared between calls, so it is read at run time."""
    abstract = abstract_of(value)
    if has_memory(abstract) and type(value) is not int:
        return ValueNode(External("default", Held(value), abstract))
    return ValueNode(value)
