"""The inner loops of NumPy's ufunc objects, and SciPy's settings for the errors in its own."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np


class Fields(ctypes.Structure):
    """The start of NumPy's `PyUFuncObject`."""

    _fields_ = (
        ("head", ctypes.c_char * object.__basicsize__),
        ("counts", ctypes.c_int * 4),
        ("functions", ctypes.POINTER(ctypes.c_void_p)),
        ("data", ctypes.POINTER(ctypes.c_void_p)),
        ("unread", ctypes.c_void_p * 16),
        ("operand_flags", ctypes.POINTER(ctypes.c_uint32)),
    )


def loop_for(ufunc: np.ufunc, inputs: Sequence[np.dtype[Any]]) -> tuple[int, Any] | None:
    """The position of the first loop that takes these dtypes, and the dtypes that it gives.

    None if there is none, or it is not a plain function of each element: some write to an operand.
    """
    fields = Fields.from_address(id(ufunc))
    if ufunc.signature or (fields.operand_flags and any(fields.operand_flags[: ufunc.nin])):
        return None
    for position, letters in enumerate(ufunc.types):
        taken, given = (tuple(map(np.dtype, part)) for part in letters.split("->"))
        if taken == tuple(inputs):
            return (position, given) if fields.functions[position] else None
    return None


def is_in(module: str, ufunc: np.ufunc) -> bool:
    return getattr(sys.modules.get(module), ufunc.__name__, None) is ufunc


def is_scipys(value: Any) -> bool:
    return type(value) is np.ufunc and is_in("scipy.special._ufuncs", value)


_ERRORS = "singular underflow overflow slow loss no_result domain arg other"
_QUIET = dict.fromkeys(map(sys.intern, _ERRORS.split()), "ignore").items()
_DEFAULT = dict(_QUIET, memory="raise")  # an equal dict is the quickest to tell


def scipy_is_quiet() -> bool:
    """Whether `scipy.special.seterr` and `errstate` leave this thread's errors unreported."""
    settings = sys.modules["scipy.special"].geterr()
    return settings == _DEFAULT or settings.items() >= _QUIET
