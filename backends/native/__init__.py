"""The native back end: the loop IR becomes machine code for the host CPU, through LLVM."""

from __future__ import annotations

import functools
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from anfjit.backends.native.compiled import CompiledFunction
    from anfjit.ir.loops.statements import Module
    from anfjit.ir.source import Span


def compile_loops(
    module: Module, timers: Any = None, in_python: Collection[Span | None] = ()
) -> CompiledFunction:
    """With `timers`, for a profile, which shows the places `in_python` as such."""
    # Deferred, since loading LLVM takes a while.
    from anfjit.backends.native.compiled import CompiledFunction
    from anfjit.backends.native.engine import compile_module
    from anfjit.backends.native.functions import write_module
    from anfjit.backends.native.target import host

    places: dict[Span, int] = {}
    add_timers = None
    if timers is not None:
        from anfjit.backends.native.timing import with_timers

        add_timers = functools.partial(with_timers, timers, places, in_python)
    code = compile_module(write_module(module, host(), places, add_timers))
    code.announce(module.functions[0].name)
    return CompiledFunction(code, module.objects, module.externals, list(places))
