"""Finds the memory that a request's owner stands for, and keeps it alive."""

from __future__ import annotations

import ctypes
import functools
import struct
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from anfjit.backends.native.engine import runtime_address
from anfjit.ir.abi import layout
from anfjit.ir.abi.devices import COUNTED


class Extent(NamedTuple):
    """A range of the host's addresses. With neither `ref` nor `array`, it is on the stack."""

    low: int
    high: int
    ref: int = 0  # a buffer of the runtime
    array: Any = None  # or else an object of Python's


def word_at(address: int) -> int:
    return ctypes.c_int64.from_address(address).value


def object_at(address: int) -> Any:
    """The Python object that a word points to, or None for null."""
    return ctypes.py_object.from_address(address).value if word_at(address) else None


def words_at(address: int, count: int) -> tuple[int, ...]:
    return struct.unpack(f"{count}q", ctypes.string_at(address, 8 * count))


class _Interface:
    def __init__(self, keeper: Any, **interface: Any) -> None:
        self.keeper, self.__array_interface__ = keeper, interface


def view_of(
    address: int, dtype: Any, shape: tuple[int, ...], strides: Any = None, keeper: Any = None
) -> Any:
    """An array on any memory."""
    layout = {"typestr": np.dtype(dtype).str, "shape": shape, "strides": strides}
    return np.asarray(_Interface(keeper, data=(address, False), version=3, **layout))


def extent_of(owner: int, size: int) -> Extent | None:
    """None if it holds no array."""
    if size != COUNTED:
        return Extent(owner, owner + size)
    if word_at(owner + layout.REF_DESTROY) == _address("anfjit_destroy_buffer"):
        data = owner + layout.BUFFER_DATA
        return Extent(data, data + word_at(owner + layout.BUFFER_BYTES), ref=owner)
    if (held := object_at(owner + layout.REF_OBJECT)) is None:
        return None
    if not isinstance(held, np.ndarray):
        try:
            held = np.asarray(memoryview(held))
        except TypeError:
            return None
    return Extent(*byte_bounds(held), array=held) if held.size else Extent(0, 0)


def is_last_holder(ref: int) -> bool:
    return word_at(ref + layout.REF_COUNT) == 1


def retain(ref: int) -> None:
    _routine("anfjit_retain")(ref)


def release(ref: int) -> None:
    _routine("anfjit_release")(ref)


_address = functools.cache(runtime_address)


@functools.cache
def _routine(name: str) -> Any:
    return ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(_address(name))
