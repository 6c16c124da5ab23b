"""Models from other frameworks become graphs. `docs/importing.md` is the manual.

An importer is a package with `load(path)`. It decodes the file with `schema`, checks the operators
against its `Table`, and lets each one's converter write nodes through a `Builder`. The nodes call
primitives and `library.tensors`, and get their types when the graph is compiled.
"""

from __future__ import annotations

import importlib
from pathlib import Path

from anfjit.ir.errors import FormatError
from anfjit.ir.graph import FuncGraph

# By a file's suffix, the package that reads it.
FORMATS = {".mindir": "mindir", ".onnx": "onnx"}
# What an importer raises when a file breaks its format's rules.
MALFORMED = (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError)


def format_of(path: Path) -> str | None:
    return FORMATS.get(path.suffix.lower())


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
