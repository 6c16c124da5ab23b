"""Walks the graphs of an ONNX model, and expands the functions that the model defines."""

from __future__ import annotations

import heapq
from collections import ChainMap, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from anfjit.ir.errors import FormatError
from anfjit.ir.graph import CNode, Node
from anfjit.passes.importers.builder import Builder
from anfjit.passes.importers.onnx import schema
from anfjit.passes.importers.table import Table

# Before opset 7 these mean something else, with no attribute to show it.
_CHANGED_IN_7 = ("BatchNormalization", "Dropout", "GRU", "LSTM", "PRelu", "RNN", "Upsample")


@dataclass
class Call:
    """One use of an operator. An input that is left out is None."""

    scope: Scope
    inputs: list[Any]
    attributes: dict[str, Any]
    outputs: int


@dataclass
class Scope:
    builder: Builder
    table: Table
    path: Path
    functions: dict[tuple[str, str], Any]
    version: int
    values: ChainMap[str, Node] = field(default_factory=ChainMap)
    arguments: dict[str, Any] = field(default_factory=dict)  # a function's attributes

    def run(self, graph: Any, given: Sequence[Node]) -> list[Node]:
        """Write the nodes of a graph, which sees the values of this scope. Returns its outputs."""
        inner = replace(self, values=self.values.new_child())
        for tensor in graph.weights:
            inner._add_weight(tensor.name, schema.read_tensor, tensor)
        for sparse in graph.sparse_weights:
            inner._add_weight(sparse.values.name, schema.read_sparse, sparse)
        names = [value.name for value in open_inputs(graph)]
        if len(names) != len(given):
            raise FormatError(f"a graph that takes {len(names)} inputs is given {len(given)}")
        inner.values.update(zip(names, given))
        return inner._write(graph.nodes, [value.name for value in graph.outputs])

    def _add_weight(self, name: str, read: Any, tensor: Any) -> None:
        with self.builder.converting(f"the weight `{name}`", is_operator=False):
            self.values[name] = self.builder.weight(name, read(tensor, self.path))

    def _write(self, nodes: Sequence[Any], outputs: Sequence[str]) -> list[Node]:
        for node in _in_order(nodes):
            label = f"{node.operator} `{node.name}`" if node.name else f"{node.operator}"
            with self.builder.converting(label):
                self._convert(node)
        return [self._value(name) for name in outputs]

    def _value(self, name: str) -> Node:
        if name not in self.values:
            raise FormatError(f"nothing computes the value `{name}`")
        return self.values[name]

    def _convert(self, node: Any) -> None:
        inputs = [self._value(name) if name else None for name in node.inputs]
        while inputs and inputs[-1] is None:
            inputs.pop()
        count = max((place + 1 for place, name in enumerate(node.outputs) if name), default=1)
        call = Call(self, inputs, self._attributes(node.attributes), count)
        if (function := self.functions.get((name_of(node), node.overload))) is not None:
            results = self._expand(function, call)
        elif self.version < 7 and node.operator in _CHANGED_IN_7:
            raise FormatError(f"opset {self.version} is too old; use `onnx.version_converter`")
        else:
            results = self.table[name_of(node)](self.builder, call)
        results = results if isinstance(results, list) else [results]
        if len(results) < count:
            raise FormatError(f"it has {len(results)} outputs, not {count}")
        for name, value in zip(node.outputs, results):
            if name:
                self.values[name] = value
                if isinstance(value, CNode):
                    value.name = value.name or name

    def _attributes(self, attributes: Sequence[Any]) -> dict[str, Any]:
        return {
            own.name: self.arguments[own.refers_to]
            if own.refers_to
            else schema.read_attribute(own, self.path)
            for own in attributes
            if not own.refers_to or own.refers_to in self.arguments
        }

    def _expand(self, function: Any, call: Call) -> list[Node]:
        given = call.inputs + [None] * (len(function.inputs) - len(call.inputs))
        inner = replace(
            self,
            version=opset_of(function.opsets, self.version),
            values=ChainMap(dict(zip(function.inputs, given, strict=True))),
            arguments=self._attributes(function.defaults) | call.attributes,
        )
        return inner._write(function.nodes, function.outputs)


def name_of(node: Any, own: str | None = None) -> str:
    own = node.operator if own is None else own
    return own if node.domain in ("", "ai.onnx") else f"{node.domain}.{own}"


def opset_of(opsets: Sequence[Any], default: int | None = None) -> int:
    version = max((o.version for o in opsets if o.domain in ("", "ai.onnx")), default=default)
    if version is None:
        raise FormatError("it does not say which opset it uses; is it cut short?")
    return version


def open_inputs(graph: Any) -> list[Any]:
    """Older files list their weights among the inputs."""
    fixed = {tensor.name for tensor in graph.weights}
    fixed |= {sparse.values.name for sparse in graph.sparse_weights}
    return [value for value in graph.inputs if value.name not in fixed]


def all_nodes(nodes: Sequence[Any]) -> Iterator[Any]:
    for node in nodes:
        yield node
        for attribute in node.attributes:
            yield from all_nodes(attribute.graph.nodes)


def _in_order(nodes: Sequence[Any]) -> list[Any]:
    """The file's order, unless a tool has put a node before one that it needs, as engines allow."""
    makers = {name: place for place, node in enumerate(nodes) for name in node.outputs if name}
    users: defaultdict[int, list[int]] = defaultdict(list)
    waiting = []
    for place, node in enumerate(nodes):
        needs = {makers[name] for name in _free_names(node) if name in makers}
        waiting.append(len(needs))
        for need in needs:
            users[need].append(place)
    ready, order = [place for place, count in enumerate(waiting) if not count], []
    while ready:
        order.append(nodes[place := heapq.heappop(ready)])
        for user in users[place]:
            waiting[user] -= 1
            if not waiting[user]:
                heapq.heappush(ready, user)
    if len(order) != len(nodes):
        raise FormatError("its nodes form a cycle")
    return order


def _free_names(node: Any) -> set[str]:
    found = set(node.inputs)
    for graph in (own.graph for own in node.attributes if own.HasField("graph")):
        used = {value.name for value in graph.outputs}.union(*map(_free_names, graph.nodes))
        used -= {value.name for value in (*graph.inputs, *graph.weights)}
        found |= used.difference(*(inner.outputs for inner in graph.nodes))
    return found
