"""The specialiser's state, and how it writes typed nodes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NoReturn

from anfjit.ir import prim
from anfjit.ir.abstract import DEAD, NEVER, OUTSIDE, Abstract, Container, Site, Tuple
from anfjit.ir.errors import AlwaysRaises, CompileError
from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode, as_node
from anfjit.ir.lattice import join, join_all
from anfjit.ir.primitive import Primitive
from anfjit.ir.source import Span
from anfjit.ir.values import is_known, known_value
from anfjit.passes.folding import evaluate_constant
from anfjit.passes.resolve import Bindings, drop_unused

if TYPE_CHECKING:
    from anfjit.passes.specialize.functions import Instance

Environment = dict[Node, Node]  # from untyped nodes to the typed nodes that stand for them
_CARRY_DEAD_VALUES = (prim.make_tuple, prim.tuple_get)


class Diverged(Exception):
    """The node just written never returns, so the rest of its region is unreachable."""


class Interpreter:
    """Library macros get this object, and build their results with its methods."""

    def __init__(self, bindings: Bindings, strict: bool, sites: dict[object, Site]) -> None:
        self.bindings = bindings
        self.strict = strict
        self.graph = FuncGraph()  # where nodes are being written
        self.span: Span | None = None
        self.in_library = False
        self.path: list[CNode] = []  # the untyped nodes under way, outermost first
        self.instances: dict[object, Instance] = {}
        self.active: list[Instance] = []
        self.sites = sites
        self.assumed_items: dict[Site, Abstract] = {}
        self.reasons: dict[Node, CompileError] = {}  # why a node calls Python
        self.consumed: set[Node] = set()  # iterators that have been used

    def run(self, source: FuncGraph, arguments: Sequence[Node], outer: Environment) -> Node:
        """Interpret `source` in place. A region sees `outer`, and a function starts empty."""
        from anfjit.passes.specialize.calls import evaluate

        saved = self.span, self.in_library
        self.in_library = source.is_library
        outer.update(zip(source.parameters, arguments, strict=True))
        try:
            for node in source.order:
                self.span = node.span or saved[0]
                self.path.append(node)
                try:
                    outer[node] = evaluate(self, node, outer)
                except CompileError as error:
                    error.span = error.span or self.span
                    raise
                finally:
                    self.path.pop()
        finally:
            self.span, self.in_library = saved
        return outer.get(source.output, source.output)

    def call(self, callee: Any, *arguments: Any, **keywords: Any) -> Node:
        """Apply any function or primitive, as the program would."""
        from anfjit.passes.specialize.calls import dispatch

        named = {name: as_node(value) for name, value in keywords.items()}
        return dispatch(self, as_node(callee), [as_node(item) for item in arguments], named)

    def emit(self, primitive: Primitive, *operands: Any) -> Node:
        """Write a primitive whose operands suit it as they are."""
        nodes = [as_node(operand) for operand in operands]
        for node in nodes:
            self._refresh(node)
        types = [node.type for node in nodes]
        if NEVER in types and primitive not in _CARRY_DEAD_VALUES:
            self.unreachable()
        if primitive.infer is None:
            raise CompileError(f"`{primitive.name}` is applied to the wrong kind of operands")
        try:
            if (constant := evaluate_constant(primitive, types)) is not None:
                return ValueNode(constant.value)
            result = primitive.infer(*types)
        except AlwaysRaises as failure:
            self.fail(failure.error)
        if is_known(result) and not (primitive.writes or primitive.may_raise(types)):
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
        return self.emit(prim.make_record, kind, label, *items)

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
                graph.output = body(*map(as_constant, graph.parameters))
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

    def new_container(self, kind: str) -> Node:
        site = self.sites.setdefault((kind, *self.path), Site())
        self.assumed_items.setdefault(site, site.item)
        return self.emit(prim.new_container, Container(kind, site.item, frozenset({site})))

    def _refresh(self, node: Node) -> None:
        """Let a container's node catch up with its sites, so that this round gets further."""
        known = node.abstract
        if isinstance(known, Container) and not isinstance(node, ValueNode):
            learnt = [site.item for site in known.sites if site is not OUTSIDE]
            node.abstract = replace(known, item=join_all([known.item, *learnt]))


def as_constant(node: Node) -> Node:
    return ValueNode(known_value(node.type)) if is_known(node.type) else node
