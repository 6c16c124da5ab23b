"""Applies a rule of the library to a call, unless an operand may mean something else by it."""

from __future__ import annotations

import contextlib
import enum
import functools
import inspect
from typing import Any

import numpy as np

from anfjit.ir.errors import AlwaysRaises, CompileError, DerivativeError
from anfjit.ir.graph import Node, Reference, ValueNode
from anfjit.ir.types.abstract import (
    BOOL,
    Abstract,
    Const,
    members_of,
    parts_of,
    scalar_of,
)
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.origins import is_foreign
from anfjit.ir.types.values import is_known, known_value
from anfjit.passes import library
from anfjit.passes.emitter import Diverged
from anfjit.passes.library.meta import is_opaque, kind_of, name_of
from anfjit.passes.library.numpy import confirming, overrides, versions
from anfjit.passes.library.numpy.attributes import READ_FLAT
from anfjit.passes.library.registry import Rule, RuleKind
from anfjit.passes.specialize import (
    functions,
)
from anfjit.passes.specialize.interpreter import Interpreter

Keywords = dict[str, Node]


def follow(s: Interpreter, rule: Rule, target: Any, positional: list[Node], kw: Keywords) -> Node:
    is_numpy = rule.stands_alone or type(target) is np.ufunc
    if s.in_library and not is_numpy:
        return _by_rule(s, rule, target, positional, kw)
    kinds = [node.type for node in (*positional, *kw.values())]
    parts = [part for kind in kinds for part in (parts_of(kind) if is_numpy else members_of(kind))]
    if any(overrides.overrides_numpy(part, not s.in_library) for part in parts) and (
        is_numpy or overrides.takes_arrays(target)
    ):
        usual = functools.partial(_unless_opaque, s, rule, target, parts)
        return overrides.call(s, target, positional, kw, usual)
    graph, written = s.graph, len(s.graph.order)
    try:
        return _unless_opaque(s, rule, target, parts, positional, kw)
    except (Diverged, AlwaysRaises) as failure:
        is_asked = is_numpy or any(kind_of(part) == Kind.SEQUENCE for part in parts)
        if s.in_library or not is_asked:
            raise
        known = [type(failure.error)] if isinstance(failure, AlwaysRaises) else []
        errors = {*known, *confirming.raised_by(graph.order[written:])}
        if not confirming.is_doubtful(target, kinds, tuple(kw), errors, s.can_redo or not s.strict):
            raise
    del graph.order[written:]
    raise CompileError(f"cannot compile `{library.describe(target)}` with arguments of these types")


def _unless_opaque(
    s: Interpreter,
    rule: Rule,
    target: Any,
    parts: list[Abstract],
    positional: list[Node],
    kw: Keywords,
) -> Node:
    """An opaque operand may take over a NumPy function, and may mend any call that looks wrong."""
    is_numpy = rule.stands_alone or type(target) is np.ufunc
    if not (odd := [part for part in parts if is_opaque(part) or is_users_constant(part)]):
        return _by_rule(s, rule, target, positional, kw)
    if not (is_numpy and any(map(is_opaque, odd))):
        # The library's errors can be trusted for the user's classes and enums, but not NumPy's.
        is_trusted = not is_numpy and not any(map(is_opaque, odd))
        with contextlib.suppress(*() if is_trusted else (AlwaysRaises, Diverged)):
            return _by_rule(s, rule, target, positional, kw)
    raise CompileError(f"cannot compile `{library.describe(target)}` on {name_of(odd[0])}")


def is_users_constant(abstract: Abstract) -> bool:
    value = abstract.value if isinstance(abstract, Const) else None
    return isinstance(value, enum.Enum) or (isinstance(value, type) and not is_foreign(value))


def _by_rule(s: Interpreter, rule: Rule, target: Any, positional: list[Node], kw: Keywords) -> Node:
    if rule.kind is RuleKind.MACRO:
        if kw or not rule.takes(len(positional) + 1):
            _check_arguments(rule.signature, target, [s, *positional], kw)
        return rule.function(s, *positional, **kw)
    if rule.kind is RuleKind.COMPILE_TIME:
        return _run_now(s, rule, positional, kw)
    graph = s.bindings.graph(rule.function)  # type: ignore[arg-type]
    if kw or not rule.takes(len(positional)):
        _check_arguments(rule.signature, target, positional, kw)
    if rule.stands_alone and not s.in_library:
        if installed := versions.installed_signature(target):
            _check_arguments(installed, target, positional, kw)
        if s.can_redo and _has_bool_axis(rule, positional, kw):  # only some of NumPy takes one
            raise CompileError("cannot compile a `bool` as an axis")
        if not rule.changes_lists:  # a deque is read like a list
            positional = [
                s.call(list, x) if kind_of(x.type) == Kind.DEQUE else x for x in positional
            ]
        if positional and kind_of(positional[0].type) == Kind.FLAT and target in READ_FLAT:
            positional = [s.call(np.ravel, s.item(positional[0], 0)), *positional[1:]]
        reference = Reference(target, tuple(kw))
        return functions.call_library(s, graph, reference, [*positional, *kw.values()])
    return functions.call_graph(s, graph, positional, kw)


def _has_bool_axis(rule: Rule, positional: list[Node], keywords: Keywords) -> bool:
    bools = [x for x in (*positional, *keywords.values()) if scalar_of(x.type) == BOOL]
    return (
        bool(bools) and rule.signature.bind(*positional, **keywords).arguments.get("axis") in bools
    )


def _check_arguments(
    signature: inspect.Signature, target: Any, positional: list[Any], keywords: Keywords
) -> None:
    """The real function may well accept what our version does not."""
    try:
        signature.bind(*positional, **keywords)
    except TypeError as error:
        name = library.describe(target)
        raise CompileError(f"cannot compile `{name}` with these arguments: {error}") from None


def _run_now(s: Interpreter, rule: Rule, positional: list[Node], keywords: Keywords) -> Node:
    if unknown := [x for x in (*positional, *keywords.values()) if not is_known(x.type)]:
        error = CompileError(
            "an argument that decides a type, such as an axis or a dtype, is not a constant"
        )
        error.wants_constant = s.blame.deciding_parameters(unknown)
        raise error
    try:
        with np.errstate(all="ignore"):
            result = rule.function(
                *(known_value(node.type) for node in positional),
                **{name: known_value(node.type) for name, node in keywords.items()},
            )
    except DerivativeError:
        raise
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise AlwaysRaises(error.with_traceback(None)) from None
    return ValueNode(result)
