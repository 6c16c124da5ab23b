"""The native back end: the loop IR becomes machine code for the host CPU, through LLVM."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from anfjit.backends.native.compiled import CompiledFunction
    from anfjit.ir.loops.statements import Module
    from anfjit.ir.source import Span


def compile_loops(module: Module) -> CompiledFunction:
    # Deferred, since loading LLVM takes a while.
    from anfjit.backends.native.compiled import CompiledFunction
    from anfjit.backends.native.engine import compile_module
    from anfjit.backends.native.functions import write_module
    from anfjit.backends.native.target import host

    places: dict[Span, int] = {}
    code = compile_module(write_module(module, host(), places))
    return CompiledFunction(code, module.objects, module.externals, list(places))
