"""Writes the marked function that the `autodiff` pass transforms."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from anfjit.ir import prim
from anfjit.ir.errors import DerivativeError
from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode
from anfjit.ir.prim.elementwise import element_type
from anfjit.ir.source import Span
from anfjit.ir.types.abstract import Array, Const, Tuple, members_of, scalar_of
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.values import known_value
from anfjit.passes.library.interface import Global
from anfjit.passes.library.meta import S, name_of
from anfjit.passes.library.registry import macro

NO_RULE_HINT = "give it a rule with custom_vjp, or pass its operands through stop_gradient"


@dataclass(eq=False)
class Level:
    """One derivative that is being taken."""

    mode: str
    refusal: DerivativeError | None = None


@dataclass
class Derivatives(Global):
    levels: tuple[Level, ...] = ()  # those that are being taken, outermost first
    omits_rules: bool = False  # see `FuncGraph`


@dataclass
class Linearizing:
    """While a `@linearizes` rule is being applied."""

    changing: tuple[Node, ...] = ()  # the operands that depend on the input


@macro()
def is_changing(s: S, change: Node) -> Node:
    """A rule may leave out the terms of the other operands."""
    return ValueNode(change in s.state(Linearizing).changing)


class NeedsReverseMode(DerivativeError):
    """Forward mode met a function that has only a reverse rule."""


@macro(keeps_unions=True)
def differentiated(
    s: S, mode: Node, again: Node, budget: Node, function: Node, *given: Node
) -> Node:
    """`function(*given)`, under `prim.differentiate(mode, again, budget)`."""
    s.depend_on_place()
    level = Level(known_value(mode.type))
    graph, arguments = FuncGraph(f"{level.mode}_derivative"), []
    graph.span = s.span

    def passed(node: Node) -> Any:
        """Records go item by item, so that a number among them can still be made static."""
        if isinstance(node.type, Const):
            return node
        if isinstance(node.type, Tuple) and node.type.kind in (
            Kind.TUPLE,
            Kind.OPTIONS,
            Kind.PARTIAL,
        ):
            return node.type, [passed(item) for item in s.items(node)]
        arguments.append(node)
        return graph.add_parameter(None, node.type)

    def rebuilt(plan: Any) -> Node:
        if isinstance(plan, Node):
            return plan
        return s.record(plan[0].kind, plan[0].label, *map(rebuilt, plan[1]))

    def body(*_: Node) -> Node:
        s.emit(prim.differentiate, mode, again, budget)
        return s.call(*map(rebuilt, plans))

    plans = [passed(node) for node in (function, *given)]
    taken = s.state(Derivatives)
    outer, taken.levels = taken.levels, (*taken.levels, level)
    try:
        with s.blame.passing(arguments):
            result = s.fill(graph, body)
    finally:
        taken.levels = outer
    if level.refusal is not None:
        raise level.refusal
    return s.write(result, graph, *arguments)


@macro(keeps_unions=True)
def forward_if_possible(s: S, forward: Node, reverse: Node) -> Node:
    graph, written = s.graph, len(s.graph.order)
    try:
        return s.call(forward)
    except NeedsReverseMode:
        del graph.order[written:]
        return s.call(reverse)


@macro()
def check_input(s: S, leaf: Node) -> Node:
    if element_type(leaf.type).dtype.kind not in "fc":
        what = (
            f"an array of {leaf.type.dtype}" if isinstance(leaf.type, Array) else name_of(leaf.type)
        )
        raise DerivativeError(
            f"cannot differentiate with respect to {what}",
            hint="pass floats, such as 2.0 for 2, or name other arguments with argnums",
        )
    return leaf


@macro(keeps_unions=True)
def check_scalar_output(s: S, result: Node, has_aux: Node) -> Node:
    """The value. An integer is allowed beside floats, as in `total = 0` and then `total += x`."""
    span, value = _origin(result), result
    if known_value(has_aux.type):
        if not all(isinstance(m, Tuple) and len(m.items) == 2 for m in members_of(result.type)):
            raise DerivativeError("with has_aux=True the function must return a pair", span)
        value = s.call(prim.tuple_get, result, 0)
    kinds = set()
    for member in members_of(value.type):
        is_number = scalar_of(member) or (isinstance(member, Array) and not member.ndim)
        if not is_number:
            what = f"an array of type {member}" if isinstance(member, Array) else name_of(member)
            raise DerivativeError(
                f"a gradient needs a function that returns one real number, not {what}",
                span,
                "sum the result, or use jacobian, vjp or has_aux=True",
            )
        kinds.add(element_type(member).dtype.kind)
    if "c" in kinds or (kinds and "f" not in kinds and not isinstance(value, ValueNode)):
        what = "a complex number" if "c" in kinds else "an integer"
        raise DerivativeError(f"a gradient needs a function that returns a float, not {what}", span)
    return value


def _origin(node: Node) -> Span | None:
    """The line of the user's function that computes its result."""
    callee = node.callee if isinstance(node, CNode) else None
    if not isinstance(callee, FuncGraph):
        return None
    return getattr(callee.output, "span", None) or callee.span
