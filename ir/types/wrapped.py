"""Wrapped values: dates, durations, structured data and memmaps, each around a *core*.

The core of a date or a duration is its count, as an `int64`. That of structured data is its bytes,
along one more axis. The core of an array lies over the same memory.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

CLASSES = (np.ndarray, np.memmap, np.void, np.datetime64, np.timedelta64)
BYTE = np.dtype(np.uint8)


@dataclass(frozen=True)
class Wrapping:
    """The label of a wrapped value's type."""

    cls: type
    dtype: np.dtype[Any]
    ndim: int
    is_mapped: bool = False  # a copy of a memmap has its class, but no file
    names: tuple[str, ...] | None = None  # of the fields, which can be renamed in the dtype itself

    def __post_init__(self) -> None:
        object.__setattr__(self, "names", self.dtype.names)

    @property
    def is_array(self) -> bool:
        return issubclass(self.cls, np.ndarray)

    @property
    def is_structured(self) -> bool:
        return self.dtype.names is not None

    def __repr__(self) -> str:
        return f"{self.cls.__name__} of {self.dtype}"


def needs_wrapping(dtype: np.dtype[Any]) -> bool:
    is_structured = bool(dtype.names and dtype.itemsize) and dtype.type is np.void
    return dtype.kind in "mM" or (is_structured and not dtype.hasobject)


def core_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.kind in "mM":
        return np.dtype(np.int64) if dtype.isnative else np.dtype(np.int64).newbyteorder()
    return dtype if dtype.names is None else BYTE


def wrapping_of(value: Any) -> Wrapping | None:
    cls = type(value)
    if cls is np.memmap or (cls in CLASSES and needs_wrapping(value.dtype)):
        return Wrapping(cls, value.dtype, value.ndim, getattr(value, "_mmap", None) is not None)
    return None


class Lent:
    """The base of an array that shows another object's memory, which it keeps and can give back."""

    def __init__(self, owner: Any, array: Any) -> None:
        bytewise = array.dtype.names is not None
        self.owner, self._array = owner, array
        self.__array_interface__ = {
            "version": 3,
            "typestr": core_dtype(array.dtype).str,
            "data": (array.ctypes.data, not array.flags.writeable),
            "shape": array.shape + (array.itemsize,) * bytewise,
            "strides": array.strides + (1,) * bytewise,
        }


def core_of(value: Any) -> Any:
    if isinstance(value, np.datetime64 | np.timedelta64):
        return value.view(np.int64)
    return np.asarray(Lent(value, np.asarray(value)))


def wrap(label: Wrapping, core: Any) -> Any:
    if isinstance(core.base, Lent) and wrapping_of(core.base.owner) == label:
        return core.base.owner
    array = np.asarray(core).view(label.dtype)
    array = array[..., 0] if label.is_structured else array
    return array[()] if not label.is_array else as_class(label.cls, array)


def as_class(cls: type, array: Any) -> Any:
    """A memmap finds its file through the one whose memory it shows."""
    if type(array) is cls:
        return array
    result, source = array.view(cls), array
    while source is not None and type(source) is not cls:
        source = source.owner if isinstance(source, Lent) else getattr(source, "base", None)
    result.__array_finalize__(source)
    return result
