"""The `parse` action: a Python function becomes an untyped graph."""

from __future__ import annotations

import types
from typing import Any

from anfjit.ir.cloning import clone
from anfjit.ir.errors import CompileError
from anfjit.ir.graph import FuncGraph
from anfjit.passes.parse.functions import parse_function


def parse(source: Any) -> FuncGraph:
    """The graph of a function. A graph is copied, so that later actions leave it as it was."""
    if isinstance(source, FuncGraph):
        return clone(source)
    if not isinstance(source, types.FunctionType):
        raise CompileError(f"cannot compile {source!r}, which is not a Python function")
    return parse_function(source)
