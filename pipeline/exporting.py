"""Turns a function into a graph of primitives that stands alone, for other shapes and processes."""

from __future__ import annotations

import functools
import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from anfjit.ir.errors import CompileError
from anfjit.ir.graph import CNode, FuncGraph, all_nodes
from anfjit.ir.types.abstract import OUTSIDE, Abstract, Array, Container, Tuple, Union, parts_of
from anfjit.ir.types.contents import recursive_type_of
from anfjit.ir.types.kinds import Kind
from anfjit.pipeline import actions
from anfjit.pipeline.dispatch.executor import compiler_lock
from anfjit.pipeline.resource import Resource


def standalone_graph(source: Any, signature: tuple[Abstract, ...]) -> FuncGraph:
    """Library calls are expanded, but for those that have a derivative of their own."""
    from anfjit.passes.catalog import GRAPH_PASSES
    from anfjit.passes.optimize.inline import inline

    resource = Resource(source, signature, strict=True)
    resource.bindings.prefers_plain_dicts = True
    with compiler_lock():
        actions.parse(resource)
        actions.symbol_resolve(resource)
        actions.inference_opt_prepare(resource)
        declared = resource.graph.signature
        actions.abstract_specialize(resource)
        graph = resource.graph
        _refuse_linked_inputs(graph)
        GRAPH_PASSES["autodiff"](graph)
        inline(graph, keep=lambda callee: callee.derivative is not None)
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


def write(graph: FuncGraph, path: str | os.PathLike[str], examples: Sequence[Any] = ()) -> None:
    from anfjit.passes.serialize import save

    if os.fspath(path).lower().endswith(".onnx"):
        _write_onnx(graph, os.fspath(path), examples)
    else:
        save(graph, path)


def _write_onnx(graph: FuncGraph, path: str, examples: Sequence[Any]) -> None:
    from anfjit.backends.onnx.installation import imported
    from anfjit.passes.serialize.container import replacing

    imported("onnx", "onnx")
    from anfjit.backends.onnx.files import to_model

    model = to_model(graph, examples)
    with replacing(path) as file:
        if model.fits_protobuf:
            model.embed()
            file.write(model.proto.SerializeToString())
        else:
            with replacing(f"{path}.data") as data:
                model.save(file, data, f"{os.path.basename(path)}.data")


def loosened(
    abstract: Abstract, axes: Collection[int] | bool, name: str, any_layout: bool
) -> Abstract:
    """The type whose arrays may have any length along the `axes`."""
    again = functools.partial(loosened, axes=axes, name=name, any_layout=any_layout)
    match abstract:
        case Array(shape=shape):
            count = len(shape)
            chosen = range(count * axes) if isinstance(axes, bool) else axes
            if wrong := [axis for axis in chosen if not -count <= axis < count]:
                raise ValueError(
                    f"`dynamic` names axis {wrong[0]} of `{name}`, which is {abstract}"
                )
            free = {axis % count for axis in chosen}
            extents = tuple(None if axis in free else n for axis, n in enumerate(shape))
            if not any_layout:
                return replace(abstract, shape=extents, writeable=None)
            return Array(
                abstract.dtype, extents, tuple(range(count)), not shape, None, abstract.aligned
            )
        case Tuple(kind=Kind.TUPLE, items=items):
            return replace(abstract, items=tuple(map(again, items)))
        case Union(members=members):
            return Union(tuple(map(again, members)))
        case Container(item=item):
            return replace(abstract, item=again(item))
    return abstract
