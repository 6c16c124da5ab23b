"""Finds where compiled code may have to give way to Python: mostly, where an `int` may overflow.

It bounds the size of every Python integer. The bounds are practical ones: an array has fewer than
2**31 items along an axis, and nothing is counted up for centuries. A call that breaks them gets
an `OverflowError` if it can no longer be undone.
"""

from __future__ import annotations

import enum
import functools
import math
from collections import Counter
from collections.abc import Collection, Hashable
from typing import TypeAlias

from anfjit.ir import prim
from anfjit.ir.errors import LeavesNativeRange
from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode, all_nodes, recursive_graphs
from anfjit.ir.prim.elementwise import Elementwise
from anfjit.ir.primitive import Result
from anfjit.ir.types.abstract import FLOAT, INT, Abstract, Const, Scalar, Tuple, parts_of, scalar_of
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.values import known_value
from anfjit.passes.analysis.cache import cached_by_type
from anfjit.passes.analysis.order import preceding

LARGE_INPUT = 2**31  # an input below this in size is taken for an extent or a count
_COUNTER, _STEP = 2**60, 2**20  # a counter stays below the first, by steps below the second
_ANY = 2**63
_Bound: TypeAlias = "int | tuple[_Bound, ...]"


class Risk(enum.IntEnum):
    NONE = 0
    IF_LARGE_INPUT = 1  # an integer comes in that is large, or the stack may run out
    ALWAYS = 2


def risk_after(top: FuncGraph, effects: Collection[CNode]) -> tuple[Risk, set[CNode]]:
    """That of giving way to Python after one of these nodes, and the nodes that it concerns."""
    if not effects:
        return Risk.NONE, set()
    recursive = recursive_graphs(top)
    calls = {node for node in all_nodes(top) if node.callee in recursive} if recursive else set()
    if not (concerned := preceding(top, effects, _Bounds(top, _ANY).escapes | calls)):
        return Risk.NONE, concerned
    is_sure = preceding(top, effects, _Bounds(top, LARGE_INPUT).escapes)
    return Risk.ALWAYS if is_sure else Risk.IF_LARGE_INPUT, concerned


@cached_by_type
def _holds_integers(abstract: Abstract) -> bool:
    return any(scalar_of(part) == INT for part in parts_of(abstract))


class _Bounds:
    """On the absolute values of integers. Records are followed item by item."""

    def __init__(self, top: FuncGraph, given: int) -> None:
        self.escapes: set[CNode] = set()
        self._given = given
        self._bounds: dict[Hashable, _Bound] = dict.fromkeys(top.parameters, given)
        self._rises: Counter[Hashable] = Counter()
        self._changed = True
        while self._changed:
            self._changed = False
            self._visited: set[FuncGraph] = set()
            self._visit(top)

    def _of(self, node: Node) -> _Bound:
        if not _holds_integers(node.type):
            return 0
        if isinstance(node, ValueNode):
            return _of_constant(node.type, self._given)
        return self._bounds.get(node, 0)

    def _flow(self, bound: _Bound, into: Hashable, widens: bool = True) -> None:
        """What keeps rising jumps to the bound of a counter, and then to none."""
        old = self._bounds.get(into, 0)
        if (new := _merge(old, bound)) != old:
            self._rises[into] += widens
            self._bounds[into] = _widened(old, new) if self._rises[into] > 2 else new
            self._changed = True

    def _visit(self, graph: FuncGraph) -> _Bound:
        if graph not in self._visited:
            self._visited.add(graph)
            for node in graph.order:
                bound = self._result(node)
                if _holds_integers(node.type):
                    self._flow(bound, node, widens=isinstance(node.callee, FuncGraph))
        return self._of(graph.output)

    def _result(self, node: CNode) -> _Bound:
        callee, operands = node.callee, node.operands
        bounds = list(map(self._of, operands))
        if isinstance(callee, FuncGraph):
            for bound, parameter in zip(bounds, callee.parameters):
                self._flow(bound, parameter)
            return self._visit(callee)
        if callee is prim.while_loop or callee is prim.for_range:
            body = node.regions[0]
            carried = body.parameters[callee is prim.for_range :]
            if callee is prim.for_range:
                self._flow(_largest(tuple(bounds[:2])), body.parameters[0], widens=False)
            for bound, parameter in zip(bounds[len(bounds) - len(carried) :], carried):
                self._flow(bound, parameter, widens=False)
            output = self._visit(body)
            for position, parameter in enumerate(carried):
                self._flow(_item(output, position + 1), parameter)
            return tuple(map(self._of, carried))
        if node.regions:
            return functools.reduce(_merge, map(self._visit, node.regions))
        if callee is prim.make_tuple or callee is prim.make_record:
            return tuple(bounds[2 * (callee is prim.make_record) :])
        if callee is prim.tuple_get:
            return _item(bounds[0], known_value(operands[1].type))
        if callee is prim.freeze:
            self._flow(self._bounds.get(Kind.LIST, 0), Kind.SEQUENCE)
        if callee.result is Result.CONTENTS or callee.keeps:
            return self._access(node, bounds)
        if callee.result is Result.OPERANDS:
            return bounds[0]
        if (size := self._arithmetic(node, list(map(_largest, bounds)))) is None:
            self.escapes.add(node)
        return _ANY if size is None else size

    def _access(self, node: CNode, bounds: list[_Bound]) -> _Bound:
        """All the containers of one kind share a bound, and so do all the fields of one name."""
        if node.callee is prim.raise_:
            raised = node.inputs[1].type
            cls = (
                raised.label if isinstance(raised, Tuple) else type(getattr(raised, "value", None))
            )
            if isinstance(cls, type) and issubclass(cls, LeavesNativeRange):
                self.escapes.add(node)
            return 0
        if node.callee.opaque or node.callee is prim.unbox:
            return _ANY
        is_field = node.callee is prim.field_get or node.callee is prim.field_set
        place = node.inputs[2].type if is_field else getattr(node.inputs[1].type, "kind", None)
        if node.callee.keeps:
            self._flow(_largest(tuple(bounds[1:])), place)
        return max(self._given, _largest(self._bounds.get(place, 0)))

    def _arithmetic(self, node: CNode, sizes: list[int]) -> int | None:
        """None if it may give way."""
        callee, kinds = node.callee, [operand.type for operand in node.operands]
        constant = kinds[-1].value if kinds and isinstance(kinds[-1], Const) else None
        if callee is prim.power and scalar_of(node.type) == FLOAT:
            is_whole = scalar_of(kinds[1]) != FLOAT or (constant is not None and constant % 1 == 0)
            return 0 if is_whole else None  # a negative base would give a complex number
        if scalar_of(node.type) != INT:
            return 0
        if callee is prim.as_python and isinstance(source := scalar_of(kinds[0]), Scalar):
            bits = 8 * source.dtype.itemsize - (source.dtype.kind == "i")
            return 2**bits if source.dtype.kind in "biu" and bits < 64 else None
        if callee is prim.product_remainder:
            return sizes[3]
        if callee is prim.product_and:
            return None if constant is None or constant < 0 else constant
        if callee is prim.draw_between:
            return max(sizes[1:3])
        if callee is prim.draw_bits:
            return _ANY if constant is None else 2**constant
        if not isinstance(callee, Elementwise):
            return _ANY if callee is prim.c_call else max([LARGE_INPUT, *sizes[:1]])
        return _of_operator(callee, [max(size, 1) for size in sizes], constant)


def _of_operator(operator: Elementwise, sizes: list[int], constant: int | None) -> int | None:
    if operator is prim.remainder or (operator is prim.bitwise_and and (constant or -1) > 0):
        return sizes[1]
    if operator is prim.right_shift or (operator is prim.floor_divide and (constant or -1) > 0):
        return sizes[0]
    if operator.failures is None:
        return min(_ANY, 2 * max(sizes)) if operator in _BITWISE else max(sizes)
    if operator is prim.add or operator is prim.subtract:
        # The bound of counters has room to spare. That of `sys.maxsize`, or half of it, has none.
        counters, rest = divmod(max(sizes), _COUNTER)
        is_counting = counters > 0 and rest < _COUNTER // 2 and min(sizes) <= _STEP
        size = max(sizes) if is_counting else sum(sizes)
    elif operator is prim.multiply:
        size = math.prod(sizes)
    elif operator is prim.left_shift or operator is prim.power:
        if constant is None or not 0 <= constant < 64:
            return None
        size = sizes[0] << constant if operator is prim.left_shift else sizes[0] ** constant
    else:
        size = sizes[0]
    return size if size < _ANY else None


_BITWISE = (prim.bitwise_and, prim.bitwise_or, prim.bitwise_xor, prim.invert)


def _of_constant(abstract: Abstract, given: int) -> _Bound:
    if isinstance(abstract, Tuple):
        return tuple(_of_constant(item, given) for item in abstract.items)
    if isinstance(abstract, Const):
        return abs(abstract.value) if type(abstract.value) is int else 0
    return given


def _largest(bound: _Bound) -> int:
    return max(map(_largest, bound), default=0) if isinstance(bound, tuple) else bound


def _item(bound: _Bound, position: int) -> _Bound:
    if not isinstance(bound, tuple):
        return bound
    return bound[position] if position < len(bound) else 0


def _merge(a: _Bound, b: _Bound) -> _Bound:
    if a == 0 or b == 0:
        return b if a == 0 else a
    if isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b):
        return tuple(map(_merge, a, b))
    return max(_largest(a), _largest(b))


def _widened(old: _Bound, new: _Bound) -> _Bound:
    if isinstance(new, tuple):
        return tuple(_widened(_item(old, position), item) for position, item in enumerate(new))
    return new if new == old else _COUNTER if new <= _COUNTER else _ANY
