"""Buffers and exporters: records whose arrays lie over an object's memory."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import CompileError
from anfjit.ir.graph import Node
from anfjit.ir.types.abstract import Abstract, Const
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import (
    S,
    as_dtype,
    class_of,
    dtype_of,
    kind,
    kind_of,
    name_of,
    typeof,
    unsupported,
)
from anfjit.passes.library.numpy.overrides import exported_array
from anfjit.passes.library.numpy.ufuncs import integer_limits
from anfjit.passes.library.numpy.wrapped_functions import over_bytes
from anfjit.passes.library.python.containers import as_index
from anfjit.passes.library.python.mathematics import real
from anfjit.passes.library.registry import macro

_STRETCH = 2048  # bytes that a search compares in vector lanes before it looks for a hit


def is_bytes(abstract: Abstract) -> bool:
    is_candidate = isinstance(abstract, Const) or kind_of(abstract) == Kind.BUFFER
    return is_candidate and class_of(abstract) is bytes


def of(s: S, value: Node) -> Node:
    """Constant `bytes` as a buffer; anything else as it is."""
    if not (isinstance(value.type, Const) and is_bytes(value.type)):
        return value
    return s.record(Kind.BUFFER, bytes, np.frombuffer(value.type.value, np.uint8))


def _elements(buffer: Any) -> Any:
    return prim.tuple_get(buffer, 0)


def _slice(buffer: Any, key: Any) -> Any:
    """`bytes` never change, so a part of them need be no copy."""
    if type(buffer) not in (bytes, memoryview):
        unsupported("a slice of {}", buffer)
    part = _elements(buffer)[key]
    is_spaced = type(buffer) is bytes and not typeof(part).dense
    return prim.make_record(Kind.BUFFER, type(buffer), part.copy() if is_spaced else part)


def _equal(a: Any, b: Any) -> bool:
    return len(a) == len(b) and bool((_elements(a) == _elements(b)).all())


def _joined(a: Any, b: Any) -> Any:
    return prim.make_record(Kind.BUFFER, bytes, np.concatenate((_elements(a), _elements(b))))


# Of `bytes`.
OPERATORS = {prim.equal: _equal, prim.not_equal: lambda a, b: not _equal(a, b), prim.add: _joined}


@macro(np.frombuffer)
def _frombuffer(s: S, buffer: Node, *rest: Node, **options: Node) -> Node:
    if len(rest) > 3 or not options.keys() <= {"dtype", "count", "offset"}:
        raise CompileError("cannot compile `frombuffer` with these arguments")
    return s.call(_over, of(s, buffer), *rest, **options)


def _over(buffer: Any, dtype: Any = float, count: Any = -1, offset: Any = 0) -> Any:
    if kind(buffer) != Kind.BUFFER or not typeof(_elements(buffer)).dense:
        unsupported("`frombuffer` of {}", buffer)
    dtype, count, offset = as_dtype(dtype), as_index(count), as_index(offset)
    data = _elements(buffer).view(np.uint8)
    if not 0 <= offset <= len(data):
        raise ValueError("offset must be non-negative and no greater than buffer length")
    if count < 0 and (len(data) - offset) % dtype.itemsize:
        raise ValueError("buffer size must be a multiple of element size")
    if count > (len(data) - offset) // dtype.itemsize:
        raise ValueError("buffer is smaller than requested size")
    count = (len(data) - offset) // dtype.itemsize if count < 0 else count
    return over_bytes(data[offset:], dtype, count, type(buffer) is not bytes)


@macro(np.from_dlpack)
def _from_dlpack(s: S, x: Node, /) -> Node:
    if kind_of(x.type) != Kind.EXPORTER:
        raise CompileError(f"cannot compile `from_dlpack` of {name_of(x.type)}")
    return exported_array(s, x, 2)


def get_item(buffer: Any, key: Any) -> Any:
    if kind(key) == Kind.SLICE:
        return _slice(buffer, key)
    element = _elements(buffer)[as_index(key)]
    return float(element) if dtype_of(element).kind == "f" else int(element)


def set_item(buffer: Any, key: Any, value: Any) -> None:
    if type(buffer) is bytes or not prim.is_writeable(_elements(buffer)):
        raise TypeError("the object is read-only, and does not support item assignment")
    if kind(key) == Kind.SLICE:
        unsupported("an assignment to a slice of {}", buffer)
    elements, position = _elements(buffer), as_index(key)
    if type(buffer) is bytearray:
        elements[position] = _byte(value)
        return
    if not -len(elements) <= position < len(elements):
        raise IndexError("array assignment index out of range")
    if elements.dtype.kind == "f":
        elements[position] = real(value)
        return
    number, (low, high) = as_index(value), integer_limits(elements.dtype)
    if not low <= number <= high:
        error = ValueError if type(buffer) is memoryview else OverflowError
        raise error("the integer is out of range for the type code")
    elements[position] = number


def _byte(value: Any) -> int:
    number = as_index(value)
    if not 0 <= number < 256:
        raise ValueError("byte must be in range(0, 256)")
    return number


def has_byte(buffer: Any, item: Any) -> bool:
    """To `bytes` and `bytearray`, anything but an integer is a run of bytes to look for."""
    if not isinstance(item, (int, np.integer)):
        unsupported("`in` with {} and {}", item, buffer)
    wanted, elements = np.uint8(_byte(item)), _elements(buffer)
    for start in range(0, len(elements), _STRETCH):
        if (elements[start : start + _STRETCH] ^ wanted).min() == 0:
            return True
    return False
