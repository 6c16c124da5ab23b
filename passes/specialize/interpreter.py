"""Runs an untyped graph on typed nodes, for one round of inference."""

from __future__ import annotations

import operator
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from anfjit.ir import prim
from anfjit.ir.abi.python_calls import CallSite
from anfjit.ir.errors import CompileError
from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode, as_node
from anfjit.ir.primitive import Primitive
from anfjit.ir.source import Span
from anfjit.ir.types.abstract import (
    NEVER,
    OBJECT,
    OUTSIDE,
    UNBOUND,
    Abstract,
    Array,
    Const,
    Container,
    Site,
    Tuple,
    Union,
    has_containers,
)
from anfjit.ir.types.contents import RecursiveType, recursive_type_of
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.lattice import hold
from anfjit.ir.types.typed_dicts import NeedsPlainDicts, is_typed_dict
from anfjit.ir.types.values import known_value
from anfjit.passes.analysis.passable import check_passable
from anfjit.passes.emitter import as_constant
from anfjit.passes.library.autodiff.levels import Derivatives
from anfjit.passes.library.interface import Specializer
from anfjit.passes.resolve.bindings import Bindings
from anfjit.passes.specialize import storage, unions
from anfjit.passes.specialize.budget import Budget
from anfjit.passes.specialize.heap import Heap, guard_iteration, recursion_key

Environment = dict[Node, Node]  # from untyped nodes to the typed nodes that stand for them


_ON_PLAIN_DICTS = frozenset(
    {prim.dict_get, prim.dict_has, prim.dict_set, prim.dict_remove, prim.dict_entry}
    | {prim.dict_compact, prim.clear, prim.length, prim.make_room}
)
# What the parser calls for each operator that `fastmath` may relax.
_OPERATORS: dict[Primitive, Any] = {
    prim.add: operator.iadd,
    prim.subtract: operator.isub,
    prim.multiply: operator.imul,
    prim.divide: operator.itruediv,
}


class Rules(NamedTuple):
    """What nodes and calls mean: see `calls.py`."""

    evaluate: Callable[[Interpreter, CNode, Environment], Node]
    dispatch: Callable[[Interpreter, Node, list[Node], dict[str, Node]], Node]
    outline: Callable[[Interpreter, FuncGraph, list[Node]], Node]


@dataclass
class PythonCalls:
    reasons: dict[Node, CompileError] = field(default_factory=dict)  # why each node calls Python
    under_derivative: dict[Node, Node] = field(default_factory=dict)  # and their results


@dataclass
class Memo:
    """What depends on types alone, and so serves all rounds: see `expansions.py`."""

    answers: dict[object, Node] = field(default_factory=dict)
    expansions: dict[object, FuncGraph | None] = field(default_factory=dict)
    instances: dict[object, Any] = field(default_factory=dict)


class Interpreter(Specializer):
    bindings: Bindings

    def __init__(
        self, rules: Rules, bindings: Bindings, heap: Heap, budget: Budget, memo: Memo, strict: bool
    ) -> None:
        super().__init__(bindings)
        self.memo = memo
        self._rules, self.heap, self.budget, self.strict = rules, heap, budget, strict

    def run(self, source: FuncGraph, arguments: Sequence[Node], outer: Environment) -> Node:
        """Interpret `source` in place. A region sees `outer`, and a function starts empty."""
        saved = self.span, self.in_library
        self.in_library = source.is_library
        outer.update(zip(source.parameters, arguments, strict=True))
        try:
            return self._run_from(source, 0, outer, saved[0])
        finally:
            self.span, self.in_library = saved

    def _run_from(
        self, source: FuncGraph, first: int, values: Environment, caller: Span | None
    ) -> Node:
        for position in range(first, len(source.order)):
            node = source.order[position]
            self.span = node.span or caller
            self.path.append(node)
            try:
                value = values[node] = self._rules.evaluate(self, node, values)
            except CompileError as error:
                error.span = error.span or self.span
                raise
            finally:
                self.path.pop()
            if source.is_library and _is_some_array(value.abstract) and node is not source.output:
                # The array of a list has another dtype and rank if the list is empty. Library code
                # counts on knowing both, so the rest of it is compiled for each case.
                def rest(member: Node, node: CNode = node, onward: int = position + 1) -> Node:
                    return self._run_from(source, onward, {**values, node: member}, caller)

                return self.split([value], rest)
        return values.get(source.output) or self.outside(source.output)

    def call(self, callee: Any, /, *arguments: Any, **keywords: Any) -> Node:
        named = {name: as_node(value) for name, value in keywords.items()}
        return self._rules.dispatch(self, as_node(callee), list(map(as_node, arguments)), named)

    def outline(self, function: types.FunctionType, *arguments: Node) -> Node:
        return self._rules.outline(self, self.bindings.graph(function), list(arguments))

    def split(self, values: list[Node], then: Callable[..., Node], deep: bool = False) -> Node:
        return unions.split_all(self, values, lambda plain: then(*plain), deep)

    def python(
        self, function: Any, /, *arguments: Node, result: Abstract | None = None, **keywords: Node
    ) -> Node:
        check_passable(given := [*arguments, *keywords.values()])
        if self.bindings.results is None:
            node = self.emit(prim.py_call, function, tuple(keywords), *given)
        else:  # a call that starts over must not print again
            node = self._through_site(function, given, tuple(keywords), None, OBJECT)
        return node if result is None else self.emit(prim.unbox, node, result)

    def hand_over(
        self,
        function: Any,
        *arguments: Any,
        reason: CompileError,
        keywords: tuple[str, ...] = (),
        result: Abstract | None = None,
    ) -> Node:
        """The last arguments go by `keywords`."""
        node = self._through_site(function, arguments, keywords, reason, result and OBJECT)
        return node if result is None else self.emit(prim.unbox, node, result)

    def _through_site(
        self,
        function: Any,
        arguments: Sequence[Any],
        keywords: tuple[str, ...],
        reason: CompileError | None,
        result: Abstract | None,
    ) -> Node:
        """Where results come back in, the code ends at a site that has not given one yet."""
        self.depend_on_place()
        callee, results, key = as_node(function), self.bindings.results, None
        name = _name_of_call(getattr(callee, "value", None), self.span)
        if result is None and results is not None:
            key = name, self.span, *(getattr(node, "span", None) for node in self.path)
            result = results.get(key, NEVER)
        site = CallSite(name, self.span, key, result or OBJECT)
        self.bindings.calls_python = True
        call = self.emit(prim.py_call, site, keywords, callee, *arguments)
        if reason is not None:
            self.state(PythonCalls).reasons[call] = reason
        boxed = self.emit(prim.unbox, call, Tuple((OBJECT if result == NEVER else site.result,)))
        value = self.item(boxed, 0)
        if self.state(Derivatives).levels:
            self.state(PythonCalls).under_derivative[call] = value
        if result == NEVER:
            self.unreachable()
        return as_constant(value)

    def refuse_if_shared(self, key: object) -> None:
        if (cause := self.heap.shared.get(key)) is not None:
            raise CompileError(cause.reason, cause.span)

    def emit(self, primitive: Primitive, *operands: Any) -> Node:
        if storage.must_convert(primitive, operands):
            return storage.emit_converted(super().emit, primitive, operands)
        node = super().emit(primitive, *operands)
        if primitive in _OPERATORS and isinstance(node, CNode):
            node.is_users_operator = self._is_at_operator(primitive)
        return node

    def _is_at_operator(self, primitive: Primitive) -> bool:
        """A saved graph, which is typed, no longer tells the user's steps from the library's."""
        source = self.path[-1] if self.path and not self.in_library else None
        if not isinstance(source, CNode) or source.abstract is not None:
            return False
        return source.callee is primitive or source.callee is _OPERATORS[primitive]

    def _operands_of(self, primitive: Primitive, nodes: list[Node]) -> list[Node]:
        if nodes:
            require_plain_dict(primitive, nodes[0].type)
        if primitive is prim.field_get or primitive is prim.list_get:
            nodes[0] = self.follow(nodes[0])
        if primitive is prim.field_get and OUTSIDE in getattr(nodes[0].type, "sites", ()):
            # So that the field is checked on the way in, even if its value is compiled in.
            self.bindings.member(nodes[0].type.label.cls, known_value(nodes[1].type))  # type: ignore[attr-defined]
        for node in nodes:
            if type(node.abstract) is Container:
                self.heap.refresh(node)
        return nodes

    def record(self, kind: Kind, label: Any, *items: Any) -> Node:
        guard_iteration(self.bindings, kind, label)
        return super().record(kind, label, *items)

    def site(self, *key: object) -> Site:
        self.depend_on_place()
        return self.heap.site(*key)

    def outside(self, node: Node) -> Node:
        if type(node.abstract) is Const or type(node) is not ValueNode:
            return node
        if has_containers(node.type):
            self.depend_on_place()
        return self.heap.outside(node)

    def new_container(
        self, kind: Kind, label: Any = None, link: RecursiveType | None = None, *, key: Any = None
    ) -> Node:
        key = kind, label, *self.path, *[key] * (key is not None)
        link = link or self.heap.links.get(recursion_key(key))
        key = key if link is None else link.key
        if kind == Kind.CELL and key in self.heap.shared and not self.in_library:
            return self.hand_over(types.CellType, reason=self.heap.shared[key])
        self.refuse_if_shared(key)
        site = self.site(*key)
        container = Container(kind, site.item, frozenset({site}), label)
        if kind == Kind.INSTANCE:  # its fields are unset; a typed dict's are stored at once
            unset = NEVER if is_typed_dict(container) else Const(UNBOUND)
            container = hold(container, Tuple((unset,) * len(label.names)))
        made = self.emit(prim.new_container, container)
        hidden = Container(kind, Const(link), label=label)
        return made if link is None else self.emit(prim.link, made, hidden)

    def field_names(self, cls: type, known: tuple[str, ...]) -> tuple[str, ...]:
        return self.heap.choices.field_names(cls, known)

    def allows_typed_dict(self, keys: tuple[str, ...]) -> bool:
        return self.heap.choices.allows_typed_dict(keys)

    def allows_unrolling(self, count: int) -> bool:
        return self.heap.choices.allows_copies(self.copies * count)

    def follow(self, container: Node) -> Node:
        kind = container.type
        if not isinstance(kind, Container) or (link := recursive_type_of(kind)) is None:
            return container
        site = self.site(*link.key)
        is_callers = self.site("outside", *link.key).item != NEVER
        shown = replace(kind, item=site.item, sites=frozenset({site, *[OUTSIDE] * is_callers}))
        return self.emit(prim.follow, container, shown)


def require_plain_dict(primitive: Primitive, table: Abstract) -> None:
    if primitive in _ON_PLAIN_DICTS and is_typed_dict(table):
        raise NeedsPlainDicts(table.label.names)


def _name_of_call(function: Any, span: Span | None) -> str:
    """As the user wrote it, if that can be had."""
    return (span and span.code) or getattr(function, "__name__", "a call")


def _is_some_array(abstract: Abstract | None) -> bool:
    return isinstance(abstract, Union) and all(isinstance(m, Array) for m in abstract.members)
