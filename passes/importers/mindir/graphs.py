"""Writes the graphs of a MindIR model. Each subgraph becomes a graph, and each `while` a loop."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import FormatError
from anfjit.ir.graph import FuncGraph, Node
from anfjit.passes.importers.builder import Builder, signature_of
from anfjit.passes.importers.mindir import schema
from anfjit.passes.importers.mindir.converters import PROMOTING, TABLE
from anfjit.passes.importers.mindir.program import Program, Tail, callee_of

Values = dict[str, Any]
Loops = tuple[str, ...]  # the headers of the loops that a graph is a last step in, innermost last
_TENSORS = ("Any", "Node")  # the annotations of a converter's parameters that may take a node


class Writer:
    def __init__(self, b: Builder, program: Program, path: Path) -> None:
        self.b, self.program, self.path = b, program, path
        self.constants: Values = {}
        self.functions: dict[tuple[str, Loops], FuncGraph] = {}
        for graph in program.graphs.values():
            for tensor in graph.weights:
                with b.converting(f"the weight `{tensor.name}`", is_operator=False):
                    own = tensor.name.partition(":")[2] or tensor.name  # past the graph's name
                    self.constants[tensor.name] = b.weight(own, schema.read_tensor(tensor, path))

    def run(self, graph: Any, given: Sequence[Any]) -> Any:
        with self.b.converting("its graph", is_operator=False):
            return self._body(graph.name, dict(zip(_inputs(graph), given, strict=True)), ())

    def _body(self, name: str, values: Values, loops: Loops) -> Any:
        b, graph, tail = self.b, self.program.graphs[name], self.program.tail(name)
        if tail is None:
            self._write(graph.nodes, values)
            return self._value(graph.outputs[0].name, values)
        before = self._before(graph, tail)
        if (side := self.program.loop_side(name)) is not None:
            values = self._loop(name, tail, side, before, values, loops)
        self._write(before, values)
        if side is not None or tail.test is None:
            last = 0 if side is None else 1 - side
            return b.call(*self._target(tail, last, values, loops))
        sides = [b.call(prim.partial, *self._target(tail, own, values, loops)) for own in (0, 1)]
        return b.call(b.call(prim.switch, b.truth(self._value(tail.test, values)), *sides))

    def _before(self, graph: Any, tail: Tail) -> list[Any]:
        """The nodes that the last call needs, apart from those that choose its graph."""
        needed = {tail.test, *(name for names in tail.arguments for name in names)}
        needed.update(name for own in tail.targets for name in self.program.free_values(own))
        found = []
        for node in reversed(graph.nodes):
            if node.outputs[0] in needed:
                found.append(node)
                used = {callee_of(node), *node.inputs}
                needed.update(
                    used, *map(self.program.free_values, used & self.program.graphs.keys())
                )
        return found[::-1]

    def _loop(
        self, name: str, tail: Tail, side: int, before: list[Any], values: Values, loops: Loops
    ) -> Values:
        """The values of the header's parameters when the loop ends."""
        b, names = self.b, _inputs(self.program.graphs[name])

        def step(*state: Node) -> list[Node]:
            own = values | dict(zip(names, state))
            self._write(before, own)
            test = b.truth(self._value(str(tail.test), own))
            go_on = b.call(prim.not_, test) if side else test

            def onward() -> list[Node]:
                return b.items(b.call(*self._target(tail, side, own, (*loops, name))), len(names))

            return [go_on, *b.branch(go_on, onward, lambda: state)]

        return values | dict(zip(names, b.loop(step, [values[own] for own in names])))

    def _target(self, tail: Tail, side: int, values: Values, loops: Loops) -> list[Any]:
        """A callee and its operands. To call a loop's header is to give its next state."""
        name, arguments = tail.targets[side], [self._value(x, values) for x in tail.arguments[side]]
        if loops and name == loops[-1]:
            return [prim.make_tuple, *arguments]
        if name in loops:
            raise FormatError("a jump out of a nested loop is not supported")
        return [*self._closure(name, values, loops), *arguments]

    def _closure(self, name: str, values: Values, loops: Loops) -> list[Any]:
        """A subgraph's function, and the values from outside it, which it takes first."""
        free = self.program.free_values(name)
        if (name, loops) not in self.functions:
            function = self.functions[name, loops] = FuncGraph(_short(name))
            names = [*free, *_inputs(self.program.graphs[name])]
            own = {given: function.add_parameter(_short(given)) for given in names}
            with self.b.writing(function):
                result = self._body(name, own, loops)
                function.set_output(self.b.settled(result))
        return [self.functions[name, loops], *(self._value(given, values) for given in free)]

    def _value(self, name: str, values: Values) -> Any:
        if name in values:
            return values[name]
        if name in self.program.graphs:
            function, *free = self._closure(name, values, ())
            return self.b.call(prim.partial, function, *free) if free else function
        if name not in self.constants:
            node = self.program.nodes.get(name)
            if node is None or node.operator != "Constant":
                raise FormatError(f"nothing computes the value `{name}`")
            self.constants[name] = self._constant(node.attributes[0])
        return self.constants[name]

    def _constant(self, attribute: Any) -> Any:
        def wrapped(value: Any) -> Any:
            if isinstance(value, tuple):
                return tuple(map(wrapped, value))
            return self.b.constant(value) if isinstance(value, np.ndarray) else value

        return wrapped(schema.read_attribute(attribute, self.path))

    def _write(self, nodes: Sequence[Any], values: Values) -> None:
        for node in nodes:
            if (operator := self.program.operator(node)) != "Constant":
                with self.b.converting(f"{operator or 'a call'} `{node.scope}`"):
                    values[node.outputs[0]] = self._convert(node, operator, values)

    def _convert(self, node: Any, operator: str | None, values: Values) -> Any:
        if operator == "UpdateState":
            return schema.MONAD
        inputs = [self._value(name, values) for name in node.inputs]
        if operator is None:
            if (name := callee_of(node)) in self.program.graphs:
                return self.b.call(*self._closure(name, values, ()), *inputs)
            return self.b.call(self._value(name, values), *inputs)
        converter, signature = TABLE[operator], signature_of(TABLE[operator])
        bound = signature.bind_partial(self.b, *inputs)
        # Many options are inputs in later versions of MindSpore, and attributes in earlier ones.
        options = {
            own.name: self._constant(own)
            for own in self.program.attributes(node)
            if own.name in signature.parameters and own.name not in bound.arguments
        }
        for name, value in bound.arguments.items():
            if isinstance(value, Node) and signature.parameters[name].annotation not in _TENSORS:
                raise FormatError(f"its `{name}` must be a constant")
        if operator in PROMOTING and (result := self.program.element(node.outputs[0])):
            for place, name in enumerate(node.inputs[:2]):
                if self.program.element(name) != result:
                    inputs[place] = self.b.apply(
                        prim.astype, inputs[place], schema.dtype_of(result)
                    )
        return converter(self.b, *inputs, **options)


def _inputs(graph: Any) -> list[str]:
    return [value.name for value in graph.inputs]


def _short(name: str) -> str:
    return re.sub(r"^[\d_]+|\W", "", name.rpartition(":")[2], flags=re.ASCII) or "x"
