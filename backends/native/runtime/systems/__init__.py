"""The runtime's code that differs by operating system. `ir/abi/system` has the rest.

The module of each system has `stack_bounds`, `starting_threads` and `advise_huge_pages`, which
write into the caller's function. It may also define stand-ins for routines of Linux.
"""

import importlib
from typing import Any

from anfjit.backends.native.runtime.builder import I32, Function, Module, Word
from anfjit.backends.native.target import Target
from anfjit.ir.abi.layout import WORD

SECOND = 1_000_000_000
ASSUMED_STACK = 512 << 10  # where the system will not say


def of(target: Target) -> Any:
    return importlib.import_module(f"{__name__}.{target.system.name}")


def define(module: Module) -> None:
    def anfjit_clock_gettime(f: Function, clock: Word, reading: Word) -> None:
        now = of(module.target).read_clock(f, clock.sign_extend())
        reading[0], reading[WORD] = now // SECOND, now % SECOND

    module.define(anfjit_clock_gettime, takes=[I32])
