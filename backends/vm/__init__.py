"""The reference back end: it runs a typed graph node by node, with Python and NumPy."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from anfjit.backends.timers import Activity, Timers
from anfjit.backends.vm.snapshots import Snapshot
from anfjit.ir import prim
from anfjit.ir.errors import LeavesNativeRange, PipelineError, TypeMismatch
from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode, all_constants, all_nodes
from anfjit.ir.primitive import Primitive, Result
from anfjit.ir.types import bit_sources, records
from anfjit.ir.types.abstract import DEAD, NEVER, OBJECT, Abstract, Const, fits_int64
from anfjit.ir.types.fitting import is_of_type, member_for
from anfjit.ir.types.lattice import family
from anfjit.ir.types.values import External, abstract_of


@dataclass
class _Call:
    """What one call from Python has done so far."""

    lasting: Collection[CNode]  # the calls of Python whose effects cannot be undone
    snapshot: Snapshot | None
    timers: Timers | None
    places: Mapping[CNode, int]  # the timers' numbers
    externals: dict[External, Any] = field(default_factory=dict)  # each is read once


class Values(dict[Node, Any]):
    """The variables of one function."""

    def __init__(self, call: _Call) -> None:
        self.call = call


def supports(primitive: Primitive) -> bool:
    return primitive.evaluate is not None or primitive in _SPECIAL


def compile_graph(
    graph: FuncGraph, lasting: Collection[CNode] | None = None, timers: Timers | None = None
) -> Callable[..., Any]:
    """A call that gives way to Python is undone, if it has run none of the `lasting` nodes."""
    writes = lasting is not None and any(n.traits.writes for n in all_nodes(graph))
    externals = list(dict.fromkeys(x for x in all_constants(graph) if type(x) is External))
    generators = [x for x in all_constants(graph) if type(x) in bit_sources.CLASSES]
    places = {} if timers is None else _places(graph, timers)

    def run(*arguments: Any) -> Any:
        if len(arguments) != len(graph.parameters):
            raise TypeError(f"{graph.name} takes {len(graph.parameters)} arguments")
        call = _Call(lasting or (), None if lasting is None else Snapshot(), timers, places)
        for value, parameter in zip(arguments, graph.parameters, strict=True):
            if not is_of_type(value, parameter.type):
                raise TypeError(f"`{parameter.name}` of {graph.name} must be {parameter.type}")
            if writes and call.snapshot:
                call.snapshot.add(value, parameter.type)
        for external in externals:
            call.externals[external] = value = external.read()
            if not is_of_type(value, external.abstract):
                raise TypeMismatch(f"`{external.key}` is not {external.abstract}")
            if writes and call.snapshot:
                call.snapshot.add(value, external.abstract)
        for generator in generators if call.snapshot else ():
            call.snapshot.add(generator, abstract_of(generator))  # type: ignore[union-attr]
        try:
            with np.errstate(all="ignore"):
                return _run(graph, list(arguments), Values(call))
        except LeavesNativeRange as escape:
            if call.snapshot is not None:
                call.snapshot.restore()
                escape.can_redo = True
            raise

    if timers is None:
        return run

    def timed(*arguments: Any) -> Any:
        with timers.at(timers.number(graph.span, Activity.COMPILED)):
            return run(*arguments)

    return timed


def _places(graph: FuncGraph, timers: Timers) -> dict[CNode, int]:
    activities = Activity.COMPILED, Activity.PYTHON
    placed = (node for node in all_nodes(graph) if node.span is not None)
    return {x: timers.number(x.span, activities[x.callee is prim.py_call]) for x in placed}


def _run(graph: FuncGraph, arguments: list[Any], values: Values) -> Any:
    values.update(zip(graph.parameters, arguments, strict=True))
    timers, places = values.call.timers, values.call.places
    for node in graph.order:
        if timers is not None and node in places:
            timers.enter(places[node])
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
    if type(result) is int and not fits_int64(result) and node.type != Const(result):
        raise LeavesNativeRange("a Python int does not fit in 64 bits")
    if type(result) is complex and not is_of_type(result, node.type):
        raise LeavesNativeRange("a negative float to this power is complex")
    return result


def _call_reference(node: CNode, operands: list[Any]) -> Any:
    reference = node.callee.reference
    result = prim.py_call(reference.function, reference.keywords, *operands)
    if not is_of_type(result, node.type):
        raise PipelineError(
            f"a bug in anfjit: `{node.callee.name}` gave {abstract_of(result)}, not {node.type}"
        )
    return result


def _is_member(node: CNode, values: Values, value: Any, wanted: Abstract) -> bool:
    """Values carry no tag here."""
    member = member_for(value, node.inputs[1].type)
    return member is not None and family(member) == family(wanted)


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
    if not is_of_type(value, wanted):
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
