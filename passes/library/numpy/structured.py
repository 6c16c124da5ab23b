"""Structured arrays and their elements. A field is a view of their bytes."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import CompileError
from anfjit.ir.types.abstract import DTYPE_NAMES, native
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.wrapped import Wrapping, core_dtype, needs_wrapping
from anfjit.passes.library.meta import kind, unsupported
from anfjit.passes.library.numpy.common import as_tuple, unwrapped
from anfjit.passes.library.numpy.wrapping import core, label_of, wrap
from anfjit.passes.library.registry import compile_time


@compile_time
def _field(label: Wrapping, key: Any) -> tuple[Any, ...]:
    """Its dtype, offset, and the extents and strides that it adds. A `void` has numbered ones."""
    whole: Any = np.zeros((), label.dtype)
    (whole if label.is_array else whole[()])[key]  # raises as NumPy does
    name = key if isinstance(key, str) else whole.dtype.names[key]
    view, dtype = whole[name], whole[name].dtype
    if not needs_wrapping(dtype) and native(dtype) not in DTYPE_NAMES:
        raise CompileError(f"cannot compile the field `{name}`, which holds {dtype}")
    offset, last = whole.dtype.fields[name][1], int(dtype.names is not None)
    shape, strides = view.shape + (dtype.itemsize,) * last, view.strides + (1,) * last
    return dtype, core_dtype(dtype), offset, shape, strides


def _field_array(x: Any, key: Any) -> Any:
    dtype, stored, offset, shape, strides = _field(label_of(x), key)
    whole = core(x)
    layout = whole.shape[:-1] + shape + whole.strides[:-1] + strides
    view = prim.restride(whole, stored, True, offset, *layout)
    return view if stored == dtype else wrap(view, dtype)


def _is_field(x: Any, key: Any) -> bool:
    is_number = kind(key) == Kind.NUMBER and not isinstance(key, (bool, np.bool_))
    return type(key) is str or (is_number and not label_of(x).is_array)


def _over_bytes(x: Any, key: Any) -> Any:
    """The key for the core."""
    if not label_of(x).is_array:
        unsupported("this subscript of an element of a structured array")
    parts = as_tuple(key)
    if _names_one_element(x, parts):
        parts = tuple(unwrapped(part) for part in parts)  # NumPy then gives a view, not a copy
    return parts + (slice(None),)


def _names_one_element(x: Any, parts: Any) -> bool:
    return len(parts) == x.ndim and all(tuple(_is_position(part) for part in parts))


def _is_position(part: Any) -> bool:
    return kind(part) == Kind.NUMBER or (kind(part) == Kind.ARRAY and part.ndim == 0)


def get_item(x: Any, key: Any) -> Any:
    if _is_field(x, key):
        view = _field_array(x, key)
        return view if label_of(x).is_array or view.ndim else view[()]
    is_element = not any(tuple(part is ... for part in as_tuple(key)))
    return wrap(core(x)[_over_bytes(x, key)], x.dtype, is_element)


@compile_time
def _used_bytes(dtype: np.dtype[Any]) -> tuple[slice, ...]:
    """Those between the fields may be another array's, so they are never written."""
    spans = sorted((offset, offset + own.itemsize) for own, offset, *_ in dtype.fields.values())  # type: ignore[union-attr]
    runs = [spans[0]]
    for start, stop in spans[1:]:
        runs[-1:] = [(runs[-1][0], stop)] if start == runs[-1][1] else [runs[-1], (start, stop)]
    return tuple(slice(*run) for run in runs)


def set_item(x: Any, key: Any, value: Any) -> None:
    if _is_field(x, key):
        view = _field_array(x, key)
        view[... if view.ndim else ()] = value
    elif kind(value) == Kind.WRAPPED and value.dtype == x.dtype:
        _copy_bytes(core(x), _over_bytes(x, key), core(value), _used_bytes(x.dtype))
    elif type(value) is int:
        _store_fields(x, key, tuple(value for _ in x.dtype.names))
    elif kind(value) == Kind.TUPLE and not any(tuple(part is ... for part in as_tuple(key))):
        _store_fields(x, key, value)
    else:
        unsupported("an assignment of {} to structured data", value)


def _copy_bytes(target: Any, key: Any, source: Any, runs: Any) -> None:
    source = source.copy() if len(runs) > 1 or source.ndim > 1 else source  # they may overlap
    for run in runs:
        target[..., run][key] = source[..., run]


def _store_fields(x: Any, key: Any, values: Any) -> None:
    """One element takes them one by one, so an error leaves those before it stored."""
    is_one = _names_one_element(x, as_tuple(key))
    made = x[key] if is_one else wrap(np.empty(x.dtype.itemsize, np.uint8), x.dtype, True)
    if len(values) != len(x.dtype.names):
        raise ValueError("could not assign a tuple of another length to a structure")
    for name, value in zip(x.dtype.names, values):
        made[name] = value
    if not is_one:
        x[key] = made


@compile_time
def _ranking_fields(dtype: np.dtype[Any], order: Any) -> tuple[str, ...]:
    """The last decides first. Those that `order` leaves out break its ties."""
    first = (order,) if isinstance(order, str) else order or ()
    every = dtype.names or ()
    names = (*first, *(name for name in every if name not in first))
    if len(names) != len(every) or any(dtype[name].kind not in "biuf" for name in names):
        raise CompileError(f"cannot compile a sort of {dtype} by {order!r}")
    return names[::-1]


def sorted_order(x: Any, order: Any) -> Any:
    return np.lexsort(tuple(x[name] for name in _ranking_fields(x.dtype, order)))


def fields_of(element: Any) -> Any:
    return tuple(element[name] for name in element.dtype.names)
