"""Whether a weight's array may be taken out of its `Parameter`, since nothing else can see it."""

from __future__ import annotations

import ctypes
import sys
import types
import weakref
from typing import Any

import numpy as np
from numpy._core.multiarray import get_handler_name

from anfjit.ir.abi.layout import BUFFER_DATA, REF_COUNT


def is_private(holder: Any, others: int = 0) -> bool:
    """Whether only `holder.array`, and so many other references to that, reach its memory."""
    unshared = types.SimpleNamespace(array=np.empty(1)[:])
    if sys.getrefcount(holder.array) > sys.getrefcount(unshared.array) + others:
        return False
    is_view = holder.array.base is not None
    if is_view and sys.getrefcount(holder.array.base) > sys.getrefcount(unshared.array.base):
        return False
    owner = holder.array.base if is_view else holder.array
    if type(owner) is not np.ndarray or owner.base is not None or not owner.flags.owndata:
        return False
    if weakref.getweakrefcount(owner) or weakref.getweakrefcount(holder.array):
        return False
    if get_handler_name(owner) != "anfjit":
        return True
    return ctypes.c_int64.from_address(owner.ctypes.data - BUFFER_DATA + REF_COUNT).value == 1
