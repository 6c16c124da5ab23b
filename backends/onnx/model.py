"""Writes the operations that the results need as an ONNX model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
import onnx
from onnx import helper

from anfjit.backends.onnx.liveness import live_tensors
from anfjit.backends.onnx.tensors import F32, F64, Builder, Operation, Scope, Target, Tensor, known
from anfjit.ir.errors import CompileError
from anfjit.ir.source import Span

OPSET, IR_VERSION = 18, 8
MAX_BYTES = 2**31 - 2**20
_ALIGNMENT = 4096
_SMALL = 1024  # bytes of a constant that always stays inside the model


@dataclass
class Model:
    """The initializers that `large` names have no data yet: a protobuf holds only 2 GB."""

    proto: onnx.ModelProto
    large: dict[str, np.ndarray[Any, Any]]
    inputs: dict[Tensor, str]
    spans: dict[str, Span | None]  # by the name of a node
    has_doubles: bool
    has_open_shapes: bool

    @property
    def fits_protobuf(self) -> bool:
        return self.proto.ByteSize() + sum(x.nbytes for x in self.large.values()) < MAX_BYTES

    def embed(self) -> None:
        for own in self.proto.graph.initializer:
            if own.name in self.large:
                own.raw_data = self.large.pop(own.name).tobytes()

    def save(self, file: BinaryIO, data: BinaryIO, location: str) -> None:
        """With the large constants in `data`, which is to be found at `location`."""
        for own in self.proto.graph.initializer:
            if (array := self.large.get(own.name)) is not None:
                data.write(bytes(-data.tell() % _ALIGNMENT))
                own.data_location = own.EXTERNAL
                entries = {"location": location, "offset": data.tell(), "length": array.nbytes}
                for key, value in entries.items():
                    own.external_data.add(key=key, value=str(value))
                data.write(np.ascontiguousarray(array).data)
        file.write(self.proto.SerializeToString())


def assemble(
    builder: Builder, name: str, outputs: Mapping[str, Tensor], is_for_file: bool
) -> Model:
    live = live_tensors(list(outputs.values()))
    _check_precision(builder, live, set(outputs.values()))
    writer = _Writer(live, set(outputs), builder.target, is_for_file)
    inputs = [x for x in builder.top.parameters if is_for_file or x in live]
    graph = writer.graph(builder.top, name, inputs, list(outputs.values()), list(outputs))
    large = {}
    for tensor in writer.constants:
        own = graph.initializer.add(name=writer.names[tensor], dims=tensor.shape)
        own.data_type = helper.np_dtype_to_tensor_dtype(tensor.dtype)
        if tensor.data.nbytes > _SMALL:
            large[own.name] = tensor.data
        else:
            own.raw_data = tensor.data.tobytes()
    opsets = [helper.make_opsetid("", OPSET)]
    proto = helper.make_model(
        graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="anfjit"
    )
    has_doubles = any(tensor.dtype == F64 for tensor in live)
    has_open_shapes = any(isinstance(n, Tensor) for x in builder.top.parameters for n in x.shape)
    names = {x: writer.names[x] for x in inputs}
    return Model(proto, large, names, writer.spans, has_doubles, has_open_shapes)


def _check_precision(builder: Builder, live: dict[Tensor, None], outputs: set[Tensor]) -> None:
    target = builder.target
    if target.has_doubles and not target.largest_integer:
        return

    def check(tensor: Tensor, span: Span | None) -> None:
        if tensor.dtype == F64 and not target.has_doubles:
            reason = f"{target.name} would compute in float32 what is float64 here"
            hint = 'convert the data with `astype(np.float32)`, or use pipeline="onnxruntime"'
            raise CompileError(reason, span, hint)
        if (most := target.largest_integer) and tensor.data is not None:
            if (
                tensor.dtype.kind in "iu"
                and tensor.data.size
                and max(-tensor.low, tensor.high) > most
            ):
                reason = f"{target.name} cannot compute exactly with integers beyond ±{most}"
                raise CompileError(reason, span)

    def visit(scope: Scope) -> None:
        for operation in scope.operations:
            if not (results := [x for x in operation.outputs if x in live]):
                continue
            inner = [x for x in operation.attributes.values() if isinstance(x, Scope)]
            for region in inner:
                visit(region)
            # To round a float64 argument to float32 is just what the engine does anyway.
            is_exempt = operation.name == "Shape" or operation.attributes.get("to") == F32
            operands = [x for region in inner for x in region.results] + [*operation.inputs]
            for tensor in results + ([] if is_exempt else [x for x in operands if x in live]):
                check(tensor, operation.span)

    visit(builder.top)
    for tensor in outputs:
        check(tensor, tensor.span)


class _Writer:
    def __init__(
        self, live: dict[Tensor, None], taken: set[str], target: Target, keeps_names: bool
    ) -> None:
        self.keeps_names = keeps_names  # of imported operators. An engine's errors need ours
        self.live, self.taken, self.target = live, taken, target
        # No made-up name takes one of these.
        self.labels = {tensor.label for tensor in live}
        self.operators = {_operator(x.maker)[1] for x in live if x.maker and keeps_names}
        self.names: dict[Tensor, str] = {}
        self.constants: list[Tensor] = []
        self.spans: dict[str, Span | None] = {}

    def fresh(self, label: str | None = None) -> str:
        name = label or f"t{len(self.taken)}"
        while name in self.taken or (name != label and name in self.labels):
            name += "_"
        self.taken.add(name)
        return name

    def name(self, tensor: Tensor | None) -> str:
        if tensor is None:
            return ""
        if tensor not in self.names:
            self.names[tensor] = self.fresh(tensor.label)
            if tensor.data is not None:
                self.constants.append(tensor)
        return self.names[tensor]

    def graph(
        self,
        scope: Scope,
        name: str,
        inputs: Sequence[Tensor],
        results: Sequence[Tensor],
        names: Sequence[str] = (),
    ) -> onnx.GraphProto:
        declared = [_described(self.name(x), x) for x in inputs]
        operations = [x for x in scope.operations if any(y in self.live for y in x.outputs)]
        ranked = sorted(operations, key=_claim)
        heirs = {_operator(own): own for own in ranked}
        nodes = [self.node(own, heirs[_operator(own)] is own) for own in operations]
        names = names or [self.fresh() for _ in results]
        # A result must be made inside its graph, and under a name of its own.
        nodes += [helper.make_node("Identity", [self.name(x)], [n]) for x, n in zip(results, names)]
        return helper.make_graph(nodes, name, declared, list(map(_described, names, results)))

    def node(self, operation: Operation, is_heir: bool) -> onnx.NodeProto:
        label = _operator(operation)[1] if self.keeps_names else ""
        name = label if is_heir and label not in self.spans else ""
        if not name:
            name = f"{label or 'anfjit'}_{len(self.spans)}_{operation.name}"
            while name in self.operators or name in self.spans:
                name += "_"
        self.spans[name] = operation.span
        inputs, outputs = list(operation.inputs), operation.outputs
        attributes = dict(operation.attributes)
        kept = [place for place, x in enumerate(outputs) if x in self.live]
        if operation.name == "If":
            outputs = [outputs[place] for place in kept]
            for key, side in operation.attributes.items():
                results = [side.results[place] for place in kept]
                attributes[key] = self.graph(side, f"{name}_{key}", [], results)
        elif operation.name == "Loop":
            outputs, body = [outputs[place] for place in kept], attributes["body"]
            given = [0, 1, *(2 + place for place in kept if 2 + place < len(inputs))]
            inputs = [inputs[place] for place in given]
            results = [body.results[0], *(body.results[1 + place] for place in kept)]
            parameters = [body.parameters[place] for place in given]
            attributes["body"] = self.graph(body, f"{name}_body", parameters, results)
        for key, value in attributes.items():
            if isinstance(value, np.dtype):
                attributes[key] = helper.np_dtype_to_tensor_dtype(value)
        wires = [list(map(self.name, tensors)) for tensors in (inputs, outputs)]
        node = helper.make_node(operation.name, wires[0], wires[1], name, **attributes)
        if operation.name == "Loop" and not self.target.has_sound_loops and not known(inputs[1]):
            return self.guarded(node, inputs[2:], outputs) if inputs[len(outputs) + 1 :] else node
        return node

    def guarded(
        self, loop: onnx.NodeProto, initial: Sequence[Tensor], outputs: Sequence[Tensor]
    ) -> onnx.NodeProto:
        """The loop inside an `If` on its first condition."""
        names, test = list(loop.output), loop.input[1]
        loop.output[:] = [self.fresh() for _ in names]
        results = list(map(_described, loop.output, outputs))
        then = helper.make_graph([loop], f"{loop.name}_entered", [], results)
        otherwise = self.graph(Scope(), f"{loop.name}_skipped", [], initial)
        return helper.make_node("If", [test], names, then_branch=then, else_branch=otherwise)


def _operator(operation: Operation) -> tuple[str, str]:
    """The type and the name of the imported operator that it comes from, if any."""
    kind, _, name = (operation.span.operator[:-1] if operation.span else "").partition("`")
    return kind.strip(), name


def _claim(operation: Operation) -> tuple[bool, bool, int]:
    """Of those that an operator became, the last with the best claim takes its name.

    That is one of its own type, or else one on its data rather than on extents and checks.
    """
    result = operation.outputs[0]
    return operation.name == _operator(operation)[0], result.dtype.kind == "f", min(result.ndim, 2)


def _described(name: str, tensor: Tensor) -> onnx.ValueInfoProto:
    dtype = helper.np_dtype_to_tensor_dtype(tensor.dtype)
    if tensor.is_sequence:
        return helper.make_tensor_sequence_value_info(name, dtype, None)
    shape = [n if type(n) is int else n.label for n in tensor.shape]
    return helper.make_tensor_value_info(name, dtype, shape)
