"""Patterns of nodes: `(primitive, *patterns)`, a number, or `X` for any node."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from anfjit.ir.errors import VerifyError
from anfjit.ir.graph import CNode, FuncGraph, Node, as_node
from anfjit.ir.primitive import Primitive
from anfjit.ir.types.abstract import Const, has_memory, scalar_of
from anfjit.ir.types.lattice import is_subtype
from anfjit.passes.analysis.alias import Aliases
from anfjit.passes.analysis.cache import analysis
from anfjit.passes.optimize.rewriting import functions_of, rewrite

X = object()
_MAX_REWRITES = 100  # of one node


def match(pattern: Any, node: Node, matched: list[Node]) -> bool:
    if pattern is X:
        matched.append(node)
        return True
    if not isinstance(pattern, tuple):
        if not isinstance(node.type, Const) or (scalar := scalar_of(node.type)) is None:
            return False
        value = node.type.value
        is_same = scalar.dtype.kind != "c" and value == pattern
        return is_same and math.copysign(1, value) == math.copysign(1, pattern)
    return (
        isinstance(node, CNode)
        and node.callee is pattern[0]
        and len(node.inputs) == len(pattern)
        and all(match(p, item, matched) for p, item in zip(pattern[1:], node.operands))
    )


def apply_rule(top: FuncGraph, patterns: Sequence[Any], rule: Callable[..., Any]) -> None:
    """A user's rule, which knows of values alone. It is kept away from memory that changes."""
    from anfjit.ir.retyping import infer

    aliases = analysis(Aliases, top)
    generations: dict[Node, int] = {}

    def is_steady(pattern: Any, node: Node) -> bool:
        if node not in generations and not aliases.roots(node).isdisjoint(aliases.written):
            return False
        inner = zip(pattern[1:], node.operands) if isinstance(pattern, tuple) else ()  # type: ignore[attr-defined]
        return all(is_steady(*pair) for pair in inner)

    def build(plan: Any, old: CNode, made: list[CNode]) -> Node:
        if not (isinstance(plan, tuple) and plan and isinstance(plan[0], Primitive)):
            return as_node(plan)
        node = CNode(old.graph, [build(part, old, made) for part in plan], span=old.span)
        node.abstract, generations[node] = infer(node), generations.get(old, 0) + 1
        if generations[node] > _MAX_REWRITES:
            raise VerifyError(f"the rule rewrites {old!r} over and over", old)
        made.append(node)
        return node

    def offer(node: CNode) -> tuple[list[CNode], Node] | None:
        for pattern in patterns:
            matched: list[Node] = []
            made: list[CNode] = []
            if not match(pattern, node, matched) or not is_steady(pattern, node):
                continue
            if (plan := rule(node, *matched)) is None:
                continue
            new = build(plan, node, made)
            if new.abstract is None or not is_subtype(new.type, node.type):
                problem = f"the rule gives {new.abstract} for {node!r}, which is {node.type}"
                raise VerifyError(problem, node)
            if made or not has_memory(node.type) or node in generations or aliases.is_value(node):
                return made, new
        return None

    for function in functions_of(top):
        rewrite(function, offer)
