"""Writes typed nodes for the derivative: by primitive, by library function, or as they stand."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode, as_node, is_call
from anfjit.ir.prim.elementwise import element_type
from anfjit.ir.types.abstract import DEAD, INT, NEVER, Abstract, Array, Scalar, Tuple, Union, native
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.lattice import family, is_subtype, join
from anfjit.passes.analysis.leaves import Path, leaf_types
from anfjit.passes.resolve.bindings import Bindings
from anfjit.passes.specialize.budget import Budget
from anfjit.passes.specialize.calls import RULES
from anfjit.passes.specialize.heap import Choices, Heap
from anfjit.passes.specialize.interpreter import Interpreter, Memo


def derivative_type(kind: Any) -> Any:
    """The type of a tangent or cotangent. A Python number gets a NumPy one, which never raises."""
    if isinstance(kind, Array):
        return Array.fresh(native(kind.dtype), kind.shape, kind.order)
    return Scalar(element_type(kind).dtype)


class Writer(Interpreter):
    def __init__(self) -> None:
        bindings = Bindings()
        heap = Heap(bindings, {}, Choices(False))
        super().__init__(RULES, bindings, heap, Budget(), Memo(), strict=True)
        self.in_library = True

    def call(self, callee: Any, /, *arguments: Any, **keywords: Any) -> Node:
        """The records by which library code branches hold untyped regions, so they cannot stay."""
        first = len(self.graph.order)
        result = super().call(callee, *arguments, **keywords)
        order = self.graph.order
        order[first:] = [n for n in order[first:] if getattr(n.type, "kind", None) != Kind.SWITCH]
        return result

    def raw(self, kind: Abstract, *inputs: Any) -> CNode:
        return self.graph.new_cnode(*inputs, abstract=kind, span=self.span)

    def tuple_of(self, items: Sequence[Any]) -> CNode:
        nodes = [as_node(item) for item in items]
        return self.raw(Tuple(tuple(node.type for node in nodes)), prim.make_tuple, *nodes)

    def part(self, record: Node, position: int) -> Node:
        if isinstance(record, CNode) and is_call(record, prim.make_tuple):
            return record.operands[position]
        kind = record.type.items[position] if isinstance(record.type, Tuple) else NEVER
        return self.raw(kind, prim.tuple_get, record, position)

    def parts(self, record: Node) -> list[Node]:
        assert isinstance(record.type, Tuple)
        return [self.part(record, position) for position in range(len(record.type.items))]

    def within(self, value: Node, path: Path, then: Callable[[Node], Node]) -> Node:
        """`then(the leaf at path)`, or a dead value if a union holds another member."""
        if path not in leaf_types(value.type):
            return ValueNode(DEAD)
        if isinstance(value.type, Union):
            member = next(m for m in value.type.members if family(m) == path[0])
            return self.choose(
                self.emit(prim.is_member, value, member),
                lambda: self.within(self.emit(prim.narrow, value, member), path, then),
                lambda: ValueNode(DEAD),
            )
        if len(path) == 1:
            return then(value)
        return self.within(self.part(value, path[1]), path[2:], then)  # type: ignore[arg-type]

    def choose(self, test: Node, then: Callable[[], Node], otherwise: Callable[[], Node]) -> Node:
        """A branch of which a side may give a dead value without that meaning that it raises."""
        yes = self.region("then", lambda: self.tuple_of([then()]))
        no = self.region("else", lambda: self.tuple_of([otherwise()]))
        return self.part(
            self.raw(join(yes.output.type, no.output.type), prim.branch, test, yes, no), 0
        )

    def when(self, test: Node, then: Callable[[], object]) -> Node:
        def region() -> Node:
            then()
            return ValueNode(None)

        return self.branch(test, region, lambda: ValueNode(None))

    def count(self, stop: Any, body: Callable[[Node], object]) -> None:
        def step(index: Node) -> Node:
            body(index)
            return self.tuple_of([True])

        self.raw(Tuple(()), prim.for_range, 0, stop, 1, self.region("body", step, [("index", INT)]))

    def for_held(self, container: Node, name: Any, then: Callable[[Node], object]) -> None:
        """Write `then(value)` for an instance's field, or each value of another container."""
        kind = getattr(container.type, "kind", None)
        if kind == Kind.INSTANCE:
            then(self.emit(prim.field_get, container, name))
        elif kind == Kind.DICT:
            self.emit(prim.dict_compact, container)
            entry = partial(self.emit, prim.dict_entry, container)
            self.count(self.emit(prim.length, container), lambda i: then(self.part(entry(i), 1)))
        else:
            item = partial(self.emit, prim.list_get, container)
            self.count(self.emit(prim.length, container), lambda i: then(item(i)))

    def extents(self, array: Node) -> list[Node]:
        assert isinstance(array.type, Array)
        return [self.emit(prim.extent, array, axis) for axis in range(array.type.ndim)]

    def cast(self, value: Node, dtype: np.dtype[Any]) -> Node:
        """Of a complex number, a real dtype keeps the real part."""
        element = element_type(value.type)
        if element.dtype.kind == "c" and dtype.kind != "c":
            return self.cast(self.emit(prim.real, value), dtype)
        return value if element == Scalar(dtype) else self.emit(prim.astype, value, dtype)

    def filled(self, like: Node, value: Any) -> Node:
        """A number, in the dtype and shape of `like`."""
        kind = derivative_type(like.type)
        number = self.cast(as_node(value), kind.dtype)
        if not isinstance(kind, Array):
            return number
        return self.emit(prim.full, number, kind.order, *self.extents(like))

    def copy(self, array: Node) -> Node:
        return self.raw(
            derivative_type(array.type), prim.astype, array, element_type(array.type).dtype
        )

    def spread(self, value: Node, like: Node, may_be_smaller: bool = True) -> Node:
        """`value`, broadcast to the shape of `like` and cast to its dtype."""
        kind = derivative_type(like.type)
        value = self.cast(value, kind.dtype)
        if isinstance(value.type, Array) and not value.type.ndim:
            value = self.emit(prim.load, value)
        if not isinstance(value.type, Array):
            return self.filled(like, value)
        if value.type.shape == kind.shape and not (may_be_smaller and None in kind.shape):
            return value
        return self.emit(
            prim.where, self.emit(prim.full, np.True_, kind.order, *self.extents(like)), value, 0
        )

    def laid_out(self, value: Node, like: Node, kind: Abstract) -> Node:
        """`value`, which has the shape of `like`, as a value of `kind`."""
        if is_subtype(value.type, kind):
            return value
        if isinstance(value.type, Array) and is_subtype(derivative_type(value.type), kind):
            return self.copy(value)
        assert isinstance(kind, Array)
        block = self.emit(prim.empty, kind.dtype, kind.order, *self.extents(like))
        self.emit(prim.assign, block, value)
        return block

    def add(self, terms: Sequence[Node]) -> Node:
        total = terms[0]
        for term in terms[1:]:
            total = self.emit(prim.add, total, term)
        return total


def refill(graph: FuncGraph) -> list[CNode]:
    """Empty a graph that is about to be written anew. Returns what it held."""
    order, graph.order = graph.order, []
    return order
