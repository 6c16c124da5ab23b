"""The importer of ONNX models."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import Any

from anfjit.ir.errors import FormatError
from anfjit.ir.graph import FuncGraph, Node
from anfjit.passes.importers.builder import Builder
from anfjit.passes.importers.onnx import control, schema, scopes
from anfjit.passes.importers.onnx.converters import TABLE

__all__ = ["TABLE", "control", "load"]

NEWEST_OPSET = 29


def load(path: Path) -> FuncGraph:
    model = schema.SCHEMA.decode("Model", path.read_bytes())
    if not model.HasField("graph"):
        raise FormatError("the file has no graph: it is cut short, or is not an ONNX model")
    functions = {(scopes.name_of(own, own.name), own.overload): own for own in model.functions}
    version = scopes.opset_of(model.opsets)
    newest = max([version, *(scopes.opset_of(own.opsets, version) for own in model.functions)])
    if newest > NEWEST_OPSET:
        warnings.warn(
            f"{path} uses ONNX opset {newest}, but anfjit knows only those up to {NEWEST_OPSET}. "
            "An operator whose meaning has changed since will give wrong results; upgrade anfjit, "
            f"or export the model for opset {NEWEST_OPSET}",
            stacklevel=4,  # the caller of `anfjit.load`
        )
    TABLE.check(_operators(model.graph.nodes, dict(functions), set(functions)))
    b = Builder(path)
    scope = scopes.Scope(b, TABLE, path, functions, version)
    parameters = [_parameter(b, value) for value in scopes.open_inputs(model.graph)]
    return b.finish(scope.run(model.graph, parameters), [x.name for x in model.graph.outputs])


def _operators(nodes: Any, unseen: dict[Any, Any], defined: set[Any]) -> list[str]:
    """Those of the graph, and of the functions that it calls."""
    found = []
    for node in scopes.all_nodes(nodes):
        key = scopes.name_of(node), node.overload
        if key in unseen:
            found += _operators(unseen.pop(key).nodes, unseen, defined)
        elif key not in defined:
            found.append(key[0])
    return found


def _parameter(b: Builder, value: Any) -> Node:
    if not value.type.HasField("tensor"):
        return b.parameter(value.name, None, None)
    kind = value.type.tensor
    with b.converting(f"the input `{value.name}`", is_operator=False):
        dtype = schema.dtype_of(kind.element)
    # Some tools write an open extent as -1 or 0.
    shape = [axis.extent if axis.extent > 0 else None for axis in kind.shape.axes]
    return b.parameter(value.name, dtype, shape if kind.HasField("shape") else None)
