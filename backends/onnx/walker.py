"""Walks a typed graph, and hands each node to its converter."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Mapping
from typing import Any

from anfjit.backends.onnx import values
from anfjit.backends.onnx.converters import CONVERTERS, converter_of
from anfjit.backends.onnx.converters.control import Region
from anfjit.backends.onnx.converters.elementwise import elementwise
from anfjit.backends.onnx.tensors import constant, current, refuse
from anfjit.backends.onnx.values import Number, Record
from anfjit.ir import prim
from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode
from anfjit.ir.prim.elementwise import Elementwise
from anfjit.ir.types import records
from anfjit.ir.types.abstract import DEAD, DTYPES, Abstract, Array, Const, Tuple, scalar_of
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.values import constant_type

_REASONS = {
    prim.py_call: "call Python",
    prim.lapack: "call LAPACK",
    prim.fourier: "compute a Fourier transform",
    prim.c_call: "call C routines, which random numbers and text need",
    **{own: "draw random numbers" for own in prim.BY_NAME.values() if own.draws},
    prim.c_math: "compute this function of `math`",
    prim.link: "keep linked structures",
    prim.follow: "keep linked structures",
    prim.is_in_added_order: "iterate over a set",
}


def converts_whole(graph: FuncGraph) -> bool:
    return graph.reference is not None and converter_of(graph.reference.function) is not None


def constant_value(kind: Const) -> Any:
    scalar = scalar_of(kind)
    if scalar is None or scalar.dtype.kind == "c":
        return kind
    return Number(constant(kind.value, scalar.dtype), scalar.python)


class Walker:
    """`outside` has the values of the graph's arrays and externals, by their `id`.

    A `thorough` walk expands every library call, and unrolls the loops that it can.
    """

    def __init__(self, outside: Mapping[int, Any], thorough: bool) -> None:
        self._outside, self._thorough = outside, thorough
        self._active: set[FuncGraph] = set()

    def call(self, graph: FuncGraph, *arguments: Any) -> Any:
        if graph in self._active:
            refuse("express recursion", "write it as a loop")
        self._active.add(graph)
        try:
            return self._run(graph, {}, *arguments)
        finally:
            self._active.remove(graph)

    def _run(self, graph: FuncGraph, found: dict[Node, Any], *arguments: Any) -> Any:
        builder = current()
        outer, is_library = builder.span, not graph.is_region and graph.is_library
        found.update(zip(graph.parameters, arguments, strict=True))
        try:
            for node in graph.order:
                builder.span = outer if is_library else node.span or outer
                operands = [self._value(item, found) for item in node.operands]
                found[node] = self._convert(node, operands)
            return self._value(graph.output, found)
        finally:
            builder.span = outer

    def _value(self, node: Node, found: dict[Node, Any]) -> Any:
        if not isinstance(node, ValueNode):
            return found[node]
        if isinstance(graph := node.value, FuncGraph) and graph.is_region:
            return Region(graph, functools.partial(self._run, graph, found), self._thorough)
        return self._literal(node.value, node.type)

    def _literal(self, value: Any, kind: Abstract) -> Any:
        if id(value) in self._outside:
            return self._outside[id(value)]
        if isinstance(kind, Tuple):
            items = [self._literal(item, constant_type(item)) for item in records.fields(value)]
            return Record(kind.kind, kind.label, tuple(items))
        return constant_value(kind) if isinstance(kind, Const) else DEAD

    def _convert(self, node: CNode, operands: list[Any]) -> Any:
        callee = node.callee
        if odd := next(filter(_has_no_tensor, (node.type, *node.operand_types)), None):
            refuse(f"compute with {odd}: float16, dates, records and unusual layouts are beyond it")
        if isinstance(callee, FuncGraph):
            result = self._whole_call(node, operands)
            return self.call(callee, *operands) if result is NotImplemented else result
        if callee not in CONVERTERS and not isinstance(callee, Elementwise):
            refuse(_REASONS.get(callee, f"compute `{callee.name}`"))
        if callee not in _TAKE_ANYTHING:
            for operand in operands:
                if isinstance(operand, values.Foreign):
                    refuse(f"compute with {operand.description}")
        return CONVERTERS.get(callee, elementwise)(node, *operands)

    def _whole_call(self, node: CNode, operands: list[Any]) -> Any:
        if self._thorough or not converts_whole(node.callee):
            return NotImplemented
        reference = node.callee.reference
        whole_call: Any = converter_of(reference.function)
        count = len(operands) - len(reference.keywords)
        keywords = dict(zip(reference.keywords, operands[count:]))
        try:
            inspect.signature(whole_call).bind(node, *operands[:count], **keywords)
        except TypeError:
            return NotImplemented
        return whole_call(node, *operands[:count], **keywords)


_TAKE_ANYTHING = (prim.make_tuple, prim.make_record, prim.while_loop, prim.for_range)


def _has_no_tensor(kind: Abstract) -> bool:
    if isinstance(kind, Array) and not kind.is_plain:
        return True
    return (
        getattr(kind, "dtype", None) == DTYPES["f16"] or getattr(kind, "kind", "") == Kind.WRAPPED
    )
