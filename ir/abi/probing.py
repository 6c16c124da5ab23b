"""Looks into sample objects, to see whether they are laid out as `cpython.py` says."""

from __future__ import annotations

import ctypes
import sys
import types
from typing import Any

import numpy as np

from anfjit.ir.abi import cpython as c


def unknown_layout() -> str | None:
    """The first kind of object that compiled code would misread, if there is one."""
    return next((name for name, is_known in _PROBES.items() if not is_known()), None)


def _field(sample: object, offset: int, kind: Any = ctypes.c_size_t) -> Any:
    """None beyond the object's end, where there may be no memory."""
    if offset + ctypes.sizeof(kind) > object.__sizeof__(sample):
        return None
    return kind.from_address(id(sample) + offset).value


def _points_to(sample: object, offset: int, *words: int) -> bool:
    """Only for a field whose neighbours are in their places, so that it is surely a pointer."""
    return (ctypes.c_ssize_t * len(words)).from_address(_field(sample, offset))[:] == list(words)


def _objects() -> bool:
    sample = object()
    before, holders = _field(sample, c.OBJECT_COUNT), [sample] * 3
    is_counted = _field(sample, c.OBJECT_COUNT) == before + len(holders) <= sys.getrefcount(sample)
    return is_counted and _field(sample, c.OBJECT_TYPE) == id(object)


def _numbers() -> bool:
    parts = [(1.5, 0), (1.5 + 2j, 0), (2 + 1.5j, 8), (np.complex128(2 + 1.5j), 8)]
    time = np.timedelta64(7, ("s", 5))
    return (
        all(_field(x, c.NUMBER_VALUE + part, ctypes.c_double) == 1.5 for x, part in parts)
        and _field(np.int16(7), c.NUMBER_VALUE, ctypes.c_int16) == 7
        and _field(time, c.NUMBER_VALUE) == 7
        and _field(time, c.TIME_UNIT + 4, ctypes.c_int) == 5
    )


def _tuples() -> bool:
    sample = int, str, float
    items = [_field(sample, c.TUPLE_ITEMS + 8 * place) for place in range(3)]
    return _field(sample, c.SEQUENCE_SIZE) == 3 and items == list(map(id, sample))


def _lists() -> bool:
    sample = [int] * 3
    sizes = [_field(sample, c.LIST_ITEMS + side) for side in (-8, 8)]  # its length and capacity
    return sizes == [3, 3] and _points_to(sample, c.LIST_ITEMS, *map(id, sample))


def _bytes() -> bool:
    return (
        _field(b"abc", c.SEQUENCE_SIZE) == 3
        and _field(b"abc", c.BYTES_DATA, ctypes.c_char * 3) == b"abc"
    )


def _functions() -> bool:
    def sample(a: int = 1, *, b: int = 2) -> None: ...

    offsets = c.FUNCTION_CODE, c.FUNCTION_DEFAULTS, c.FUNCTION_KEYWORD_DEFAULTS
    parts = sample.__code__, sample.__defaults__, sample.__kwdefaults__
    is_cell_known = _field(types.CellType(sample), c.CELL_CONTENTS) == id(sample)
    return is_cell_known and all(_field(sample, at) == id(x) for at, x in zip(offsets, parts))


class _Instance:
    pass


def _instances() -> bool:
    table = vars(sample := _Instance())
    is_managed = _Instance.__flags__ & c.HAS_MANAGED_DICT
    return bool(is_managed) and _field(sample, c.MANAGED_DICT) == id(table)


def _dtypes() -> bool:
    sample = np.dtype([("x", object), ("y", "i2")])
    return bool(
        _field(sample, c.DTYPE_CLASS) == id(np.void)
        and _field(np.dtype(">i2"), c.DTYPE_BYTE_ORDER, ctypes.c_char) == b">"
        and _field(sample, c.DTYPE_NUMBER, ctypes.c_int) == sample.num
        and _field(sample, c.DTYPE_FLAGS) == sample.flags
        and sample.flags & c.NEEDS_THE_GIL
        and _field(sample, c.DTYPE_ITEMSIZE) == sample.itemsize
    )


def _arrays() -> bool:
    sample = np.empty((3, 5))
    flags = c.C_CONTIGUOUS | c.OWNS_DATA | c.ALIGNED | c.WRITEABLE
    return bool(
        _field(sample, c.ARRAY_DATA) == sample.__array_interface__["data"][0]
        and _field(sample, c.ARRAY_NDIM, ctypes.c_int) == 2
        and _field(sample, c.ARRAY_DTYPE) == id(sample.dtype)
        and _field(sample, c.ARRAY_FLAGS, ctypes.c_int) == flags
        and _points_to(sample, c.ARRAY_SHAPE, *sample.shape)
        and _points_to(sample, c.ARRAY_STRIDES, *sample.strides)
        and np.ndarray.__basicsize__ > c.ARRAY_HANDLER  # `__sizeof__` counts the elements too
        # Only the owner of the memory has a handler for it.
        and _field(sample, c.ARRAY_HANDLER)
        and _field(sample.T, c.ARRAY_HANDLER) == 0
    )


def _ufuncs() -> bool:
    counts = [_field(np.frexp, object.__basicsize__ + 4 * n, ctypes.c_int) for n in range(3)]
    return counts == [np.frexp.nin, np.frexp.nout, np.frexp.nargs]


_PROBES = {
    "objects": _objects,
    "numbers": _numbers,
    "tuples": _tuples,
    "lists": _lists,
    "bytes": _bytes,
    "functions": _functions,
    "instances": _instances,
    "dtypes": _dtypes,
    "arrays": _arrays,
    "ufuncs": _ufuncs,
}
