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
    owner = holder.array
    while not weakref.getweakrefcount(owner) and getattr(owner, "base", None) is not None:
        if sys.getrefcount(owner.base) > sys.getrefcount(unshared.array.base):
            return False
        owner = owner.base
    if type(owner) in (bytes, bytearray):  # as `pickle` leaves it
        return True
    if type(owner) is not np.ndarray or not owner.flags.owndata or weakref.getweakrefcount(owner):
        return False
    if get_handler_name(owner) != "anfjit":
        return True
    return ctypes.c_int64.from_address(owner.ctypes.data - BUFFER_DATA + REF_COUNT).value == 1
