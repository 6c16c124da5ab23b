"""Lets `cProfile` see warm calls, which run no Python and so tell a profiler nothing.

While it is on, a call goes through a Python function of the user's function's name. Asking whether
it is on would slow every call. So a call asks only if the number of modules is not the known one,
which it never is once `cProfile` has been imported.
"""

from __future__ import annotations

import ctypes
import functools
import struct
import sys
import types
from collections.abc import Callable
from typing import Any

# Byte offsets among the items of `WATCH`: `sys.modules`, the address of their known number, what to
# call for the profiler, and the class of its answer while that is on.
MODULES, KNOWN, ASK, ANSWER = range(0, 32, 8)


def _watch() -> list[Any]:
    """It needs no global, and keeps its number alive, since calls go on while Python shuts down."""
    modules, known, size = sys.modules, ctypes.c_int64(), len
    if monitoring := getattr(sys, "monitoring", None):
        ask, kind = functools.partial(monitoring.get_tool, monitoring.PROFILER_ID), str
    else:
        ask, kind = sys.getprofile, None  # type: ignore[assignment]

    def look_for_cprofile() -> Any:
        if (module := modules.get("_lsprof")) is None:
            known.value = size(modules)
            return None
        known.value, watch[2:4] = -1, (ask, kind or module.Profiler)
        return ask()

    watch = [modules, struct.pack("q", ctypes.addressof(known)), look_for_cprofile, str, known]
    return watch


WATCH = _watch()


def named_like(code: types.CodeType, function: Callable[..., Any]) -> Callable[..., Any]:
    """It is one line, so that a traceback through it points at the first line of `code`."""
    seen = lambda *args, **kwargs: function(*args, **kwargs)  # noqa: E731
    names = {name: getattr(code, name) for name in ("co_name", "co_qualname", "co_filename")}
    seen.__code__ = seen.__code__.replace(co_firstlineno=code.co_firstlineno, **names)
    return seen
