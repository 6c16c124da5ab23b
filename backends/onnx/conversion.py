"""Converts a graph for one outline of its inputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from anfjit.backends.onnx.inputs import (
    Inputs,
    Outline,
    Part,
    Region,
    is_frozen,
    outside_values,
)
from anfjit.backends.onnx.tensors import Builder, Target
from anfjit.backends.onnx.walker import Walker
from anfjit.ir.errors import CompileError
from anfjit.ir.graph import FuncGraph
from anfjit.ir.types.values import External, constant_type

T = TypeVar("T")


class Conversion:
    """For a file, all that the graph reads from outside is compiled in."""

    def __init__(self, graph: FuncGraph, target: Target, is_for_file: bool = False) -> None:
        self.graph, self.target, self.is_for_file = graph, target, is_for_file
        self._outside = outside_values(graph)
        self._types = list(map(constant_type, self._outside))
        self._fixed = [is_for_file or is_frozen(value) for value in self._outside]

    def outline(self, arguments: Sequence[Any]) -> tuple[Outline, list[Part]]:
        outline = Outline()
        parts = [outline.add(p.type, x) for p, x in zip(self.graph.parameters, arguments)]
        for kind, value, is_fixed in zip(self._types, self._outside, self._fixed):
            parts.append(
                outline.add(kind, value.read() if type(value) is External else value, is_fixed)
            )
        return outline, parts

    def run(
        self,
        outline: Outline,
        parts: Sequence[Part],
        finish: Callable[[Builder, Inputs, dict[Any, Any], Any], T],
        regions: Sequence[Region] = (),
        has_shapes: bool = False,
    ) -> T:
        """`finish` also gets the state at the start, and the graph's result."""
        names = self.graph.names
        labels = [names.inputs.get(own.name, own.name) for own in self.graph.parameters]
        weights = {id(array): name for name, array in names.weights.items()}
        count = len(labels)
        labels += [weights.get(id(x)) or getattr(x, "key", "weight") for x in self._outside]
        refusal = None
        for thorough in (False, True):
            builder = Builder(self.target)
            builder.span = self.graph.span
            try:
                with builder.active():
                    inputs = Inputs(outline.objects, regions, has_shapes, self.is_for_file)
                    given = list(map(inputs.value, parts, labels))
                    initial = dict(builder.state)
                    walker = Walker(dict(zip(map(id, self._outside), given[count:])), thorough)
                    return finish(builder, inputs, initial, walker.call(self.graph, *given[:count]))
            except CompileError as error:
                refusal = refusal or error
        assert refusal is not None
        refusal.span = refusal.span or self.graph.span
        raise refusal
