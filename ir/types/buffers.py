"""Objects of other classes whose memory compiled code uses in place.

A *buffer* is one of Python's own. An *exporter* is another library's array, such as a pandas series
or a tensor on the CPU, which is good only for `np.asarray` and `np.from_dlpack`.
"""

from __future__ import annotations

import array
import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from anfjit.ir.types.origins import is_installed
from anfjit.ir.types.wrapped import Lent

CLASSES = (bytes, bytearray, array.array, memoryview)
_CPU = 1  # in DLPack


def elements_of(buffer: Any) -> Any:
    """None for a view that has been released, or whose items `memoryview` itself cannot index."""
    if type(buffer) is not memoryview:
        code = getattr(buffer, "typecode", "B")
        return np.frombuffer(buffer, "U1" if code in "uw" else np.dtype(code).str)
    try:
        is_usable = buffer.ndim == 1 and buffer.format.removeprefix("@") in tuple("bBhHiIlLqQfd")
    except ValueError:
        return None
    return np.asarray(Lent(buffer, np.asarray(buffer))) if is_usable else None


def buffer_of(cls: type, elements: Any) -> Any:
    """Only `bytes` and a `memoryview` can be a part of the one that came in."""
    if cls is bytes:
        return bytes(elements)
    if cls is memoryview:
        return _part_of_view(elements)
    while type(elements) is not cls:
        elements = elements.obj if isinstance(elements, memoryview) else elements.base
    return elements


def _part_of_view(elements: Any) -> memoryview:
    """A slice of the view that came in, so that it has that one's `obj`, format and hash."""
    whole = elements
    while not isinstance(whole.base, Lent):
        whole = whole.base
    view = whole.base.owner
    if whole is elements:
        return view
    if elements.size == 0:
        return view[:0]
    stride = whole.strides[0] or 1
    start = (elements.ctypes.data - whole.ctypes.data) // stride
    return view[start :: elements.strides[0] // stride or 1][: elements.size]


def is_exporter(cls: type) -> bool:
    is_series = cls is getattr(sys.modules.get("pandas"), "Series", None)
    has_protocol = hasattr(cls, "__dlpack_device__") and is_installed(cls)
    return is_series or (has_protocol and not issubclass(cls, np.ndarray))


def exported(value: Any) -> tuple[Any, Any, Any]:
    """The object, and what `np.asarray` and `np.from_dlpack` give: None unless that is a view."""
    if not hasattr(type(value), "__dlpack_device__"):
        return value, np.asarray(value) if isinstance(value.dtype, np.dtype) else None, None
    if _attempt(lambda: value.__dlpack_device__()[0]) != _CPU:
        return value, None, None
    shown, shared = _attempt(lambda: np.asarray(value)), _attempt(lambda: np.from_dlpack(value))
    is_view = shown is not None and shared is not None and shown.ctypes.data == shared.ctypes.data
    return value, shown if is_view else None, shared


def _attempt(convert: Callable[[], Any]) -> Any:
    try:
        with warnings.catch_warnings(action="error"):
            return convert()
    except Exception:  # each library has its own way to refuse, and Python will meet it again
        return None
