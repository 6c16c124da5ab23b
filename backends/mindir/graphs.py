"""Turns scopes of tensor operations into MindIR's graphs.

A branch is a call of the one of two `Partial`s that a `Switch` picks. A loop is a graph of which
one side ends by calling it again. A graph is given all that it uses, weights too.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from anfjit.backends.mindir import messages
from anfjit.backends.mindir.messages import File, Graph, Message, Name
from anfjit.backends.mindir.operators import CONVERTERS
from anfjit.backends.onnx.liveness import live_tensors
from anfjit.backends.onnx.tensors import Builder, Operation, Scope, Target, Tensor
from anfjit.ir.errors import CompileError

TARGET = Target("MindIR", has_sequences=False, has_empty_sums=False, keeps_weights=True)
RELEASE = "2.10.0"  # of MindSpore, whose operators these are
_MOST_AXES = 8

_Written = dict[Tensor, Any]


def assemble(builder: Builder, name: str, outputs: Mapping[str, Tensor]) -> Message:
    writer = _Writer(live_tensors(list(outputs.values())))
    top = Graph(writer.file, "".join(filter(str.isalnum, name)) or "graph")
    found = {x: top.parameter(x.label or "x", _kind(x)) for x in builder.top.parameters}
    for tensor in writer.live:
        if _is_weight(tensor):
            found[tensor] = top.weight(tensor.label or "weight", tensor.data)
    writer.run(top, builder.top, found)
    results = [_value(x, found) for x in outputs.values()]
    result = top.apply("MakeTuple", *results) if results[1:] else results[0]
    if not isinstance(result, Name) or result in map(found.get, builder.top.parameters):
        result = top.apply("Identity", result)
    return {
        "version": "1.1",
        "producer": "anfjit",
        "release": RELEASE,
        "little_endian": True,
        "format": 3,
        "graph": top.finish(result),
        "functions": writer.file.functions,
        "primitives": list(writer.file.primitives.values()),
    }


def _is_weight(x: Tensor) -> bool:
    return (
        x.data is not None
        and x.dtype.kind == "f"
        and x.ndim > 0
        and bool(x.label or x.data.size > 16)
    )


def _kind(x: Tensor) -> Message:
    return messages.tensor(x.dtype, x.shape)


def _value(x: Tensor, found: _Written) -> Any:
    return found[x] if x in found else np.asarray(x.data)


def _refusal(operation: Operation, what: str) -> CompileError:
    return CompileError(f"MindIR cannot hold {what}", operation.span)


class _Writer:
    def __init__(self, live: Mapping[Tensor, None]) -> None:
        self.live, self.file = live, File()

    def _operations(self, scope: Scope) -> list[Operation]:
        return [own for own in scope.operations if any(x in self.live for x in own.outputs)]

    def run(self, g: Graph, scope: Scope, found: _Written) -> None:
        for operation in self._operations(scope):
            span, kept = operation.span, [x in self.live for x in operation.outputs]
            g.scope = (span and span.operator[:-1].partition("`")[2]) or f"Default/{operation.name}"
            if operation.name in ("If", "Loop"):
                write = self._branch if operation.name == "If" else self._loop
                results = write(g, operation, kept, found)
                for place, x in enumerate(_chosen(operation.outputs, kept)):
                    found[x] = g.apply("TupleGetItem", results, place)
                continue
            if operation.outputs[0].ndim > _MOST_AXES:
                raise _refusal(operation, f"a tensor of more than {_MOST_AXES} axes")
            convert = CONVERTERS.get(operation.name, lambda *_: NotImplemented)
            if (result := convert(g, operation, lambda x: _value(x, found))) is NotImplemented:
                form = "this form of " * (operation.name in CONVERTERS)
                raise _refusal(operation, f"{form}the operation `{operation.name}`")
            found[operation.outputs[0]] = result

    def _used(self, scope: Scope, results: Iterable[Tensor], found: _Written) -> list[Tensor]:
        """What it takes from the graph around it."""
        used = list(results)
        for operation in self._operations(scope):
            used += [x for x in operation.inputs if x in self.live]
            for inner in operation.attributes.values():
                if isinstance(inner, Scope):
                    used += self._used(inner, (x for x in inner.results if x in self.live), found)
        return [x for x in dict.fromkeys(used) if x in found]

    def _function(self, name: str, parameters: Sequence[Tensor]) -> tuple[Graph, list[Name]]:
        g = Graph(self.file, name)
        return g, [g.parameter(f"x{place}", _kind(x)) for place, x in enumerate(parameters)]

    def _branch(self, g: Graph, operation: Operation, kept: list[bool], found: _Written) -> Name:
        sides = []
        for name in ("then", "else"):
            scope = operation.attributes[f"{name}_branch"]
            results = _chosen(scope.results, kept)
            side, given = self._function(name, free := self._used(scope, results, found))
            self.run(side, scope, own := dict(zip(free, given)))
            packed = side.apply("MakeTuple", *(_value(x, own) for x in results))
            self.file.functions.append(side.finish(packed))
            sides.append(g.apply("Partial", side.name, *map(found.get, free)))
        return g.call(g.apply("Switch", _value(operation.inputs[0], found), *sides))

    def _loop(self, g: Graph, operation: Operation, kept: list[bool], found: _Written) -> Name:
        (count, starts, *initial), scope = operation.inputs, operation.attributes["body"]
        if any(kept[len(initial) :]):
            raise _refusal(operation, "a loop that stacks the results of its steps")
        carried, results = _chosen(scope.parameters[2:], kept), _chosen(scope.results[1:], kept)
        # MindSpore compiles the shapes of the first iteration into the body.
        if any(x.shape != first.shape for x, first in zip(carried, _chosen(initial, kept))):
            raise _refusal(operation, "a loop in which an array may change its shape")
        free = self._used(scope, [count, scope.results[0], *results], found)
        state = [*scope.parameters[:2], *carried, *free]  # the first two: the turn, and to go on
        (head, now), (body, given) = (self._function(name, state) for name in ("while", "body"))
        after, last = self._function("after", carried)

        self.run(body, scope, own := dict(zip(state, given)))
        turn = body.apply("Add", given[0], np.asarray(1, np.int64))
        onward = (_value(x, own) for x in (scope.results[0], *results, *free))
        test = now[1]
        if count is not None:
            is_within = head.apply("Less", now[0], _value(count, dict(zip(state, now))))
            test = head.apply("LogicalAnd", test, is_within)
        yes = head.apply("Partial", body.name, *now)
        no = head.apply("Partial", after.name, *now[2 : 2 + len(carried)])
        self.file.functions += [
            head.finish(head.call(head.apply("Switch", test, yes, no))),
            body.finish(body.call(head.name, turn, *onward)),
            after.finish(after.apply("MakeTuple", *last)),
        ]
        first = (_value(x, found) for x in (starts, *_chosen(initial, kept), *free))
        return g.call(head.name, np.asarray(0, np.int64), *first)


def _chosen(tensors: Sequence[Tensor], kept: Sequence[bool]) -> list[Tensor]:
    return [tensor for tensor, is_kept in zip(tensors, kept) if is_kept]
