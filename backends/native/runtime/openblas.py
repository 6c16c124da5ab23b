"""Links the runtime to OpenBLAS, and keeps more threads out of it than it was built for.

OpenBLAS has a fixed table of work buffers, and may corrupt memory once its callers have taken all.
"""

from dataclasses import dataclass

from llvmlite import ir

from anfjit.backends.native.runtime import settings
from anfjit.backends.native.runtime.builder import I64, Function, Module, Operand, Word
from anfjit.backends.native.runtime.parts import address_of
from anfjit.ir.abi.libraries import MAX_EXTENT, OPENBLAS_PREFIX, openblas_threads, routine

__all__ = ["MAX_EXTENT", "Routine", "link", "threads"]


@dataclass(frozen=True)
class Routine:
    symbol: str

    def __call__(self, f: Function, *arguments: Operand, returns: ir.Type = I64) -> Word:
        is_counted = f.call("await_turn")
        result = f.call(self.symbol, *arguments, returns=returns)
        with f.when(is_counted != 0):
            f.address(settings.SYMBOL).atomic("add", settings.BLAS_CALLERS, -1)
        return result


def link(module: Module, name: str) -> Routine:
    """Make an OpenBLAS routine available to `module`."""
    symbol = OPENBLAS_PREFIX + name
    module.imports[symbol] = address_of(routine(symbol))
    module.define(await_turn)
    return Routine(symbol)


def threads(f: Function) -> Word:
    """How many of the pool's threads can be in OpenBLAS at once."""
    return f.address(settings.SYMBOL).atomic_load(settings.THREADS).min(openblas_threads())


def await_turn(f: Function) -> None:
    """Returns whether the caller has been counted, which only too large a pool pays for."""
    shared, limit = f.address(settings.SYMBOL), openblas_threads()
    f.return_if(shared.atomic_load(settings.THREADS) <= limit, 0)
    with f.loop():
        callers = shared.atomic_load(settings.BLAS_CALLERS)
        with f.when(callers < limit):
            f.return_if(shared.try_swap(settings.BLAS_CALLERS, callers, callers + 1), 1)
        f.call("sched_yield")
