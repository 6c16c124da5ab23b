"""The attributes of arrays, most of which numbers have too."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.abstract import Array
from anfjit.ir.graph import Node, ValueNode
from anfjit.passes.library.meta import S, dtype_of, kind, unsupported
from anfjit.passes.library.registry import expands, macro


def _attribute(name: str) -> Any:
    return inspect.getattr_static(np.ndarray, name)


@macro(_attribute("shape"))
def shape_of(s: S, x: Node) -> Node:
    ndim = x.type.ndim if isinstance(x.type, Array) else 0
    return s.pack(*(s.emit(prim.extent, x, axis) for axis in range(ndim)))


@macro(_attribute("ndim"))
def ndim_of(s: S, x: Node) -> Node:
    return ValueNode(x.type.ndim if isinstance(x.type, Array) else 0)


@expands(_attribute("size"))
def size_of(x: Any) -> int:
    shape = shape_of(x)
    size = shape[0] if shape else 1
    for extent in shape[1:]:
        size = size * extent
    return size  # type: ignore[no-any-return]


@expands(_attribute("dtype"))
def _dtype(x: Any) -> Any:
    return dtype_of(x)


@expands(_attribute("itemsize"))
def _itemsize(x: Any) -> Any:
    return dtype_of(x).itemsize


@expands(_attribute("nbytes"))
def _nbytes(x: Any) -> Any:
    return size_of(x) * dtype_of(x).itemsize


@expands(_attribute("T"))
def _transposed(x: Any) -> Any:
    return x.transpose()


@expands(_attribute("real"))
def _real(x: Any) -> Any:
    if dtype_of(x).kind != "c":
        return int(x) if type(x) is bool else x
    if kind(x) == "array":
        unsupported("`.real` of a complex array, which is a view")
    return prim.real(x)


@expands(_attribute("imag"))
def _imag(x: Any) -> Any:
    if kind(x) == "array":
        unsupported("`.imag` of an array, which is a view")
    if dtype_of(x).kind != "c":
        return 0 if type(x) is bool else type(x)(0)
    return prim.imag(x)


NUMBER_ATTRIBUTES = {
    name: _attribute(name) for name in ("shape", "ndim", "size", "dtype", "real", "imag")
}
