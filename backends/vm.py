"""The reference back end: it runs a typed graph node by node, with Python and NumPy."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from anfjit.ir import prim, records
from anfjit.ir.abstract import (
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
    parts_of,
)
from anfjit.ir.errors import LeavesNativeRange, PipelineError
from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode
from anfjit.ir.primitive import Primitive
from anfjit.ir.values import External, abstract_of

Values = dict[Node, Any]


@dataclass(frozen=True, slots=True)
class _Held:
    """A value of type `object`, kept apart from a union's members of the same Python class."""

    value: Any


def supports(primitive: Primitive) -> bool:
    return primitive.evaluate is not None or primitive in _SPECIAL


def compile_graph(graph: FuncGraph) -> Callable[..., Any]:
    def run(*arguments: Any) -> Any:
        if len(arguments) != len(graph.parameters):
            raise TypeError(f"{graph.name} takes {len(graph.parameters)} arguments")
        given = [_hold(x, p.type) for x, p in zip(arguments, graph.parameters, strict=True)]
        for value, parameter in zip(given, graph.parameters, strict=True):
            if not _fits(value, parameter.type):
                raise TypeError(f"`{parameter.name}` of {graph.name} must be {parameter.type}")
        with np.errstate(all="ignore"):
            return _release(_run(graph, given, {}), graph.output.type)

    return run


def _run(graph: FuncGraph, arguments: list[Any], values: Values) -> Any:
    values.update(zip(graph.parameters, arguments, strict=True))
    for node in graph.order:
        values[node] = _evaluate(node, [_value(item, values) for item in node.operands], values)
    return _value(graph.output, values)


def _value(node: Node, values: Values) -> Any:
    if not isinstance(node, ValueNode):
        return values[node]
    value = node.value
    return _hold(value.read(), value.abstract) if type(value) is External else value


def _evaluate(node: CNode, operands: list[Any], values: Values) -> Any:
    callee = node.callee
    if isinstance(callee, FuncGraph):
        if callee.reference is None:
            return _run(callee, operands, {})
        return _call_reference(node, operands)
    if callee in _SPECIAL:
        return _SPECIAL[callee](node, values, *operands)
    result = callee.evaluate(*operands)
    if type(result) is int and abstract_of(result) == OBJECT and node.type != Const(result):
        raise LeavesNativeRange("a Python int does not fit in 64 bits")
    if type(result) is complex and not _fits(result, node.type):
        raise LeavesNativeRange("a negative float to this power is complex")
    return result


def _call_reference(node: CNode, operands: list[Any]) -> Any:
    reference = node.callee.reference
    result = _call(reference.function, reference.keywords, operands)
    if not _fits(result, node.type):
        raise PipelineError(
            f"a bug in anfjit: `{node.callee.name}` gave {abstract_of(result)}, not {node.type}"
        )
    return result


def _call(function: Any, keywords: tuple[str, ...], arguments: list[Any]) -> Any:
    count = len(arguments) - len(keywords)
    return function(*arguments[:count], **dict(zip(keywords, arguments[count:], strict=True)))


def _in_family(value: Any, member: Abstract) -> bool:
    match member:
        case Array(dtype=dtype, shape=shape):
            return type(value) is np.ndarray and value.dtype == dtype and value.ndim == len(shape)
        case Scalar(dtype=dtype, python=python):
            return abstract_of(value) == Scalar(dtype, python)
        case Container(kind=kind):
            return isinstance(value, dict if kind == "dict" else list)
        case Tuple(kind="text"):
            return type(value) is str
        case Tuple(kind="exception", label=cls):
            return type(value) is cls
        case Tuple(items=items, kind=kind):
            found = value.kind if isinstance(value, records.Record) else type(value).__name__
            return found == kind and len(records.fields(value)) == len(items)
        case Const(value=constant):
            number = abstract_of(constant)
            return (
                _in_family(value, number) if isinstance(number, Scalar) else Const(value) == member
            )
    return isinstance(value, _Held)


def _member(value: Any, abstract: Abstract) -> Abstract | None:
    return next((member for member in members_of(abstract) if _in_family(value, member)), None)


def _fits(value: Any, abstract: Abstract) -> bool:
    match member := _member(value, abstract):
        case Array(shape=shape):
            return all(not isinstance(n, int) or n == m for n, m in zip(shape, value.shape))
        case Tuple(kind="tuple", items=items):
            return all(map(_fits, value, items))
    return member is not None


def _hold(value: Any, abstract: Abstract) -> Any:
    """A value from Python, in the form that its type has here."""
    if abstract == OBJECT:
        return _Held(value)
    if isinstance(abstract, Tuple | Container) and OBJECT in parts_of(abstract):
        if isinstance(abstract, Container):
            return _Copy(value, [_hold(item, abstract.item) for item in value])
        return tuple(map(_hold, value, abstract.items))
    return value


class _Copy(list[Any]):
    """A list from Python whose items had to be wrapped."""

    def __init__(self, original: list[Any], items: list[Any]) -> None:
        super().__init__(items)
        self.original = original


def _release(value: Any, abstract: Abstract) -> Any:
    """The inverse of `_hold`. Containers are on their way out, so they are changed in place."""
    if OBJECT not in parts_of(abstract):
        return value
    match value:
        case _Held():
            return value.value
        case _Copy():
            return value.original
        case tuple():
            return tuple(_release(item, OBJECT) for item in value)
        case slice():
            return slice(*(_release(item, OBJECT) for item in records.fields(value)))
        case list():
            value[:] = [_release(item, OBJECT) for item in value]
        case dict():
            value.update({key: _release(item, OBJECT) for key, item in value.items()})
        case BaseException():
            value.args = _release(value.args, OBJECT)
    return value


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
        return _run(handler, [_Held(error)], values)


def _raise(node: CNode, values: Values, error: Any) -> Any:
    kind = node.operands[0].type
    raise copy.copy(error) if isinstance(kind, Const) else _release(error, kind)


def _py_call(node: CNode, values: Values, *operands: Any) -> Any:
    function, keywords, *arguments = map(_release, operands, (x.type for x in node.operands))
    return _Held(_call(function, keywords, arguments))


def _unbox(node: CNode, values: Values, held: _Held, wanted: Abstract) -> Any:
    if not _fits(held.value, wanted):
        raise LeavesNativeRange(f"Python gave a value that is not {wanted}")
    return held.value


def _tuple_get(node: CNode, values: Values, record: Any, position: int) -> Any:
    return DEAD if node.type == NEVER else records.fields(record)[position]


_SPECIAL: dict[Primitive, Callable[..., Any]] = {
    prim.branch: _branch,
    prim.while_loop: _while_loop,
    prim.for_range: _for_range,
    prim.try_except: _try_except,
    prim.raise_: _raise,
    prim.py_call: _py_call,
    prim.unbox: _unbox,
    prim.tuple_get: _tuple_get,
    prim.is_member: lambda _, __, value, member: _in_family(value, member),
    prim.is_instance: lambda _, __, held, classes: isinstance(held.value, classes),
}
