"""`load`."""

from __future__ import annotations

import os

from anfjit.ir.graph import FuncGraph


def load(path: str | os.PathLike[str]) -> FuncGraph:
    """The graph in a file, which `jit` compiles. No code in the file runs."""
    from anfjit.passes import saved

    return saved.load(path)
