"""Graphs in `.anf` files. `docs/saving.md` describes the format."""

from __future__ import annotations

import os
import re
from collections import Counter
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.abi.libraries import SAMPLER_PREFIX
from anfjit.ir.abi.ufuncs import is_scipys
from anfjit.ir.errors import CompileError, FormatError, VerifyError
from anfjit.ir.graph import CNode, FuncGraph, ModelNames, ValueNode, all_graphs, all_nodes
from anfjit.ir.primitive import Primitive
from anfjit.ir.source import Span
from anfjit.ir.text import from_text
from anfjit.ir.text.printer import listing
from anfjit.ir.types.values import constant_type
from anfjit.ir.verifier import verify
from anfjit.passes.library import scipy
from anfjit.passes.library.registry import DERIVATIVES
from anfjit.passes.serialize import container
from anfjit.passes.serialize.describing import Describer
from anfjit.passes.serialize.known import CALLABLE, ROUTINES
from anfjit.passes.serialize.rebuilding import Rebuilder

_NO_FOLDER = "<saved>/"  # so that no file of the same name is quoted as the source
_PLACE = re.compile(r"(.+):(\d{1,9})")


def save(graph: FuncGraph, path: str | os.PathLike[str]) -> None:
    """Write a typed graph. Its spans lose their folders."""
    for node in all_nodes(graph):
        if (problem := _refusal(node)) is not None:
            raise CompileError(f"cannot export {problem}", node.span)
    describer, operators = Describer(graph), _operators(graph)
    for node in all_nodes(graph):
        node.span, node.note = node.span and _saved_span(str(node.span), node.graph, {}), None
    text = listing(graph, describer)
    header = {
        "graph": "\n".join(text.lines) + "\n",
        "constants": describer.descriptions(),
        "rules": {
            describer.graph_name(function): function.derivative.__name__
            for function in text.functions
            if function.derivative is not None
        },
        "omits_rules": graph.omits_rules,
        "names": {
            "weights": describer.weight_names(),
            "inputs": graph.names.inputs,
            "outputs": graph.names.outputs,
            "operators": operators,
        },
    }
    container.write(path, header, describer.arrays)


def _operators(graph: FuncGraph) -> dict[str, str]:
    """By place. Two models from files of one name may share a place, which then has no name."""
    spans = (node.span for node in all_nodes(graph) if node.span is not None)
    found = dict.fromkeys((str(span), span.operator) for span in spans)
    counts = Counter(place for place, _ in found)
    return {place: operator for place, operator in found if operator and counts[place] == 1}


def load(path: str | os.PathLike[str]) -> FuncGraph:
    with open(path, "rb") as file:
        try:
            return _graph(container.Reader(file))
        except FormatError as error:
            raise FormatError(f"cannot load {os.fspath(path)}: {error}") from None
        except (OSError, MemoryError):
            raise
        except Exception as error:  # every part of the header may be of any type
            reason = error if isinstance(error, VerifyError | ValueError) else repr(error)
            raise FormatError(f"cannot load {os.fspath(path)}: it is damaged: {reason}") from None


def _graph(reader: container.Reader) -> FuncGraph:
    header = reader.header
    constants = Rebuilder(header["constants"], reader).named_in(header["graph"])
    graph = from_text(header["graph"], constants)
    graph.omits_rules = bool(header["omits_rules"])
    graph.names = _names(header.get("names", {}), constants)
    operators = header.get("names", {}).get("operators", {})
    scipy.load_rules()
    rules = {rule.__name__: rule for rule in DERIVATIVES.values()}
    for inner in all_graphs(graph):
        if not inner.is_region and inner.name in header["rules"]:
            if header["rules"][inner.name] not in rules:
                raise FormatError(
                    "it has an unknown derivative rule; if it calls SciPy, import that"
                )
            inner.derivative = rules[header["rules"][inner.name]]
        for node in inner.order:
            if (problem := _refusal(node)) is not None:
                raise FormatError(f"it has {problem}")
            node.span, node.note = _saved_span(node.note or "", graph, operators), None
    verify(graph, typed=True)
    for inner in all_graphs(graph):
        for item in (inner.output, *(item for node in inner.order for item in node.inputs)):
            if isinstance(item, ValueNode):
                item.abstract = constant_type(item.value)
    return graph


def _names(given: dict[str, Any], constants: dict[str, Any]) -> ModelNames:
    """An array that is not listed goes by its name in the text."""
    arrays = {name: own for name, own in constants.items() if isinstance(own, np.ndarray)}
    weights = {str(given.get("weights", {}).get(name, name)): own for name, own in arrays.items()}
    inputs = {str(key): str(name) for key, name in given.get("inputs", {}).items()}
    return ModelNames(weights, inputs, tuple(map(str, given.get("outputs", ()))))


def _saved_span(place: str, graph: FuncGraph, operators: dict[str, str]) -> Span | None:
    found, function = _PLACE.fullmatch(place), str(operators.get(place, graph.name))
    return Span(_NO_FOLDER + found[1], int(found[2]), function=function) if found else None


def _refusal(node: CNode) -> str | None:
    """Why a file may not hold the node: only what the library itself calls can be named."""
    callee = node.callee
    values: list[Any] = [getattr(item, "value", None) for item in node.operands]
    if not isinstance(callee, Primitive | FuncGraph):
        return "a call of something that is neither a primitive nor a graph"
    if callee is prim.py_call and not any(values[0] is known for known in CALLABLE):
        return "a call that runs in Python"
    if callee is prim.ufunc_loop and not is_scipys(values[0]):
        return "a call of a ufunc that is neither NumPy's nor SciPy's"
    if callee is prim.c_call or callee is prim.c_math:
        name = values[1 if callee is prim.c_call else 0]
        if not isinstance(name, str) or not (name in ROUTINES or _is_sampler(name)):
            return f"a call of the C routine {name!r}"
    return None


def _is_sampler(name: str) -> bool:
    return name.startswith(SAMPLER_PREFIX) and name.isascii() and name.isidentifier()
