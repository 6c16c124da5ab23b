"""Links the runtime to OpenBLAS."""

from anfjit.backends.native.runtime.builder import Module
from anfjit.backends.native.runtime.parts import address_of
from anfjit.ir.abi.libraries import MAX_EXTENT, OPENBLAS_PREFIX, routine

__all__ = ["MAX_EXTENT", "link"]


def link(module: Module, name: str) -> str:
    """Make an OpenBLAS routine available to `module`, and return the name to call it by."""
    symbol = OPENBLAS_PREFIX + name
    module.imports[symbol] = address_of(routine(symbol))
    return symbol
