"""The attributes of arrays, most of which numbers have too."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.types.abstract import Array
from anfjit.ir.types.kinds import Kind
from anfjit.passes.analysis.identity import maker_of
from anfjit.passes.library.meta import S, dtype_of, kind, typeof, unrolled, unsupported
from anfjit.passes.library.numpy.common import flag
from anfjit.passes.library.registry import compile_time, expands, macro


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
    return size


@macro(_attribute("dtype"))
def _dtype(s: S, x: Node) -> Node:
    """The library works with loaded elements, so it never sees a byte order."""
    is_as_stored = isinstance(x.type, Array) and not s.in_library
    return ValueNode(x.type.dtype) if is_as_stored else s.call(dtype_of, x)  # type: ignore[attr-defined]


@expands(_attribute("itemsize"))
def _itemsize(x: Any) -> Any:
    return dtype_of(x).itemsize


@expands(_attribute("nbytes"))
def _nbytes(x: Any) -> Any:
    return size_of(x) * dtype_of(x).itemsize


@expands(_attribute("T"))
def _transposed(x: Any) -> Any:
    return x.transpose()


@expands(_attribute("mT"))
def _matrices_transposed(x: Any) -> Any:
    return np.matrix_transpose(x)


@expands(_attribute("strides"))
def _strides(x: Any) -> Any:
    strides: Any = ()
    for axis in unrolled(x.ndim):
        strides += (prim.stride(x, axis),)
    return strides


@compile_time
def part_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.zeros(0, dtype).real.dtype


def _part(x: Any, position: int) -> Any:
    dtype = part_dtype(x.dtype)
    return prim.restride(x, dtype, True, position * dtype.itemsize, *x.shape, *x.strides)


@expands(_attribute("real"))
def _real(x: Any) -> Any:
    if dtype_of(x).kind != "c":
        return int(x) if type(x) is bool else x
    return _part(x, 0) if kind(x) == Kind.ARRAY else prim.real(x)


@expands(_attribute("imag"))
def _imag(x: Any) -> Any:
    if dtype_of(x).kind == "c":
        return _part(x, 1) if kind(x) == Kind.ARRAY else prim.imag(x)
    if kind(x) == Kind.ARRAY:
        zeros = np.zeros_like(x)
        return prim.restride(zeros, typeof(x).dtype, False, 0, *x.shape, *zeros.strides)
    return 0 if type(x) is bool else type(x)(0)


def set_part(x: Any, name: str, value: Any) -> None:
    if name == "imag" and x.dtype.kind != "c":
        raise TypeError("array does not have imaginary part to set")
    prim.assign(getattr(x, name), np.asarray(value))


# These give new results, and so cannot tell `a.flat` from `a.ravel()`.
READ_FLAT = (
    *(np.sort, np.argsort, np.unique, np.bincount, np.histogram, np.median, np.percentile),
    *(np.sum, np.mean, np.std, np.var, np.min, np.max, np.argmin, np.argmax, np.cumsum, np.dot),
)


@expands(_attribute("flat"))
def _flat(x: Any) -> Any:
    if not typeof(x).dtype.isnative:
        unsupported("`flat` of an array whose bytes are swapped")
    return prim.make_record(Kind.FLAT, None, x)


@expands(_attribute("flags"))
def _flags(x: Any) -> Any:
    return prim.make_record(Kind.FLAGS, None, x)


def _flag(name: str) -> Any:
    return inspect.getattr_static(type(np.empty(0).flags), name)


@expands(_flag("c_contiguous"), _flag("contiguous"))
def _c_contiguous(flags: Any) -> Any:
    return prim.is_c_contiguous(prim.tuple_get(flags, 0))


@expands(_flag("f_contiguous"))
def _f_contiguous(flags: Any) -> Any:
    return prim.is_c_contiguous(prim.tuple_get(flags, 0).T)


@expands(_flag("writeable"))
def _writeable(flags: Any) -> Any:
    return prim.is_writeable(prim.tuple_get(flags, 0))


@macro(np.ndarray.setflags)
def _setflags(s: S, x: Node, write: Node | None = None) -> Node:
    maker = maker_of(x)
    return s.call(_check_flag, x, write, maker is not None and not maker.is_view)


def _check_flag(x: Any, write: Any, is_owner: bool) -> None:
    if write is not None and flag(write) is not typeof(x).writeable:
        unsupported("a change to whether an array is writeable")
    if write is not None and flag(write) and not is_owner:  # NumPy raises if its base is read-only
        unsupported("`setflags(write=True)` on what may be a view")


NUMBER_ATTRIBUTES = {
    name: _attribute(name) for name in ("shape", "ndim", "size", "dtype", "real", "imag")
}
