"""`bytes`, `bytearray` and `array.array`: a record whose array lies over the object's memory."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import dtype_of, kind, unsupported
from anfjit.passes.library.numpy.ufuncs import integer_limits
from anfjit.passes.library.python.containers import as_index
from anfjit.passes.library.python.mathematics import real


def get_item(buffer: Any, key: Any) -> Any:
    if kind(key) == Kind.SLICE:
        unsupported("a slice of {}", buffer)
    element = prim.tuple_get(buffer, 0)[as_index(key)]
    return float(element) if dtype_of(element).kind == "f" else int(element)


def set_item(buffer: Any, key: Any, value: Any) -> None:
    if type(buffer) is bytes:
        raise TypeError("'bytes' object does not support item assignment")
    if kind(key) == Kind.SLICE:
        unsupported("an assignment to a slice of {}", buffer)
    elements, position = prim.tuple_get(buffer, 0), as_index(key)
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
        raise OverflowError("the integer is out of range for the array's type code")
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
    wanted = _byte(item)
    for element in prim.tuple_get(buffer, 0):  # noqa: SIM110
        if element == wanted:
            return True
    return False
