"""Follows small tensors element by element.

Models work out shapes with tensors: `Shape`, then `Gather`, `Concat` and the like. Followed one by
one, the elements stay constants and named extents, so ranks are known and arrays keep their types.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.graph import CNode, Node, ValueNode, is_call
from anfjit.ir.prim.elementwise import Elementwise
from anfjit.ir.primitive import Primitive
from anfjit.ir.types.abstract import INT, Array, Const, Tuple, has_memory, scalar_of
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.values import FEW_ELEMENTS, is_known, known_value, may_be_compiled_in
from anfjit.passes.library.meta import S
from anfjit.passes.library.registry import macro

_CASTS = (prim.astype, prim.as_element)
_UNKNOWN: Any = object()


class _Followed:
    def __init__(self) -> None:
        self.elements: dict[Node, Any] = {}  # of each array
        self.rearrangements: dict[Any, Any] = {}  # what has been learnt of operators on them


class _Lost(Exception):
    """An element depends on what only the call can tell."""


@macro()
def on_shapes(s: S, function: Node, *operands: Node) -> Node:
    """`function(*operands)`, of which each element is computed by itself if there are few."""
    follower, order = _Follower(s), s.graph.order
    key, variables = _pattern([follower.value(node) for node in (function, *operands)])
    if key in s.state(_Followed).rearrangements:
        kind, sources = s.state(_Followed).rearrangements[key]
        found = [variables[x] if isinstance(x, int) else x for x in sources]
        return follower.packed(_table(found, kind.shape), kind) if type(kind) is Array else found[0]
    start = len(order)
    result = s.call(function, *operands)
    stop = len(order)
    try:
        follower.run(order[start:stop])
        value, checks = follower.value(result), any(map(_may_raise, order[stop:]))
        settled = follower.as_node(value, result)
    except _Lost:
        del order[stop:]
        return result
    del order[start:stop]
    if key is not None and not checks and not isinstance(value, list):
        # Every layer of a model moves its extents about in the same few ways.
        found = list(np.asarray(value, object).flat)
        if all(x in variables or is_known(x.type) for x in found):
            sources = [
                variables.index(x) if x in variables else ValueNode(known_value(x.type))
                for x in found
            ]
            s.state(_Followed).rearrangements[key] = result.type, sources
    return settled


def _may_raise(node: CNode) -> bool:
    return node.callee.may_raise([operand.type for operand in node.operands])


def _pattern(values: list[Any]) -> tuple[Any, list[Node]]:
    """All that the compiler can learn of these operands, or None; and their run-time elements."""
    if any(value is _UNKNOWN or isinstance(value, list) or not np.size(value) for value in values):
        return None, []
    tables = [np.asarray(value, object) for value in values]
    elements = [x for table in tables for x in table.flat]
    variables = [x for x in elements if not is_known(x.type)]
    extents = tuple((variables.index(x), (python_integer(x) or x).type) for x in variables)
    shapes = tuple(getattr(value, "shape", None) for value in values)
    return (shapes, tuple(x.type for x in elements), extents), variables


def elements_of(s: S, array: Node) -> Any:
    """An array with the node of each element, or None. A constant counts only if read-only."""
    value: Any = array.value if isinstance(array, ValueNode) else None
    if may_be_compiled_in(value):
        return _table([ValueNode(element) for element in value.flat], value.shape)
    return s.state(_Followed).elements.get(array)


def python_integer(element: Node) -> Node | None:
    """The extent that an element was made from."""
    while isinstance(element, CNode) and element.callee in _CASTS:
        if known_value(element.operands[1].type) not in (np.int32, np.int64):
            return None
        element = element.operands[0]
    return element if is_call(element, prim.extent) and scalar_of(element.type) == INT else None


def _table(nodes: list[Any], shape: tuple[Any, ...]) -> Any:
    table = np.empty(len(nodes), object)
    table[:] = nodes
    return table.reshape(shape)


class _Follower:
    """Runs typed nodes on arrays of nodes, so NumPy itself does the moving and the aliasing."""

    def __init__(self, s: S) -> None:
        self.s = s
        self.values: dict[Node, Any] = {}

    def run(self, nodes: list[CNode]) -> None:
        for node in nodes:
            if isinstance(node.type, Array) and not _is_small(node.type):
                raise _Lost
            self.values[node] = self._evaluate(node)

    def value(self, node: Node) -> Any:
        if node in self.values:
            return self.values[node]
        if isinstance(node.type, Array):
            return _UNKNOWN if (found := elements_of(self.s, node)) is None else found
        if isinstance(node.type, Tuple) and node.type.kind == Kind.TUPLE and has_memory(node.type):
            return [self.value(item) for item in self.s.items(node)]
        return node

    def as_node(self, value: Any, model: Node) -> Node:
        kind = model.type
        if isinstance(value, list):
            return self.s.pack(*map(self.as_node, value, self.s.items(model)))
        if isinstance(value, Node) and not has_memory(kind):
            return value
        if not isinstance(kind, Array) or value is _UNKNOWN or None in list(value.flat):
            raise _Lost
        return self.packed(value, kind)

    def packed(self, value: Any, kind: Array) -> Node:
        if value.size:
            packed = self.s.emit(prim.pack, value.shape, *value.flat)
        else:
            packed = self.s.emit(prim.empty, kind.dtype, tuple(range(kind.ndim)), *value.shape)
        self.s.state(_Followed).elements[packed] = value
        return packed

    def _evaluate(self, node: CNode) -> Any:
        callee, s = node.callee, self.s
        if not isinstance(callee, Primitive):
            raise _Lost
        given = [self.value(operand) for operand in node.operands]
        if callee is prim.branch:
            region = node.regions[0 if _known(given[0]) else 1]
            self.run(region.order)
            return self.value(region.output)
        if callee is prim.make_tuple and has_memory(node.type):
            return given
        if callee is prim.tuple_get and isinstance(given[0], list):
            return given[0][_known(given[1])]
        if callee is prim.extent and given[0] is _UNKNOWN:
            return s.emit(callee, *node.operands)
        if node.regions or any(x is _UNKNOWN or isinstance(x, list) for x in given):
            raise _Lost
        if not any(has_memory(x.type) for x in (node, *node.operands)):
            return self._scalar(callee, *given)
        return self._on_arrays(callee, node, given)

    def _on_arrays(self, callee: Primitive, node: CNode, given: list[Any]) -> Any:
        shape: Any = getattr(node.type, "shape", ())
        if callee.selects:
            try:
                return callee(given[0], *map(_known, given[1:]))
            except (IndexError, ValueError):
                raise _Lost from None  # the compiled operator raises it
        if isinstance(callee, Elementwise) or callee is prim.astype:
            found = self._each(callee, *given)
            return found if isinstance(node.type, Array) else found[()]
        match callee:
            case prim.empty:
                return np.empty(shape, object)
            case prim.full:
                return np.full(shape, given[0], object)
            case prim.iota:
                return _table([ValueNode(n) for n in np.arange(shape[0])], shape)
            case prim.pack:
                return _table(given[1:], shape)
            case prim.assign | prim.store:
                dtype = ValueNode(node.operands[0].type.dtype)  # type: ignore[attr-defined]
                place = (*map(_known, given[2:]), ...)
                given[0][place] = self._each(prim.astype, given[1], dtype)
                return ValueNode(None)
            case prim.reduce if given[1].size and len(_known(given[2])) == given[1].ndim:
                combine = functools.partial(self._scalar, _known(given[0]))
                return functools.reduce(combine, given[1].flat)
        raise _Lost

    def _each(self, callee: Primitive, *given: Any) -> Any:
        tables = np.broadcast_arrays(*(np.asarray(x, object) for x in given))
        found = [self._scalar(callee, *row) for row in zip(*(table.flat for table in tables))]
        return _table(found, tables[0].shape)

    def _scalar(self, callee: Primitive, *given: Any) -> Node:
        if None in given:
            raise _Lost
        if callee is prim.astype and scalar_of(given[0].type) == self._scalar_type(given[1]):
            return given[0]
        if callee is prim.as_python and _known(given[1]) is int and python_integer(given[0]):
            return python_integer(given[0])  # type: ignore[return-value]
        if callee is prim.where and is_known(given[0].type):
            dtype = prim.where.signature(x.type for x in given).output
            return self._scalar(prim.astype, given[1 if _known(given[0]) else 2], ValueNode(dtype))
        if isinstance(callee, Elementwise) and callee.compares:
            # Against a negative number, every extent compares as 0 does.
            if any(isinstance(x.type, Const) and x.type.value < 0 for x in given):
                given = tuple(ValueNode(np.int64(0)) if python_integer(x) else x for x in given)
        return self.s.emit(callee, *given)

    @staticmethod
    def _scalar_type(dtype: Node) -> Any:
        return scalar_of(Const(known_value(dtype.type).type(0)))


def _is_small(array: Array) -> bool:
    return array.size is not None and array.size <= FEW_ELEMENTS


def _known(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return np.array([_known(x) for x in value.flat], np.int64).reshape(value.shape)
    if not (isinstance(value, Node) and is_known(value.type)):
        raise _Lost
    return known_value(value.type)
