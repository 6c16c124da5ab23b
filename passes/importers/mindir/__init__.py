"""The importer of MindIR, which MindSpore exports."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from anfjit.ir.errors import FormatError
from anfjit.ir.graph import FuncGraph, Node
from anfjit.passes.importers.builder import Builder
from anfjit.passes.importers.mindir import layers, schema
from anfjit.passes.importers.mindir.converters import TABLE
from anfjit.passes.importers.mindir.graphs import Writer
from anfjit.passes.importers.mindir.program import Program
from anfjit.passes.importers.mindir.updates import check_updates

__all__ = ["TABLE", "layers", "load"]


def load(path: Path) -> FuncGraph:
    model = schema.SCHEMA.decode("Model", path.read_bytes())
    if not model.graph.outputs:
        raise FormatError("the file has no graph: it is cut short, encrypted, or not MindIR")
    if model.HasField("little_endian") and not model.little_endian:
        raise FormatError("it was written on a big-endian machine")
    program = Program(model)
    TABLE.check(program.operators())
    check_updates(program)
    b = Builder(path)
    parameters = [_parameter(b, value) for value in model.graph.inputs]
    output = Writer(b, program, path).run(model.graph, parameters)
    return b.finish([output])


def _parameter(b: Builder, value: Any) -> Node:
    name = value.name.partition(":")[2] or value.name
    if len(value.tensors) != 1 or not value.tensors[0].element:
        return b.parameter(name, None, None)
    (kind,) = value.tensors
    shape = None if -2 in kind.shape else [None if n < 0 else n for n in kind.shape]
    return b.parameter(name, schema.dtype_of(kind.element), shape)
