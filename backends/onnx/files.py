"""Makes the model for a file: an `.onnx` one, or another that is made of the same operations."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from anfjit.backends.onnx import ops, values
from anfjit.backends.onnx.conversion import Conversion
from anfjit.backends.onnx.inputs import UNKNOWN, Inputs, NeedsExample
from anfjit.backends.onnx.tensors import (
    I64,
    SOUND,
    Builder,
    Target,
    Tensor,
    Unreachable,
    constant,
    emit,
    known,
    refuse,
)
from anfjit.backends.onnx.values import Box, Number, Record, Stack, View
from anfjit.ir.errors import CompileError
from anfjit.ir.graph import FuncGraph
from anfjit.ir.types.abstract import NONE, Array, Scalar
from anfjit.ir.types.kinds import Kind

M = TypeVar("M")


def to_model(
    graph: FuncGraph,
    examples: Sequence[Any],
    target: Target,
    assemble: Callable[[Builder, str, dict[str, Tensor]], M],
) -> M:
    """The examples give the lengths of lists and the keys of dicts."""
    conversion = Conversion(graph, target, is_for_file=True)
    given = [*examples, *[UNKNOWN] * len(graph.parameters)]

    taken = graph.names.inputs.values()

    def finish(builder: Builder, inputs: Inputs, initial: dict[Any, Any], result: Any) -> M:
        named = dict(_leaves("output", result))
        own = [f"{name}_output" if name in taken else name for name in graph.names.outputs]
        if len(set(own)) == len(own) == len(named):
            named = dict(zip(own, named.values()))
        for place, label in inputs.labels.items():
            value = inputs.made[place]
            memory = value.buffer if isinstance(value, View) else value
            if isinstance(value, View | Box) and builder.state[memory] is not initial[memory]:
                for name, tensor in _leaves(f"{label}_updated", value):
                    while name in named:
                        name += "_"
                    named[name] = tensor
        if not named:
            refuse("hold a function that gives no number or array and changes none")
        sound = builder.state[SOUND]
        outputs = {name: _checked(x, sound) for name, x in named.items()}
        return assemble(builder, graph.name, outputs)

    try:
        return conversion.run(*conversion.outline(given), finish)
    except NeedsExample:
        raise TypeError("to export a graph that takes containers, give example arguments") from None
    except Unreachable as failure:
        reason = "the function always raises for such arguments"
        raise CompileError(reason, failure.span or graph.span, "call it to see the error") from None


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Tensor]]:
    if isinstance(value, Number | View):
        yield name, values.read(value)
    elif isinstance(value, Box):
        held = values.contents(value)
        if isinstance(held, Stack):
            if not isinstance(value.type.item, Array | Scalar):
                refuse("give a list of varying length, but for one of numbers or of arrays")
            yield name, held.columns[0]
        elif value.type.kind == Kind.DICT:
            for place, entry in enumerate(held.items):
                yield from _leaves(f"{name}_{place}", entry.items[1])
        else:
            yield from _leaves(name, held)
    elif isinstance(value, Record) and value.kind in (Kind.TUPLE, "items"):
        for place, item in enumerate(value.items):
            yield from _leaves(f"{name}_{place}", item)
    elif value != NONE:
        refuse("give a result that is not made of numbers and arrays of fixed types")


def _checked(x: Tensor, sound: Tensor) -> Tensor:
    """ONNX cannot raise, but an index out of range is an error."""
    if known(sound) or x.is_sequence:
        return x
    zero = emit("Gather", [constant([0]), ops.cast(~sound, I64)], I64, ())
    shape = ops.vector([zero + 1, *x.shape])
    return ops.take(emit("Reshape", [x, shape], x.dtype, (1, *x.shape), allowzero=1), 0)
