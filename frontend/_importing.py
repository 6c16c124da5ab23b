"""Runs the imports with which a function begins, since only loaded modules can be compiled."""

from __future__ import annotations

import dis
import types

_HARMLESS = ("RESUME", "NOP", "MAKE_CELL", "COPY_FREE_VARS", "EXTENDED_ARG", "POP_TOP", "SWAP")
_CONSTANTS = ("LOAD_CONST", "LOAD_SMALL_INT", "LOAD_COMMON_CONSTANT")
_BINDING = ("IMPORT_FROM", "STORE_FAST", "STORE_DEREF")


def import_ahead(function: types.FunctionType) -> None:
    """Nothing else comes before them in a call, so no one can tell that they ran early."""
    code, constants = dis.Bytecode(function), []
    handled = [entry.start for entry in code.exception_entries]  # type: ignore[attr-defined]
    for step in code:
        if any(step.offset >= start for start in handled):
            return
        if step.opname in _CONSTANTS:
            constants.append(step.argval)
        elif step.opname == "IMPORT_NAME":
            level, names = constants[-2:]
            __import__(step.argval, function.__globals__, None, names, level)
        elif step.opname not in (*_HARMLESS, *_BINDING):
            return
