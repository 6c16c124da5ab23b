"""The one place that says whether native code can run in this process, and if not, why."""

from __future__ import annotations

import ctypes
import functools
import sys

import numpy as np

from anfjit.ir.abi import cpython, probing, system
from anfjit.ir.errors import CompileError


@functools.cache
def why_not_native() -> str | None:
    """None if it can. Each check may count on those before it."""
    if sys.implementation.name != "cpython" or sys.maxsize != 2**63 - 1:
        cause = "it needs a 64-bit build of CPython"
    elif unknown := system.why_unknown():
        cause = unknown
    elif "free-threading" in sys.version:
        cause = "it needs the GIL, and this build of Python is free-threaded"
    elif lacking := [x for x in cpython.PRIVATE_FUNCTIONS if not hasattr(ctypes.pythonapi, x)]:
        cause = f"{_versions()} lack `{lacking[0]}`"
    elif kind := probing.unknown_layout():
        cause = f"{_versions()} lay out {kind} in a way that anfjit does not know"
    else:
        return None
    return f"native code cannot run here: {cause}"


def require_native() -> None:
    if reason := why_not_native():
        raise CompileError(reason, hint='use pipeline="vm", or drop strict=True')


def _versions() -> str:
    return f"Python {sys.version.split()[0]} and NumPy {np.__version__}"
