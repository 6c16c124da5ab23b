"""The specialiser's state, and how it writes typed nodes."""

from __future__ import annotations

import types
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NoReturn

from anfjit.ir import prim
from anfjit.ir.abi.python_calls import CallSite
from anfjit.ir.errors import AlwaysRaises, CompileError
from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode, as_node
from anfjit.ir.primitive import Primitive
from anfjit.ir.source import Span
from anfjit.ir.types.abstract import (
    DEAD,
    NEVER,
    NONE,
    OBJECT,
    OUTSIDE,
    STR,
    UNBOUND,
    Abstract,
    Array,
    Const,
    Container,
    Site,
    Tuple,
    Union,
    has_memory,
    parts_of,
)
from anfjit.ir.types.classes import declared_fields
from anfjit.ir.types.contents import Link, is_back_reference, link_of
from anfjit.ir.types.lattice import HoldsItself, hold, join, join_all, widen
from anfjit.ir.types.values import External, Held, is_known, known_value
from anfjit.passes.analysis.folding import evaluate_constant, special_methods
from anfjit.passes.resolve.bindings import Bindings, drop_unused
from anfjit.passes.resolve.variadic import bind_arguments
from anfjit.passes.specialize.budget import Budget

if TYPE_CHECKING:
    from anfjit.passes.specialize.functions import Instance

Environment = dict[Node, Node]  # from untyped nodes to the typed nodes that stand for them
_CARRY_DEAD_VALUES = (prim.make_tuple, prim.tuple_get)


class Diverged(Exception):
    """The node just written never returns, so the rest of its region is unreachable."""


class Interpreter:
    """Library macros get this object, and build their results with its methods."""

    def __init__(
        self,
        bindings: Bindings,
        strict: bool,
        sites: dict[object, Site],
        shared: dict[object, CompileError],
        links: dict[object, Link],
        budget: Budget,
    ) -> None:
        self.budget = budget
        self.bindings = bindings
        self.strict = strict
        self.graph = FuncGraph()  # where nodes are being written
        self.span: Span | None = None
        self.in_library = False
        self.path: list[object] = []  # the untyped nodes under way, outermost first
        self.instances: dict[object, Instance] = {}
        self.frames: list[list[Node]] = []  # the arguments of the calls under way
        self.active: list[Instance] = []
        self.sites = sites
        self.shared = shared  # the keys of what must be Python's own object, and why
        self.links = links
        self.caches: dict[Any, Node] = {}  # the table of each `lru_cache` wrapper
        self.uses_variables = False  # globals that some function assigns
        self.reads_models = False  # the attributes of cells, which Python code might change
        self.assumed_items: dict[Site, Abstract] = {}
        self.reasons: dict[Node, CompileError] = {}  # why a node calls Python
        self.under_derivative: dict[Node, Node] = {}  # those that `grad` needs, and their results
        self._outside: dict[int, tuple[Any, Node]] = {}
        self.short_loops: dict[Node, Site] = {}  # by index; setting the item asks for unrolling
        self.consumed: set[Node] = set()  # iterators that have been used
        self.elements: dict[Node, Any] = {}  # of the arrays that `tensors.tracking` follows
        self.rearrangements: dict[Any, Any] = {}  # what it has learnt of operators on them
        self.omits_rules = False  # see `FuncGraph`
        self.levels: tuple[Any, ...] = ()  # the derivatives being taken, outermost first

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
        from anfjit.passes.specialize.calls import evaluate

        for position in range(first, len(source.order)):
            node = source.order[position]
            self.span = node.span or caller
            self.path.append(node)
            try:
                value = values[node] = evaluate(self, node, values)
            except CompileError as error:
                error.span = error.span or self.span
                raise
            finally:
                self.path.pop()
            if source.is_library and node is not source.output and _is_some_array(value.type):
                # The array of a list has another dtype and rank if the list is empty. Library code
                # counts on knowing both, so the rest of it is compiled for each case.
                def rest(member: Node, node: CNode = node, onward: int = position + 1) -> Node:
                    return self._run_from(source, onward, {**values, node: member}, caller)

                return self.split([value], rest)
        return values.get(source.output) or self.outside(source.output)

    def call(self, callee: Any, /, *arguments: Any, **keywords: Any) -> Node:
        """Apply any function or primitive, as the program would."""
        from anfjit.passes.specialize.calls import dispatch

        named = {name: as_node(value) for name, value in keywords.items()}
        return dispatch(self, as_node(callee), [as_node(item) for item in arguments], named)

    def outline(self, function: types.FunctionType, *arguments: Node) -> Node:
        from anfjit.passes.specialize.functions import call_outlined

        return call_outlined(self, self.bindings.graph(function), list(arguments))

    def split(self, values: list[Node], then: Callable[..., Node], deep: bool = False) -> Node:
        """`then(*values)` for each member of the unions among the values, or `deep` in them."""
        from anfjit.passes.specialize.unions import split_all

        return split_all(self, values, lambda plain: then(*plain), deep)

    def python(
        self, function: Any, /, *arguments: Node, result: Abstract | None = None, **keywords: Node
    ) -> Node:
        """A call that is part of printing or formatting, and so allowed under `strict`."""
        self.check_passable([*arguments, *keywords.values()])
        given = *arguments, *keywords.values()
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
        """A call that is fallback. The last arguments go by `keywords`."""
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
        callee, results, key = as_node(function), self.bindings.results, None
        name = _name_of_call(getattr(callee, "value", None), self.span)
        if result is None and results is not None:
            key = name, self.span, *(getattr(node, "span", None) for node in self.path)
            result = results.get(key, NEVER)
        site = CallSite(name, self.span, key, result or OBJECT)
        self.bindings.calls_python = True
        call = self.emit(prim.py_call, site, keywords, callee, *arguments)
        if reason is not None:
            self.reasons[call] = reason
        boxed = self.emit(prim.unbox, call, Tuple((OBJECT if result == NEVER else site.result,)))
        value = self.item(boxed, 0)
        if self.levels:
            self.under_derivative[call] = value
        if result == NEVER:
            self.unreachable()
        return as_constant(value)

    def refuse_if_shared(self, key: object) -> None:
        """The user's call that would make this is then left to Python."""
        if (cause := self.shared.get(key)) is not None:
            raise CompileError(cause.reason, cause.span)

    def check_passable(self, nodes: Sequence[Node]) -> None:
        from anfjit.passes.specialize.fallback import check_passable

        check_passable(list(nodes))

    def can_fold(self, function: Callable[..., Any], *arguments: Node) -> bool:
        """Whether they are constants, and the call would run none of the user's special methods."""
        if not all(is_known(argument.type) for argument in arguments):
            return False
        values = tuple(known_value(argument.type) for argument in arguments)
        return not self.bindings.runs_users_code(values, special_methods(function))

    def fold(self, function: Callable[..., Any], *arguments: Node) -> Node:
        """Call a pure function on constants now. A list that it returns is made anew each time."""
        if not self.can_fold(function, *arguments):
            if function is str.format:
                return self.python(function, *arguments, result=STR)
            raise CompileError("cannot compile this operation on a value with special methods")
        try:
            result = function(*(known_value(argument.type) for argument in arguments))
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            self.fail(error.with_traceback(None))
        return self.call(list, tuple(result)) if type(result) is list else ValueNode(result)

    def bind(
        self, function: Callable[..., Any], positional: list[Node], keywords: dict[str, Node]
    ) -> dict[str, Node]:
        """The arguments of a call by name, defaults included."""
        signature = self.bindings.signature(function)
        try:
            nodes = bind_arguments(signature, positional, keywords, self.record)
        except TypeError as error:
            self.fail(TypeError(f"{function.__name__}(): {error}"))
        return dict(zip(signature.parameters, map(self.outside, nodes), strict=True))

    def emit(self, primitive: Primitive, *operands: Any) -> Node:
        """Write a primitive whose operands suit it as they are."""
        nodes = [as_node(operand) for operand in operands]
        if primitive is prim.field_get or primitive is prim.list_get:
            nodes[0] = self.follow(nodes[0])
        if primitive is prim.field_get and OUTSIDE in getattr(nodes[0].type, "sites", ()):
            # So that the field is checked on the way in, even if its value is compiled in.
            self.bindings.member(nodes[0].type.label.cls, known_value(nodes[1].type))  # type: ignore[attr-defined]
        for node in nodes:
            if type(node.abstract) is Container:
                self._refresh(node)
        kinds = [node.type for node in nodes]
        if NEVER in kinds and primitive not in _CARRY_DEAD_VALUES:
            self.unreachable()
        if primitive.infer is None:
            raise CompileError(f"`{primitive.name}` is applied to the wrong kind of operands")
        try:
            if (constant := evaluate_constant(primitive, kinds)) is not None:
                return ValueNode(constant.value)
            result = primitive.infer(*kinds)
        except AlwaysRaises as failure:
            self.fail(failure.error)
        if is_known(result) and not (primitive.writes or primitive.may_raise(kinds)):
            return ValueNode(known_value(result))
        if primitive is prim.tuple_get:
            return self.graph.new_cnode(primitive, *nodes, abstract=result, span=self.span)
        return self.write(result, primitive, *nodes)

    def write(self, result: Abstract, *inputs: Any) -> Node:
        """Append a node of a given type."""
        node = self.graph.new_cnode(*inputs, abstract=result, span=self.span)
        if result == NEVER:
            raise Diverged
        return as_constant(node)

    def fail(self, error: BaseException) -> NoReturn:
        self.write(NEVER, prim.raise_, error)
        raise Diverged

    def unreachable(self) -> NoReturn:
        self.fail(SystemError("anfjit reached code that it had found unreachable"))

    def pack(self, *items: Any) -> Node:
        return self.emit(prim.make_tuple, *items)

    def record(self, kind: str, label: Any, *items: Any) -> Node:
        if kind == "tuple" and label is None:
            return self.pack(*items)
        self._guard_iteration(kind, label)
        return self.emit(prim.make_record, kind, label, *items)

    def _guard_iteration(self, kind: str, label: Any) -> None:
        """A named tuple's other special methods are looked up, and so guarded, at each use."""
        if kind == "tuple" and isinstance(label, type):
            self.bindings.builtin_member(label, "__iter__")

    def item(self, record: Node, position: int) -> Node:
        if isinstance(record, CNode) and record.callee is prim.make_tuple:
            return record.operands[position]
        if isinstance(record, CNode) and record.callee is prim.make_record:
            return record.operands[position + 2]
        return self.emit(prim.tuple_get, record, position)

    def items(self, record: Node) -> list[Node]:
        assert isinstance(record.type, Tuple)
        return [self.item(record, position) for position in range(len(record.type.items))]

    @contextmanager
    def writing(self, graph: FuncGraph) -> Iterator[None]:
        saved, self.graph = self.graph, graph
        try:
            yield
        finally:
            self.graph = saved

    def fill(self, graph: FuncGraph, body: Callable[..., Node]) -> Abstract:
        """Write `body(*parameters)` into an empty graph. Returns the type of its output."""
        with self.writing(graph):
            try:
                try:
                    graph.output = body(*map(as_constant, graph.parameters))
                except AlwaysRaises as failure:  # it raises here, not in the region around
                    self.fail(failure.error)
            except Diverged:
                graph.output = ValueNode(DEAD)
        drop_unused(graph)
        return graph.output.type

    def region(
        self, name: str, body: Callable[..., Node], parameters: Sequence[tuple[str, Abstract]] = ()
    ) -> FuncGraph:
        graph = FuncGraph(name, is_region=True)
        for parameter, abstract in parameters:
            graph.add_parameter(parameter, abstract)
        self.fill(graph, body)
        return graph

    def branch(self, test: Node, then: Callable[[], Node], otherwise: Callable[[], Node]) -> Node:
        if is_known(test.type):
            return then() if known_value(test.type) else otherwise()
        if test.type == NEVER:
            self.unreachable()
        yes, no = self.region("then", then), self.region("else", otherwise)
        return self.write(join(yes.output.type, no.output.type), prim.branch, test, yes, no)

    def site(self, *key: object) -> Site:
        """What earlier rounds learnt under a key. Changing its item calls for another round."""
        site = self.sites.setdefault(key, Site())
        self.assumed_items.setdefault(site, site.item)
        return site

    def new_container(self, kind: str, label: Any = None, link: Link | None = None) -> Node:
        key = kind, label, *self.path
        link = link or self.links.get(link_key(key))
        key = key if link is None else link.key
        if kind == "cell" and key in self.shared and not self.in_library:
            return self.hand_over(types.CellType, reason=self.shared[key])
        self.refuse_if_shared(key)
        site = self.site(*key)
        container = Container(kind, site.item, frozenset({site}), label)
        if kind == "instance":  # it is made with every field unset
            container = hold(container, Tuple((Const(UNBOUND),) * len(label.names)))
        made = self.emit(prim.new_container, container)
        hidden = Container(kind, Const(link), label=label)
        return made if link is None else self.emit(prim.link, made, hidden)

    def follow(self, container: Node) -> Node:
        """The container under a type that shows what it holds."""
        kind = container.type
        if not isinstance(kind, Container) or (link := link_of(kind)) is None:
            return container
        site = self.site(*link.key)
        is_callers = self.site("outside", *link.key).item != NEVER
        shown = replace(kind, item=site.item, sites=frozenset({site, *[OUTSIDE] * is_callers}))
        return self.emit(prim.follow, container, shown)

    def adopt(self, abstract: Abstract) -> Abstract:
        """Give sites to the containers in a value from Python, so that they can widen too.

        Two of one type share a site, since they may be one object.
        """
        match abstract:
            case Tuple(items=items):
                self._guard_iteration(abstract.kind, abstract.label)
                return replace(abstract, items=tuple(map(self.adopt, items)))
            case Union(members=members):
                return join_all(map(self.adopt, members))
            case Container(kind=kind) if OUTSIDE in self.shared and kind != "sequence":
                return OBJECT
            case Container(kind=kind, label=label) if link_key((kind, label)) in self.links:
                return self._adopt_linked(abstract)
            case Container() if is_back_reference(abstract):
                raise HoldsItself(abstract)
            case Container(item=item, sites=sites) if sites == {OUTSIDE}:
                site, adopted = self.sites.setdefault(abstract, Site()), self.adopt(item)
                site.item = join(site.item, adopted)
                self.assumed_items.setdefault(site, site.item)
                return replace(abstract, item=site.item, sites=frozenset({site, OUTSIDE}))
        return abstract

    def _adopt_linked(self, instance: Container) -> Abstract:
        link, label = self.links[link_key(("instance", instance.label))], instance.label
        if link.key in self.shared or label.names != declared_fields(label.cls):
            return OBJECT
        if link_of(instance) is None:
            site = self.site(*link.key)
            site.item = join(site.item, widen(self.adopt(instance.item)))
        self.site("outside", *link.key).item = NONE
        return replace(instance, item=Const(link), sites=frozenset({OUTSIDE}))

    def outside(self, node: Node) -> Node:
        """A constant as this round sees it."""
        if type(node.abstract) is Const or not isinstance(node, ValueNode):
            return node
        if not has_memory(node.type):
            return node
        value = node.value
        if id(value) not in self._outside:
            key, read = (
                (value.key, value.read) if isinstance(value, External) else ("", Held(value))
            )
            adopted = self.adopt(node.type)
            twin = node if adopted == node.type else ValueNode(External(key, read, adopted))
            self._outside[id(value)] = value, twin
        return self._outside[id(value)][1]

    def outside_containers(self) -> list[ValueNode]:
        """The constants with containers that this round has met, whether or not code uses them."""
        nodes = (node for _, node in self._outside.values() if isinstance(node, ValueNode))
        return [x for x in nodes if any(isinstance(part, Container) for part in parts_of(x.type))]

    def _refresh(self, node: Node) -> None:
        """Let a container's node catch up with its sites, so that this round gets further."""
        known = node.abstract
        if isinstance(known, Container) and not isinstance(node, ValueNode):
            learnt = [site.item for site in known.sites if site is not OUTSIDE]
            node.abstract = replace(known, item=join_all([known.item, *learnt]))


def _name_of_call(function: Any, span: Span | None) -> str:
    """As the user wrote it, if that can be had."""
    return (span and span.code) or getattr(function, "__name__", "a call")


def link_key(key: tuple[Any, ...]) -> tuple[Any, ...]:
    """The sites that become one if any is linked: a class's, or those of one variable's cell."""
    kind, label, *path = key
    return (kind, getattr(label, "cls", label), *(path[-1:] if kind == "cell" else ()))


def _is_some_array(abstract: Abstract) -> bool:
    return isinstance(abstract, Union) and all(isinstance(m, Array) for m in abstract.members)


def as_constant(node: Node) -> Node:
    return ValueNode(known_value(node.type)) if is_known(node.type) else node
