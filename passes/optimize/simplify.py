"""Algebraic rules that keep every bit, for NaN, infinity and signed zero too."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from anfjit.ir import prim
from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode, as_node
from anfjit.ir.prim.elementwise import element_type
from anfjit.ir.primitive import Primitive
from anfjit.ir.types.abstract import Array, Const, has_memory
from anfjit.ir.types.values import known_value
from anfjit.passes.analysis.alias import Aliases
from anfjit.passes.analysis.cache import analysis
from anfjit.passes.optimize.patterns import X, match
from anfjit.passes.optimize.rewriting import functions_of, rewrite

# A rule gets the node and what each X matched. It returns a node, (primitive, *operands) for a new
# one, or None to decline.
_RULES: dict[Primitive, list[tuple[tuple[Any, ...], Callable[..., Any]]]] = {}


def rule(*patterns: tuple[Any, ...]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        for pattern in patterns:
            _RULES.setdefault(pattern[0], []).append((pattern, function))
        return function

    return register


def _kind(node: Node) -> str:
    return element_type(node.type).dtype.kind


@rule((prim.negative, (prim.negative, X)), (prim.invert, (prim.invert, X)))
@rule((prim.not_, (prim.not_, X)))
def double_negation(node: CNode, x: Node) -> Node:
    return x


@rule((prim.multiply, X, 1), (prim.multiply, 1, X), (prim.divide, X, 1), (prim.subtract, X, 0))
def neutral_operand(node: CNode, x: Node) -> Node | None:
    return None if _kind(node) == "c" else x  # a complex product makes NaN of an infinite part


@rule((prim.add, X, 0), (prim.add, 0, X))
def integer_plus_zero(node: CNode, x: Node) -> Node | None:
    return x if _kind(node) in "iu" else None  # -0.0 + 0 is 0.0


@rule((prim.astype, X, X), (prim.as_element, X, X))
def cast_to_own_type(node: CNode, x: Node, dtype: Node) -> Node:
    return x


@rule((prim.divide, X, X))
def divide_by_power_of_two(node: CNode, x: Node, divisor: Node) -> tuple[Any, ...] | None:
    value = divisor.type.value if isinstance(divisor.type, Const) else None
    if type(value) not in (int, float) or _kind(x) != "f" or not 2**-60 < abs(value) < 2**60:  # type: ignore[arg-type]
        return None
    return (prim.multiply, x, 1 / value) if abs(math.frexp(value)[0]) == 0.5 else None  # type: ignore[arg-type,operator]


@rule(*((own, (own, X, X), X) for own in prim.BY_NAME.values() if own.compose))
def two_in_a_row(node: CNode, x: Node, first: Node, second: Node) -> tuple[Any, ...]:
    return node.callee, x, node.callee.compose(known_value(first.type), known_value(second.type))


@rule((prim.assign, X, X))
def assign_to_itself(node: CNode, target: Node, source: Node) -> Node | None:
    """`a[i:j] += b` ends by assigning the updated view to the same view."""
    writeable = isinstance(target.type, Array) and target.type.writeable
    return ValueNode(None) if target is source and writeable else None


def simplify(top: FuncGraph) -> None:
    aliases = analysis(Aliases, top)

    def apply(node: CNode) -> tuple[list[CNode], Node] | None:
        for pattern, function in _RULES.get(node.callee, ()):
            matched: list[Node] = []
            found = function(node, *matched) if match(pattern, node, matched) else None
            if isinstance(found, tuple):
                node.inputs = [as_node(item) for item in found]
            elif found is not None and found.type == node.type:
                # A new array may give way to its operand only if nothing could tell them apart.
                unchanging = aliases.roots(found).isdisjoint(aliases.written)
                if not has_memory(node.type) or (unchanging and aliases.is_value(node)):
                    return [], found
        return None

    for function in functions_of(top):
        rewrite(function, apply)
