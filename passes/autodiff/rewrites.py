"""Before a function is differentiated: applies the library's rules, and refuses what has none."""

from __future__ import annotations

import operator
from functools import partial
from itertools import compress
from typing import Any

from anfjit.ir import prim
from anfjit.ir.abi.python_calls import called, site_of
from anfjit.ir.errors import DerivativeError
from anfjit.ir.graph import CNode, FuncGraph, Node, all_nodes
from anfjit.ir.prim.elementwise import Elementwise, element_type
from anfjit.ir.types.abstract import NONE, OBJECT, Array, Container, Tuple
from anfjit.ir.types.kinds import Kind
from anfjit.passes import library
from anfjit.passes.analysis.leaves import is_inexact
from anfjit.passes.analysis.seeds import seeds, takes_entropy
from anfjit.passes.autodiff.activity import Activity, is_opaque
from anfjit.passes.library.autodiff.levels import NO_RULE_HINT, Linearizing
from anfjit.passes.library.registry import AT_SECOND_ORDER, DERIVATIVES, TRANSPOSED, owner_of
from anfjit.passes.optimize.rewriting import rewrite
from anfjit.passes.specialize.writer import Writer


def prepare_for_outer_derivative(top: FuncGraph) -> None:
    """Apply the library's `@at_second_order` replacements where this derivative needs them."""
    calls = (node for node in all_nodes(top) if is_opaque(node.callee))
    found = {node: AT_SECOND_ORDER.get(owner_of(node.callee.derivative)) for node in calls}
    if not any(found.values()):
        return
    w, activity = Writer(), Activity(top)

    def replace(node: CNode) -> tuple[list[CNode], Node] | None:
        if found.get(node) is None or not activity.is_active(node):
            return None
        w.span, scratch = node.span, FuncGraph()
        with w.writing(scratch):
            result = w.call(found[node], *node.operands)
        return scratch.order, result

    for function in [top, *activity.functions]:
        rewrite(function, replace)


def apply_rules(top: FuncGraph, essential: set[Node]) -> Activity:
    """A rule may itself use operations that have rules, so this goes on until none is left."""
    w = Writer()
    while True:
        activity = Activity(top)
        chosen = {node: rule for node in activity.nodes if (rule := _rule_for(node, activity))}
        if not chosen:
            return activity
        rules = {
            node: partial(_apply, w, node, rule, [*map(activity.is_active, node.operands)])
            for node, rule in chosen.items()
        }
        for function in [top, *activity.functions]:
            rewrite(function, lambda n: rules[n](essential) if n in rules else None)  # noqa: B023


def _rule_for(node: CNode, activity: Activity) -> Any:
    callee = node.callee
    rule = callee.derivative if is_opaque(callee) else DERIVATIVES.get(callee)
    if rule is None or not activity.is_active(node):
        return None
    has_partials = isinstance(callee, Elementwise) and callee.derivative is not None
    if has_partials and element_type(node.type).dtype.kind != "c":
        return None  # its own partial derivative holds for real numbers
    active = {position for position, x in enumerate(node.operands) if activity.is_active(x)}
    if (
        is_opaque(callee)
        and len(active) == 1
        and active <= TRANSPOSED.get(owner_of(rule), {}).keys()
    ):
        return None
    return None if active.issubset(node.traits.linear_in(node.operand_types)) else rule


def _apply(
    w: Writer, node: CNode, rule: Any, are_active: list[bool], essential: set[Node]
) -> tuple[list[CNode], Node]:
    def held(value: Node) -> Node:
        if isinstance(value.type, Tuple):
            return w.record(value.type.kind, value.type.label, *map(held, w.items(value)))
        return w.emit(prim.hold, value) if is_inexact(value.type) else value

    def joined(value: Node, change: Node) -> Node:
        if isinstance(value.type, Tuple):
            items = map(joined, w.items(value), w.items(change))
            return w.record(value.type.kind, value.type.label, *items)
        return held(value) if change.type == NONE else w.emit(prim.with_derivative, value, change)

    w.span, scratch = node.span, FuncGraph()
    w.state(Linearizing).changing = tuple(compress(node.operands, are_active))
    with w.writing(scratch):
        result = w.raw(node.type, *node.inputs)
        essential.add(result)
        operands = w.pack(*node.operands)
        found = joined(result, w.call(rule, held(result), held(operands), operands))
    return scratch.order, found


def check_differentiable(activity: Activity) -> None:
    blocked = [
        node
        for node, sources, targets in activity.obstacles
        if all(any(g.root in activity.active for g in side) for side in (sources, targets))
    ]
    if blocked:
        # Python may pass a number from call to call. The cause is the one that is given it.
        numbers = ((n, x) for n in blocked for x in n.operands if x.type != OBJECT)
        node = next((n for n, x in numbers if activity.is_active(x)), blocked[0])
        error = DerivativeError(f"cannot differentiate {_describe(node)}", node.span, NO_RULE_HINT)
        if site_of(node) and any(x.type == OBJECT for x in called(node)[1][1:]):
            error.hint = f"make each operand a float32 or float64 array first; or {NO_RULE_HINT}"
        raise error
    for node, group in activity.linked.values():
        if activity.holds_active(group):
            what = "an object that holds its own kind, such as a tree or a recursive generator"
            raise DerivativeError(f"cannot differentiate through {what}", node.span)
    for node in activity.nodes:
        callee = node.callee
        if (
            isinstance(callee, Elementwise)
            and callee.derivative is None
            and activity.is_active(node)
        ):
            if any(map(activity.is_active, node.operands)):
                raise DerivativeError(
                    f"cannot differentiate `{callee.name}`", node.span, NO_RULE_HINT
                )


def _describe(node: CNode) -> str:
    if node.callee is prim.py_call:
        function = called(node)[0]
        if (site := site_of(node)) and (function is None or function in vars(operator).values()):
            return f"`{site.name}`, which runs in Python"
        name = f" to `{library.describe(function)}`" if callable(function) else ""
        return f"a call{name} that runs in Python"
    return {
        prim.restride: "the bits of a float",
        prim.dict_set: "a float that is a key of a dict or set",
        prim.unbox: "a value that comes from Python",
    }.get(node.callee, "this function, which has no derivative")


def check_leaves_no_trace(activity: Activity) -> None:
    sites = {node: site for node in activity.nodes if (site := site_of(node))}
    for site in sites.values():
        site.is_repeated = True
    logged = {node for node, site in sites.items() if site.key is not None}  # checked as they run
    for group, kind in activity.outside_groups.items():
        if writers := [node for node in group.writers if node not in logged]:
            first = writers[0]
            if first.graph is activity.top and seeds(first) and not takes_entropy(first):
                continue  # each run draws the same
            what: str = kind.kind if isinstance(kind, Container) else Kind.ARRAY
            what = (
                "random generator"
                if isinstance(kind, Array) and kind.dtype.name == "uint8"
                else what
            )
            raise DerivativeError(
                f"the function runs several times, so it must not change an outside {what}",
                writers[0].span,
                "change a copy, or use grad or jvp, which run the function once",
            )
