"""Takes wrapped values apart and puts them together. See `ir/types/wrapped.py`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.types.abstract import Abstract, Array, Tuple, native
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.values import known_value
from anfjit.ir.types.wrapped import Wrapping, needs_wrapping
from anfjit.passes.library.meta import S
from anfjit.passes.library.registry import macro


def wrapping(abstract: Abstract) -> Wrapping | None:
    is_wrapped = isinstance(abstract, Tuple) and abstract.kind == Kind.WRAPPED
    return abstract.label if is_wrapped else None  # type: ignore[attr-defined]


def core(x: Any) -> Any:
    return prim.tuple_get(x, 0)


@macro()
def label_of(s: S, x: Node) -> Node:
    return ValueNode(wrapping(x.type))


@macro()
def wrap(s: S, inner: Node, dtype: Node, as_element: Node | None = None) -> Node:
    """With `as_element`, structured data that has no axes is an `np.void`."""
    own = known_value(dtype.type)
    ndim = inner.type.ndim - (own.names is not None) if isinstance(inner.type, Array) else 0
    is_void = as_element is not None and known_value(as_element.type) and ndim == 0
    if isinstance(inner.type, Array) and not is_void:
        return s.record(Kind.WRAPPED, Wrapping(np.ndarray, own, ndim), inner)
    return s.record(Kind.WRAPPED, Wrapping(own.type, own if is_void else native(own), 0), inner)


def is_memmap(abstract: Abstract) -> bool:
    return (label := wrapping(abstract)) is not None and label.cls is np.memmap


def as_ndarray(s: S, x: Node) -> Node:
    """A view of a memmap as an `ndarray`; anything else as it is."""
    if (label := wrapping(x.type)) is None or label.cls is not np.memmap:
        return x
    inner = s.item(x, 0)
    view = s.emit(prim.view, inner, *[slice(None)] * inner.type.ndim)  # type: ignore[attr-defined]
    return s.call(wrap, view, label.dtype) if needs_wrapping(label.dtype) else view


def as_memmap(s: S, x: Node, is_mapped: bool) -> Node:
    """An array as a memmap; a number or an `np.void` as it is."""
    if isinstance(x.type, Array):
        label, inner = Wrapping(np.ndarray, x.type.dtype, x.type.ndim), x
    elif (own := wrapping(x.type)) is not None and own.is_array:
        label, inner = own, s.item(x, 0)
    else:
        return x
    return s.record(Kind.WRAPPED, replace(label, cls=np.memmap, is_mapped=is_mapped), inner)
