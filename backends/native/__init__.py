"""The native back end: the loop IR becomes machine code for the host CPU, through LLVM."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from anfjit.backends.native.compiled import CompiledFunction
    from anfjit.ir.loops.statements import Module


def compile_loops(module: Module) -> CompiledFunction:
    from anfjit.backends.native.compiled import CompiledFunction  # loading LLVM takes a while

    return CompiledFunction(module)
