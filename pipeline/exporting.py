"""Turns a function into a graph of primitives that stands alone, for other shapes and processes."""

from __future__ import annotations

import functools
import os
import pkgutil
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from anfjit.ir.errors import CompileError
from anfjit.ir.graph import CNode, FuncGraph, all_nodes
from anfjit.ir.types.abstract import OUTSIDE, Abstract, Array, Container, parts_of
from anfjit.ir.types.contents import recursive_type_of
from anfjit.pipeline import actions
from anfjit.pipeline.dispatch.compiling import run_compiler
from anfjit.pipeline.dispatch.signatures import map_arrays
from anfjit.pipeline.resource import Resource


def standalone_graph(
    source: Any, signature: tuple[Abstract, ...], whole: frozenset[Any] = frozenset()
) -> FuncGraph:
    """Library calls are expanded, unless they are of `whole` or have their own derivative."""
    work = functools.partial(_standalone_graph, source, signature, whole)
    return run_compiler(work, Resource(source, signature).name)


def _standalone_graph(
    source: Any, signature: tuple[Abstract, ...], whole: frozenset[Any]
) -> FuncGraph:
    from anfjit.passes.catalog import GRAPH_PASSES
    from anfjit.passes.optimize.inline import expand_calls

    resource = Resource(source, signature, strict=True)
    resource.bindings.prefers_plain_dicts, resource.bindings.kept_whole = True, whole
    actions.parse(resource)
    actions.symbol_resolve(resource)
    actions.inference_opt_prepare(resource)
    declared = resource.graph.signature
    actions.abstract_specialize(resource)
    graph = resource.graph
    _refuse_linked_inputs(graph)
    GRAPH_PASSES["autodiff"](graph)

    def keep(callee: FuncGraph) -> bool:
        is_whole = callee.reference is not None and callee.reference.function in whole
        return is_whole or callee.derivative is not None

    expand_calls(graph, keep)
    for name in ("constant_fold", "cse", "dce"):
        GRAPH_PASSES[name](graph)
    graph.signature = declared
    return graph


def _refuse_linked_inputs(graph: FuncGraph) -> None:
    """A saved type cannot say what the caller's nodes hold."""
    used = [x for node in all_nodes(graph) for x in node.inputs if not isinstance(x, CNode)]
    for part in (part for node in (*graph.parameters, *used) for part in parts_of(node.type)):
        if isinstance(part, Container) and OUTSIDE in part.sites and recursive_type_of(part):
            raise CompileError(
                f"cannot export a function that is given a `{part.label.cls.__name__}`, "
                "which holds its own kind",
                graph.span,
                "pass its numbers as arrays, or build it inside the function",
            )


def _suffix(path: str | os.PathLike[str]) -> str:
    return os.fspath(path).lower().rpartition(".")[2]


def operators_of(path: str | os.PathLike[str]) -> frozenset[Any]:
    """The library's functions that the file's format has operators for."""
    if _suffix(path) not in _WRITERS:
        return frozenset()
    from anfjit.backends.mindir.operators import WHOLE
    from anfjit.backends.onnx.converters.operators import OPERATORS
    from anfjit.backends.onnx.converters.table import WHOLE_CALLS

    names = (x for x, own in OPERATORS.items() if _suffix(path) == "onnx" or own.name in WHOLE)
    return frozenset([*map(pkgutil.resolve_name, names), *WHOLE_CALLS])


def write(graph: FuncGraph, path: str | os.PathLike[str], examples: Sequence[Any] = ()) -> None:
    from anfjit.passes.serialize import save

    if _suffix(path) in _WRITERS:
        _WRITERS[_suffix(path)](graph, os.fspath(path), examples)
    else:
        save(graph, path)


def _write_mindir(graph: FuncGraph, path: str, examples: Sequence[Any]) -> None:
    from anfjit.backends.mindir.graphs import TARGET, assemble
    from anfjit.backends.onnx.files import to_model
    from anfjit.passes.importers.mindir.schema import SCHEMA
    from anfjit.passes.serialize.container import replacing

    data = SCHEMA.encode("Model", to_model(graph, examples, TARGET, assemble))
    with replacing(path) as file:
        file.write(data)


def _write_onnx(graph: FuncGraph, path: str, examples: Sequence[Any]) -> None:
    from anfjit.backends.onnx.files import to_model
    from anfjit.backends.onnx.installation import imported
    from anfjit.backends.onnx.tensors import Target
    from anfjit.passes.serialize.container import replacing

    imported("onnx", "onnx")
    from anfjit.backends.onnx.model import assemble

    target = Target("ONNX", keeps_weights=True)
    model = to_model(graph, examples, target, functools.partial(assemble, is_for_file=True))
    with replacing(path) as file:
        if model.fits_protobuf:
            model.embed()
            file.write(model.proto.SerializeToString())
        else:
            with replacing(f"{path}.data") as data:
                model.save(file, data, f"{os.path.basename(path)}.data")


_WRITERS = {"onnx": _write_onnx, "mindir": _write_mindir}


def with_any_flags(abstract: Abstract, any_layout: bool) -> Abstract:
    """The type whose arrays may be read-only or not, and with `any_layout` have any strides."""

    def loosened(array: Array) -> Array:
        layout: Any = {"order": tuple(range(array.ndim)), "dense": not array.shape}
        return replace(array, writeable=None, **(layout if any_layout else {}))

    return map_arrays(abstract, loosened)
