"""Writes constants and types. `reader` is the inverse."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.graph import FuncGraph, ValueNode
from anfjit.ir.primitive import Primitive
from anfjit.ir.text import names
from anfjit.ir.types.abstract import (
    DEAD,
    DTYPE_NAMES,
    OUTSIDE,
    SCALAR_TYPES,
    UNBOUND,
    Abstract,
    Array,
    Const,
    Container,
    Never,
    Object,
    Scalar,
    Tuple,
    Union,
)
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.values import External, constant_type, is_known


class Notation:
    """Remembers the names that it has given, to graphs and to constants without a literal form."""

    def __init__(self, constants: dict[str, Any] | None = None) -> None:
        self.constants = {} if constants is None else constants
        self.graphs: list[FuncGraph] = []  # in the order of their first mention
        self._graph_names: dict[FuncGraph, str] = {}
        self._weights: dict[int, str] = {}
        self._graph_namer = names.Namer()
        self._opaque_names = {id(value): name for name, value in self.constants.items()}
        self._opaque_namer = names.Namer(
            lambda name: name in self.constants or names.look_up(name) is not names.MISSING
        )

    def begin(self, top: FuncGraph) -> None:
        self.graph_name(top)
        self._weights = {id(array): name for name, array in top.names.weights.items()}

    def graph_name(self, graph: FuncGraph) -> str:
        if graph not in self._graph_names:
            self._graph_names[graph] = self._graph_namer.fresh(graph.name)
            self.graphs.append(graph)
        return self._graph_names[graph]

    def operand(self, node: ValueNode) -> str:
        """The constant, and its type where reading the constant back would not give it."""
        text, abstract = self.constant(node.value), node.abstract
        evident = abstract is None or (
            abstract == constant_type(node.value)
            and (is_known(abstract) or node.value is DEAD)
            and not isinstance(node.value, External)
        )
        return text if evident else f"{text}: {self.type(node.type)}"

    def callee(self, node: ValueNode) -> str:
        text = self.operand(node)
        if text.startswith("prim."):
            return text.removeprefix("prim.")
        return text if text[0] in "@$" and ":" not in text else f"[{text}]"

    def constant(self, value: Any) -> str:
        kind = type(value)
        if value is Ellipsis:
            return "..."
        if value is None or value is DEAD or value is UNBOUND or kind in (bool, str, bytes):
            return repr(value)
        if kind is int:  # Python refuses to convert very long decimals
            return repr(value) if value.bit_length() <= 256 else hex(value)
        if kind is float:
            return "-nan" if math.isnan(value) and math.copysign(1, value) < 0 else repr(value)
        if kind is complex:
            return f"complex({self._constants((value.real, value.imag))})"
        if kind in SCALAR_TYPES:
            return f"{DTYPE_NAMES[value.dtype]}({self.constant(value.item())})"
        if kind is tuple:
            return f"({self._constants(value)}{',' * (len(value) == 1)})"
        if kind is slice or kind is range:
            return f"{kind.__name__}({self._constants((value.start, value.stop, value.step))})"
        if isinstance(value, np.dtype) and value in DTYPE_NAMES:
            return f"dtype({DTYPE_NAMES[value]})"
        if isinstance(value, Primitive) and prim.BY_NAME.get(value.name) is value:
            return f"prim.{value.name}"
        if kind is FuncGraph and not value.is_region:
            return f"@{self.graph_name(value)}"
        if isinstance(value, Abstract) and kind is not names.Placeholder:
            return f"type[{self.type(value)}]"
        return self._opaque(value)

    def type(self, abstract: Abstract) -> str:
        match abstract:
            case Never() | Object() | Scalar(extent=None):
                return str(abstract)
            case Scalar(extent=str(extent)):
                return f"int[{_quoted(extent)}]"
            case Array(shape=shape):
                extents = tuple(_quoted(n) if isinstance(n, str) else n for n in shape)
                return str(replace(abstract, shape=extents))
            case Const():
                return f"const[{self.constant(abstract.value)}]"
            case Tuple(items=items, kind=Kind.TUPLE, label=None):
                return f"({self._types(items)})"
            case Tuple(items=items, kind=kind, label=label):
                head = kind if label is None else f"{kind}[{self.constant(label)}]"
                return f"{head}({self._types(items)})"
            case Container(kind=kind, item=item, sites=sites, label=label):
                outside = "; outside" if OUTSIDE in sites else ""
                of = "" if label is None else f"; of {self.constant(label)}"
                return f"{kind}[{self.type(item)}{outside}{of}]"
            case Union(members=members):
                return f"union[{self._types(members)}]"
        return self._opaque(abstract)

    def _constants(self, values: Iterable[Any]) -> str:
        return ", ".join(map(self.constant, values))

    def _types(self, abstracts: Iterable[Abstract]) -> str:
        return ", ".join(map(self.type, abstracts))

    def _opaque(self, value: Any) -> str:
        if id(value) not in self._opaque_names and (known := self.public_name(value)):
            return f"${known}"
        return f"${self.name(value, self._weights.get(id(value)) or _wish(value))}"

    def public_name(self, value: Any) -> str | None:
        """A name that every reader can look up."""
        return names.well_known_name(value)

    def name(self, value: Any, wish: str) -> str:
        if id(value) not in self._opaque_names:
            name = self._opaque_names[id(value)] = self._opaque_namer.fresh(wish)
            self.constants[name] = value
        return self._opaque_names[id(value)]


def _wish(value: Any) -> str:
    match value:
        case External():
            return value.key
        case names.Placeholder() | Primitive() | FuncGraph():
            return value.name
    label = getattr(value, "label", None) if type(value).__module__.startswith("anfjit.") else None
    return label if isinstance(label, str) else names.own_name(value) or type(value).__name__


def _quoted(extent: str) -> str:
    return extent if names.clean(extent) == extent else repr(extent)
