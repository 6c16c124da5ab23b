"""`load`."""

from __future__ import annotations

import os
from pathlib import Path

from anfjit.ir.graph import FuncGraph


def load(path: str | os.PathLike[str]) -> FuncGraph:
    """The graph in a file, which `jit` compiles. No code in the file runs.

    The file is one that `export` wrote, or another framework's model.
    """
    from anfjit.passes import importers

    if (format := importers.format_of(Path(path))) is not None:
        return importers.load(Path(path), format)
    from anfjit.passes import serialize

    return serialize.load(path)


def is_model_file(name: str) -> bool:
    from anfjit.passes import importers

    return name.lower().endswith(".anf") or importers.format_of(Path(name)) is not None
