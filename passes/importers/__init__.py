"""Models from other frameworks become graphs. `docs/importing.md` is the manual.

An importer is a package with `load(path)`. It decodes the file with `schema`, checks the operators
against its `Table`, and lets each one's converter write nodes through a `Builder`. The nodes call
primitives and `library.nn`, and get their types when the graph is compiled.
"""

from __future__ import annotations

import importlib
import os
import re
from pathlib import Path

from anfjit.ir.errors import FormatError
from anfjit.ir.graph import FuncGraph

# By a file's suffix, the package that reads it.
FORMATS = {".mindir": "mindir", ".onnx": "onnx", ".json": "paddle", ".pdmodel": "paddle"}
# For a file without one, the field that gives the version of its format, and the next one's tag.
_STARTS = {"onnx": rb"\x08[\x03-\x1f][\x12\x3a]", "mindir": rb"\n[\x03\x05]\d\.\d"}
# What an importer raises when a file breaks its format's rules.
MALFORMED = (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError)


def format_of(path: Path) -> str | None:
    """None for a file that is no other framework's model."""
    suffix = path.suffix.lower()
    if suffix in FORMATS or suffix == ".anf" or not os.path.isfile(path):
        return FORMATS.get(suffix)
    with path.open("rb") as file:
        start = file.read(8)
    return next((name for name, pattern in _STARTS.items() if re.match(pattern, start)), None)


def load(path: Path, format: str) -> FuncGraph:
    importer = importlib.import_module(f"{__name__}.{format}")
    try:
        return importer.load(path)
    except FormatError as error:
        raise FormatError(f"cannot load {path}: {error}") from None
    except MALFORMED as error:
        raise FormatError(f"cannot load {path}: the file is malformed: {error!r}") from None
    except RecursionError:
        raise FormatError(f"cannot load {path}: its graphs are nested too deeply") from None
