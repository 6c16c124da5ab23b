"""Calls with `*` or `**` on a collection whose length is known only at run time."""

from __future__ import annotations

import copy
import dataclasses
import inspect
import operator
import types
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import CompileError, LeavesNativeRange
from anfjit.ir.graph import FuncGraph, Node, ValueNode
from anfjit.ir.types import classes
from anfjit.ir.types.abstract import NEVER, STR, UNBOUND, Const, Container, Tuple, Union
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.markers import Wrapper
from anfjit.ir.types.typed_dicts import is_typed_dict
from anfjit.passes import library
from anfjit.passes.library.python import tables, typed_dicts
from anfjit.passes.library.python.functional import OVER_A_SEQUENCE
from anfjit.passes.library.registry import RuleKind
from anfjit.passes.parse import intrinsics
from anfjit.passes.resolve.arguments import default_node
from anfjit.passes.specialize.functions import unbind
from anfjit.passes.specialize.interpreter import Interpreter

Keywords = dict[str, Node]
_Parameter = inspect.Parameter
_MARKS = {Kind.STARRED: "*", Kind.KEYWORDS: "**"}
_WRONG_COUNT = TypeError("`*` gives the wrong number of arguments")
# The real function may take more arguments than the library's, and few of the options are numbers.
_UNUSUAL_COUNT = LeavesNativeRange("`*` gives a library function an unusual number of arguments")
_LIBRARY_LENGTHS = 3
_SPREAD_LENGTHS = range(1, 5)  # for a library function that takes any number, such as extents


def mark(node: Node) -> str:
    """The stars in front of an argument that is still to be spread, or a later one's name."""
    if not isinstance(node.type, Tuple):
        return ""
    return (
        f"{node.type.label}=" if node.type.kind == Kind.KEYWORD else _MARKS.get(node.type.kind, "")
    )


def with_known_keys(s: Interpreter, spread: Node) -> Node:
    """`**` on a typed dict, as `**` on options."""
    if not is_typed_dict((table := s.item(spread, 0)).type):
        return spread
    keys = typed_dicts.keys_of(table)
    options = s.record(Kind.OPTIONS, keys, *(typed_dicts.value_at(s, table, key) for key in keys))
    return s.record(Kind.KEYWORDS, None, options)


def for_python(s: Interpreter, callee: Node, positional: list[Node]) -> list[Node]:
    """The callee and arguments of a Python call that spreads them itself."""
    marks = tuple(map(mark, positional))
    bare = [s.item(node, 0) if stars else node for node, stars in zip(positional, marks)]
    return [ValueNode(intrinsics.call_spreading), callee, ValueNode(marks), *bare]


def call(s: Interpreter, callee: Node, positional: list[Node], keywords: Keywords) -> Node:
    """The parameters of the callee say which lengths and keys need a case."""
    while isinstance(callee.type, Tuple) and callee.type.kind == Kind.PARTIAL:
        callee, positional, keywords = unbind(s, callee, positional, keywords)
    late = [node for node in positional if mark(node).endswith("=")]
    keywords = keywords | {mark(node)[:-1]: s.item(node, 0) for node in late}
    positional = [node for node in positional if node not in late]
    places = [position for position, node in enumerate(positional) if mark(node)]
    if not places:
        return s.call(callee, *positional, **keywords)
    target = callee.type.value if isinstance(callee.type, Const) else None
    if target is print:
        function, *arguments = for_python(s, callee, positional)
        s.python(function, *arguments, result=None, **keywords)
        return ValueNode(None)
    if target is str.format:
        function, *arguments = for_python(s, callee, positional)
        return s.python(function, *arguments, result=STR, **keywords)
    before, star, after = (
        positional[: places[0]],
        positional[places[0]],
        positional[places[0] + 1 :],
    )
    items, parameters = s.item(star, 0), _parameters(s, callee)
    kinds = [parameter.kind for parameter in parameters or ()]
    if _Parameter.VAR_POSITIONAL in kinds or _Parameter.VAR_KEYWORD in kinds:
        parameters = None
    if isinstance(items.type, Union) and mark(star) == "**":

        def spread_one(table: Node) -> Node:
            known = with_known_keys(s, s.record(Kind.KEYWORDS, None, table))
            return call(s, callee, [*before, known, *after], keywords)

        return s.split([items], spread_one)
    if isinstance(items.type, Tuple) and items.type.kind == Kind.OPTIONS and mark(star) == "**":
        if not keywords.keys().isdisjoint(items.type.label) or after:
            raise CompileError("cannot compile `**` on these dicts together")
        return call(s, callee, before, keywords | dict(zip(items.type.label, s.items(items))))
    if isinstance(items.type, Container) and _is_empty_dict(items.type) and mark(star) == "**":
        s.call(tables.check_empty, items)
        return call(s, callee, [*before, *after], keywords)
    if isinstance(items.type, Container) and mark(star) == "*":

        def then(nodes: list[Node]) -> Node:
            return call(s, callee, [*before, *nodes, *after], keywords)

        is_library = library.rule_for(target) is not None
        checked = partial(_unless_refused, s, then) if is_library else then
        rule = next((rule for f, rule in OVER_A_SEQUENCE.items() if f is target), None)
        if rule is not None and len(places) == 1:
            whole = s.call(intrinsics.join_tuples, s.pack(*before), items, s.pack(*after))
            return s.call(rule, whole, **keywords)
        spread = (s.item(positional[place], 0).type for place in places)
        if _Parameter.VAR_POSITIONAL in kinds and _is_compiled_as_written(target):
            if kinds.index(_Parameter.VAR_POSITIONAL) > len(before):
                return _peel(s, items, checked)
            if all(isinstance(kind, Container) and kind.kind == Kind.SEQUENCE for kind in spread):
                return s.call(callee, *positional, **keywords)
        if _Parameter.VAR_POSITIONAL in kinds and is_library and len(places) == 1:
            return _by_length(s, items, _SPREAD_LENGTHS, checked, _UNUSUAL_COUNT)
        if parameters is not None:
            free = [p for p in parameters if p.kind < p.VAR_POSITIONAL and p.name not in keywords]
            most = len(free) - sum(not mark(node) for node in positional)
            required = sum(p.default is p.empty for p in free) - (len(free) - most)
            least = max(required, 0) if len(places) == 1 else 0
            lengths = range(least, most + 1)[: _LIBRARY_LENGTHS if is_library else None]
            error = _UNUSUAL_COUNT if is_library else _WRONG_COUNT
            return _by_length(s, items, lengths, checked, error)
    if isinstance(items.type, Container) and items.type.kind == Kind.DICT and len(places) == 1:
        is_optional = any(p.default is not p.empty for p in parameters or ())
        if parameters is not None and not (is_optional and library.rule_for(target)):
            rest = [
                p for i, p in enumerate(parameters) if i >= len(before) or p.kind > p.VAR_POSITIONAL
            ]
            named = [p for p in rest if p.kind != p.POSITIONAL_ONLY and p.name not in keywords]
            return s.call(callee, *before, **keywords, **_by_name(s, items, named))
    raise CompileError("cannot compile `*` or `**` on a collection of unknown length in this call")


def _is_empty_dict(table: Container) -> bool:
    """It has never held anything, as is common for the `**options` of a wrapper."""
    return table.kind == Kind.DICT and table.item == NEVER


def _parameters(s: Interpreter, callee: Node) -> list[_Parameter] | None:
    """None unless they are known."""
    target: Any = callee.type.value if isinstance(callee.type, Const) else None
    bound = 0
    if isinstance(callee.type, Tuple) and callee.type.kind == Kind.CLOSURE:
        target, bound = callee.type.label.graph, len(callee.type.items)
    if isinstance(target, Wrapper):
        target = target.__wrapped__
    if type(target) is np.ufunc:
        return [_Parameter(f"x{i}", _Parameter.POSITIONAL_ONLY) for i in range(target.nin)]
    if (rule := library.rule_for(target)) is not None:
        signature, bound = rule.signature, int(rule.kind is RuleKind.MACRO)
    elif isinstance(target, types.FunctionType):
        signature = s.bindings.graph(target).signature  # type: ignore[assignment]
    elif isinstance(target, FuncGraph) and target.signature is not None:
        signature = target.signature
    elif isinstance(target, type) and (
        classes.is_named_tuple(target) or classes.declared_fields(target) is not None
    ):
        signature = s.bindings.signature(target)
    else:
        return None
    return list(signature.parameters.values())[bound:]


def _is_compiled_as_written(target: Any) -> bool:
    """Other callees count their arguments while compiling."""
    if (rule := library.rule_for(target)) is not None:
        return rule.kind is RuleKind.PYTHON and not rule.stands_alone
    return not isinstance(target, type)


def _unless_refused(s: Interpreter, then: Callable[[list[Node]], Node], items: list[Node]) -> Node:
    written = len(s.graph.order)
    try:
        return then(items)
    except CompileError:
        del s.graph.order[written:]
        s.fail(copy.copy(_UNUSUAL_COUNT))


def _by_length(
    s: Interpreter,
    items: Node,
    lengths: range,
    then: Callable[[list[Node]], Node],
    error: BaseException,
) -> Node:
    if not lengths:
        s.fail(copy.copy(error))
    return s.branch(
        s.emit(prim.equal, s.emit(prim.length, items), lengths[0]),
        lambda: then([s.emit(prim.list_get, items, position) for position in range(lengths[0])]),
        lambda: _by_length(s, items, lengths[1:], then, error),
    )


def _peel(s: Interpreter, items: Node, then: Callable[[list[Node]], Node]) -> Node:
    """Take the first item off, for a parameter that comes before `*args`."""

    def some() -> Node:
        others = s.call(operator.getitem, items, slice(1, None))
        return then([s.emit(prim.list_get, items, 0), s.record(Kind.STARRED, None, others)])

    return s.branch(s.call(operator.truth, items), some, lambda: then([]))


def _by_name(s: Interpreter, table: Node, parameters: list[_Parameter]) -> Keywords:
    factory = getattr(dataclasses, "_HAS_DEFAULT_FACTORY", UNBOUND)
    if any(p.default is UNBOUND or p.default is factory for p in parameters):
        raise CompileError("cannot compile `**` on a dict where a default is computed")
    required = tuple(p.name for p in parameters if p.default is p.empty)
    s.call(tables.check_keywords, table, tuple(p.name for p in parameters), required)
    return {
        p.name: s.call(tables.get_item, table, p.name)
        if p.default is p.empty
        else s.call(dict.get, table, p.name, s.outside(default_node(p.default)))
        for p in parameters
    }
