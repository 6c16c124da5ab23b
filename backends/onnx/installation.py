"""Imports the optional packages, with their telemetry off."""

from __future__ import annotations

import importlib
import os
import sys
from typing import Any

from anfjit.ir.errors import CompileError

# Importing this reports the import to Intel. `openvino` does without it if it cannot be had.
_CONVERSION_TOOLS = "openvino.tools.ovc"


class MissingExtra(CompileError, ImportError):
    pass


def imported(name: str, extra: str) -> Any:
    if name == "onnxruntime":
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    hides = name == "openvino" and _CONVERSION_TOOLS not in sys.modules
    if hides:
        sys.modules[_CONVERSION_TOOLS] = None  # type: ignore[assignment]
    try:
        module = importlib.import_module(name)
    except ImportError as error:
        raise MissingExtra(f'this needs `{name}`: pip install ".[{extra}]" ({error})') from None
    finally:
        if hides:
            del sys.modules[_CONVERSION_TOOLS]
    if name == "onnxruntime":
        module.disable_telemetry_events()
    return module
