"""The converters of `If`, `Loop` and `Scan`."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import FormatError
from anfjit.ir.graph import Node
from anfjit.passes.importers.builder import Builder
from anfjit.passes.importers.onnx.converters import TABLE
from anfjit.passes.importers.onnx.scopes import Call
from anfjit.passes.library.nn import operands, sequences, shapes

_NO_LIMIT = 2**63 - 1


@TABLE.converts("If")
def _if(b: Builder, call: Call) -> list[Node]:
    (test,) = call.inputs
    return b.branch(
        test,
        lambda: call.scope.run(call.attributes["then_branch"], []),
        lambda: call.scope.run(call.attributes["else_branch"], []),
    )


@TABLE.converts("Loop")
def _loop(b: Builder, call: Call) -> list[Node]:
    limit, test, *initial = call.inputs + [None] * (2 - len(call.inputs))
    body = call.attributes["body"]
    lists = [b.call(sequences.new_sequence) for _ in body.outputs[1 + len(initial) :]]
    counter, flag = (value.type.tensor.shape.axes for value in body.inputs[:2])

    def step(index: Node, *state: Node) -> list[Any]:
        steering = [_of_rank(b, b.call(np.int64, index), len(counter))]
        steering.append(_of_rank(b, b.constant(np.array(True)), len(flag)))
        go_on, *results = call.scope.run(body, [*steering, *state])
        for items, item in zip(lists, results[len(state) :]):
            b.call(sequences.collect, items, item)
        return [True if test is None else go_on, *results[: len(state)]]

    iterations: Any = _NO_LIMIT if limit is None else b.call(operands.number, limit)
    if test is not None:
        iterations = b.call(prim.multiply, iterations, b.truth(test))
    return b.loop(step, initial, iterations) + [
        b.call(sequences.collected, items) for items in lists
    ]


def _of_rank(b: Builder, scalar: Node, rank: int) -> Node:
    return b.apply(shapes.reshape, scalar, (1,) * rank) if rank else scalar


@TABLE.converts("Scan")
def _scan(b: Builder, call: Call) -> list[Node]:
    if call.scope.version < 9:
        raise FormatError("its form before opset 9 is not supported")
    options = call.attributes
    body, count = options["body"], options["num_scan_inputs"]
    initial, sources = call.inputs[:-count], call.inputs[-count:]
    lists = [b.call(sequences.new_sequence) for _ in body.outputs[len(initial) :]]

    def ways(side: str, nodes: list[Node]) -> list[tuple[Node, int, int]]:
        found = (
            options.get(f"scan_{side}_{x}") or (0,) * len(nodes) for x in ("axes", "directions")
        )
        return list(zip(nodes, *found, strict=True))

    read = ways("input", sources)

    def step(index: Node, *state: Node) -> list[Any]:
        items = [b.call(sequences.scanned, x, index, axis, reverse) for x, axis, reverse in read]
        results = call.scope.run(body, [*state, *items])
        for own, item in zip(lists, results[len(state) :]):
            b.call(sequences.collect, own, item)
        return [True, *results[: len(state)]]

    length = b.call(sequences.common_length, [axis for _, axis, _ in read], *sources)
    final = b.loop(step, initial, length)
    return final + [b.call(sequences.collected, *way) for way in ways("output", lists)]
