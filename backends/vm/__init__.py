"""The reference back end: it runs a typed graph node by node, with Python and NumPy."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from anfjit.backends.vm.snapshots import Snapshot
from anfjit.ir import prim
from anfjit.ir.errors import LeavesNativeRange, PipelineError, TypeMismatch
from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode, all_constants, all_nodes
from anfjit.ir.primitive import Primitive, Result
from anfjit.ir.types import contents, records
from anfjit.ir.types.abstract import (
    DEAD,
    NEVER,
    OBJECT,
    Abstract,
    Array,
    Const,
    Container,
    Scalar,
    Tuple,
    members_of,
    scalar_of,
)
from anfjit.ir.types.lattice import family, is_subtype
from anfjit.ir.types.values import External, abstract_of


@dataclass
class _Call:
    """What one call from Python has done so far."""

    lasting: Collection[CNode]  # the calls of Python whose effects cannot be undone
    snapshot: Snapshot | None
    externals: dict[External, Any] = field(default_factory=dict)  # each is read once


class Values(dict[Node, Any]):
    """The variables of one function."""

    def __init__(self, call: _Call) -> None:
        self.call = call


def supports(primitive: Primitive) -> bool:
    return primitive.evaluate is not None or primitive in _SPECIAL


def compile_graph(graph: FuncGraph, lasting: Collection[CNode] | None = None) -> Callable[..., Any]:
    """A call that gives way to Python is undone, if it has run none of the `lasting` nodes."""
    writes = lasting is not None and any(n.traits.writes for n in all_nodes(graph))
    externals = list(dict.fromkeys(x for x in all_constants(graph) if type(x) is External))

    def run(*arguments: Any) -> Any:
        if len(arguments) != len(graph.parameters):
            raise TypeError(f"{graph.name} takes {len(graph.parameters)} arguments")
        call = _Call(lasting or (), None if lasting is None else Snapshot(in_family))
        for value, parameter in zip(arguments, graph.parameters, strict=True):
            if not _fits(value, parameter.type):
                raise TypeError(f"`{parameter.name}` of {graph.name} must be {parameter.type}")
            if writes and call.snapshot:
                call.snapshot.add(value, parameter.type)
        for external in externals:
            call.externals[external] = value = external.read()
            if not _fits(value, external.abstract):
                raise TypeMismatch(f"`{external.key}` is not {external.abstract}")
            if writes and call.snapshot:
                call.snapshot.add(value, external.abstract)
        try:
            with np.errstate(all="ignore"):
                return _run(graph, list(arguments), Values(call))
        except LeavesNativeRange as escape:
            if call.snapshot is not None:
                call.snapshot.restore()
                escape.can_redo = True
            raise

    return run


def _run(graph: FuncGraph, arguments: list[Any], values: Values) -> Any:
    values.update(zip(graph.parameters, arguments, strict=True))
    for node in graph.order:
        values[node] = _evaluate(node, [_value(item, values) for item in node.operands], values)
    return _value(graph.output, values)


def _value(node: Node, values: Values) -> Any:
    if not isinstance(node, ValueNode):
        return values[node]
    return values.call.externals[node.value] if type(node.value) is External else node.value


def _evaluate(node: CNode, operands: list[Any], values: Values) -> Any:
    callee = node.callee
    if node in values.call.lasting:
        values.call.snapshot = None
    if isinstance(callee, FuncGraph):
        if callee.reference is None:
            return _run(callee, operands, Values(values.call))
        return _call_reference(node, operands)
    if callee in _SPECIAL:
        return _SPECIAL[callee](node, values, *operands)
    result = callee.evaluate(*operands)
    if node.type == OBJECT or callee.result is not Result.FRESH:
        return result
    if type(result) is int and abstract_of(result) == OBJECT and node.type != Const(result):
        raise LeavesNativeRange("a Python int does not fit in 64 bits")
    if type(result) is complex and not _fits(result, node.type):
        raise LeavesNativeRange("a negative float to this power is complex")
    return result


def _call_reference(node: CNode, operands: list[Any]) -> Any:
    reference = node.callee.reference
    result = prim.py_call(reference.function, reference.keywords, *operands)
    if not _fits(result, node.type):
        raise PipelineError(
            f"a bug in anfjit: `{node.callee.name}` gave {abstract_of(result)}, not {node.type}"
        )
    return result


def in_family(value: Any, member: Abstract) -> bool:
    match member:
        case Array(dtype=dtype, shape=shape):
            return type(value) is np.ndarray and value.dtype == dtype and value.ndim == len(shape)
        case Scalar(dtype=dtype, python=python):
            return abstract_of(value) == Scalar(dtype, python)
        case Container(label=contents.Variety() as variety):
            return variety.describes(value)
        case Container():
            return type(value) is contents.class_of(member)
        case Tuple(kind="text" | "str"):
            return type(value) is str
        case Tuple(kind="random_generator" | "local_random_generator"):
            return type(value) is np.random.Generator
        case Tuple(kind=kind, label=label, items=items) if isinstance(value, records.Record):
            return (value.kind, value.label, len(value.items)) == (kind, label, len(items))
        case Tuple(kind=kind, label=label, items=items):
            is_same = type(value) is label if label else type(value).__name__ == kind
            return is_same and len(records.fields(value)) == len(items)
        case Const(value=constant):
            number = scalar_of(member)
            return Const(value) == Const(constant) if number is None else in_family(value, number)
    return member == OBJECT


def _fits(value: Any, abstract: Abstract) -> bool:
    return any(_fits_member(value, member) for member in members_of(abstract))


def _fits_member(value: Any, member: Abstract) -> bool:
    if not in_family(value, member):
        return False
    match member:
        case Array(shape=shape):
            return all(not isinstance(n, int) or n == m for n, m in zip(shape, value.shape))
        case Tuple(kind="tuple", items=items):
            return all(x is DEAD or _fits(x, item) for x, item in zip(value, items, strict=True))
    return True


def _is_member(node: CNode, values: Values, value: Any, wanted: Abstract) -> bool:
    """Values carry no tag here. One that fits two members means the same as either."""
    members = sorted(members_of(node.inputs[1].type), key=lambda member: member == OBJECT)
    found = [member for member in members if in_family(value, member)]
    if len(found) > 1:
        found = [member for member in found if _holds(value, member)]
    return bool(found) and family(found[0]) == family(wanted)


def _holds(value: Any, member: Abstract) -> bool:
    if isinstance(member, Container):
        return all(_fits(item, member.item) for item in contents.items_of(member, value))
    if isinstance(member, Array):
        return is_subtype(abstract_of(value), member)
    return _fits_member(value, member)


def _branch(node: CNode, values: Values, test: bool, yes: FuncGraph, no: FuncGraph) -> Any:
    return _run(yes if test else no, [], values)


def _while_loop(node: CNode, values: Values, body: FuncGraph, *initial: Any) -> Any:
    go_on, carried = True, list(initial)
    while go_on:
        go_on, *carried = _run(body, carried, values)
    return tuple(carried)


def _for_range(node: CNode, values: Values, *operands: Any) -> Any:
    start, stop, step, body, *carried = operands
    for index in range(start, stop, step):
        go_on, *carried = _run(body, [index, *carried], values)
        if not go_on:
            break
    return tuple(carried)


def _try_except(node: CNode, values: Values, body: FuncGraph, handler: FuncGraph) -> Any:
    try:
        return _run(body, [], values)
    except (LeavesNativeRange, PipelineError):
        raise
    except BaseException as error:
        return _run(handler, [error], values)


def _raise(node: CNode, values: Values, error: Any) -> Any:
    raise copy.copy(error) if isinstance(node.operands[0].type, Const) else error


def _unbox(node: CNode, values: Values, value: Any, wanted: Abstract) -> Any:
    if not _fits(value, wanted):
        raise LeavesNativeRange(f"Python gave a value that is not {wanted}")
    return value


def _tuple_get(node: CNode, values: Values, record: Any, position: int) -> Any:
    return DEAD if node.type == NEVER else records.fields(record)[position]


_SPECIAL: dict[Primitive, Callable[..., Any]] = {
    prim.branch: _branch,
    prim.while_loop: _while_loop,
    prim.for_range: _for_range,
    prim.try_except: _try_except,
    prim.raise_: _raise,
    prim.unbox: _unbox,
    prim.tuple_get: _tuple_get,
    prim.is_member: _is_member,
}
