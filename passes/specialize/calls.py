"""Decides what a call means: a primitive, a library rule, a graph, or a call into Python."""

from __future__ import annotations

import operator
import types
from collections.abc import Callable
from typing import Any

from anfjit.ir import prim
from anfjit.ir.errors import AlwaysRaises, CompileError, DerivativeError
from anfjit.ir.graph import CNode, FuncGraph, Node, Reference, ValueNode, region_of
from anfjit.ir.prim.elementwise import Elementwise, is_numeric
from anfjit.ir.primitive import Primitive
from anfjit.ir.types.abstract import (
    NEVER,
    Abstract,
    Array,
    Const,
    Container,
    Tuple,
    Union,
    members_of,
)
from anfjit.ir.types.bit_sources import unbound
from anfjit.ir.types.contents import recursive_type_of
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.lattice import hold
from anfjit.ir.types.markers import IMPLEMENTATIONS, Wrapper
from anfjit.ir.types.models import Model
from anfjit.ir.types.opaque import UNNAMED
from anfjit.ir.types.values import CACHE_WRAPPER, known_value
from anfjit.passes import library
from anfjit.passes.analysis.passable import check_exception_arguments
from anfjit.passes.library.meta import class_of, is_opaque, kind_of, name_of
from anfjit.passes.library.numba import dialect
from anfjit.passes.library.python import (
    instances,
    mixed_complex,
    models,
    strings,
    undefined,
    wide_integers,
)
from anfjit.passes.library.python.containers import is_built_in
from anfjit.passes.specialize import (
    caching,
    control,
    declared,
    expansions,
    fallback,
    functions,
    reshaping,
    rules,
    spreading,
    thawing,
    unions,
    variables,
)
from anfjit.passes.specialize.interpreter import Environment, Interpreter, Rules, require_plain_dict

Keywords = dict[str, Node]

# Primitives that move their operands without looking at them, so that unions stay whole.
_TRANSPARENT = (prim.make_tuple, prim.make_record, prim.is_member, prim.narrow, prim.py_call)
_ON_ATTRIBUTES = (getattr, operator.getitem, operator.setitem, operator.contains)
_STORES = (prim.append, prim.prepend, prim.list_set, prim.dict_set, prim.field_set)


def evaluate(s: Interpreter, node: CNode, values: Environment) -> Node:
    """The typed value of one untyped node."""
    s.budget.spend()
    if not s.in_library and thawing.takes_frozen(node):
        return thawing.evaluate(s, node, values, _evaluate)
    return _evaluate(s, node, values)


def _evaluate(s: Interpreter, node: CNode, values: Environment) -> Node:
    callee, *operands = [values.get(item) or s.outside(item) for item in node.inputs]
    if isinstance(head := node.callee, Primitive) and head in control.RULES:
        try:
            return control.RULES[head](s, values, *operands)
        except CompileError as error:
            if not s.in_library and UNNAMED in error.reason:
                s.blame.trace(error, s.span, operands[:1])
            raise
    if head is None and (_kind(callee) == Kind.SWITCH or region_of(callee)):
        return control.call_switch(s, values, callee, operands)
    if reshaping.assigns_own_shape(s, head, operands):
        return reshaping.assign_shape(s, values, operands[0], operands[2])
    if s.in_library and node.abstract is None:
        return _in_library(s, head, callee, operands)
    positional, keywords = _arguments(s, operands)
    if node.abstract is not None:
        return declared.laid_out_as(s, node, _compile(s, callee, positional, keywords))
    if s.strict or s.state(dialect.Dialect).is_numbas:  # Numba gets it whole
        return _compile(s, callee, positional, keywords)
    return _compile_or_leave(s, callee, positional, keywords)


def _in_library(s: Interpreter, head: Any, callee: Node, operands: list[Node]) -> Node:
    """Nearly half of its nodes pack the variables of a region, or unpack them."""
    if head is prim.tuple_get and type(operands[0].abstract) is Tuple:
        return s.item(operands[0], known_value(operands[1].type))
    if head is prim.make_tuple and not any(map(spreading.mark, operands)):
        return s.pack(*operands)
    return expansions.answer(
        s, [callee, *operands], lambda: _compile(s, callee, *_arguments(s, operands))
    )


def _compile(s: Interpreter, callee: Node, positional: list[Node], keywords: Keywords) -> Node:
    try:
        if not s.in_library:
            callee, positional, keywords = dialect.translate(s, callee, positional, keywords)
        if any(map(spreading.mark, positional)):
            return unions.split(s, callee, lambda one: spreading.call(s, one, positional, keywords))
        return dispatch(s, callee, positional, keywords)
    except CompileError as error:
        if not s.in_library:
            s.blame.trace(error, s.span, [callee, *positional, *keywords.values()])
        raise


def _compile_or_leave(
    s: Interpreter, callee: Node, positional: list[Node], keywords: Keywords
) -> Node:
    graph, written = s.graph, len(s.graph.order)
    try:
        return _compile(s, callee, positional, keywords)
    except CompileError as error:
        if error.wants_constant or isinstance(error, DerivativeError):
            raise
        del graph.order[written:]
        error.span = error.span or s.span
        return fallback.leave_to_python(s, callee, positional, keywords, error)


def _kind(node: Node) -> str | None:
    return node.type.kind if isinstance(node.type, Tuple) else None


def _arguments(s: Interpreter, operands: list[Node]) -> tuple[list[Node], Keywords]:
    positional: list[Node] = []
    keywords: Keywords = {}
    for operand in operands:
        if type(operand.abstract) is not Tuple:
            positional.append(operand)
            continue
        if _kind(operand) == Kind.STARRED and models.has_models(operand.type):
            operand = s.record(Kind.STARRED, None, models.opened(s, s.item(operand, 0)))
        if _kind(operand) == Kind.KEYWORDS:
            operand = spreading.with_known_keys(s, operand)
        match operand.type:
            case Tuple(kind=Kind.KEYWORD, label=name) if "**" not in map(
                spreading.mark, positional
            ):
                keywords[name] = s.item(operand, 0)
            case Tuple(kind=Kind.STARRED, items=(Tuple(),)):
                positional.extend(s.items(s.item(operand, 0)))
            case Tuple(kind=Kind.KEYWORDS, items=(Tuple(kind=Kind.OPTIONS, label=names),)):
                if not keywords.keys().isdisjoint(names):
                    s.fail(TypeError("got multiple values for a keyword argument"))
                keywords.update(zip(names, s.items(s.item(operand, 0)), strict=True))
            case _:
                positional.append(operand)
    return positional, keywords


def dispatch(s: Interpreter, callee: Node, positional: list[Node], keywords: Keywords) -> Node:
    match callee.type:
        case Union():
            return unions.split(s, callee, lambda one: dispatch(s, one, positional, keywords))
        case Tuple(kind=Kind.PARTIAL):
            return dispatch(s, *functions.unbind(s, callee, positional, keywords))
        case Tuple(kind=Kind.CLOSURE, label=code):
            return functions.call_graph(s, code.graph, s.items(callee) + positional, keywords)
        case Container() if kind_of(callee.type) == Kind.INSTANCE:
            return dispatch(s, s.call(getattr, callee, "__call__"), positional, keywords)
        case Const(value=Model()):
            return dispatch(s, s.call(getattr, callee, "__call__"), positional, keywords)
        case Const(value=types.MethodType(__self__=Model()) as method):
            receiver = ValueNode(method.__self__)
            return dispatch(s, ValueNode(method.__func__), [receiver, *positional], keywords)
        case Const(value=target) if id(target) in IMPLEMENTATIONS:
            return dispatch(s, ValueNode(IMPLEMENTATIONS[id(target)][1]), positional, keywords)
        case Const(value=target) if (method := unbound(target)) is not None:
            generator = ValueNode(target.__self__)
            return dispatch(s, ValueNode(method), [generator, *positional], keywords)
        case Const(value=target) if target is not None and type(target) not in (int, str):
            try:
                return _call_known(s, target, positional, keywords)
            except AlwaysRaises as failure:
                s.fail(failure.error)
    if callee.type == NEVER:
        s.unreachable()
    if isinstance(callee.type, Array) or is_built_in(callee.type):
        s.fail(TypeError(f"'{class_of(callee.type).__name__}' object is not callable"))
    raise CompileError(f"cannot compile a call to {name_of(callee.type)}")


def _call_known(s: Interpreter, target: Any, positional: list[Node], keywords: Keywords) -> Node:
    positional = wide_integers.without_unions(s, target, positional)
    operands, count = [*positional, *keywords.values()], len(positional)

    def regrouped(nodes: list[Node]) -> tuple[list[Node], Keywords]:
        return nodes[:count], dict(zip(keywords, nodes[count:], strict=True))

    def split_unions(then: Callable[[list[Node], Keywords], Node], deep: bool) -> Node:
        def case(nodes: list[Node]) -> Node:
            given = regrouped(nodes)
            return undefined.or_raise(s, target, *given, lambda: then(*given))

        return unions.split_all(s, operands, case, deep)

    if models.wants_contents(target, operands):
        return models.call_opened(
            s, target, operands, lambda xs: _call_known(s, target, *regrouped(xs))
        )
    if isinstance(target, Primitive):
        if target in _TRANSPARENT or target in _STORES:
            return _apply(s, target, positional)
        return split_unions(lambda nodes, _: _apply(s, target, nodes), deep=False)
    if NEVER in [node.abstract for node in (*positional, *keywords.values())]:
        s.unreachable()
    if len(positional) > 1 and _kind(positional[0]) == Kind.ATTRIBUTES and target in _ON_ATTRIBUTES:
        return instances.use_attributes(s, target, *positional)
    if isinstance(target, types.MethodDescriptorType) and positional:
        for kind in members_of(positional[0].type):
            if is_opaque(kind) or (
                rules.is_users_constant(kind)
                and not isinstance(known_value(kind), target.__objclass__)
            ):
                raise CompileError(f"cannot compile `{target.__name__}` on {name_of(kind)}")
    if not keywords and library.is_constant_string_method(target, positional):
        return s.fold(target, *positional)
    if (rule := library.rule_for(target)) is not None:
        if rule.keeps_unions:
            return rules.follow(s, rule, target, positional, keywords)
        deep = rule.stands_alone or rule.looks_into_records
        return split_unions(lambda *given: rules.follow(s, rule, target, *given), deep)
    if isinstance(target, type) and issubclass(target, BaseException) and not keywords:
        check_exception_arguments(positional)
        return s.record(Kind.EXCEPTION, target, *positional)
    if isinstance(target, CACHE_WRAPPER):
        return caching.call(s, target, positional, keywords)
    if (other := library.call_other(s, target, positional, keywords)) is not None:
        return other
    if isinstance(target, Wrapper):
        return dispatch(s, ValueNode(target.__wrapped__), positional, keywords)
    if isinstance(target, types.FunctionType):
        if target in s.bindings.kept_whole and not s.in_library:
            whole = s.bindings.graph(target), Reference(target, tuple(keywords))
            return split_unions(
                lambda given, named: functions.call_library(s, *whole, [*given, *named.values()]),
                deep=False,
            )
        target = s.bindings.graph(target)
    if isinstance(target, FuncGraph) and target.is_library:
        return split_unions(lambda *given: functions.call_graph(s, target, *given), deep=False)
    if isinstance(target, FuncGraph):
        return functions.call_graph(s, target, positional, keywords)
    raise CompileError(
        f"cannot compile a call to `{library.describe(target)}`",
        hint="call it outside the function and pass the result in, or drop strict=True",
    )


def _apply(s: Interpreter, primitive: Primitive, operands: list[Node]) -> Node:
    kinds = [operand.type for operand in operands]
    if primitive is prim.tuple_get and isinstance(kinds[0], Tuple):
        return s.item(operands[0], known_value(kinds[1]))
    if primitive is prim.narrow:
        return declared.narrowed(s, operands[0], known_value(kinds[1]))
    if primitive is prim.link:  # its operand is new, so another can be made in its place
        hidden = known_value(kinds[1])
        return s.new_container(hidden.kind, hidden.label, recursive_type_of(hidden))
    if primitive is prim.follow:
        return operands[0]  # `s` follows a link wherever it has to
    if primitive is prim.partial:
        if isinstance(kinds[0], Const) and isinstance(kinds[0].value, FuncGraph):
            if (cause := s.heap.shared.get(kinds[0].value)) is not None:
                return s.hand_over(kinds[0].value.origin, *operands[1:], reason=cause)
            return s.record(Kind.CLOSURE, functions.Code(kinds[0].value), *operands[1:])
        return s.record(Kind.PARTIAL, None, *operands)
    if (accessed := variables.access(s, primitive, operands)) is not None:
        return accessed
    if primitive is prim.new_container:
        kind = known_value(kinds[0])
        is_typed = isinstance(kind, Container)
        return s.new_container(kind.kind, kind.label) if is_typed else s.new_container(Kind(kind))
    if primitive is prim.raise_:
        return s.emit(primitive, fallback.as_exception(s, operands[0]))
    if primitive in _STORES and isinstance(kinds[0], Container):
        require_plain_dict(primitive, kinds[0])
        operands = [s.follow(operands[0]), *operands[1:]]
        if strings.is_unsettled(_slot(primitive, operands)):
            operands[-1] = s.call(strings.stored, operands[-1])
        _learn_from_store(primitive, operands)
    if (
        isinstance(primitive, Elementwise)
        and NEVER not in kinds
        and not all(map(is_numeric, kinds))
    ):
        return library.operate_on_objects(s, primitive, operands)
    if mixed := mixed_complex.rule_for(primitive, operands):
        return s.call(mixed, *operands)
    return s.emit(primitive, *operands)


def _slot(primitive: Primitive, operands: list[Node]) -> Abstract:
    """What the variable or attribute that a store goes to has held."""
    if primitive is prim.field_set and prim.field_get.infer is not None:
        return prim.field_get.infer(operands[0].type, operands[1].type)
    held = operands[0].type
    return held.item if isinstance(held, Container) and held.kind == Kind.CELL else NEVER


def _learn_from_store(primitive: Primitive, operands: list[Node]) -> None:
    container, *stored = (operand.type for operand in operands)
    assert isinstance(container, Container)
    if primitive is prim.dict_set:
        hold(container, Tuple(tuple(stored)))
    elif primitive is prim.field_set:
        name = known_value(stored[0])
        hold(
            container,
            Tuple(tuple(stored[1] if n == name else NEVER for n in container.label.names)),
        )
    else:
        hold(container, stored[-1])


RULES = Rules(evaluate, dispatch, functions.call_outlined)
